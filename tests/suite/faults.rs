//! A full disk, a locked store, and overload.

use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::probe::{PAY, pay, steps, with};
use crate::support::*;

fn numbered(number: usize) -> Value {
    json!({ "action": "pay", "params": steps([with(pay("send"), "number", number)]) })
}

/// With a run in flight, breaks the store, and mends it again by dropping what `fault` returns.
async fn rides_out<Mend>(fault: impl FnOnce(&Site, &Gate) -> Mend, mend: impl FnOnce(&Gate, Mend)) {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    let gate = site.probe("pay", PAY).set("limits", "runs = 1").set("gate", "lease = '10m'").serve().await;
    let in_flight = gate.post(numbered(0)).await.expect(202);
    api.has_writes(1).await;
    let queued = gate.post(numbered(1)).await.expect(202);

    let fault = fault(&site, &gate);
    api.release();
    let refused = gate.post(numbered(2)).await;
    assert!(refused.headers.contains_key("retry-after"));
    assert_says(refused.problem(503, "unavailable"), "the store is unavailable");
    assert_eq!((&gate.show(&in_flight).await["state"], api.writes().len()), (&json!("running"), 1));

    mend(&gate, fault);
    let later = gate.post(numbered(3)).await.expect(202);
    for proposal in [&in_flight, &queued, &later] {
        assert_eq!(gate.ended(proposal).await["state"], "succeeded");
    }
    assert_eq!(site.sql_value("SELECT count(*) FROM proposals", &[]), "3");
    assert_eq!(api.writes().len(), 3);
}

#[tokio::test]
async fn a_locked_store_refuses_new_work_sends_nothing_and_recovers_by_itself() {
    rides_out(|site, _| site.lock_store(), |_, lock| drop(lock)).await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_sends_nothing_and_recovers_by_itself() {
    // A limit on file size fails every write as a full disk does, and needs no mount.
    let limit = |gate: &Gate, bytes| {
        prlimit(Some(gate.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap()
    };
    rides_out(|_, gate| limit(gate, Some(0)), |gate, _| _ = limit(gate, None)).await;
}

#[tokio::test]
async fn overload_is_shed_and_nothing_that_was_shed_is_stored() {
    let site = Site::new(&Upstream::ok());
    let gate = site.probe("pay", PAY).set("limits", "backlog = 2").serve().await;
    let store = site.lock_store();
    let answers = join_all((0..20).map(|number| gate.post(numbered(number)))).await;
    assert!(answers.iter().all(|answer| answer.status == 503));
    assert!(answers.iter().any(|answer| answer.json["detail"].as_str().unwrap().contains("`backlog` limit")));
    assert_eq!(site.sql_value("SELECT count(*) FROM proposals", &[]), "0");
    drop(store);
    gate.post(numbered(0)).await.expect(202);
}

#[tokio::test]
async fn a_noisy_agent_is_told_to_wait_and_does_not_starve_a_quiet_one() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    site.set("upstreams.api", "idempotency_header = 'Key'").set("gate", "queued_per_agent = 20");
    let gate = site.probe("pay", PAY).set("limits", "runs = 1").serve().await;
    gate.reaches(&gate.post(numbered(99)).await.expect(202), "running").await;
    for number in 0..20 {
        gate.post(numbered(number)).await.expect(202);
    }
    assert_says(gate.post(numbered(20)).await.problem(429, "too_many_queued"), "queued_per_agent");
    let quiet = Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&numbered(0))).await.expect(202);
    api.release();
    api.has_writes(22).await;
    let key = gate.ended(&quiet).await["calls"][0]["key"].take();
    let turn = api.writes().iter().position(|seen| seen.header("key") == key);
    assert!(turn.unwrap() <= 2, "it was served in turn {turn:?}");
}
