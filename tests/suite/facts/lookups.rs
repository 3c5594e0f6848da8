//! What is looked up when an action is proposed, and when nothing is.

use super::*;

async fn post(gate: &Gate, params: Value) -> Answer {
    gate.post(json!({ "action": SCALE, "params": params })).await
}

#[tokio::test]
async fn policy_judges_the_facts_and_what_it_allows_at_once_is_read_once() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.rule("growth", SCALE, "allow", "when = 'params.replicas > facts.replicas'").serve().await;
    let shrinks = gate.show(&gate.propose(SCALE, shop(2)).await).await;
    let facts = json!({
        "replicas": { "label": "Replicas", "value": 5, "to": 2 },
        "owner": { "label": "Owner", "value": "team-hidden" },
        "etag": { "label": "etag", "value": "v1", "unheld": true },
    });
    assert_has(&shrinks, json!({ "state": "pending", "facts": facts, "link": "https://console.example/apps/shop" }));
    assert_eq!(platform.api.seen()[0].header("authorization"), format!("Bearer {SECRET}"));

    // A gate that is slow just then, as a new one is, reads twice.

    eventually("a run that reads once", async || {
        let before = platform.api.count();
        platform.set("replicas", json!(5));
        assert_eq!(gate.run(SCALE, shop(6)).await["state"], "succeeded");
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        (platform.methods()[before..] == ["GET", "PUT"]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_pause_a_repeat_and_a_block_that_no_fact_could_change_read_nothing() {
    let platform = Platform::start();
    let site = platform.site();
    site.write("policy.toml", "default.decision = 'block'");
    site.rule("few", SCALE, "escalate", "when = 'params.replicas < 10 && facts.owner != agent'");
    let gate = site.rule("none", SCALE, "block", "when = 'params.replicas == 0 || facts.replicas > 99'").serve().await;
    for replicas in [0, 10] {
        assert_eq!(post(&gate, shop(replicas)).await.json["state"], "blocked");
    }
    assert_eq!(platform.api.count(), 0);
    let first = gate.propose(SCALE, shop(2)).await;
    assert_eq!(id(&gate.propose(SCALE, shop(2)).await), id(&first));
    gate.cli(&site, "lead", &["pause", "--action", SCALE]).success();
    assert_eq!(post(&gate, shop(3)).await.json["state"], "blocked");
    gate.review("lead", &first, "refresh", json!({})).await.problem(409, "paused");
    gate.review("lead", &first, "preview", json!({ "params": shop(4) })).await.problem(409, "paused");
    assert_eq!(platform.api.count(), 1);
}

#[tokio::test]
async fn a_failed_lookup_asks_nobody_uses_no_key_and_tells_the_agent_only_its_status() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.set("limits", "lookup = '1s'").serve().await;
    let keyed = async |app: &str| {
        gate.post(json!({ "action": SCALE, "params": { "app": app, "replicas": 1 }, "idempotency_key": "k" })).await
    };
    assert_eq!(keyed("gone").await.problem(422, "lookup_failed"), "the lookup `app` was answered with 404");
    platform.deviate(|_, _| Some(Reply::json(429, json!("upstream-words")).with("retry-after", 7)));
    let busy = keyed("shop").await;
    assert_eq!(busy.headers["retry-after"], "7");
    assert_eq!(busy.problem(503, "unavailable"), "the lookup `app` was answered with 429");
    platform.deviate(|_, _| Some(Reply::Drip));
    assert_says(keyed("shop").await.problem(503, "unavailable"), "`lookup` limit of 1s");
    platform.deviate(|_, _| Some(Reply::json(200, json!({ "replicas": "upstream-words" }))));
    assert_eq!(
        keyed("shop").await.problem(422, "lookup_failed"),
        "the upstream's answer does not hold the fact `owner`"
    );
    platform.deviate(|_, _| None);
    platform.set("owner", "x".repeat(300_000));
    assert_says(keyed("shop").await.problem(422, "lookup_failed"), "`proposal` limit");
    assert_says(gate.cli(&site, "lead", &["list", "--all"]).success(), "no proposals");
    let record = site.run(&["audit", "export"]).success();
    assert_eq!(record.matches("proposal_refused").count(), 5);
    assert_says(record, "upstream-words");

    platform.set("owner", "x".repeat(100_000));
    let proposal = keyed("shop").await.expect(202);
    assert_eq!(gate.show(&proposal).await["facts"]["owner"]["value"].as_str().unwrap().len(), 100_000);
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
async fn a_listed_status_is_a_fact_and_a_later_lookup_sees_an_earlier_one() {
    let api = Upstream::start(|seen| match seen.path.as_str() {
        "/apps/shop" => Reply::json(200, json!({ "team": "a/b" })),
        "/teams/a%2Fb" => Reply::json(200, json!({ "lead": "ann" })),
        _ => Reply::json(404, json!({})),
    });
    let site = Site::new(&api);
    let lookups = "[[lookup]]\nname = 'app'\nupstream = 'api'\npath = '/apps/{{ params.app }}'\nstatuses = [404]\n\
        [[lookup]]\nname = 'team'\nupstream = 'api'\npath = '/teams/{{ lookups.app.json.team }}'\nwhen = 'lookups.app.status == 200'\n\
        [facts.exists]\nvalue = 'lookups.app.status == 200'\n\
        [facts.lead]\nwhen = 'facts.exists'\nvalue = 'lookups.team.json.lead'\nshow = 'Ask {{ facts.lead }}'\n";
    let rule = egress("POST /notes", "json.to = '{{ facts.?lead }}'");
    let gate = site.write("handlers/a.toml", no_code("a", &format!("{lookups}{rule}"))).serve().await;
    let known = gate.show(&gate.propose("a", json!({ "app": "shop" })).await).await;
    assert_has(&known["facts"], json!({ "exists": { "value": true }, "lead": { "shown": { "value": "Ask ann" } } }));
    assert_has(&known["permits"], json!([{ "fields": [{ "name": "to", "value": "ann" }] }]));
    let unknown = gate.show(&gate.propose("a", json!({ "app": "new" })).await).await;
    assert_has(&unknown["facts"], json!({ "exists": { "value": false }, "lead": null }));
    gate.post(json!({ "action": "a", "params": { "app": ".." } })).await.problem(422, "invalid_params");
    assert_eq!(api.lines(), ["GET /apps/shop", "GET /teams/a%2Fb", "GET /apps/new"]);
}

#[tokio::test]
async fn probing_a_fact_with_refused_parameters_trips_the_breaker() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.write("policy.toml", "breaker.in_a_row = 3").serve().await;
    assert_eq!(post(&gate, shop(50)).await.json["state"], "pending");
    for replicas in [51, 52, 53] {
        assert_says(post(&gate, shop(replicas)).await.problem(422, "invalid_params"), "over the app's quota");
    }
    assert_says(&post(&gate, shop(49)).await.json["message"], "paused");
    assert_eq!(platform.api.count(), 4);
}

#[tokio::test]
async fn a_lookup_counts_in_the_history_of_other_proposals_and_not_in_its_own() {
    let platform = Platform::start();
    let site = platform.site();
    site.rule("tainted", "*", "block", "when = \"'infrastructure' in history.labels\"");
    let gate = site.allowed_without_code("send", &egress("POST /apps/blog", "")).serve().await;
    assert_eq!(gate.run("send", json!({ "n": 1 })).await["state"], "succeeded");
    let proposal = gate.propose(SCALE, shop(2)).await;
    assert_eq!(gate.post(json!({ "action": "send", "params": { "n": 2 } })).await.json["state"], "blocked");
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
}

#[tokio::test]
async fn an_upstream_whose_lookups_hang_holds_up_no_other_agent() {
    let (slow, quick) = (Platform::start(), Platform::start());
    slow.deviate(|_, app| Some(Reply::json(200, app.clone()).held()));
    let site = quick.site();
    site.append("actiond.toml", &format!("[upstreams.slow]\nurl = '{}'", slow.api.url));
    site.write("handlers/slow.toml", MANIFEST.replace("\"api\"", "\"slow\"").replace(SCALE, "slow.scale"));
    let gate = site.set("limits", "runs = 4\nruns_per_action = 2\nlookup = '60s'").serve().await;
    let flood = futures_util::future::join_all((1..=8).map(|replicas| gate.propose("slow.scale", shop(replicas))));
    let quiet = async {
        eventually("the lookups to hang", async || (slow.api.count() == 2).then_some(())).await;
        let request = gate.as_agent("rival", "POST /v1/proposals").json(&json!({ "action": SCALE, "params": shop(1) }));
        Answer::to(request).await.expect(202);
        assert_eq!(slow.api.count(), 2);
        slow.api.release();
    };
    tokio::join!(flood, quiet);
    assert_eq!(slow.api.count(), 8);
}
