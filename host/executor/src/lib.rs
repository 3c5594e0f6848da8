//! Runs approved actions. It holds the upstream credentials, never opens the store, and runs
//! nothing without a valid grant.
//!
//! A request travels from the sandbox through [`guard`] (scope, lease, record) to [`wire`]
//! (credential, network, scrubbing).

mod claims;
mod credential;
mod decode;
mod destination;
mod dial;
mod errands;
mod guard;
mod leases;
mod lookups;
mod mcp;
mod remote;
mod runnable;
mod runner;
mod scrub;
mod seats;
mod throttle;
mod tool_list;
mod wire;
mod worker;

pub use actiond_sandbox::{Handler, LoadError, Sandbox};

pub use crate::guard::{Transport, Undelivered};
pub use crate::lookups::look_up;
pub use crate::mcp::decline;
pub use crate::remote::{RemoteGate, RemoteGateError};
pub use crate::runnable::{HandlerError, load_handler, upstream_fault};
pub use crate::runner::run_handler;
pub use crate::tool_list::{ToolListError, list_tools};
pub use crate::worker::{Executor, Keys};
