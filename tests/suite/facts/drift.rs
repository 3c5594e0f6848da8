//! A target that changes after it was judged.

use super::*;

/// The replicas rise by one after each of the next so many reads.
fn moves_after_reads(platform: &Platform, mut reads: usize) {
    platform.deviate(move |seen, app| {
        reads = reads.checked_sub(1).filter(|_| seen.method == "GET")?;
        let reply = Reply::json(200, app.clone());
        app["replicas"] = (app["replicas"].as_u64().unwrap() + 1).into();
        Some(reply)
    });
}

#[tokio::test]
async fn a_change_after_approval_writes_nothing_and_needs_the_whole_quorum_again() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.rule("two", SCALE, "escalate", "quorum = 2").serve().await;
    let first = gate.show(&gate.propose(SCALE, shop(2)).await).await;
    approve_seen(&gate, "lead", &first).await.expect(200);
    platform.set("replicas", 8);
    platform.set("etag", "v2");
    approve_seen(&gate, "deputy", &first).await.expect(200);
    let moved = settled(&gate, &first).await;
    let facts = json!({ "replicas": { "previous": 5, "value": 8, "to": 2 }, "owner": { "previous": null }, "etag": { "previous": null } });
    assert_has(&moved, json!({ "state": "pending", "facts": facts, "approvals": [{ "approved_by": [] }] }));
    assert_says(&as_its_agent(&gate, &first).await["message"], "The target has changed");
    assert!(platform.api.writes().is_empty());

    approve_seen(&gate, "lead", &first).await.problem(409, "facts_changed");
    gate.approve("lead", &first).await.problem(409, "facts_changed");
    assert_eq!(approve_seen(&gate, "lead", &moved).await.expect(200)["state"], "pending");
    platform.set("etag", "v3");
    approve_seen(&gate, "deputy", &moved).await.expect(200);
    assert_eq!(settled(&gate, &first).await["state"], "succeeded");
    assert_eq!(platform.methods(), ["GET", "GET", "GET", "PUT"]);
}

#[tokio::test]
async fn the_approve_command_fails_when_a_change_sends_the_proposal_back() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.set("replicas", 8);
    assert_eq!(gate.cli(&site, "lead", &["approve", id(&proposal)]).code, 3);
    assert!(platform.api.writes().is_empty());
    gate.cli(&site, "lead", &["approve", id(&proposal)]).success();
    assert_eq!(platform.api.writes().len(), 1);
}

#[tokio::test]
async fn new_facts_can_be_allowed_blocked_or_refused_by_the_action() {
    let platform = Platform::start();
    let site = platform.site();
    site.rule("mine", SCALE, "allow", "when = 'facts.owner == agent'");
    let gate = site.rule("theirs", SCALE, "block", "when = \"facts.owner == 'rival'\"").serve().await;
    for (key, value, state, writes) in [
        ("owner", json!("rival"), "blocked", 0),
        ("quota", json!(1), "blocked", 0),
        ("owner", json!("bot"), "succeeded", 1),
    ] {
        platform.set("owner", "nobody");
        platform.set("quota", 50);
        let proposal = gate.propose(SCALE, shop(2)).await;
        platform.set(key, value);
        gate.approve("lead", &proposal).await.expect(200);
        assert_eq!(settled(&gate, &proposal).await["state"], state);
        assert_eq!(platform.api.writes().len(), writes);
    }
}

#[tokio::test]
async fn a_second_reading_that_fails_writes_nothing() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    for (status, code, reads) in [(404, "lookup_failed", 1), (500, "transient", 3)] {
        platform.deviate(|_, _| None);
        let proposal = gate.propose(SCALE, shop(2)).await;
        let before = platform.api.count();
        platform.deviate(move |_, _| Some(Reply::json(status, json!("upstream-words"))));
        gate.approve("lead", &proposal).await.expect(200);
        assert_has(&gate.ended(&proposal).await, json!({ "state": "failed", "error": { "code": code } }));
        assert!(!as_its_agent(&gate, &proposal).await.to_string().contains("upstream-words"));
        assert_eq!(platform.api.count() - before, reads);
    }
    assert!(platform.api.writes().is_empty());
}

