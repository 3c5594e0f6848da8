//! `actiond import` and `actiond wrap`.

mod descriptions;
mod mcp_protocol;
mod mcp_servers;
mod openapi;
mod real_servers;
mod samples;

use crate::support::*;

/// Runs `actiond import`, whose arguments are words, and gives its report.
fn import(site: &Site, arguments: &str) -> Value {
    let arguments: Vec<_> = ["--json", "import"].into_iter().chain(arguments.split_whitespace()).collect();
    serde_json::from_str(&site.run(&arguments).success()).unwrap()
}

/// Proposes, approves if that is needed, and gives the proposal as it has ended.
async fn carry_out(gate: &Gate, action: &str, params: Value) -> Value {
    let proposal = gate.propose(action, params).await;
    if proposal["state"] == "pending" {
        gate.approve("lead", &proposal).await.expect(200);
    }
    gate.ended(&proposal).await
}

async fn succeed(gate: &Gate, action: &str, params: Value) -> Value {
    let ended = carry_out(gate, action, params).await;
    assert_eq!(ended["state"], "succeeded", "{ended:#}");
    ended
}
