//! `/mcp` with many actions, large values, and clients that have ways of their own.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::mcp::{call, message, post, tools};
use crate::support::*;

fn site(api: &Upstream) -> Site {
    let site = Site::new(api);
    site.allowed_without_code(
        "note.add",
        &format!("params.properties.text.type = 'string'\n{}", egress("POST /notes", "")),
    );
    site
}

#[tokio::test]
async fn among_five_thousand_actions_every_answer_is_small_and_one_can_be_found() {
    let site = site(&Upstream::ok());
    for number in 0..5000 {
        site.write(
            &format!("handlers/{number}.toml"),
            no_code(&format!("family{}.step_{number}", number % 900), &egress("POST /", "")),
        );
    }
    let gate = site.set("agents.rival", "actions = ['family1.*']").serve().await;
    let listed = tools(&gate, "bot").await;
    assert!(listed.to_string().len() < 8000);
    assert!(
        listed.as_array().unwrap().iter().all(|tool| tool["description"].as_str().unwrap().chars().count() <= 2000)
    );
    assert_has(&listed[2], json!({ "name": "find_actions", "annotations": { "readOnlyHint": true } }));

    for arguments in [json!({ "query": "make a note" }), json!({ "action": "note.add", "query": "" })] {
        let found = call(&gate, "find_actions", arguments).await["result"]["structuredContent"]["actions"].take();
        assert_has(
            &found[0],
            json!({ "name": "note.add", "schema": { "properties": { "text": { "type": "string" } } } }),
        );
    }
    for name in ["", "note.ad"] {
        let answer = call(&gate, "propose_action", json!({ "action": name })).await;
        assert!(answer.to_string().len() < 10_000);
        assert_says(&answer["result"]["structuredContent"]["help"], "find_actions");
    }
    let search = async |token| Answer::to(gate.as_agent(token, "GET /v1/actions?q=note.add&limit=1")).await.expect(200);
    assert_has(&search("bot").await, json!({ "actions": [{ "name": "note.add" }] }));
    assert_eq!(search("rival").await, json!({ "actions": [] }));
}

#[tokio::test]
async fn a_long_result_keeps_its_state_and_is_read_in_parts() {
    let text = "é\"".repeat(75_000);
    let body = json!({ "text": text });
    let site = site(&Upstream::start(move |_| Reply::json(200, body.clone())));
    let gate = site.serve().await;
    let mut answer =
        call(&gate, "propose_action", json!({ "action": "note.add", "params": { "text": "x".repeat(100_000) } })).await;
    let mut whole = String::new();
    loop {
        assert!(answer.to_string().len() < 80_000);
        let data = &answer["result"]["structuredContent"];
        assert_has(data, json!({ "state": "succeeded", "shortened": ["params"] }));
        whole += data["result_part"]["text"].as_str().unwrap();
        let Some(offset) = data["result_part"]["next_offset"].as_u64() else { break };
        answer =
            call(&gate, "check_proposal", json!({ "proposal_id": data["proposal_id"], "result_offset": offset })).await;
    }
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap()["body"]["text"], text);
}

#[tokio::test]
async fn a_call_that_is_too_large_or_misplaces_a_parameter_is_a_tool_error_and_an_own_argument_is_not() {
    let api = Upstream::ok();
    let site = site(&api);
    let gate = site.serve().await;
    let propose = async |arguments| call(&gate, "propose_action", arguments).await["result"].take();
    let large = propose(json!({ "action": "note.add", "params": { "text": "x".repeat(3 << 20) } })).await;
    assert_has(&large, json!({ "isError": true, "structuredContent": { "code": "too_large" } }));
    for stray in ["text", "idempotencyKey"] {
        let refused = propose(json!({ "action": "note.add", stray: "a" })).await;
        assert_has(
            &refused["structuredContent"],
            json!({ "code": "invalid_request", "actions": [{ "name": "note.add" }] }),
        );
    }
    assert_eq!(api.count(), 0);
    assert_eq!(
        propose(json!({ "action": "note.add", "toolCallId": "c1" })).await["structuredContent"]["state"],
        "succeeded"
    );
}

#[tokio::test]
async fn a_client_that_accepts_only_json_and_a_page_of_an_allowed_origin_are_served() {
    let site = site(&Upstream::ok());
    let gate = site.append("actiond.toml", "[mcp]\nallowed_origins = ['https://app.example:443']").serve().await;
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let plain = gate.as_agent("bot", "POST /mcp").header("accept", "application/json").json(&list);
    assert!(Answer::to(plain).await.expect(200)["result"]["tools"].is_array());
    for (origin, statuses) in [("https://app.example", (204, 200)), ("https://other.example", (403, 403))] {
        let preflight = gate.http.request(http::Method::OPTIONS, format!("{}/mcp", gate.agent_url));
        let preflight =
            Answer::to(preflight.header("origin", origin).header("access-control-request-headers", "authorization"))
                .await;
        let answer = Answer::to(post(&gate, "bot", message("tools/list", json!({}))).header("origin", origin)).await;
        assert_eq!((preflight.status, answer.status), statuses);
        assert_eq!(preflight.headers.contains_key("access-control-allow-headers"), answer.status == 200);
        assert_eq!(answer.headers.contains_key("access-control-allow-origin"), answer.status == 200);
    }
}

#[tokio::test]
async fn the_stdio_bridge_gives_no_answer_to_a_cancelled_call() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = site(&api);
    let gate = site.serve().await;
    let mut command = site.command(&["mcp"]);
    command.env("ACTIOND_URL", &gate.agent_url).env("ACTIOND_TOKEN", "bot");
    let mut bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = bridge.stdin.take().unwrap();
    let mut output = BufReader::new(bridge.stdout.take().unwrap()).lines();
    writeln!(
        input,
        "{}",
        message("tools/call", json!({ "name": "propose_action", "arguments": { "action": "note.add" } }))
    )
    .unwrap();
    api.has_writes(1).await;
    writeln!(
        input,
        "{}",
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } })
    )
    .unwrap();
    writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" })).unwrap();
    assert_says(output.next().unwrap().unwrap(), r#""id":2"#);
    api.release();
    drop(input);
    assert!(output.next().is_none());
    assert!(bridge.wait().unwrap().success());
}

#[tokio::test]
async fn an_action_whose_manifest_is_refused_is_unavailable_and_trips_no_breaker() {
    let site = site(&Upstream::ok());
    site.write("handlers/broken.toml", no_code("note.edit", "no_such_key = 1"))
        .append("policy.toml", "[breaker]\nin_a_row = 2");
    let gate = site.serve().await;
    for _ in 0..3 {
        assert_says(
            gate.post(json!({ "action": "note.edit" })).await.problem(503, "unavailable"),
            "`note.edit` is unavailable",
        );
    }
    assert_eq!(gate.run("note.add", json!({})).await["state"], "succeeded");
    for name in ["note.wipe", "note.burn", "note.add"] {
        gate.post(json!({ "action": name })).await.expect(403);
    }
}
