//! What every part that uses the network shares: HTTP clients, TLS, and reading an answer within a limit.

mod client;
mod error;
pub mod tls;

pub use crate::client::{client_builder, read_body, read_success};
pub use crate::error::{NetError, has_unknown_issuer};
