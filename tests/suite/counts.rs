//! A count belongs to the approval, however many attempts it takes.

use crate::support::probe::{send, steps, with};
use crate::support::*;

/// Its first answer is a 500, which leaves that write in doubt.
fn unsteady() -> Upstream {
    Upstream::start(|seen| Reply::json(if seen.number == 0 { 500 } else { 200 }, json!({})))
}

fn site(api: &Upstream, rules: &str) -> Site {
    let site = Site::new(api);
    site.set("upstreams.api", "idempotency_header = 'Idempotency-Key'");
    site.probe("probe", &format!("idempotent = true\n{rules}"));
    site
}

/// A step that is taken only on that attempt, and ends it as `transient` unless it is answered 200.
fn on_attempt(attempt: u32, line: &str, body: &str) -> Value {
    with(with(send("send", line, body), "retry", true), "attempt", attempt)
}

fn keys(api: &Upstream) -> Vec<String> {
    api.seen().iter().map(|seen| seen.header("idempotency-key").to_owned()).collect()
}

fn either() -> String {
    egress("POST /a", "group = 'once'") + &egress("POST /b", "group = 'once'")
}

#[tokio::test]
async fn a_later_attempt_can_repeat_a_write_but_not_swap_it_for_another() {
    for (rules, first, other) in [
        (either(), ("POST /a", ""), ("POST /b", "")),
        (egress("POST /a", "form.amount = '*'"), ("POST /a", "amount=1"), ("POST /a", "amount=2")),
        (egress("PUT /*", ""), ("PUT /a", ""), ("PUT /b", "")),
    ] {
        let api = unsteady();
        let script = steps([on_attempt(1, first.0, first.1), on_attempt(2, other.0, other.1)]);
        let ended = site(&api, &rules).serve().await.run("probe", script).await;
        assert_has(&ended, json!({ "state": "unknown", "error": { "code": "scope_violation" } }));
        assert_eq!(api.lines(), [first.0]);

        let api = unsteady();
        let script = steps([on_attempt(1, first.0, first.1), on_attempt(2, first.0, first.1)]);
        assert_eq!(site(&api, &rules).serve().await.run("probe", script).await["state"], "succeeded");
        assert_eq!(api.lines(), [first.0, first.0]);
        assert_eq!(keys(&api)[0], keys(&api)[1]);
    }
}

#[tokio::test]
async fn a_call_that_no_attempt_used_up_gets_a_key_of_its_own() {
    let api = unsteady();
    let script = steps([on_attempt(1, "POST /a", ""), on_attempt(2, "POST /b", ""), on_attempt(2, "POST /a", "")]);
    let ended = site(&api, &egress("POST /*", "max_calls = 2")).serve().await.run("probe", script).await;
    assert_has(&ended, json!({ "state": "succeeded", "writes": { "accepted": 2, "in_doubt": 0 } }));
    let keys = keys(&api);
    assert_eq!(keys[0], keys[2]);
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test]
async fn a_refused_write_uses_up_nothing() {
    let api = Upstream::start(|seen| Reply::json(if seen.number == 0 { 429 } else { 200 }, json!({})));
    let script = steps([on_attempt(1, "POST /a", ""), on_attempt(2, "POST /b", "")]);
    assert_eq!(site(&api, &either()).serve().await.run("probe", script).await["state"], "succeeded");
    assert_eq!(api.lines(), ["POST /a", "POST /b"]);
}

#[tokio::test]
async fn a_lost_attempt_that_could_have_chosen_its_write_is_not_tried_again() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = site(&api, &either());
    let gate = site.set("gate", "lease = '3s'").serve().await;
    let proposal = gate.propose("probe", steps([on_attempt(1, "POST /a", ""), on_attempt(2, "POST /b", "")])).await;
    api.has_writes(1).await;
    drop(gate);
    api.release();
    assert_has(&site.serve().await.ended(&proposal).await, json!({ "state": "unknown", "attempts": [{}] }));
    assert_eq!(api.lines(), ["POST /a"]);
}
