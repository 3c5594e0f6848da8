//! Reads an installation: its settings, policy files and handler catalog. It opens no connection and reads no secret.

mod agent_settings;
pub mod catalog;
mod checks;
pub mod configuration;
pub mod edit;
pub mod files;
mod folder_changes;
pub mod listeners;
pub mod loader;
pub mod notify;
mod notify_checks;
pub mod roles;
mod scan_schedule;
mod secret_checks;
pub mod secret_names;
pub mod secret_sources;
pub mod settings;
pub mod signature;
mod snapshot;
pub mod sso;
mod store;
pub mod trust;
mod users;

pub use crate::loader::{Faults, Installation};
pub use crate::snapshot::Snapshot;
