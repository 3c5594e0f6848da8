//! `actiond hook`.

use tokio::task::JoinHandle;

use crate::support::*;

fn site() -> Site {
    let site = Site::new(&Upstream::ok());
    site.run(&["handler", "add", "client.tool_call", "--with-policy", "--yes"]).success();
    let wipes = "when = \"params.input.?command.orValue('').contains('rm -rf')\"\nreason = 'No wiping'";
    site.rule("wipes", "client.tool_call", "block", wipes);
    site
}

fn call(tool: &str, input: Value) -> String {
    json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/w", "tool_use_id": "t", "tool_name": tool, "tool_input": input }).to_string()
}

/// Gives the reason for a denial, or `None` if the call may run.
fn ask(site: &Site, url: &str, options: &[&str], input: String) -> JoinHandle<Option<String>> {
    let mut command = site.command(&[&["hook"], options].concat());
    command.env("ACTIOND_URL", url).env("ACTIOND_TOKEN", "bot");
    tokio::task::spawn_blocking(move || {
        let printed = Some(Output::of(&mut command, &input).success()).filter(|text| !text.is_empty())?;
        let output = serde_json::from_str::<Value>(&printed).unwrap()["hookSpecificOutput"].take();
        assert_has(&output, json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny" }));
        Some(output["permissionDecisionReason"].as_str().unwrap().into())
    })
}

async fn pending(gate: &Gate) -> Value {
    let list = async || Answer::to(gate.as_reviewer("lead", "GET /v1/proposals?state=pending")).await.expect(200);
    eventually("a proposal", async || list().await["proposals"].get(0).cloned()).await
}

#[tokio::test]
async fn policy_and_people_decide_each_call_afresh() {
    let site = site();
    let gate = site.serve().await;
    let ask = |tool, input| ask(&site, &gate.agent_url, &[], call(tool, input));
    assert_eq!(ask("Read", json!({ "file_path": "a" })).await.unwrap(), None);
    assert_says(ask("Bash", json!({ "command": "rm -rf /w" })).await.unwrap().unwrap(), "No wiping");

    let push = ask("Bash", json!({ "command": "git push" }));
    let proposal = pending(&gate).await;
    assert_has(&proposal, json!({ "summary": "Run Bash: git push", "advisory": true }));
    assert_says(gate.cli(&site, "lead", &["show", id(&proposal)]).success(), "the gate only advises");
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(push.await.unwrap(), None);
    assert_says(&gate.show(&proposal).await["message"], "Permitted, for the client to run itself");

    let again = ask("Bash", json!({ "command": "git push" }));
    gate.review("lead", &pending(&gate).await, "deny", json!({ "note": "Once is enough" })).await.expect(200);
    assert_says(again.await.unwrap().unwrap(), "Once is enough");
}

#[tokio::test]
async fn an_edited_call_is_denied_since_the_client_would_run_the_original() {
    let site = site();
    let gate = site.serve().await;
    let asked = ask(&site, &gate.agent_url, &[], call("Bash", json!({ "command": "git push -f" })));
    let proposal = pending(&gate).await;
    let params = json!({ "tool": "Bash", "input": { "command": "git push" } });
    gate.review("lead", &proposal, "approve", json!({ "intent_hash": proposal["intent_hash"], "params": params }))
        .await
        .expect(200);
    assert_says(asked.await.unwrap().unwrap(), r#"Make it again with this input: {"command":"git push"}"#);
}

#[tokio::test]
async fn every_fault_denies() {
    let site = site();
    let gate = site.serve().await;
    let read = || call("Read", json!({}));
    let nonsense = Upstream::ok();
    let silent = Upstream::start(|_| Reply::ok().held());
    for (url, options, input) in [
        (&gate.agent_url, &[][..], "not json".to_owned()),
        (&gate.agent_url, &[], read().replace("PreToolUse", "Stop")),
        (&gate.agent_url, &["--action", "missing"], read()),
        (&gate.review_url, &[], read()),
        (&nonsense.url, &[], read()),
        (&silent.url, &["--timeout", "1s"], read()),
    ] {
        assert!(ask(&site, url, options, input).await.unwrap().is_some(), "{url} {options:?}");
    }
    assert_eq!(site.run(&["hook", "--no-such-flag"]).code, 2);

    let unanswered = ask(&site, &gate.agent_url, &["--timeout", "3s"], call("Bash", json!({})));
    let proposal = pending(&gate).await;
    assert_says(unanswered.await.unwrap().unwrap(), "nobody decided within 3s");
    assert_eq!(gate.show(&proposal).await["state"], "cancelled");
}