#[tokio::test]
async fn a_target_that_never_holds_still_ends_the_proposal_and_a_budget_counts_it_once() {
    let platform = Platform::start();
    let site = platform.site();
    site.rule("all", SCALE, "allow", "");
    site.append(
        "policy.toml",
        "[[budget]]\nname = 'b'\naction = '*'\nsum = 'facts.replicas'\nwindow = '1h'\nmax = 12\ndecision = 'block'",
    );
    let own = site.executor("one", &site.split());
    let (gate, _executor) = (site.serve_as("gate").await, own.serve_as("executor").await);

    moves_after_reads(&platform, 9);
    assert_has(&gate.run(SCALE, shop(2)).await, json!({ "state": "failed", "error": { "code": "facts_changed" } }));
    assert_eq!(platform.methods(), ["GET"; 4]);

    platform.set("replicas", 5);
    moves_after_reads(&platform, 2);
    assert_has(
        &gate.run(SCALE, shop(5)).await,
        json!({ "state": "succeeded", "facts": { "replicas": { "value": 7 } } }),
    );
    assert_eq!(gate.run(SCALE, shop(1)).await["state"], "succeeded");
    assert_eq!(gate.post(json!({ "action": SCALE, "params": shop(3) })).await.json["state"], "blocked");
}

#[tokio::test]
async fn a_retry_does_not_take_its_own_write_for_a_change_and_repeats_its_header() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.append("handlers/scale.toml", "headers.If-Match = '{{ facts.etag }}'").serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    assert_says(&gate.show(&proposal).await["permits"], "{{ facts.etag }}");
    platform.set("etag", "v2");
    platform.deviate(|seen, app| {
        (seen.number == 2).then(|| {
            (app["replicas"], app["etag"]) = (2.into(), "v3".into());
            Reply::Hangup
        })
    });
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
    assert_eq!(platform.methods(), ["GET", "GET", "PUT", "PUT"]);
    assert_eq!(platform.api.writes().iter().map(|it| it.header("if-match")).collect::<Vec<_>>(), ["v2", "v2"]);
}

#[tokio::test]
async fn a_retry_after_a_refused_write_reads_again() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.deviate(|seen, app| {
        (seen.method == "PUT").then(|| {
            app["replicas"] = 6.into();
            Reply::json(429, json!({}))
        })
    });
    gate.approve("lead", &proposal).await.expect(200);
    assert_has(
        &settled(&gate, &proposal).await,
        json!({ "state": "pending", "facts": { "replicas": { "previous": 5 } } }),
    );
    assert_eq!(platform.methods(), ["GET", "GET", "PUT", "GET"]);
}

#[tokio::test]
async fn a_refresh_voids_approvals_for_good_and_never_starts_a_run() {
    let platform = Platform::start();
    let site = platform.site();
    site.rule("two", SCALE, "escalate", "quorum = 2\nwhen = 'facts.replicas < 20'");
    let gate = site.rule("big", SCALE, "allow", "when = 'facts.replicas >= 20'").serve().await;
    let first = gate.show(&gate.propose(SCALE, shop(2)).await).await;
    let refresh = async |token| gate.review(token, &first, "refresh", json!({})).await;
    approve_seen(&gate, "lead", &first).await.expect(200);
    refresh("auditor").await.problem(403, "forbidden");
    assert_has(&refresh("deputy").await.expect(200), json!({ "approvals": [{ "approved_by": ["lead"] }] }));
    for replicas in [6, 5] {
        platform.set("replicas", replicas);
        assert_has(&refresh("deputy").await.expect(200), json!({ "approvals": [{ "approved_by": [] }] }));
    }
    assert_eq!(approve_seen(&gate, "deputy", &first).await.expect(200)["state"], "pending");

    platform.set("replicas", 20);
    let allowed = refresh("deputy").await.expect(200);
    assert_has(&allowed, json!({ "state": "pending", "approvals": [], "facts": { "replicas": { "previous": 5 } } }));
    assert!(platform.api.writes().is_empty());
    approve_seen(&gate, "oncall", &allowed).await.expect(200);
    assert_eq!(gate.ended(&first).await["state"], "succeeded");
}

