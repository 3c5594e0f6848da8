//! Moving to PostgreSQL, restoring it, and the example cluster.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::refund_site;
use crate::refunds::{REFUND, refund};
use crate::support::split::own_address;
use crate::support::store::Postgres;
use crate::support::*;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn migrate_moves_everything_once_and_the_chain_goes_on() {
    let (postgres, api) = (Postgres::start(), Upstream::stripe());
    let site = Site::with_refunds(&api);
    let budget = "[[budget]]\nname = 'cap'\naction = '*'\nwindow = '1h'\nmax = 2\ndecision = 'block'";
    let gate = site.on_sqlite().append("policy.toml", budget).serve().await;
    let done = gate.run(REFUND, refund(100)).await;
    let pending = gate.propose(REFUND, refund(7500)).await;
    for number in 0..105 {
        gate.post(json!({ "action": format!("odd{number}") })).await.expect(403);
    }
    site.write("checkpoints", site.run(&["audit", "checkpoint"]).success());
    let tables = site.sql("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'audit'", &[]).concat();
    let counts = || tables.iter().map(|it| site.sql_value(&format!("SELECT count(*) FROM {it}"), &[])).collect();
    let before: Vec<_> = counts();
    assert_says(site.run(&["store", "migrate"]).failure(), "first set `store`");
    assert_says(site.on_postgres(postgres.folder()).run(&["store", "migrate"]).failure(), "another gate is using it");
    drop(gate);

    assert_says(site.run(&["store", "migrate"]).success(), "Moved 107 proposal(s)");
    assert!(before == counts() && !site.path("state/actiond.db").exists());
    assert_says(site.run(&["store", "migrate", "state/actiond.db.migrated"]).failure(), "a history of its own");
    let gate = site.serve().await;
    assert_eq!(gate.show(&done).await, done);
    gate.approve("lead", &pending).await.expect(200);
    gate.reaches(&pending, "succeeded").await;
    assert_eq!(
        gate.post(json!({ "action": REFUND, "params": refund(1) })).await.expect(403)["decision"]["rule"],
        "cap"
    );
    assert_eq!(api.writes().len(), 2);
    site.run(&["audit", "verify", "--checkpoint", "checkpoints"]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn after_a_restore_what_had_not_ended_is_unknown_and_does_not_run_again() {
    let (postgres, api, site) = refund_site();
    assert_says(site.run(&["store", "restored"]).failure(), "it is empty");
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    assert_says(site.run(&["backup", "copy.db"]).failure(), "pg_dump");
    let mut dump = Command::new("pg_dump");
    dump.args(["--clean", "--username", "actiond", "--host"]).arg(postgres.folder());
    let dump = Output::of(&mut dump, "").success();
    gate.approve("lead", &proposal).await.expect(200);
    gate.reaches(&proposal, "succeeded").await;
    drop(gate);

    postgres.sql(&dump);
    assert_says(site.run(&["store", "restored"]).success(), "1 proposal(s)");
    let gate = site.serve().await;
    assert_eq!(gate.approve("lead", &proposal).await.expect(409)["state"], "unknown");
    assert_eq!(api.writes().len(), 1);
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_example_cluster_starts_serves_and_stops() {
    let (site, host) = (Site::empty(), own_address());
    let mut command = Command::new(repository().join("examples/cluster/run"));
    command.env("ACTIOND", env!("CARGO_BIN_EXE_actiond")).env("ADDRESS", &host).stdin(Stdio::null());
    let mut script = command.stdout(std::fs::File::create(site.path("out")).unwrap()).spawn().unwrap();
    let has_spoken =
        async || (site.read("out").contains("Ctrl-C") || script.try_wait().unwrap().is_some()).then_some(());
    eventually("the cluster", has_spoken).await;
    let said = site.read("out");
    let lines: Vec<_> = said.lines().filter(|line| line.starts_with("  ")).collect();
    let tried = Output::of(Command::new("sh").arg("-ec").arg(lines.join("\n")), "");
    _ = kill_process(Pid::from_child(&script), Signal::TERM);
    script.wait().unwrap();
    assert_says(tried.success(), "succeeded");
    assert!(std::net::TcpStream::connect(format!("{host}:8717")).is_err());
}
