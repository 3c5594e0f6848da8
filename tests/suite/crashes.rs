//! Kills gate and executors at random under load, then holds every state to the upstream's own log.
//!
//! `ACTIOND_KILLS` and `ACTIOND_SEED` make a longer or another run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::support::split::own_address;
use crate::support::*;

const CLIENTS: usize = 6;
/// Bounds the load, however long the kills take.
const PROPOSALS_PER_KILL: u64 = 100;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// What clients were told. None of it may be lost.
#[derive(Default)]
pub struct Told {
    next: AtomicU64,
    done: AtomicBool,
    /// By proposal id: the last state that a client was told.
    states: Mutex<BTreeMap<String, String>>,
}

/// Actions `once` and `again` post their number. Only `again` is idempotent; every fifth needs approval. Every
/// third has a fact that changes after its first reading, and sends that fact with its write.
pub fn site_under_load() -> (Upstream, Site) {
    // The upstream itself refuses some writes, and cuts the connection after taking others.
    let read = Mutex::new(BTreeSet::new());
    let api = Upstream::start(move |seen| match seen.number % 23 {
        _ if seen.method == "GET" => {
            Reply::json(200, json!(if read.lock().insert(seen.path.clone()) { "old" } else { "new" }))
        }
        0 => Reply::Hangup,
        1 => Reply::json(429, json!({})),
        _ => Reply::ok(),
    });
    let site = Site::new(&api);
    for (action, idempotent) in [("once", false), ("again", true)] {
        let manifest = format!(
            "action = '{action}'\ndescription = ''\neffect = 'reversible'\ncomponent = 'builtin:request'\nidempotent = {idempotent}\n\
             params.type = 'object'\n[[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '/{{{{ params.n }}}}'"
        );
        let facts = "\nheaders.Fact = '{{ facts.age }}'\n[[lookup]]\nname = 'it'\nupstream = 'api'\npath = '/{{ params.n }}'\n\
            [facts.age]\nvalue = 'lookups.it.json'";
        site.write(
            &format!("handlers/{action}.watched.toml"),
            manifest.replace(action, &format!("{action}.watched")) + facts,
        );
        site.write(&format!("handlers/{action}.toml"), manifest);
    }
    site.rule("all", "*", "allow", "").rule("some", "*", "escalate", "when = 'params.n % 5 == 0'");
    site.set("upstreams.api", "idempotency_header = 'Key'").set("gate", "lease = '1s'\nproposals_per_second = 100000");
    (api, site)
}

