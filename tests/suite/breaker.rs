//! Whom the breaker pauses, for what, and for how long.

use crate::refunds::{REFUND, refund};
use crate::support::*;

async fn stray(gate: &Gate, agent: &str) -> Value {
    Answer::to(gate.as_agent(agent, "POST /v1/proposals").json(&json!({ "action": "shell.exec" }))).await.expect(403)
}

async fn small_refund(gate: &Gate, agent: &str) -> Value {
    let body = json!({ "action": REFUND, "params": refund(1) });
    Answer::to(gate.as_agent(agent, "POST /v1/proposals?wait=30").json(&body)).await.json
}

async fn pauses(gate: &Gate) -> Vec<Value> {
    Answer::to(gate.as_reviewer("lead", "GET /v1/pauses")).await.expect(200)["pauses"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_user_is_paused_alone_and_an_agent_with_no_user_is_paused_itself() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    site.set("agents.bot", "user = 'idp|ann@example.test'");
    let gate = site.append("policy.toml", "[breaker]\nin_a_row = 2\nper = 'user'").serve().await;
    stray(&gate, "bot").await;
    assert_eq!(small_refund(&gate, "bot").await["state"], "succeeded");
    stray(&gate, "bot").await;
    assert_eq!(small_refund(&gate, "bot").await["state"], "succeeded");
    for _ in 0..2 {
        stray(&gate, "bot").await;
    }
    assert_says(&small_refund(&gate, "bot").await["message"], "User `idp|ann@example.test` is paused until a person");
    assert_eq!(api.writes().len(), 2);

    site.replace("actiond.toml", "idp|ann@", "idp|bob@");
    gate.reload().await.expect(200);
    assert_eq!(small_refund(&gate, "bot").await["state"], "succeeded");
    for _ in 0..2 {
        stray(&gate, "rival").await;
    }
    let scopes: Vec<_> = pauses(&gate).await.iter().map(|pause| pause["scope"].clone()).collect();
    assert_eq!(scopes, ["user:idp|ann@example.test", "agent:rival"]);
    gate.cli(&site, "lead", &["resume", "--user", "idp|ann@example.test"]).success();
    assert_eq!(pauses(&gate).await.len(), 1);
}

#[tokio::test]
async fn a_pause_on_a_user_stops_their_queued_runs_and_their_approvals() {
    let api = Upstream::start(|seen| Upstream::stripe_reply(seen).held());
    let site = Site::with_refunds(&api);
    let gate = site.without_refund_facts().set("agents.bot", "user = 'clerk'").set("limits", "runs = 1").serve().await;
    let (running, pending) = (gate.propose(REFUND, refund(1)).await, gate.propose(REFUND, refund(7500)).await);
    gate.reaches(&running, "running").await;
    let queued = gate.propose(REFUND, refund(2)).await;
    assert_says(gate.cli(&site, "lead", &["pause", "--user", "clerck"]).failure(), "did you mean `clerk`");
    gate.cli(&site, "lead", &["pause", "--user", "clerk"]).success();
    api.release();
    assert_eq!(gate.ended(&queued).await["state"], "blocked");
    gate.approve("lead", &pending).await.problem(409, "paused");
    assert_eq!(api.writes().len(), 1);
    gate.cli(&site, "lead", &["resume", "--user", "clerk"]).success();
    gate.approve("lead", &pending).await.expect(200);
    assert_eq!((&gate.ended(&pending).await["state"], api.writes().len()), (&json!("succeeded"), 2));
}

#[tokio::test]
async fn a_cool_down_ends_by_itself_and_keeps_the_days_count() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.append("policy.toml", "[breaker]\nin_a_row = 2\nper_day = 3\ncool_down = '1ms'").serve().await;
    for _ in 0..2 {
        stray(&gate, "bot").await;
    }
    eventually("the pause to end", async || pauses(&gate).await.is_empty().then_some(())).await;
    assert_eq!(small_refund(&gate, "bot").await["state"], "succeeded");

    site.replace("policy.toml", "'1ms'", "'1h'");
    gate.reload().await.expect(200);
    stray(&gate, "bot").await;
    assert_says(&small_refund(&gate, "bot").await["message"], "UTC, after 3 refusals in a day");
    let by_breaker = pauses(&gate).await.remove(0);
    assert!(by_breaker["until"].is_string());

    gate.cli(&site, "deputy", &["pause", "--agent", "bot"]).success();
    let by_person = pauses(&gate).await.remove(0);
    assert_eq!((&by_person["by"], &by_person["until"]), (&json!("deputy"), &Value::Null));
    let resume = |seen: &Value| {
        Answer::to(gate.as_reviewer("lead", "POST /v1/resume").json(&json!({ "scope": "agent:bot", "at": seen["at"] })))
    };
    assert_says(resume(&by_breaker).await.problem(409, "wrong_state"), "not the one that you saw");
    resume(&by_person).await.expect(200);
}

#[tokio::test]
async fn only_the_kinds_of_refusal_that_are_listed_count() {
    for (kind, trips_at) in [("denied", 0), ("over_budget", 1), ("blocked", 2)] {
        let site = Site::with_refunds(&Upstream::stripe());
        let budget = format!("name = 'cap'\naction = '{REFUND}'\nwindow = '24h'\nsum = 'params.amount'\nmax = 9000");
        site.append("policy.toml", &format!("[[budget]]\n{budget}\ndecision = 'block'"));
        let gate = site.append("policy.toml", &format!("[breaker]\nin_a_row = 1\ncounts = ['{kind}']")).serve().await;
        let mut paused = Vec::new();
        gate.review("lead", &gate.propose(REFUND, refund(7500)).await, "deny", json!({})).await.expect(200);
        paused.push(!pauses(&gate).await.is_empty());
        gate.post(json!({ "action": REFUND, "params": refund(9001) })).await.expect(403);
        paused.push(!pauses(&gate).await.is_empty());
        stray(&gate, "bot").await;
        paused.push(!pauses(&gate).await.is_empty());
        assert_eq!(paused.iter().position(|it| *it), Some(trips_at), "{kind}");
    }
}
