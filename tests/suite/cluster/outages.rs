//! Gates, executors and the database, lost and brought back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::refund_site;
use crate::crashes::{Told, propose_until_done, site_under_load};
use crate::refunds::{REFUND, refund};
use crate::support::split::own_address;
use crate::support::store::Postgres;
use crate::support::*;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn while_the_database_is_away_gates_answer_503_and_they_recover_by_themselves() {
    let (postgres, api, site) = refund_site();
    let gate = site.serve().await;
    let pending = gate.propose(REFUND, refund(7500)).await;
    postgres.order("crash");
    let refused = gate.post(json!({ "action": REFUND, "params": refund(1) })).await;
    assert_says(refused.problem(503, "unavailable"), "the store is unavailable");
    gate.approve("lead", &pending).await.problem(503, "unavailable");
    assert_says(site.run(&["serve"]).failure(), "cannot open the store postgres://");
    postgres.order("start");
    gate.approve("lead", &pending).await.expect(200);
    assert_eq!((&gate.ended(&pending).await["state"], api.writes().len()), (&json!("succeeded"), 1));
}

/// What a relay to PostgreSQL does to the next commit of a proposal that is ready to run.
#[derive(Default)]
struct Mishap {
    lose_the_answer: AtomicBool,
    hold_the_commit: AtomicBool,
    /// From now on no gate is told of any commit.
    mute: AtomicBool,
}

async fn relay(postgres: &Postgres, site: &Site) -> Arc<Mishap> {
    let (listener, mishap) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mishap::default()));
    let host = format!("@/actiond?host={}&", postgres.folder().display());
    site.replace("actiond.toml", &host, &format!("@{}/actiond?", listener.local_addr().unwrap()));
    let (socket, shared) = (postgres.folder().join(".s.PGSQL.5432"), mishap.clone());
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(carry(near, UnixStream::connect(&socket).await.unwrap(), shared.clone()));
        }
    });
    mishap
}

/// The last two messages of a commit, which run the `COMMIT` that has been bound: Execute and Sync.
const COMMIT_BYTES: usize = 10 + 5;

