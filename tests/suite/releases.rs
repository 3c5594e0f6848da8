//! What each release stored, in `tests/fixtures`, still opens whole and runs.

use std::path::PathBuf;

use crate::refunds::REFUND;
use crate::support::store::Postgres;
use crate::support::*;

/// A copy of each saved installation that has this file.
fn installations(with: &str) -> Vec<Site> {
    let fixtures = std::fs::read_dir(repository().join("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let copy = |fixture: PathBuf| {
        let site = Site::empty();
        Output::of(std::process::Command::new("cp").arg("-r").arg(fixture.join(".")).arg(site.path("")), "").success();
        site.share_compile_cache();
        site.replace("actiond.toml", ":18787", ":0").replace("actiond.toml", ":18788", ":0");
        site
    };
    let sites: Vec<_> = fixtures.filter(|fixture| fixture.join(with).exists()).map(copy).collect();
    assert!(!sites.is_empty());
    sites
}

async fn opens_whole_and_runs(site: &Site) {
    // A refund has had facts since 0.2, and they must read as they did.
    let charge = std::fs::read_to_string(site.path("charge.json"))
        .ok()
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    let api = Upstream::start(move |seen| match charge.clone().filter(|_| seen.method == "GET") {
        Some(charge) => Reply::json(200, charge),
        None => Upstream::stripe_reply(seen),
    });
    if site.path("plan").exists() {
        site.set("upstreams.notes", &format!("proxy = '{}'", api.url));
    }
    let chain = site.run(&["audit", "export"]).success();
    site.write("later-checkpoint", site.run(&["audit", "checkpoint"]).success());
    // The upstream's URL is part of what was approved, so it stays and a proxy answers for it.
    let gate = site.set("upstreams.stripe", &format!("proxy = '{}'", api.url)).serve().await;
    if !site.path("plan").exists() {
        let progress = gate.events("migrating the store").pop().unwrap();
        assert_eq!(progress["copied"], progress["total"]);
    }
    let (entries, _checkpoint) = chain.trim_end().rsplit_once('\n').unwrap();
    assert!(site.run(&["audit", "export"]).success().starts_with(entries));

    let then: Value = serde_json::from_str(&site.read("proposals.json")).unwrap();
    assert_has(
        &Answer::to(gate.as_reviewer("auditor", "GET /v1/proposals?newest_first=true&agent=bot")).await.json,
        then.clone(),
    );
    let [half_approved, _, _, first] = then["proposals"].as_array().unwrap().as_slice() else {
        panic!("four proposals")
    };
    let repeat =
        json!({ "action": REFUND, "params": { "charge": "ch_1", "amount": 1000 }, "idempotency_key": "first" });
    assert_eq!(id(&gate.post(repeat).await.expect(200)), id(first));
    gate.approve("deputy", half_approved).await.expect(200);
    assert_eq!(gate.ended(half_approved).await["state"], "succeeded");
    assert_eq!(api.writes().len(), 1);
    let over_budget = gate.propose(REFUND, json!({ "charge": "ch_1", "amount": 2501 })).await;
    assert_eq!(over_budget["decision"]["rule"], "ever");
    site.run(&["audit", "verify", "--checkpoint", "later-checkpoint"]).success();
    if site.path("plan").exists() {
        later_formats_run(site, &gate, &api).await;
    }
}

/// The action is from a signed pack, and is sent with a person's stored token.
async fn later_formats_run(site: &Site, gate: &Gate, api: &Upstream) {
    let covered = gate
        .as_agent("helper", "POST /v1/proposals?wait=60")
        .json(&json!({ "action": "note", "params": { "text": "again" } }));
    assert_eq!(Answer::to(covered).await.expect(200)["state"], "succeeded");
    assert_eq!(api.last().header("authorization"), "Bearer auditors-own");
    gate.cli(site, "lead", &["approve", "--yes", site.read("plan").trim()]).success();
    assert_eq!(api.last().body, r#"{"text":"two"}"#);
}

#[tokio::test]
async fn every_released_installation_opens_whole_and_runs() {
    for site in installations("state/actiond.db") {
        opens_whole_and_runs(&site).await;
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn every_released_postgres_store_opens_whole_and_runs() {
    for site in installations("dump.sql") {
        let postgres = Postgres::start();
        postgres.sql(&site.read("dump.sql"));
        site.set("gate", &format!("store = 'postgres://actiond@/actiond?host={}'", postgres.folder().display()));
        opens_whole_and_runs(&site).await;
        site.run(&["audit", "verify", "--checkpoint", "checkpoint"]).success();
    }
}
