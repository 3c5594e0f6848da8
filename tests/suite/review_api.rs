//! Approving, denying and editing, and what can come between a proposal and its run.

use futures_util::future::join_all;
use rustix::process::Signal;

use crate::refunds::{REFUND, refund};
use crate::support::*;

#[tokio::test]
async fn of_racing_decisions_one_wins_the_rest_learn_who_and_at_most_one_request_is_sent() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let mut approved = 0;
    for round in 0..10 {
        let proposal = gate.propose(REFUND, refund(7500 + round)).await;
        let approve = json!({ "intent_hash": proposal["intent_hash"] });
        let deny = json!({});
        let mut racers =
            [("lead", "approve", &approve), ("deputy", "approve", &approve), ("oncall", "deny", &deny)].repeat(3);
        racers.rotate_left(round as usize % 3);
        let answers =
            join_all(racers.iter().map(|(who, verb, body)| gate.review(who, &proposal, verb, (*body).clone()))).await;
        let ended = gate.ended(&proposal).await;
        let winner = &ended["reviews"][0]["by"];
        assert_eq!(answers.iter().filter(|answer| answer.status == 200).count(), 1);
        assert_eq!(
            answers.iter().filter(|answer| answer.status == 409 && answer.json["decided_by"] == *winner).count(),
            8
        );
        assert_eq!(ended["state"], if winner == "oncall" { "denied" } else { "succeeded" });
        approved += usize::from(winner != "oncall");
    }
    assert_eq!(api.writes().len(), approved);
}

#[tokio::test]
async fn an_approval_needs_the_right_person_and_the_intent_they_saw() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("policy.toml", "approvers = ['finance']").set("agents.bot", "user = 'deputy'").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    for (who, expected) in [("oncall", "for finance to decide"), ("auditor", "read-only"), ("deputy", "acts for you")] {
        assert_says(gate.approve(who, &proposal).await.problem(403, "forbidden"), expected);
    }
    gate.review("oncall", &proposal, "deny", json!({})).await.problem(403, "forbidden");
    gate.review("lead", &proposal, "approve", json!({})).await.problem(400, "invalid_request");
    gate.review("lead", &proposal, "approve", json!({ "intent_hash": "0".repeat(64) }))
        .await
        .problem(409, "intent_changed");
    assert_eq!(api.writes().len(), 0);
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
}

#[tokio::test]
async fn every_escalation_needs_its_quorum_of_distinct_people_and_one_denial_ends_it() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    site.append("policy.toml", "approvers = ['finance']\nquorum = 2").rule(
        "ops",
        REFUND,
        "escalate",
        "approvers = ['oncall']",
    );
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    gate.approve("lead", &proposal).await.expect(200);
    gate.approve("lead", &proposal).await.problem(409, "already_decided");
    let waiting = gate.approve("deputy", &proposal).await.expect(200);
    assert_has(
        &waiting,
        json!({ "state": "pending", "approvals": [{ "approved_by": ["deputy", "lead"] }, { "approved_by": [] }] }),
    );
    assert_eq!(api.writes().len(), 0);
    gate.approve("oncall", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");

    let proposal = gate.propose(REFUND, refund(7600)).await;
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.review("oncall", &proposal, "deny", json!({})).await.expect(200)["state"], "denied");
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn an_approval_written_into_the_store_does_not_count() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("policy.toml", "quorum = 2").serve().await;
    let (real, forged) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(7600)).await);
    gate.approve("lead", &real).await.expect(200);
    let [donor, mut record] = [&real, &forged].map(|proposal| site.record(id(proposal)));
    record["reviews"] = donor["reviews"].clone();
    site.set_record(id(&forged), &record);
    assert_has(
        &gate.approve("deputy", &forged).await.expect(200),
        json!({ "state": "pending", "approvals": [{ "approved_by": ["deputy"] }] }),
    );
    assert_eq!(api.writes().len(), 0);
    assert_ne!(gate.approve("deputy", &real).await.expect(200)["state"], "pending");
}

#[tokio::test]
async fn an_edit_keeps_the_id_discards_approvals_and_is_judged_afresh() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site
        .append("policy.toml", "quorum = 2")
        .rule("huge", REFUND, "block", "when = 'params.amount > 20000'")
        .serve()
        .await;
    let proposal = gate.propose(REFUND, refund(9000)).await;
    gate.approve("lead", &proposal).await.expect(200);
    let edit = |params| {
        gate.review("deputy", &proposal, "approve", json!({ "intent_hash": proposal["intent_hash"], "params": params }))
    };
    edit(refund(0)).await.problem(422, "invalid_params");
    assert_says(edit(refund(20001)).await.problem(403, "forbidden"), "policy blocks that edit");
    let edited = edit(refund(8000)).await.expect(200);
    assert_has(
        &edited,
        json!({ "state": "pending", "summary": "Refund $80.00 on pi_123", "approvals": [{ "approved_by": ["deputy"] }] }),
    );
    assert_eq!(id(&gate.propose(REFUND, refund(9000)).await), id(&proposal));
    gate.approve("lead", &proposal).await.problem(409, "intent_changed");
    gate.approve("lead", &edited).await.expect(200);
    let ended = gate.ended(&proposal).await;
    assert_has(&ended, json!({ "state": "succeeded", "proposed_params": { "amount": 9000 } }));
    assert_says(&ended["message"], "changed the parameters");
    assert_eq!(api.writes().iter().map(|seen| seen.form()["amount"].clone()).collect::<Vec<_>>(), ["8000"]);
}

