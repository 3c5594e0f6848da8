//! All that faces a network in a gate: the HTTP APIs, MCP, the inbox, notifications and metrics.
//!
//! It uses only the engine's public methods, so nothing here can reach the signing key or the store.

mod allowance;
pub mod api;
mod authenticate;
mod claims;
pub mod connections;
mod extract;
mod inbox;
mod issuer_keys;
mod mcp;
mod monitor;
pub mod notify;
mod oauth;
pub mod problem;
mod request_span;
mod routes;
mod server;
mod sign_on_discovery;
mod sign_on_error;

pub use crate::monitor::line_queue::{LOG, LineQueue};
pub use crate::server::Server;
