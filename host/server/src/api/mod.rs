//! The JSON APIs. Each route describes itself, so the OpenAPI documents cannot fall behind.

pub mod agent;
mod description;
pub(crate) mod executor;
mod listing;
mod notifications;
mod plans;
mod proposing;
pub mod review;
mod standing;