async fn carry(mut near: TcpStream, mut far: UnixStream, mishap: Arc<Mishap>) -> std::io::Result<()> {
    near.set_nodelay(true)?;
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            read = near.read(&mut up) => {
                let bytes @ [_, ..] = &up[..read?] else { return Ok(()) };
                let text = String::from_utf8_lossy(bytes);
                // Only the commit of a proposal holds an audit entry in plain text.
                let is_commit = text.contains(r#""event":"proposed""#);
                if is_commit && mishap.hold_the_commit.swap(false, Ordering::Relaxed) {
                    // All but the `COMMIT` goes through, so the transaction stays open and holds its locks.
                    far.write_all(&bytes[..bytes.len() - COMMIT_BYTES]).await?;
                    while far.read(&mut down).await? > 0 {}
                    return Ok(());
                }
                far.write_all(bytes).await?;
                if is_commit && mishap.lose_the_answer.swap(false, Ordering::Relaxed) {
                    let mut answers = Vec::new();
                    while !String::from_utf8_lossy(&answers).contains("COMMIT") && far.read_buf(&mut answers).await? > 0 {}
                    return Ok(());
                }
            }
            read = far.read(&mut down) => {
                let bytes @ [_, ..] = &down[..read?] else { return Ok(()) };
                // A notification is a message of type `A`, which comes by itself.
                if bytes[0] != b'A' || !mishap.mute.load(Ordering::Relaxed) {
                    near.write_all(bytes).await?;
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_lost_commit_is_not_called_a_failure_and_a_stalled_gate_is_cut_off() {
    let (postgres, api, site) = refund_site();
    let sound = site.without_refund_facts().serve().await;
    let mishap = relay(&postgres, &site).await;
    // With no executor, so that the commit which is lost holds the proposal and no claim of it.
    let unlucky = site.set("gate", "executor_listen = '127.0.0.1:0'").serve_as("gate").await;
    let body =
        |amount: u64| json!({ "action": REFUND, "params": refund(amount), "idempotency_key": amount.to_string() });

    mishap.lose_the_answer.store(true, Ordering::Relaxed);
    assert_says(unlucky.post(body(1)).await.problem(503, "unavailable"), "may or may not have been stored");
    api.has_writes(1).await;
    sound.reaches(&unlucky.post(body(1)).await.json, "succeeded").await;

    mishap.hold_the_commit.store(true, Ordering::Relaxed);
    let (stalled, other) = tokio::join!(unlucky.post(body(2)), async {
        eventually("the stall", async || (!mishap.hold_the_commit.load(Ordering::Relaxed)).then_some(())).await;
        eventually("the lock", async || Some(sound.post(body(3)).await).filter(|it| it.status != 503)).await
    });
    stalled.problem(503, "unavailable");
    sound.reaches(&other.json, "succeeded").await;
    assert_eq!(api.writes().iter().map(|seen| seen.form()["amount"].clone()).collect::<Vec<_>>(), ["1", "3"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the tools that ./tests/run installs"]
async fn with_every_notification_lost_a_wait_is_still_woken_by_another_gates_decision() {
    let (postgres, _api, site) = refund_site();
    relay(&postgres, &site).await.mute.store(true, Ordering::Relaxed);
    let [waiting, deciding] = super::gates(&site).await;
    let pending = waiting.propose(REFUND, refund(7500)).await;
    let deny = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        deciding.review("lead", &pending, "deny", json!({})).await.expect(200);
    };
    // Well short of the minute after which the wait would read the store by itself.
    let (woken, ()) = tokio::join!(tokio::time::timeout(PATIENCE / 2, super::wait_for(&waiting, &pending)), deny);
    assert_eq!(woken.unwrap().json["state"], "denied");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn of_several_hosts_a_gate_uses_the_one_that_takes_writes() {
    let ((postgres, api, site), standby) = (refund_site(), Postgres::start());
    standby.sql("ALTER DATABASE actiond SET default_transaction_read_only = on");
    let others = format!("?host={}&host={}&host=", site.path("absent").display(), standby.folder().display());
    let gate = site.replace("actiond.toml", "?host=", &others).serve().await;
    assert_eq!((&gate.run(REFUND, refund(1)).await["state"], api.writes().len()), (&json!("succeeded"), 1));
    postgres.order("crash");
    gate.post(json!({ "action": REFUND, "params": refund(2) })).await.problem(503, "unavailable");
    assert_eq!(api.writes().len(), 1);
}

/// A load balancer: each connection goes to the next target that answers.
async fn balance(listener: TcpListener, targets: Vec<String>) {
    let mut turn = 0;
    while let Ok((mut near, _)) = listener.accept().await {
        for _ in &targets {
            turn += 1;
            if let Ok(mut far) = TcpStream::connect(&targets[turn % targets.len()]).await {
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
                break;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the tools that ./tests/run installs"]
async fn under_load_no_kill_or_database_crash_loses_repeats_or_overspends() {
    const CAP: usize = 15;
    let (postgres, (api, site)) = (Postgres::start(), site_under_load());
    let budget = "name = 'cap'\naction = 'once*'\nwhen = 'params.n % 4 == 0'\nwindow = '1h'\ndecision = 'block'";
    site.on_postgres(postgres.folder()).append("policy.toml", &format!("[[budget]]\n{budget}\nmax = {CAP}"));
    let (listener, first) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), site.split()[7..].to_owned());
    let balanced = format!("http://{}", listener.local_addr().unwrap());
    let sites = [site.executor("first", &balanced), site.executor("second", &balanced)];
    let hosts = [own_address(), own_address(), own_address()];
    for host in &hosts {
        let settings = site.read("actiond.toml").replace(&first, &format!("{host}:7003"));
        let listen = |text: String, port| text.replacen("127.0.0.1:0", &format!("{host}:{port}"), 1);
        site.write(&format!("{host}.toml"), listen(listen(settings, 7001), 7002));
    }
    tokio::spawn(balance(listener, hosts.iter().map(|host| format!("{host}:7003")).collect()));
    let start = async |which: usize| match hosts.get(which).map(|host| format!("{host}.toml")) {
        Some(file) => Gate::start(site.command(&["serve", "--json", "--role", "gate", "--config", &file])).await,
        None => sites[which - hosts.len()].serve_as("executor").await,
    };
    let mut processes = join_all((0..5).map(&start)).await;

    let urls: Vec<_> = processes[..3].iter().map(|gate| (gate.agent_url.clone(), gate.review_url.clone())).collect();
    let told = Told::default();
    let load = join_all((0..6).map(|_| propose_until_done(&told, &urls, 3000)));
    let havoc = async {
        for victim in (0..6).cycle().take(18) {
            // Only once more work is flowing, so that the kill lands in the middle of some.
            let (before, started) = (api.count(), std::time::Instant::now());
            let is_flowing = || api.count() > before + 6 || started.elapsed() > Duration::from_secs(4);
            eventually("work", async || is_flowing().then_some(())).await;
            if victim < processes.len() {
                processes.remove(victim);
                processes.insert(victim, start(victim).await);
            } else {
                ["crash", "start"].into_iter().for_each(|verb| postgres.order(verb));
            }
        }
        told.stop();
    };
    tokio::join!(load, havoc);
    let stored = told.audit(&processes[0], &site, &api).await;
    let budgeted = stored.iter().filter(|it| it["params"]["n"].as_u64().unwrap() % 4 == 0);
    let count =
        |states: &[&str]| budgeted.clone().filter(|it| states.iter().any(|state| it["state"] == *state)).count();
    assert!(count(&["blocked"]) > 0, "the budget was never reached");
    assert!(count(&["succeeded", "unknown"]) <= CAP);
}
