//! The outcome follows from the writes that the host saw, across retries and crashes.

use rustix::process::Signal;

use crate::support::probe::{DOORS, PAY, READ, pay, send, steps, with};
use crate::support::*;

/// Gives up as `transient` unless it is answered 200.
fn pay_or_retry() -> Value {
    steps([with(pay("send"), "retry", true)])
}

fn idempotent_site(api: &Upstream) -> Site {
    let site = Site::new(api);
    site.set("upstreams.api", "idempotency_header = 'Idempotency-Key'")
        .probe("probe", &format!("idempotent = true\n{PAY}"));
    site
}

#[tokio::test]
async fn the_handlers_word_does_not_decide() {
    let api = Upstream::start(|seen| Reply::json(seen.path[1..].parse().unwrap(), json!({ "ok": false })));
    let site = Site::new(&api);
    let rule = "[[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '/*'\n";
    site.probe("write", rule).probe("skippable", &format!("may_skip = true\n{rule}"));
    let gate = site.probe("slack", &format!("{rule}refused_when = '!response.json.ok'")).serve().await;
    let post = |status| send("send", &format!("POST /{status}"), "");
    let (reject, doubt) = (json!({ "do": "reject" }), json!({ "do": "doubt" }));
    for (action, script, state, code) in [
        ("write", vec![post(201)], "succeeded", None),
        ("write", vec![], "failed", Some("nothing_written")),
        ("write", vec![post(402)], "failed", Some("nothing_written")),
        ("slack", vec![post(200)], "failed", Some("rejected")),
        ("skippable", vec![], "succeeded", None),
        ("write", vec![post(402), reject.clone()], "failed", Some("rejected")),
        ("write", vec![post(200), reject.clone()], "unknown", Some("rejected")),
        ("write", vec![post(500), reject], "unknown", Some("rejected")),
        ("write", vec![post(500)], "unknown", Some("unknown")),
        ("write", vec![doubt.clone()], "failed", Some("nothing_written")),
        ("write", vec![post(409), doubt], "unknown", Some("unknown")),
        ("write", vec![post(200), json!({ "do": "return", "text": "not JSON" })], "unknown", Some("bad_result")),
    ] {
        let ended = gate.run(action, steps(script)).await;
        assert_eq!((ended["state"].as_str(), ended["error"]["code"].as_str()), (Some(state), code), "{ended:#}");
    }
}

#[tokio::test]
async fn a_write_that_is_never_answered_is_unknown_is_not_sent_again_and_waits_for_a_person() {
    let api = Upstream::start(|_| Reply::Hangup);
    let site = Site::new(&api);
    // `idempotent` alone is not enough for a POST: this upstream takes no idempotency key.
    let gate = site.probe("probe", &format!("idempotent = true\n{PAY}")).serve().await;
    for (done, door) in DOORS.into_iter().enumerate() {
        let params = steps([with(pay(door), "retry", true)]);
        let ended = gate.run("probe", params.clone()).await;
        assert_has(&ended, json!({ "state": "unknown", "writes": { "in_doubt": 1 }, "attempts": [{}] }));
        let again = gate.post(json!({ "action": "probe", "params": params })).await.expect(200);
        assert_eq!((id(&again), api.seen().len()), (id(&ended), done + 1));
        assert_says(&again["message"], "may or may not have happened");
        assert_says(gate.cli(&site, "lead", &["list"]).success(), id(&ended));

        gate.review("auditor", &ended, "resolve", json!({ "state": "failed" })).await.problem(403, "forbidden");
        gate.review("lead", &ended, "resolve", json!({ "state": "pending" })).await.problem(400, "invalid_request");
        assert_says(
            gate.cli(&site, "lead", &["resolve", id(&ended), "succeeded", "--note", "It is in the ledger"]).success(),
            "Done",
        );
        assert_says(
            gate.review("deputy", &ended, "resolve", json!({ "state": "failed" }))
                .await
                .problem(409, "already_decided"),
            "lead",
        );
    }
}

#[tokio::test]
async fn an_idempotent_write_is_tried_again_under_the_same_key_until_a_2xx_clears_the_doubt() {
    let api = Upstream::start(|seen| if seen.number == 0 { Reply::Hangup } else { Reply::ok() });
    let site = idempotent_site(&api);
    let ended = site.serve().await.run("probe", pay_or_retry()).await;
    assert_has(&ended, json!({ "state": "succeeded", "error": null, "writes": { "accepted": 1, "in_doubt": 0 } }));
    let keys: Vec<_> = api.seen().iter().map(|seen| seen.header("idempotency-key").to_owned()).collect();
    assert_eq!(keys, [ended["calls"][0]["key"].as_str().unwrap(); 2]);
    let record = site.record(id(&ended));
    let time = |value: &Value| serde_json::from_value::<actiond_core::units::Timestamp>(value.clone()).unwrap().0;
    // The second grant was signed at least half a second after the first, and keeps its expiry.
    assert!(time(&record["grant"]["expires_at"]) - time(&record["grant"]["not_before"]) <= 300_000 - 500);
}

