//! Running a plan: failures, changed facts, restarts, and edits to the store.

use super::*;
use crate::support::probe::with;

fn allowing(platform: &Platform) -> Site {
    let site = platform.site();
    site.rule("any", SCALE, "allow", "");
    site
}

/// The upstream answers writes to `blog` with this status.
fn fail_blog(platform: &Platform, status: u16) {
    platform.deviate(move |seen, _| {
        (seen.method == "PUT" && seen.path.ends_with("blog")).then(|| Reply::json(status, json!({})))
    });
}

/// Returns once the first step's write has arrived and is being held.
async fn held_at_first_step(platform: &Platform, gate: &Gate, steps: &[(&str, u32)]) -> Value {
    platform.deviate(|seen, _| (seen.method == "PUT" && seen.path.ends_with("blog")).then(|| Reply::ok().held()));
    let plan = gate.post_plan(scaling(steps)).await.expect(202);
    if plan["state"] == "pending" {
        gate.approve_plan("lead", &plan).await.expect(200);
    }
    platform.api.has_writes(1).await;
    plan
}

#[tokio::test]
async fn a_failure_cancels_the_rest_unless_it_is_to_continue_and_an_unknown_always_does() {
    let cases = [
        (400, "stop", "failed", "cancelled"),
        (400, "continue", "failed", "succeeded"),
        (500, "continue", "unknown", "cancelled"),
    ];
    for (status, on_failure, second, third) in cases {
        let platform = Platform::start();
        fail_blog(&platform, status);
        let site = allowing(&platform);
        let gate = site.replace("handlers/scale.toml", "idempotent = true", "").serve().await;
        let body = with(scaling(&[("shop", 6), ("blog", 7), ("shop", 8)]), "on_failure", on_failure);
        let plan = Answer::to(gate.as_agent("bot", "POST /v1/plans?wait=30").json(&body)).await.expect(200);
        assert_eq!((&plan["state"], states(&plan)), (&json!(second), vec!["succeeded", second, third]));
        assert!(!plan["message"].as_str().unwrap().contains("nothing was done"), "{}", plan["message"]);
        assert_eq!(platform.replicas(), if third == "succeeded" { 8 } else { 6 });
    }
}

#[tokio::test]
async fn facts_that_change_to_what_an_earlier_step_showed_need_nobody() {
    let platform = Platform::start();
    let site = escalating(&platform, "");
    let gate = site.serve().await;
    let plan = gate.post_plan(scaling(&[("shop", 6), ("shop", 7), ("blog", 2), ("shop", 8)])).await.expect(202);
    let shown = gate.show_plan(&plan).await;
    assert_has(
        &shown["steps"][3],
        json!({ "facts": { "replicas": { "value": 5 } }, "foreseen_facts": { "replicas": { "value": 7, "to": 8 } } }),
    );
    assert_eq!(shown["steps"][2]["foreseen_facts"], Value::Null);
    gate.approve_plan("lead", &plan).await.expect(200);
    assert_eq!(gate.settled_plan(&plan).await["state"], "succeeded");
    assert_eq!(written(&platform), ["shop=6", "shop=7", "blog=2", "shop=8"]);
}

#[tokio::test]
async fn any_other_change_pauses_the_plan_there_and_the_same_people_are_asked_again() {
    let platform = Platform::start();
    let site = allowing(&platform);
    let gate =
        site.rule("blog", SCALE, "escalate", "when = 'params.replicas == 20'\napprovers = ['finance']").serve().await;
    let plan = held_at_first_step(&platform, &gate, &[("blog", 20), ("shop", 6), ("shop", 7)]).await;
    platform.set("replicas", 40);
    platform.api.release();
    let paused = gate.settled_plan(&plan).await;
    assert_eq!((&paused["state"], states(&paused)), (&json!("pending"), vec!["succeeded", "pending", "pending"]));
    assert_has(&paused["steps"][1]["facts"]["replicas"], json!({ "previous": 5, "value": 40 }));
    assert_says(&paused["message"], "Paused after 1 of 3");
    gate.approve_plan("lead", &plan).await.problem(409, "intent_changed");
    gate.approve_plan("oncall", &paused).await.problem(403, "forbidden");
    assert_eq!(written(&platform), ["blog=20"]);
    gate.approve_plan("deputy", &paused).await.expect(200);
    assert_eq!(gate.settled_plan(&plan).await["state"], "succeeded");
    assert_eq!(written(&platform), ["blog=20", "shop=6", "shop=7"]);
}

