//! Swagger 2.0, OpenAPI 3.0 and OpenAPI 3.1. It walks plain JSON, because real descriptions break the rules.

mod api;
mod body;
mod credentials;
mod facts;
mod manifest;
mod operation;
mod parameters;
mod path;
mod servers;
#[cfg(test)]
mod tests;

pub use self::api::Api;
