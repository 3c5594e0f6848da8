//! `/mcp`, message by message.

use crate::refunds::{REFUND, refund};
use crate::support::*;

pub fn post(gate: &Gate, token: &str, body: String) -> reqwest::RequestBuilder {
    let request = gate.as_agent(token, "POST /mcp").header("accept", "application/json, text/event-stream");
    request.header("content-type", "application/json").header("mcp-protocol-version", "2025-06-18").body(body)
}

pub fn message(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

pub async fn tools(gate: &Gate, token: &str) -> Value {
    Answer::to(post(gate, token, message("tools/list", json!({})))).await.expect(200)["result"]["tools"].take()
}

pub async fn call(gate: &Gate, tool: &str, arguments: Value) -> Value {
    Answer::to(post(gate, "bot", message("tools/call", json!({ "name": tool, "arguments": arguments })))).await.json
}

#[track_caller]
fn assert_refused(answer: &Value, expected: &[&str]) {
    assert_eq!(answer["result"]["isError"], true, "{answer:#}");
    let texts: String =
        answer["result"]["content"].as_array().unwrap().iter().filter_map(|it| it["text"].as_str()).collect();
    for text in expected {
        assert_says(&texts, text);
    }
}

#[tokio::test]
async fn two_tools_describe_only_what_this_agent_may_use() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.set("agents.rival", "actions = ['dns.*']").serve().await;
    let listed = tools(&gate, "bot").await;
    assert_has(
        &listed,
        json!([{ "name": "propose_action" }, { "name": "check_proposal", "annotations": { "readOnlyHint": true } }]),
    );
    assert_says(&listed[0]["description"], "^pi_[A-Za-z0-9]+$");
    assert!(!tools(&gate, "rival").await.to_string().contains(REFUND));
    Answer::to(post(&gate, "lead", message("tools/list", json!({})))).await.problem(401, "unauthorized");
}

#[tokio::test]
async fn a_wrong_call_gets_an_answer_from_which_a_model_can_correct_itself() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let propose = |arguments| call(&gate, "propose_action", arguments);
    assert_refused(
        &propose(json!({ "action": "billing.refund", "params": {} })).await,
        &["did you mean `billing.refund.issue`", "\"amount\""],
    );
    assert_refused(
        &propose(json!({ "action": REFUND, "params": { "ammount": 1 } })).await,
        &["did you mean `amount`", "\"minimum\""],
    );
    assert_refused(&propose(json!({ "action": REFUND, "amount": 1 })).await, &["unknown key `amount`"]);
    assert_refused(&call(&gate, "check_proposal", json!({ "proposal_id": "nonsense" })).await, &["no such proposal"]);
    for tool in ["shell_exec", "billing_refund_issue"] {
        assert_eq!(call(&gate, tool, json!({ "params": refund(1) })).await["error"]["code"], -32602);
    }
    assert_eq!(api.connections(), 0);
    let as_models_send_it = json!({ "action": REFUND, "params": refund(1).to_string(), "reason": null, "session": "" });
    assert_has(
        &propose(as_models_send_it).await["result"],
        json!({ "isError": false, "structuredContent": { "state": "succeeded" } }),
    );
}

#[tokio::test]
async fn parsing_is_as_strict_as_over_http_and_origin_is_checked() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let sound = message(
        "tools/call",
        json!({ "name": "propose_action", "arguments": { "action": REFUND, "params": refund(11) } }),
    );
    for (amount, expected) in [
        (r#"9,"amount":11"#, "is repeated"),
        ("9007199254740993", "as a string"),
        (&("[".repeat(40) + &"]".repeat(40)), "nesting"),
    ] {
        assert_refused(&Answer::to(post(&gate, "bot", sound.replace("11", amount))).await.json, &[expected]);
    }
    assert_eq!(Answer::to(post(&gate, "bot", sound[..40].into())).await.expect(400)["error"]["code"], -32700);
    let padded = |message: &str| Answer::to(post(&gate, "bot", format!("{message}{}", " ".repeat(300_000))));
    assert_refused(&padded(&sound).await.json, &["over the `proposal` limit"]);
    padded(&message("tools/list", json!({}))).await.problem(413, "too_large");
    let from = |origin| Answer::to(post(&gate, "bot", sound.clone()).header("origin", origin));
    assert_eq!((from("https://evil.test").await.status, api.connections()), (403, 0));
    site.append("actiond.toml", "[mcp]\nallowed_origins = ['https://app.test:443']");
    gate.reload().await.expect(200);
    assert_eq!((from("https://app.test").await.status, api.writes().len()), (200, 1));
}