#[tokio::test]
async fn a_later_step_is_held_to_the_policy_people_and_pauses_of_its_own_moment() {
    type Interference = fn(&Site);
    let cases: [(Interference, &str); 3] = [
        (|site| _ = site.rule("no", SCALE, "block", "when = 'params.app == \"shop\"'"), "blocked"),
        (|site| _ = site.rule("ops", SCALE, "escalate", "approvers = ['ops']"), "pending"),
        (|site| _ = site.set("approvers.lead", "read_only = true"), "pending"),
    ];
    for (interfere, state) in cases {
        let platform = Platform::start();
        let site = escalating(&platform, "");
        let gate = site.serve().await;
        let plan = held_at_first_step(&platform, &gate, &[("blog", 2), ("shop", 6)]).await;
        interfere(&site);
        gate.reload().await.expect(200);
        platform.api.release();
        assert_eq!(states(&gate.settled_plan(&plan).await), ["succeeded", state]);
        assert_eq!(written(&platform), ["blog=2"]);
    }
    let platform = Platform::start();
    let site = allowing(&platform);
    let gate = site.serve().await;
    let plan = held_at_first_step(&platform, &gate, &[("blog", 2), ("shop", 6), ("shop", 7)]).await;
    gate.cli(&site, "lead", &["pause"]).success();
    platform.api.release();
    assert_eq!(states(&gate.settled_plan(&plan).await), ["succeeded", "blocked", "cancelled"]);
}

#[tokio::test]
async fn cancelling_lets_the_running_step_end_and_starts_no_other() {
    let platform = Platform::start();
    let site = allowing(&platform);
    let gate = site.serve().await;
    let plan = held_at_first_step(&platform, &gate, &[("blog", 2), ("shop", 6)]).await;
    let cancelled =
        Answer::to(gate.as_agent("bot", &format!("POST /v1/plans/{}/cancel", plan_id(&plan)))).await.expect(200);
    assert_eq!(states(&cancelled), ["running", "cancelled"]);
    platform.api.release();
    assert_says(&gate.settled_plan(&plan).await["message"], "Only part of the plan was done: 1 of 2");
    assert_eq!(written(&platform), ["blog=2"]);
}

#[tokio::test]
async fn a_plan_goes_on_after_the_gate_is_killed_and_expires_as_one() {
    let platform = Platform::start();
    let site = escalating(&platform, "");
    let gate = site.set("gate", "lease = '1s'").serve().await;
    let plan = held_at_first_step(&platform, &gate, &[("blog", 2), ("shop", 6)]).await;
    drop(gate);
    platform.api.release();
    let gate = site.set("gate", "approval_ttl = '1ms'").serve().await;
    assert_eq!(gate.settled_plan(&plan).await["state"], "succeeded");
    assert_eq!(platform.replicas(), 6);

    let unheeded = gate.post_plan(scaling(&[("shop", 7), ("shop", 8)])).await.json;
    let ended =
        Answer::to(gate.as_agent("bot", &format!("GET /v1/plans/{}?wait=30", plan_id(&unheeded)))).await.expect(200);
    assert_eq!((&ended["state"], states(&ended)), (&json!("expired"), vec!["expired"; 2]));
}

#[tokio::test]
async fn a_waiting_step_that_is_edited_in_the_store_does_not_run() {
    for is_attended in [false, true] {
        let platform = Platform::start();
        let site = if is_attended { escalating(&platform, "") } else { allowing(&platform) };
        let gate = site.serve().await;
        let plan = held_at_first_step(&platform, &gate, &[("blog", 2), ("shop", 6)]).await;
        let mut record = site.record(id(&plan["steps"][1]));
        record["intent"]["params"]["replicas"] = 1.into();
        record["intent_hash"] =
            json!(serde_json::from_value::<actiond_core::intent::Intent>(record["intent"].clone()).unwrap().hash());
        site.set_record(id(&plan["steps"][1]), &record);
        platform.api.release();
        assert_ne!(gate.settled_plan(&plan).await["state"], "succeeded");
        assert_eq!(written(&platform), ["blog=2"]);
    }
}

#[tokio::test]
async fn an_edited_row_cannot_hide_a_step_from_its_approver() {
    let platform = Platform::start();
    let site = escalating(&platform, "");
    let gate = site.serve().await;
    let plan = gate.post_plan(scaling(&[("blog", 2), ("shop", 0)])).await.expect(202);
    let step = id(&plan["steps"][1]);
    let mut record = site.record(step);
    record["plan"]["left_out_by"] = "deputy".into();
    site.set_record(step, &record);
    assert_has(
        &gate.show_plan(&plan).await,
        json!({ "steps": [{}, { "left_out_by": null }], "totals": [{ "count": 2 }] }),
    );

    record["summary"] = "Do nothing".into();
    record["state"] = "approved".into();
    record["escalations"] = json!([]);
    site.set_record(step, &record);
    assert_eq!(gate.approve_plan("lead", &gate.show_plan(&plan).await).await.status, 409);
    assert!(platform.api.writes().is_empty());
}

#[tokio::test]
async fn steps_that_share_only_a_targets_name_foresee_nothing_of_each_other() {
    let platform = Platform::start();
    let site = escalating(&platform, "");
    let gate = site.replace("handlers/scale.toml", "target = \"{{ params.app }}\"", "target = 'apps'").serve().await;
    let plan = gate.post_plan(scaling(&[("blog", 2), ("shop", 2), ("shop", 3)])).await.expect(202);
    assert_has(
        &gate.show_plan(&plan).await["steps"],
        json!([{}, { "foreseen_facts": null }, { "foreseen_facts": { "replicas": { "value": 2 } } }]),
    );
}
