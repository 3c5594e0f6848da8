//! Starts actiond's roles. This is the library for a program that embeds a gate, as `examples/embed.rs` does.

pub mod confine;
mod error;
mod executor;
mod gate;
pub mod listeners;
pub mod sandbox;
pub mod store;

pub use actiond_config::Installation;
pub use actiond_secrets::SecretFolder;

pub use crate::error::ServiceError;
pub use crate::executor::ExecutorService;
pub use crate::gate::Service;