#[tokio::test]
async fn a_proposal_is_pending_at_once_survives_a_restart_and_carries_the_approvers_edit() {
    let site = Site::with_refunds(&Upstream::stripe());
    let first = call(&site.serve().await, "propose_action", json!({ "action": REFUND, "params": refund(9000) })).await;
    let proposal = &first["result"]["structuredContent"];
    assert_has(&first["result"], json!({ "isError": false, "structuredContent": { "state": "pending" } }));
    let gate = site.serve().await;
    let edit = json!({ "intent_hash": proposal["intent_hash"], "params": refund(6000), "note": "Less shipping" });
    gate.review("lead", proposal, "approve", edit).await.expect(200);
    gate.ended(proposal).await;
    let checked = call(&gate, "check_proposal", json!({ "proposal_id": id(proposal), "wait_seconds": 600 })).await;
    let told = "Done: Refund $60.00 on pi_123. An approver changed the parameters. Note from lead: Less shipping";
    assert_eq!(checked["result"]["content"][0]["text"], told);
}

#[tokio::test]
async fn a_client_that_never_lists_tools_again_can_still_learn_of_a_new_action() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    assert_eq!(tools(&gate, "bot").await[0]["inputSchema"]["properties"]["action"].get("enum"), None);
    site.install_probe("notes.read", "read", "");
    let learns = async || {
        call(&gate, "propose_action", json!({ "action": "" })).await.to_string().contains("notes.read").then_some(())
    };
    eventually("the new action", learns).await;
    assert_eq!(call(&gate, "propose_action", json!({ "action": "notes.read" })).await["result"]["isError"], false);
}

#[tokio::test]
async fn typed_tools_have_plain_schemas_and_still_only_propose_under_the_full_one() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let schema = "params.'$defs'.tag = { type = 'string', maxLength = 3 }\n\
        params.properties.tags = { type = ['array', 'null'], items = { '$ref' = '#/$defs/tag' } }\n\
        params.oneOf = [{ required = ['id'], properties.id.type = 'integer' }, { required = ['name'], properties.name.type = 'string' }]";
    site.install_probe("crm.tag", "reversible", schema)
        .install_probe("a.b", "read", "")
        .install_probe("a_b", "read", "");
    let gate = site.append("actiond.toml", "[mcp]\ntools = 'typed'").serve().await;
    let listed = tools(&gate, "bot").await;
    let names: std::collections::BTreeSet<_> =
        listed.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert!(
        names.len() == 4 && names.iter().all(|name| regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap().is_match(name))
    );
    let tags = json!({ "type": "array", "items": { "type": "string", "maxLength": 3 } });
    let plain = json!({ "type": "object", "required": [], "properties": { "id": { "type": "integer" }, "name": { "type": "string" }, "tags": tags } });
    assert_eq!((&listed[2]["name"], &listed[2]["inputSchema"]["properties"]["params"]), (&json!("crm_tag"), &plain));

    assert_refused(&call(&gate, "crm_tag", json!({ "params": { "id": 1, "name": "both" } })).await, &["exactly one"]);
    assert_refused(&call(&gate, "crm_tag", json!({ "action": "a.b", "params": {} })).await, &["takes no `action`"]);
    assert_eq!(call(&gate, "propose_action", json!({ "action": "a.b" })).await["error"]["code"], -32602);
    let taken = call(&gate, "crm_tag", json!({ "params": { "id": 1, "tags": null } })).await;
    assert_has(&taken["result"]["structuredContent"], json!({ "state": "pending", "action": "crm.tag" }));
}

#[tokio::test]
async fn the_stdio_bridge_answers_every_request_even_when_the_gate_will_not() {
    let site = Site::new(&Upstream::ok());
    let gate = site.serve().await;
    let input = format!("\u{feff}{}\r\n\r\nnonsense\n", message("tools/list", json!({})));
    let output =
        Output::of(site.command(&["mcp"]).env("ACTIOND_URL", &gate.agent_url).env("ACTIOND_TOKEN", "wrong"), &input)
            .success();
    assert_eq!(output.lines().count(), 2);
    assert_says(&output, "-32700");
    assert_says(&output, "takes an agent's token");
}
