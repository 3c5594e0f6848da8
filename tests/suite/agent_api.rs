//! Proposing, waiting, repeating and cancelling.

use futures_util::future::join_all;

use crate::refunds::{REFUND, refund};
use crate::support::*;

fn body(amount: u64) -> Value {
    json!({ "action": REFUND, "params": refund(amount) })
}

#[tokio::test]
async fn the_status_says_whether_it_has_ended_or_is_blocked() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.rule("huge", REFUND, "block", "when = 'params.amount > 20000'\nreason = 'Too large'").serve().await;
    let post =
        |wait: u32, body| Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals?wait={wait}")).json(&body));
    assert_eq!(post(60, body(5000)).await.expect(200)["state"], "succeeded");
    assert_eq!(post(1, body(5001)).await.expect(202)["state"], "pending");
    assert_has(
        &post(60, body(20001)).await.expect(403),
        json!({ "state": "blocked", "decision": { "rule": "huge", "reason": "Too large" } }),
    );
    let unknown = post(0, json!({ "action": "billing.refnud.issue", "params": {} })).await.expect(403);
    assert_says(&unknown["message"], "did you mean `billing.refund.issue`?");
    assert_eq!((&gate.show(&unknown).await["state"], api.writes().len()), (&json!("blocked"), 1));
}

#[tokio::test]
async fn a_wait_wakes_when_a_person_decides() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    let waits =
        (0..20).map(|_| Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals/{}?wait=999", id(&proposal)))));
    let deny = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        gate.review("lead", &proposal, "deny", json!({ "note": "Ask for a receipt" })).await
    };
    for answer in tokio::join!(join_all(waits), deny).0 {
        assert_has(&answer.json, json!({ "state": "denied", "reviews": [{ "note": "Ask for a receipt" }] }));
    }
    assert_eq!(api.writes().len(), 0);
}

#[tokio::test]
async fn identity_comes_from_the_token_and_each_listener_takes_only_its_own() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.set("agents.bot", "user = 'customer-7'").set("agents.rival", "actions = ['dns.*']").serve().await;
    let claims = json!({ "action": REFUND, "params": refund(7500), "state": "approved", "agent_id": "rival" });
    let proposal = gate.post(claims).await.expect(202);
    assert_has(&proposal, json!({ "state": "pending", "agent": "bot", "user": "customer-7" }));
    gate.post(json!({ "action": REFUND, "params": refund(1), "user": "root" })).await.problem(400, "invalid_request");

    let path = format!("/v1/proposals/{}", id(&proposal));
    Answer::to(gate.as_agent("rival", &format!("GET {path}"))).await.problem(404, "not_found");
    Answer::to(gate.as_agent("rival", &format!("POST {path}/cancel"))).await.problem(404, "not_found");
    Answer::to(gate.as_agent("lead", &format!("GET {path}"))).await.problem(401, "unauthorized");
    Answer::to(gate.as_agent("bot", &format!("POST {path}/approve"))).await.problem(404, "not_found");
    gate.approve("bot", &proposal).await.problem(401, "unauthorized");
    for url in [&gate.agent_url, &gate.review_url] {
        Answer::to(gate.http.get(format!("{url}{path}"))).await.problem(401, "unauthorized");
        Answer::to(gate.http.get(format!("{url}/healthz"))).await.expect(200);
    }

    let actions = async |token| Answer::to(gate.as_agent(token, "GET /v1/actions")).await.expect(200)["actions"].take();
    assert_has(
        &actions("bot").await,
        json!([{ "name": REFUND, "effect": "irreversible", "schema": { "type": "object" } }]),
    );
    assert_eq!(actions("rival").await, json!([]));
    Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body(1))).await.expect(403);
}

#[tokio::test]
async fn one_key_is_one_proposal_and_another_intent_under_it_is_a_conflict() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let post = |token, amount| {
        Answer::to(
            gate.as_agent(token, "POST /v1/proposals?wait=60").header("idempotency-key", "k").json(&body(amount)),
        )
    };
    let racing = join_all((0..10).map(|_| post("bot", 100))).await;
    assert!(racing.iter().all(|answer| id(&answer.json) == id(&racing[0].json)));
    let by_field = json!({ "action": REFUND, "params": { "amount": 1e2, "payment_intent": "pi_123", "currency": "usd" }, "idempotency_key": "k" });
    assert_eq!(id(&gate.post(by_field).await.expect(200)), id(&racing[0].json));
    post("bot", 101).await.problem(409, "idempotency_conflict");
    assert_eq!(api.writes().len(), 1);
    assert_ne!(id(&post("rival", 100).await.expect(200)), id(&racing[0].json));

    // Even once the action has gone, the agent must hear that it already happened.
    std::fs::remove_file(site.path("handlers/refund.toml")).unwrap();
    gate.event("action removed").await;
    assert_eq!(post("bot", 100).await.expect(200)["state"], "succeeded");
}

