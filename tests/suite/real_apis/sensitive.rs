//! Parameters such as passwords.

use super::*;

const PASSWORD: &str = "correct-horse-battery";

fn site_with_password(api: &Upstream) -> Site {
    let site = Site::new(api);
    let keys = "sensitive = ['password']\nparams.required = ['name', 'password']\n\
        params.properties = { name.type = 'string', password = { type = 'string', maxLength = 30 } }\n";
    let rule = egress(
        "POST /users/{{ params.name }}",
        "query.p = '{{ params.password }}'\njson.password = '{{ params.password }}'",
    );
    site.write("handlers/a.toml", no_code("a", &(keys.to_owned() + &rule)));
    site
}

fn params(name: &str) -> Value {
    json!({ "name": name, "password": PASSWORD })
}

fn reveal(gate: &Gate, token: &str, proposal: &Value) -> impl Future<Output = Answer> {
    gate.review(token, proposal, "reveal", json!({}))
}

#[tokio::test]
async fn a_sensitive_value_reaches_the_upstream_and_no_view_message_log_or_file() {
    let api = Upstream::start(|seen| {
        Reply::json(if seen.path.contains("taken") { 409 } else { 200 }, json!({ "you_sent": seen.path }))
    });
    let (site, hook) = (site_with_password(&api), Upstream::ok());
    site.append(
        "actiond.toml",
        &format!("[[notify]]\nname = 'hook'\nwebhook = {{ url = '{}', secret = 'hook' }}", hook.url),
    );
    let gate = site.write("secrets/hook", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").serve().await;
    let mut seen = String::new();
    for (name, state) in [("ada", "succeeded"), ("taken", "failed")] {
        let reason = format!("they asked for {PASSWORD}");
        let proposal = gate.post(json!({ "action": "a", "params": params(name), "reason": reason })).await.expect(202);
        seen += &gate.show(&proposal).await.to_string();
        seen += &gate.cli(&site, "lead", &["show", id(&proposal)]).success();
        gate.approve("lead", &proposal).await.expect(200);
        seen += &gate.reaches(&proposal, state).await.to_string();
        seen += &as_agent_sees(&gate, &proposal).await.to_string();
        assert_says(last_body(&api), PASSWORD);
    }
    seen += &refused(&gate, "a", json!({ "name": "ada", "password": PASSWORD.repeat(2) })).await;
    hook.has_writes(2).await;
    seen.extend(hook.seen().iter().map(|it| String::from_utf8_lossy(&it.body).into_owned()));
    seen += &site.run(&["audit", "export"]).success();
    seen += &gate.log();
    for file in site.path("state").read_dir().unwrap() {
        seen += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap_or_default());
    }
    assert_says(&seen, "[sensitive]");
    assert_eq!(seen.find(PASSWORD).map(|at| &seen[seen.floor_char_boundary(at.saturating_sub(200))..at]), None);
}

#[tokio::test]
async fn only_someone_who_may_decide_reveals_it_on_record_and_only_until_the_end() {
    let api = Upstream::ok();
    let site = site_with_password(&api);
    let gate = site.rule("finance", "a", "escalate", "approvers = ['finance']").serve().await;
    let proposal = gate.propose("a", params("ada")).await;
    for token in ["auditor", "oncall"] {
        assert_eq!(reveal(&gate, token, &proposal).await.status, 403);
    }
    assert!(!site.run(&["audit", "export"]).success().contains("revealed"));
    assert_says(gate.cli(&site, "lead", &["show", "--reveal", id(&proposal)]).success(), PASSWORD);
    assert_says(site.run(&["audit", "export"]).success(), "revealed");

    gate.review("lead", &proposal, "deny", json!({})).await.expect(200);
    assert_eq!((reveal(&gate, "lead", &proposal).await.status, api.count()), (409, 0));
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
async fn the_hash_binds_the_value_and_cannot_be_made_without_the_key() {
    let api = Upstream::ok();
    let (site, other) = (site_with_password(&api), site_with_password(&api));
    let (gate, other) = (site.serve().await, other.write("secrets/grant_key", "08".repeat(32)).serve().await);
    let proposal = gate.propose("a", params("ada")).await;
    let changed = gate.propose("a", json!({ "name": "ada", "password": "another" })).await;
    assert_ne!(changed["intent_hash"], proposal["intent_hash"]);
    assert_ne!(other.propose("a", params("ada")).await["intent_hash"], proposal["intent_hash"]);
    assert_eq!(gate.post(json!({ "action": "a", "params": params("ada") })).await.json["proposal_id"], id(&proposal));
}

#[tokio::test]
async fn an_edit_keeps_the_value_behind_the_mask_and_an_executor_apart_still_sends_it() {
    let api = Upstream::ok();
    let site = site_with_password(&api);
    let executor = site.executor("apart", &site.split());
    let gate = site.serve_as("gate").await;
    let _executor = executor.serve_as("executor").await;
    let proposal = gate.propose("a", params("ada")).await;
    let edit =
        json!({ "intent_hash": proposal["intent_hash"], "params": { "name": "grace", "password": "[sensitive]" } });
    gate.review("lead", &proposal, "approve", edit).await.expect(200);
    gate.reaches(&proposal, "succeeded").await;
    assert_eq!(api.lines(), [format!("POST /users/grace?p={PASSWORD}")]);
}

#[tokio::test]
async fn a_preview_cannot_be_used_to_test_a_guess() {
    let site = site_with_password(&Upstream::ok());
    let gate = site.serve().await;
    let proposal = gate.propose("a", params("ada")).await;
    for (password, status) in [(PASSWORD, 422), ("a wrong guess", 422), ("[sensitive]", 200)] {
        let edit = json!({ "params": { "name": "ada", "password": password } });
        gate.review("lead", &proposal, "preview", edit).await.expect(status);
    }
}

#[tokio::test]
async fn a_repeat_is_recognised_after_another_key_has_been_promoted() {
    let site = site_with_password(&Upstream::ok());
    let gate = site.serve().await;
    let bodies = [
        json!({ "action": "a", "params": params("ada") }),
        json!({ "action": "a", "params": params("grace"), "idempotency_key": "k" }),
    ];
    let first = [gate.post(bodies[0].clone()).await.expect(202), gate.post(bodies[1].clone()).await.expect(202)];
    site.append("secrets/grant_key", &"08".repeat(32)).promote_last_key();
    gate.reload().await.expect(200);
    for (body, first) in bodies.into_iter().zip(first) {
        assert_eq!(id(&gate.post(body).await.expect(202)), id(&first));
    }
}

#[tokio::test]
async fn a_value_is_not_stored_while_its_manifest_is_refused_or_its_action_misspelt() {
    let site = site_with_password(&Upstream::ok());
    site.write("handlers/b.toml", no_code("b", "sensitive = ['pin']\nunknown = 1"));
    let gate = site.serve().await;
    gate.post(json!({ "action": "b", "params": { "pin": PASSWORD } })).await.problem(503, "unavailable");
    gate.post(json!({ "action": "aa", "params": params("ada") })).await.expect(403);
    let export = site.run(&["audit", "export"]).success();
    assert!(export.contains("ada") && !export.contains(PASSWORD), "{export}");
}