/// One client. `gates` are agent and review URLs, of which each request takes the next.
pub async fn propose_until_done(told: &Told, gates: &[(String, String)], most: u64) {
    let http = actiond_net::client_builder(false, None).unwrap().timeout(PATIENCE).build().unwrap();
    let ask = async |request: reqwest::RequestBuilder| {
        let proposal: Value = request.send().await.ok()?.json().await.ok()?;
        told.states.lock().insert(proposal["proposal_id"].as_str()?.into(), proposal["state"].as_str()?.into());
        Some(proposal)
    };
    while !told.done.load(Ordering::Relaxed)
        && let n = told.next.fetch_add(1, Ordering::Relaxed)
        && n < most
    {
        let action = [if n % 2 == 0 { "once" } else { "again" }, if n % 3 == 0 { ".watched" } else { "" }].concat();
        let body = json!({ "action": action, "params": { "n": n }, "idempotency_key": n.to_string() });
        for attempt in n as usize..n as usize + 3 {
            let (agent_url, _) = &gates[attempt % gates.len()];
            let wait = if n % 5 == 0 { 0.0 } else { 0.2 };
            let Some(proposal) =
                ask(http.post(format!("{agent_url}/v1/proposals?wait={wait}")).bearer_auth("bot").json(&body)).await
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if proposal["state"] == "pending" {
                let url = format!("{}/v1/proposals/{}/approve", gates[(attempt + 1) % gates.len()].1, id(&proposal));
                ask(http.post(url).bearer_auth("lead").json(&json!({ "intent_hash": proposal["intent_hash"] }))).await;
            }
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Told {
    pub fn stop(&self) {
        self.done.store(true, Ordering::Relaxed);
    }

    /// Once all is quiet, checks every proposal against what was told and what the upstream saw.
    pub async fn audit(&self, gate: &Gate, site: &Site, api: &Upstream) -> Vec<Value> {
        let list = async |query: String| {
            Answer::to(gate.as_reviewer("auditor", &format!("GET /v1/proposals?limit=200{query}"))).await.json
        };
        eventually("quiet", async || {
            (list("&state=approved,running".into()).await["proposals"] == json!([])).then_some(())
        })
        .await;
        let (mut stored, mut after) = (Vec::new(), Some(String::new()));
        while let Some(cursor) = after {
            let page = list(cursor).await;
            stored.extend(page["proposals"].as_array().unwrap().clone());
            after = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        let mut sent = BTreeMap::<u64, Vec<_>>::new();
        api.writes().into_iter().for_each(|seen| sent.entry(seen.path[1..].parse().unwrap()).or_default().push(seen));
        let (mut told, mut numbers, mut tally) =
            (self.states.lock().clone(), BTreeSet::new(), BTreeMap::<_, usize>::new());
        let mut keys = BTreeSet::new();
        for proposal in &stored {
            let (n, state) = (proposal["params"]["n"].as_u64().unwrap(), proposal["state"].as_str().unwrap());
            let requests = sent.remove(&n).unwrap_or_default();
            let applied = requests.iter().filter(|seen| seen.number % 23 != 1).count();
            assert!(numbers.insert(n), "one key made two proposals: {proposal:#}");
            let own_keys: BTreeSet<_> = requests.iter().map(|seen| seen.header("key").to_owned()).collect();
            assert!(own_keys.len() <= 1 && own_keys.into_iter().all(|key| keys.insert(key)), "{proposal:#}");
            assert!(
                applied <= 1 || proposal["action"].as_str().unwrap().starts_with("again"),
                "written twice: {proposal:#}"
            );
            // Only one that policy allowed, and that ran at once, is not read twice.
            let ran_at_once =
                n % 5 != 0 && proposal["attempts"][0]["executor"].as_str().is_some_and(|it| it.starts_with("local"));
            assert!(ran_at_once || requests.iter().all(|seen| seen.header("fact") != "old"), "{proposal:#}");
            assert!(state == "unknown" || (state == "succeeded") == (applied > 0), "{applied} applied: {proposal:#}");
            match told.remove(id(proposal)).as_deref() {
                Some("approved" | "running" | "unknown") => {
                    assert!(state != "pending" || proposal["first_facts"].is_object(), "{proposal:#}")
                }
                Some(ended) if ended != "pending" => assert_eq!(state, ended, "{proposal:#}"),
                _ => {}
            }
            *tally.entry(state).or_default() += 1;
        }
        assert!(told.is_empty(), "acknowledged and lost: {told:?}");
        assert!(sent.is_empty(), "sent and not recorded: {sent:?}");
        assert!(tally.get("succeeded") > Some(&10), "too little ran to show anything: {tally:?}");
        println!("{tally:?}\n{}", site.run(&["audit", "verify"]).success());
        stored
    }
}

/// Carries connections to `target`, and cuts them all whenever `cut` fires.
async fn relay(listener: TcpListener, target: String, cut: Arc<Notify>) {
    while let Ok((mut near, _)) = listener.accept().await {
        let (target, cut) = (target.clone(), cut.clone());
        tokio::spawn(async move {
            let Ok(mut far) = TcpStream::connect(target).await else { return };
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                () = cut.notified() => {}
            }
        });
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_acknowledged_is_lost_and_nothing_is_written_twice() {
    let (kills, mut rng) = (setting("ACTIOND_KILLS", 30), fastrand::Rng::with_seed(setting("ACTIOND_SEED", 1)));
    let ((api, site), address) = (site_under_load(), own_address());
    site.replace("actiond.toml", "127.0.0.1:0", &format!("{address}:7001")).replace(
        "actiond.toml",
        "127.0.0.1:0",
        &format!("{address}:7002"),
    );
    let (listener, cut) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Notify::new()));
    let relayed = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(relay(listener, site.split()[7..].into(), cut.clone()));
    let sites = [site.executor("first", &relayed), site.executor("second", &relayed)];
    let mut gate = vec![site.serve_as("gate").await];
    let mut executors = join_all(sites.iter().map(|own| own.serve_as("executor"))).await;

    let (told, urls) = (Told::default(), [(gate[0].agent_url.clone(), gate[0].review_url.clone())]);
    let load = join_all((0..CLIENTS).map(|_| propose_until_done(&told, &urls, kills * PROPOSALS_PER_KILL)));
    let havoc = async {
        for _ in 0..kills {
            // Only once more work is flowing, so that the kill lands in the middle of some.
            let (before, started) = (api.count(), std::time::Instant::now());
            eventually("work", async || (api.count() > before + 2 || started.elapsed().as_secs() > 3).then_some(()))
                .await;
            tokio::time::sleep(Duration::from_millis(rng.u64(..40))).await;
            let which = rng.usize(..2);
            match rng.u8(..20) {
                0 => {
                    executors[which].signal(Signal::STOP);
                    tokio::time::sleep(Duration::from_millis(1800)).await;
                    executors[which].signal(Signal::CONT);
                }
                1..5 => cut.notify_waiters(),
                _ => {}
            }
            if rng.bool() {
                gate.clear();
                gate.push(site.serve_as("gate").await);
            } else {
                executors.remove(which);
                executors.insert(which, sites[which].serve_as("executor").await);
            }
        }
        told.stop();
    };
    tokio::join!(load, havoc);
    told.audit(&gate[0], &site, &api).await;
}