#[tokio::test]
async fn without_a_key_an_identical_intent_is_a_repeat_only_while_the_first_is_open() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let racing = join_all((0..10).map(|_| gate.propose(REFUND, refund(7500)))).await;
    assert!(racing.iter().all(|proposal| id(proposal) == id(&racing[0])));
    let cancel = || Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&racing[0]))));
    assert_eq!((cancel().await.expect(200)["state"].take(), cancel().await.status), (json!("cancelled"), 200));
    gate.approve("lead", &racing[0]).await.problem(409, "wrong_state");
    assert_ne!(id(&gate.propose(REFUND, refund(7500)).await), id(&racing[0]));
}

#[tokio::test]
async fn a_key_with_match_intent_finds_an_open_proposal_and_afterwards_only_its_own() {
    let api = Upstream::start(|_| Reply::Hangup);
    let site = Site::new(&api);
    let gate = site.allowed_without_code("pay", &egress("POST /pay", "")).serve().await;
    let pay = async |key: String, match_intent: bool| {
        gate.post(json!({ "action": "pay", "idempotency_key": key, "match_intent": match_intent })).await.json
    };
    let racing = join_all((0..10).map(|number| pay(number.to_string(), true))).await;
    assert!(racing.iter().all(|proposal| id(proposal) == id(&racing[0])));
    gate.reaches(&racing[0], "unknown").await;
    assert_eq!(pay("later".into(), true).await["state"], "unknown");
    assert_eq!(api.writes().len(), 1);

    gate.review("lead", &racing[0], "resolve", json!({ "state": "failed" })).await.expect(200);
    let second = gate.reaches(&pay("second".into(), true).await, "unknown").await;
    gate.reaches(&pay("meant twice".into(), false).await, "unknown").await;
    gate.review("lead", &second, "resolve", json!({ "state": "failed" })).await.expect(200);
    assert_eq!(id(&pay("second".into(), true).await), id(&second));
    assert_eq!(api.writes().len(), 3);
}

#[tokio::test]
async fn policy_sees_the_value_that_would_run() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let schema = "params.properties = { amount = { type = 'integer', default = 250 }, postcode.type = 'string', note.type = 'string' }";
    site.probe("pay", &format!("target = 'acct'\n{schema}")).rule(
        "large",
        "pay",
        "escalate",
        "when = 'params.amount > 100'",
    );
    let gate = site.serve().await;
    let as_text = gate.post(json!({ "action": "pay", "params": { "amount": "250" } })).await;
    assert_has(&as_text.json, json!({ "status": 422, "errors": [{ "field": "params.amount" }] }));
    assert_has(&gate.propose("pay", json!({})).await, json!({ "state": "pending", "params": { "amount": 250 } }));
    let stringified = gate.propose("pay", json!(r#"{"amount": 1, "postcode": "00420", "note": null}"#)).await;
    assert_eq!(
        (&stringified["state"], &stringified["params"]),
        (&json!("approved"), &json!({ "amount": 1, "postcode": "00420" }))
    );
    assert_says(
        gate.post(json!({ "action": "pay", "target": "other" })).await.problem(422, "invalid_params"),
        "`acct`",
    );
    gate.post(json!({ "action": "pay", "target": "acct" })).await.expect(202);
}

#[tokio::test]
async fn each_agent_has_its_own_rate_and_its_own_room_to_wait() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.set("gate", "pending_per_agent = 2").serve().await;
    for amount in [6001, 6002, 6001] {
        gate.post(body(amount)).await.expect(202);
    }
    assert_says(gate.post(body(6003)).await.problem(429, "too_many_pending"), "pending_per_agent");
    gate.post(body(1)).await.expect(202);

    site.set("gate", "proposals_per_second = 1");
    gate.reload().await.expect(200);
    let burst = join_all((0..30).map(|_| gate.post(body(6001)))).await;
    let refused = burst.into_iter().find(|answer| answer.status == 429).unwrap();
    assert!(refused.headers.contains_key("retry-after"));
    assert_says(refused.problem(429, "rate_limited"), "proposals_per_second");
    Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body(6003))).await.expect(202);
}

#[tokio::test]
async fn an_agent_lists_its_own_proposals_by_state_and_session() {
    let site = Site::new(&Upstream::ok());
    let gate = site.write("handlers/a.toml", no_code("a", &egress("POST /", ""))).serve().await;
    let mut made = Vec::new();
    for (token, session) in [("bot", "job"), ("bot", "job-2"), ("rival", "job"), ("bot", "job")] {
        let body = json!({ "action": "a", "params": { "number": made.len() }, "session": session });
        made.push(Answer::to(gate.as_agent(token, "POST /v1/proposals").json(&body)).await.expect(202));
    }
    gate.review("lead", &made[0], "deny", json!({})).await.expect(200);
    let list = async |query: &str| Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals?{query}"))).await;
    for (query, expected) in
        [("", &[3, 1, 0][..]), ("session=job", &[3, 0]), ("state=denied,failed", &[0]), ("state=pending&limit=1", &[3])]
    {
        let expected: Vec<_> = expected.iter().map(|at| json!({ "proposal_id": id(&made[*at]) })).collect();
        assert_has(&list(query).await.expect(200)["proposals"], json!(expected));
    }
    let first = list("limit=2").await.expect(200);
    let rest = list(&format!("after={}", first["next"].as_str().unwrap())).await.expect(200);
    assert_has(&rest, json!({ "proposals": [{ "state": "denied" }], "next": null }));
    list("agent=rival").await.problem(400, "invalid_request");
}