#[tokio::test]
async fn a_pending_proposal_survives_a_restart_and_a_late_decision_finds_it_expired() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let waiting = site.serve().await.propose(REFUND, refund(7500)).await;
    let gate = site.set("gate", "approval_ttl = '1ms'").serve().await;
    for (amount, verb) in [(7600, "approve"), (7700, "deny")] {
        let late = gate.propose(REFUND, refund(amount)).await;
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        let body = if verb == "deny" { json!({}) } else { json!({ "intent_hash": late["intent_hash"] }) };
        assert_has(&gate.review("lead", &late, verb, body).await.expect(409), json!({ "state": "expired" }));
    }
    let ignored = gate.propose(REFUND, refund(7800)).await;
    assert_has(&gate.ended(&ignored).await, json!({ "state": "expired", "error": { "code": "approval_expired" } }));
    gate.approve("lead", &waiting).await.expect(200);
    assert_eq!((&gate.ended(&waiting).await["state"], api.writes().len()), (&json!("succeeded"), 1));
}

#[tokio::test]
async fn what_changes_before_approval_is_seen_at_approval() {
    let api = Upstream::stripe();
    let changed = json!({ "state": "expired", "error": { "code": "action_changed" } });
    let huge = "[[rule]]\nname = 'stop'\naction = '*'\ndecision = 'block'\n[[rule]]";
    for (file, old, new, expected) in [
        ("handlers/refund.toml", "amount = \"{{ params.amount }}\"", "amount = '*'", changed.clone()),
        ("actiond.toml", "secret = 'api_key'", "secret = 'live_key'", changed),
        ("policy.toml", "[[rule]]", huge, json!({ "state": "blocked", "decision": { "rule": "stop" } })),
        ("actiond.toml", "[agents.bot]", "[agents.renamed]", json!({ "state": "blocked" })),
        ("handlers/refund.toml", "Refund part or all", "Give back some", json!({ "state": "succeeded" })),
    ] {
        let site = Site::with_refunds(&api);
        let gate = site.set("gate", "watch_handlers = false").serve().await;
        let proposal = gate.propose(REFUND, refund(7500)).await;
        site.replace(file, old, new);
        let voided = gate.cli(&site, "lead", &["reload", "--dry-run"]).success().contains(id(&proposal));
        assert_eq!((voided, api.writes().len()), (expected["state"] != "succeeded", 0));
        gate.signal(Signal::HUP);
        gate.event("reloaded").await;
        eventually("the new state", async || (gate.events("reloaded").len() > 1).then_some(())).await;
        assert_eq!(gate.approve("lead", &proposal).await.status, if voided { 409 } else { 200 });
        assert_has(&gate.ended(&proposal).await, expected);
    }
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn a_misspelt_block_rule_does_not_load_and_a_running_gate_keeps_its_policy() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate =
        site.write("policy.toml", "").rule("huge", REFUND, "block", "when = 'params.amount > 100'").serve().await;
    for (right, wrong, expected) in [
        (
            "refund",
            "refnud",
            "policy.toml:4: no action matches `billing.refnud.issue`; did you mean `billing.refund.issue`?",
        ),
        ("amount", "ammount", "policy.toml:6: `params` has no field `ammount`; did you mean `amount`?"),
        ("when", "wehn", "policy.toml:6: unknown key `wehn`; did you mean `when`?"),
    ] {
        site.replace("policy.toml", right, wrong);
        assert_says(site.run(&["check"]).failure(), expected);
        assert_says(site.run(&["serve"]).failure(), expected);
        assert_says(gate.reload().await.problem(422, "invalid_configuration"), expected);
        gate.post(json!({ "action": REFUND, "params": refund(101) })).await.expect(403);
        site.replace("policy.toml", wrong, right);
    }
}

