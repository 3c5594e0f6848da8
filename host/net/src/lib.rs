//! What every part that uses the network shares: HTTP clients, TLS, and reading an answer within a limit.

mod client;
mod error;
mod own_certificate;
pub mod tls;
pub mod trace;

pub use crate::client::{client_builder, client_builder_with, read_body, read_success};
pub use crate::error::{NetError, has_unknown_issuer};