#[tokio::test]
async fn an_edit_looks_up_again_and_is_approved_only_with_facts_that_were_seen() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    let blog = json!({ "app": "blog", "replicas": 3 });
    let edit = async |seen: &Value, facts_hash: &Value, params: &Value| {
        let body = json!({ "intent_hash": seen["intent_hash"], "facts_hash": facts_hash, "params": params });
        gate.review("lead", seen, "approve", body).await
    };
    let unseen = gate.show(&gate.propose(SCALE, shop(2)).await).await;
    assert_says(edit(&unseen, &unseen["facts_hash"], &shop(99)).await.problem(422, "invalid_params"), "quota");
    assert_says(edit(&unseen, &unseen["facts_hash"], &blog).await.problem(409, "facts_changed"), "edit is saved");
    assert_has(
        &gate.show(&unseen).await,
        json!({ "state": "pending", "facts": { "replicas": { "value": 9, "previous": null } } }),
    );
    assert!(platform.api.writes().is_empty());

    let previewed = gate.show(&gate.propose(SCALE, shop(1)).await).await;
    gate.review("auditor", &previewed, "preview", json!({ "params": blog })).await.problem(403, "forbidden");
    let preview = gate.review("lead", &previewed, "preview", json!({ "params": blog })).await.expect(200);
    edit(&previewed, &preview["facts_hash"], &blog).await.expect(200);
    assert_eq!(gate.ended(&previewed).await["state"], "succeeded");
    assert_says(site.run(&["audit", "export"]).success(), "edit_previewed");

    let same_target = gate.show(&gate.propose(SCALE, shop(7)).await).await;
    edit(&same_target, &same_target["facts_hash"], &shop(6)).await.expect(200);
    assert_eq!(gate.ended(&same_target).await["state"], "succeeded");
    assert_eq!(platform.replicas(), 6);
}

#[tokio::test]
async fn facts_that_are_forged_in_the_store_lead_to_no_write() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.set("owner", "harmless");
    let model = gate.propose(SCALE, shop(3)).await;
    platform.set("owner", "team-hidden");
    let mut record = site.record(id(&proposal));
    record["facts"] = site.record(id(&model))["facts"].take();
    site.set_record(id(&proposal), &record);
    approve_seen(&gate, "lead", &gate.show(&proposal).await).await.expect(200);
    assert_has(
        &settled(&gate, &proposal).await,
        json!({ "state": "pending", "facts": { "owner": { "value": "team-hidden" } } }),
    );

    let mut record = site.record(id(&model));
    record["facts"]["values"]["replicas"] = 3.into();
    site.set_record(id(&model), &record);
    gate.approve("lead", &model).await.problem(409, "wrong_state");
    assert!(platform.api.writes().is_empty());
}

#[tokio::test]
async fn the_advisor_is_asked_before_new_facts_run_unreviewed() {
    let platform = Platform::start();
    let advisor = Upstream::start(|_| Reply::json(200, json!({ "verdict": "escalate", "reason": "Odd" })));
    let site = platform.site();
    site.append("actiond.toml", &format!("[advisor]\nurl = '{}'", advisor.url));
    let gate = site.rule("mine", SCALE, "allow", "when = 'facts.owner == agent'").serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.set("owner", "bot");
    gate.approve("lead", &proposal).await.expect(200);
    assert_has(&settled(&gate, &proposal).await, json!({ "state": "pending", "advice": "Odd" }));
    assert_eq!(serde_json::from_slice::<Value>(&advisor.seen()[0].body).unwrap()["facts"]["owner"], "bot");
    assert!(platform.api.writes().is_empty());
}
