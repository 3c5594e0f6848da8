//! Notifications. The audit chain is followed into an outbox, from which each route sends by itself,
//! so a slow or broken channel holds up neither a proposal nor another channel.

mod channel;
mod check;
mod deliver;
mod email;
mod mail_token;
mod message;
mod plan_message;
mod routes;
mod slack;
pub mod status;
mod webhook;

pub use self::channel::Undelivered;
pub use self::check::check_route;