#[tokio::test]
async fn a_refusal_after_a_doubt_leaves_the_doubt_and_attempts_stop_at_three() {
    let api = Upstream::start(|seen| Reply::json(if seen.number == 0 { 500 } else { 429 }, json!({})));
    let site = idempotent_site(&api);
    let gate = site.serve().await;
    assert_has(&gate.run("probe", pay_or_retry()).await, json!({ "state": "unknown", "attempts": [{}, {}, {}] }));
    assert_eq!(api.seen().len(), 3);
}

#[tokio::test]
async fn retry_after_is_honoured_but_never_stretches_the_grant() {
    let api = Upstream::start(|seen| Reply::json(429, json!({})).with("retry-after", [2, 3600][seen.number]));
    let site = Site::new(&api);
    let ended = site.probe("probe", PAY).serve().await.run("probe", pay_or_retry()).await;
    assert_has(&ended, json!({ "state": "failed", "error": { "code": "transient" }, "attempts": [{}, {}] }));
    let moment = |attempt: usize, key: &str| -> actiond_core::units::Timestamp {
        serde_json::from_value(ended["attempts"][attempt][key].clone()).unwrap()
    };
    assert!(moment(1, "started_at").since(moment(0, "ended_at")).as_secs() >= 2);
}

#[tokio::test]
async fn a_retry_that_is_called_off_after_a_doubtful_write_ends_unknown() {
    let api = Upstream::start(|_| Reply::json(503, json!({})).with("retry-after", 200));
    let site = idempotent_site(&api);
    let gate = site.serve().await;
    let proposal = gate.propose("probe", pay_or_retry()).await;
    api.has_writes(1).await;
    gate.reaches(&proposal, "approved").await;
    Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&proposal))))
        .await
        .problem(409, "wrong_state");
    site.replace("handlers/probe.toml", "'75'", "'76'");
    assert_has(&gate.ended(&proposal).await, json!({ "state": "unknown", "error": { "code": "action_changed" } }));
}

#[tokio::test]
async fn a_request_that_never_left_is_a_plain_failure() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    // Bound and not listening, so that no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    site.replace("actiond.toml", &api.url, &format!("http://{}", closed.local_addr().unwrap()));
    let ended = site.probe("probe", PAY).serve().await.run("probe", pay_or_retry()).await;
    assert_has(
        &ended,
        json!({ "state": "failed", "attempts": [{}, {}, {}], "writes": { "refused": 1, "in_doubt": 0 } }),
    );
}

#[tokio::test]
async fn after_a_crash_only_what_is_safe_to_repeat_runs_again() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = idempotent_site(&api);
    // On PostgreSQL only a lapsed lease shows that a run was lost.
    if std::env::var_os("ACTIOND_TEST_POSTGRES").is_some() {
        site.set("gate", "lease = '5s'");
    }
    let gate = site.probe("once", PAY).install_probe("read", "read", READ).serve().await;
    let (repeatable, once) = (gate.propose("probe", pay_or_retry()).await, gate.propose("once", pay_or_retry()).await);
    let read = gate.propose("read", steps([send("send", "GET /a", "")])).await;
    eventually("all three to be sent", async || (api.seen().len() == 3).then_some(())).await;
    drop(gate);
    api.release();

    let gate = site.serve().await;
    assert_has(
        &gate.ended(&once).await,
        json!({ "state": "unknown", "error": { "code": "interrupted" }, "writes": { "in_doubt": 1 } }),
    );
    assert_has(
        &gate.ended(&repeatable).await,
        json!({ "state": "succeeded", "writes": { "accepted": 1, "in_doubt": 0 } }),
    );
    assert_eq!(gate.ended(&read).await["state"], "succeeded");
    let key = gate.show(&repeatable).await["calls"][0]["key"].take();
    let under_that_key = api.writes().iter().filter(|seen| seen.header("idempotency-key") == key).count();
    assert_eq!((under_that_key, api.writes().len()), (2, 3));
}

#[tokio::test]
async fn a_run_longer_than_its_lease_is_kept_alive_by_heartbeats() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site.set("gate", "lease = '3s'").probe("probe", PAY).serve().await;
    let ended = gate.run("probe", steps([json!({ "do": "sleep", "size": 5000 }), pay("send")])).await;
    assert_has(&ended, json!({ "state": "succeeded", "attempts": [{}] }));
}

#[tokio::test]
async fn sigterm_lets_a_run_in_flight_finish_and_be_recorded() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    let mut gate = site.probe("probe", PAY).serve().await;
    let proposal = gate.propose("probe", steps([pay("send")])).await;
    api.has_writes(1).await;
    gate.signal(Signal::TERM);
    gate.event("draining").await;
    api.release();
    assert!(gate.exit().await);
    assert_eq!(site.serve().await.show(&proposal).await["state"], "succeeded");
}
