//! The official MCP clients, the conformance suite, and the integrations in `examples/agents`.

use std::process::Command;

use crate::support::*;

/// Runs a program as agent `bot`, while a person approves refunds of $75 and denies the rest.
async fn run_while_reviewing(gate: &Gate, mut command: Command) -> String {
    command.env("ACTIOND_URL", &gate.agent_url).env("ACTIOND_TOKEN", "bot");
    let program = tokio::task::spawn_blocking(move || Output::of(&mut command, ""));
    while !program.is_finished() {
        let page = Answer::to(gate.as_reviewer("lead", "GET /v1/proposals?state=pending")).await.expect(200);
        for proposal in page["proposals"].as_array().unwrap() {
            // Long enough for the LangGraph example to be interrupted, on a machine that is not busy.
            tokio::time::sleep(std::time::Duration::from_secs(if proposal["session"].is_null() { 0 } else { 3 })).await;
            match proposal["params"]["amount"] == 7500 {
                true => gate.approve("lead", proposal).await,
                false => gate.review("lead", proposal, "deny", json!({ "note": "Ask for a receipt" })).await,
            }
            .expect(200);
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    program.await.unwrap().success()
}

async fn sees_an_approval_and_a_denial(client: impl Fn() -> Command) {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    for transport in ["http", "stdio"] {
        for (mode, version) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
            let mut command = client();
            command.args([transport, mode, env!("CARGO_BIN_EXE_actiond"), "7500", "9000"]);
            let seen: Value = serde_json::from_str(&run_while_reviewing(&gate, command).await).unwrap();
            let results = json!([
                { "last": "Done: Refund $75.00 on pi_123.", "error": false },
                { "last": "Denied by lead, and nothing was done: Refund $90.00 on pi_123. Note from lead: Ask for a receipt", "error": true },
            ]);
            assert_has(
                &seen,
                json!({ "version": version, "tools": ["propose_action", "check_proposal"], "results": results }),
            );
            assert_says(&seen["results"][0]["first"], "Waiting for approval; nothing has happened yet");
        }
    }
    assert_eq!(api.writes().len(), 4);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_official_python_client_works_over_http_and_stdio() {
    sees_an_approval_and_a_denial(|| tools::python("tests/python/mcp_client.py")).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_official_typescript_client_works_over_http_and_stdio() {
    sees_an_approval_and_a_denial(|| tools::node("mcp-client.js")).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_conformance_scenarios_that_apply_pass() {
    let site = Site::with_refunds(&Upstream::stripe());
    let report = run_while_reviewing(&site.serve().await, tools::node("mcp-conformance.js")).await;
    assert_eq!(report.matches("passed ").count(), 12, "{report}");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn each_example_gets_its_refund_approved_and_paid_once() {
    for (example, expected) in [
        (Command::new(repository().join("examples/agents/curl.sh")), r#""state":"succeeded""#),
        (
            tools::python("examples/agents/langgraph_refund.py"),
            "Done: Refund $75.00 on pi_123.\nReplayed: Done: Refund $75.00",
        ),
        (tools::python("examples/agents/openai_agents_refund.py"), "Done: Refund $75.00 on pi_123."),
        (tools::python("examples/agents/openai_agents_mcp.py"), "Done: Refund $75.00 on pi_123."),
    ] {
        let api = Upstream::stripe();
        let site = Site::with_refunds(&api);
        assert_says(run_while_reviewing(&site.serve().await, example).await, expected);
        assert_eq!(api.writes().len(), 1);
    }
}
