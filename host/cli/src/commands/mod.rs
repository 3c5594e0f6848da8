//! One module for each command, or family of them.

pub mod audit;
pub mod backup;
pub mod check;
mod exposure;
pub mod handler;
pub mod hook;
pub mod import;
pub mod init;
pub mod key;
pub mod list;
pub mod mcp;
pub mod notify;
pub mod pause;
pub mod people;
mod plans;
pub mod policy;
mod proposal_ids;
pub mod propose;
pub mod reload;
pub mod review;
pub mod schema;
pub mod secret;
pub mod serve;
pub mod standing;
pub mod stats;
pub mod store;
pub mod wrap;
