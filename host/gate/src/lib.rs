//! The engine: it takes proposals, applies policy, collects approvals and issues grants.
//!
//! It alone holds the signing key and the store, and no method hands either out. It never runs guest
//! code and never reads an upstream's credential. The rules are in `actiond_core::lifecycle`, and this
//! crate stores what they decide.

mod admission;
mod advisor;
mod change;
mod computing;
mod configurations;
mod connections;
mod deadlines;
mod dispatch;
mod engine;
mod errands;
mod executors;
mod live_executors;
mod local_executor;
mod logins;
pub mod monitoring;
mod open_lookups;
mod outbound;
pub mod outbox;
mod own_proposals;
mod pauses;
mod plans;
mod propose;
pub mod queries;
mod rate;
mod refusal;
mod reload;
pub mod requests;
mod retention;
mod reviews;
mod running;
mod shares;
mod spans;
mod standing;
mod start;
pub mod stats;
mod undo;
pub mod views;
mod watch;

pub use actiond_core::people::{Caller, Reviewer};
pub use actiond_core::refusal::Code;

pub use crate::connections::{Account, AccountState};
pub use crate::engine::Gate;
pub use crate::executors::ExecutorLink;
pub use crate::logins::LoggedIn;
pub use crate::plans::{ProposedPlan, WholePlan};
pub use crate::refusal::Refusal;
pub use crate::watch::Proposed;
