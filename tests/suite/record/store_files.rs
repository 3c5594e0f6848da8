//! The SQLite file and its side files, lost under a running gate or copied after it has stopped.

use std::fs;
use std::path::Path;

use super::stop;
use crate::refunds::{REFUND, refund};
use crate::support::*;

async fn stops_taking_work(file: &str, harm: impl Fn(&Path)) {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.on_sqlite().serve().await;
    assert_eq!(gate.run(REFUND, refund(1)).await["state"], "succeeded");
    let pending = gate.propose(REFUND, refund(7500)).await;
    harm(&site.path(&format!("state/{file}")));
    let refused = gate.post(json!({ "action": REFUND, "params": refund(2) })).await;
    refused.problem(503, "unavailable");
    gate.approve("lead", &pending).await.problem(503, "unavailable");
    let readiness = async || Answer::to(gate.as_agent("", "GET /readyz")).await.status;
    eventually("it to be unready", async || (readiness().await == 503).then_some(())).await;
    eventually("the cause", async || gate.log().contains("under the running gate").then_some(())).await;
    assert_eq!(api.writes().len(), 1, "{file}");
}

const FILES: [&str; 3] = ["actiond.db", "actiond.db-wal", "actiond.db-shm"];

#[tokio::test]
async fn with_any_file_of_the_store_deleted_nothing_is_taken_or_sent() {
    for file in FILES.into_iter().chain(["actiond.db.lock"]) {
        stops_taking_work(file, |path| fs::remove_file(path).unwrap()).await;
    }
}

#[tokio::test]
async fn with_any_file_of_the_store_emptied_nothing_is_taken_or_sent() {
    for file in FILES {
        stops_taking_work(file, |path| fs::write(path, "").unwrap()).await;
    }
}

#[tokio::test]
async fn with_the_store_replaced_by_a_copy_nothing_is_taken_or_sent() {
    stops_taking_work("actiond.db", |path| {
        fs::copy(path, path.with_extension("copy")).unwrap();
        fs::rename(path.with_extension("copy"), path).unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint_or_a_vacuum_by_another_program_is_no_loss() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.on_sqlite().serve().await;
    for (amount, chore) in
        [(1, "PRAGMA wal_checkpoint(TRUNCATE)"), (2, "VACUUM"), (3, "PRAGMA wal_checkpoint(TRUNCATE)")]
    {
        assert_eq!(gate.run(REFUND, refund(amount)).await["state"], "succeeded");
        site.sql(chore, &[]);
    }
    assert_eq!(gate.run(REFUND, refund(4)).await["state"], "succeeded");
}

#[tokio::test]
async fn after_a_clean_stop_the_one_file_is_whole() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.on_sqlite().serve().await;
    let done = gate.run(REFUND, refund(1)).await;
    // While another program has the store open, SQLite would not fold its log in by itself.
    let reader = site.store();
    reader.query_row("SELECT count(*) FROM proposals", [], |_| Ok(())).unwrap();
    stop(gate).await;
    let copy = Site::with_refunds(&api);
    copy.on_sqlite().write("state/actiond.db", fs::read(site.path("state/actiond.db")).unwrap());
    assert_eq!(copy.serve().await.show(&done).await, done);
    copy.run(&["audit", "verify"]).success();
}
