//! Black-box tests of the `actiond` binary. All traffic goes to loopback servers that they start.

#![expect(clippy::unwrap_used, clippy::panic, reason = "in a test, a panic is the failure report")]

mod support;

mod accounts;
mod agent_api;
mod agent_clients;
mod breaker;
mod cli;
mod client_packages;
mod cluster;
mod containers;
mod counts;
mod crashes;
mod credentials;
mod decisions;
mod embedding;
mod facts;
mod fairness;
mod faults;
mod formats;
mod grants;
mod handlers;
mod hook;
mod hostile_input;
mod identity;
mod import;
mod inbox;
mod limits;
mod mcp;
mod mcp_limits;
mod notify;
mod outcomes;
mod packages;
mod partial_outcomes;
mod policy_decisions;
mod policy_memory;
mod policy_tools;
mod project;
mod real_apis;
mod record;
mod refunds;
mod releases;
mod review_api;
mod sandbox;
mod secrets;
mod separation;
mod tampering;
mod traces;
mod tutorial;
