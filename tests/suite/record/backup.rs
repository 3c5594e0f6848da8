//! `actiond backup` and `actiond restore`.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use super::{json_of, stop};
use crate::refunds::{REFUND, refund};
use crate::support::*;

#[tokio::test]
async fn what_had_not_ended_in_a_backup_is_unknown_once_restored_and_never_runs_again() {
    let api = Upstream::start(|seen| match seen.form().get("amount").is_some_and(|amount| amount == "200") {
        true => Upstream::stripe_reply(seen).held(),
        false => Upstream::stripe_reply(seen),
    });
    let site = Site::with_refunds(&api);
    let mut gate = site.set("limits", "runs = 1").serve().await;
    let (done, pending) = (gate.run(REFUND, refund(100)).await, gate.propose(REFUND, refund(7500)).await);
    let running = gate.propose(REFUND, refund(200)).await;
    api.has_writes(2).await;
    let approved = gate.propose(REFUND, refund(300)).await;
    site.run(&["backup", "copy.db"]).success();
    assert_eq!(site.path("copy.db").metadata().unwrap().mode() & 0o777, 0o600);
    assert_says(site.run(&["restore", "copy.db"]).failure(), "stop it first");

    api.release();
    gate.approve("lead", &pending).await.expect(200);
    for proposal in [&pending, &running, &approved] {
        gate.reaches(proposal, "succeeded").await;
    }
    let head = json_of(&site, &["audit", "verify"])["head"].take();
    // Killed, so that it leaves a log which does not belong to the backup.
    gate.signal(Signal::KILL);
    gate.exit().await;
    let restored = json_of(&site, &["restore", "copy.db"]);
    assert_eq!(restored["unknown"], 3);
    assert_eq!(json_of(&site, &["audit", "verify", restored["replaced"].as_str().unwrap()])["head"], head);

    let gate = site.serve().await;
    assert_eq!(gate.show(&done).await["state"], "succeeded");
    for proposal in [&pending, &running, &approved] {
        assert_has(&gate.show(proposal).await, json!({ "state": "unknown", "error": { "code": "interrupted" } }));
    }
    gate.approve("lead", &pending).await.problem(409, "wrong_state");
    assert_eq!(id(&gate.post(json!({ "action": REFUND, "params": refund(300) })).await.expect(200)), id(&approved));
    gate.review("lead", &pending, "resolve", json!({ "state": "succeeded" })).await.expect(200);
    gate.run(REFUND, refund(400)).await;
    assert_eq!(api.writes().len(), 5);
    assert_says(site.run(&["audit", "export"]).success(), &format!("\"replaced_hash\":{}", head["hash"]));
}

#[tokio::test]
async fn a_backup_taken_under_load_is_whole_and_restores_on_another_machine() {
    let api = Upstream::stripe();
    let (site, elsewhere) = (Site::with_refunds(&api), Site::with_refunds(&api));
    let gate = site.serve().await;
    let before = gate.propose(REFUND, refund(7000)).await;
    let mut backup = site.command(&["backup", "backups/"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    for amount in 7001..7060 {
        gate.propose(REFUND, refund(amount)).await;
    }
    assert!(backup.wait().unwrap().success());
    let files: Vec<_> = site.path("backups").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 1);

    elsewhere.run(&["restore", files[0].to_str().unwrap(), "--paused"]).success();
    let gate = elsewhere.serve().await;
    assert_eq!(gate.show(&before).await["state"], "unknown");
    assert_says(gate.post(json!({ "action": REFUND, "params": refund(100) })).await.json, "paused");
    assert!(api.writes().is_empty());
    gate.cli(&elsewhere, "lead", &["resume"]).success();
    assert_eq!(gate.run(REFUND, refund(100)).await["state"], "succeeded");
}

#[tokio::test]
async fn a_bad_backup_replaces_nothing_and_a_good_one_replaces_a_damaged_store() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let done = gate.run(REFUND, refund(100)).await;
    stop(gate).await;
    site.run(&["backup", "good.db"]).success();
    assert_says(site.run(&["backup", "good.db"]).failure(), "never overwritten");
    let good = std::fs::read(site.path("good.db")).unwrap();
    site.write("cut.db", &good[..good.len() / 2]).write("empty.db", "").write("edited.db", &good);
    rusqlite::Connection::open(site.path("edited.db")).unwrap().execute("DELETE FROM audit WHERE seq = 2", []).unwrap();
    let sound = json_of(&site, &["audit", "verify"]);
    for (file, expected) in [
        ("cut.db", "malformed"),
        ("empty.db", "not a store"),
        ("policy.toml", "not a database"),
        ("absent.db", "No such file"),
        ("edited.db", "--accept-broken-chain"),
    ] {
        assert_says(site.run(&["restore", file]).failure(), expected);
        assert_eq!(json_of(&site, &["audit", "verify"]), sound);
    }
    site.run(&["restore", "edited.db", "--accept-broken-chain"]).success();
    assert_says(site.run(&["backup", "evidence.db"]).failure(), "is written, but does not verify");

    site.write("state/actiond.db", "damaged".repeat(1000)).run(&["restore", "good.db"]).success();
    assert_eq!(site.serve().await.show(&done).await["state"], "succeeded");
}

/// As root, the installation is given to another user first. As anyone else it is theirs already.
#[tokio::test]
async fn every_file_that_these_commands_leave_belongs_to_the_service() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    gate.propose(REFUND, refund(7500)).await;
    stop(gate).await;
    std::fs::remove_file(site.path("state/actiond.db.lock")).unwrap();
    let files = || site.path("state").read_dir().unwrap().map(|file| file.unwrap().path());
    if rustix::process::geteuid().is_root() {
        let all = files().chain([site.path("state")]);
        all.for_each(|path| std::os::unix::fs::lchown(path, Some(4242), Some(4242)).unwrap());
    }
    let service = site.path("state").metadata().unwrap().uid();
    for command in [["audit", "verify"], ["audit", "export"], ["backup", "state/copy.db"], ["restore", "state/copy.db"]]
    {
        site.run(&command).success();
        let foreign: Vec<_> = files().filter(|path| path.symlink_metadata().unwrap().uid() != service).collect();
        assert!(foreign.is_empty(), "{command:?} left {foreign:?}");
    }
}