#[tokio::test]
async fn lists_are_filtered_and_paged_oldest_first() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    gate.run(REFUND, refund(1)).await;
    for amount in 6001..=6005 {
        gate.propose(REFUND, refund(amount)).await;
    }
    let (mut amounts, mut after) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = after {
        let page = Answer::to(gate.as_reviewer("auditor", &format!("GET /v1/proposals?state=pending&limit=2{cursor}")))
            .await
            .expect(200);
        amounts.extend(page["proposals"].as_array().unwrap().iter().map(|it| it["params"]["amount"].as_u64().unwrap()));
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!(amounts, [6001, 6002, 6003, 6004, 6005]);
    assert_says(
        Answer::to(gate.as_reviewer("lead", "GET /v1/proposals?state=pendng")).await.problem(400, "invalid_request"),
        "`pending`",
    );
}

#[tokio::test]
async fn a_demand_outlives_its_condition_and_follows_its_rule() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate =
        site.rule("careful", REFUND, "escalate", "when = 'true'\napprovers = ['finance']\nquorum = 2").serve().await;
    let (kept, moved) = (gate.propose(REFUND, refund(1)).await, gate.propose(REFUND, refund(2)).await);
    site.replace("policy.toml", "'true'", "'false'");
    // A reload that loses every rule, and is undone, leaves the demands as they were.
    let policy = site.read("policy.toml");
    for text in ["[default]\ndecision = 'escalate'\napprovers = ['ops']", &policy] {
        site.write("policy.toml", text);
        gate.reload().await.expect(200);
    }
    assert_eq!((&gate.approve("lead", &kept).await.expect(200)["state"], api.writes().len()), (&json!("pending"), 0));
    gate.approve("deputy", &kept).await.expect(200);
    assert_eq!(gate.ended(&kept).await["state"], "succeeded");

    site.replace("policy.toml", "'false'\napprovers = ['finance']\nquorum = 2", "'true'\napprovers = ['ops']");
    gate.reload().await.expect(200);
    gate.review("lead", &moved, "deny", json!({})).await.problem(403, "forbidden");
    assert_has(&gate.show(&moved).await, json!({ "approvals": [{ "approvers": ["ops"] }] }));
    gate.review("oncall", &moved, "deny", json!({})).await.expect(200);
}

#[tokio::test]
async fn a_pending_proposal_follows_a_policy_that_changed_while_the_gate_was_stopped() {
    let site = Site::with_refunds(&Upstream::stripe());
    let proposal =
        site.append("policy.toml", "approvers = ['finance']").serve().await.propose(REFUND, refund(7500)).await;
    let gate = site.replace("policy.toml", "['finance']", "['ops']").serve().await;
    let is_for_ops = |detail: Value| (detail["approvals"][0]["approvers"] == json!(["ops"])).then_some(());
    eventually("the new demand", async || is_for_ops(gate.show(&proposal).await)).await;
}

#[tokio::test]
async fn nobody_approves_for_themselves_in_another_case() {
    let (api, emile) = (Upstream::stripe(), actiond_core::digest::Digest::of("emile"));
    let site = Site::with_refunds(&api);
    site.set("agents.bot", "user = 'Émile'")
        .append("actiond.toml", &format!("[approvers.'émile']\ntoken_sha256 = '{emile}'"));
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    assert_says(gate.approve("emile", &proposal).await.problem(403, "forbidden"), "acts for you");
    assert_eq!(api.writes().len(), 0);
    gate.approve("lead", &proposal).await.expect(200);
}

#[tokio::test]
async fn several_proposals_are_decided_by_the_starts_of_their_ids() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let mut proposals = Vec::new();
    for amount in 7500..7504 {
        proposals.push(gate.propose(REFUND, refund(amount)).await);
    }
    let starts: Vec<_> = proposals.iter().map(|it| &id(it)[..30]).collect();
    let run = |args: &[&str]| gate.cli(&site, "lead", args);
    assert_says(run(&["approve", starts[0], "01"]).failure(), "too short");
    assert_says(run(&["approve", starts[0], "ffffffff"]).failure(), "no proposal's id starts with");
    // Ids that are made together begin alike, though two of four may fall on either side of a step.
    let shared = starts.windows(2).find(|pair| pair[0][..8] == pair[1][..8]).unwrap()[0];
    assert_says(run(&["approve", &shared[..8]]).failure(), "more than one id");
    assert_says(run(&["approve", starts[0], starts[1], "--params", "{}"]).failure(), "one id at a time");
    assert_eq!(api.writes().len(), 0);

    assert_says(run(&["show", starts[0]]).success(), id(&proposals[0]));
    run(&["approve", starts[0], starts[1]]).success();
    assert_says(run(&["deny", starts[1], starts[2], starts[3]]).failure(), "1 of the 3 were not decided");
    for (proposal, state) in proposals.iter().zip(["succeeded", "succeeded", "denied", "denied"]) {
        assert_eq!(gate.ended(proposal).await["state"], state);
    }
    assert_eq!(api.writes().len(), 2);
}
