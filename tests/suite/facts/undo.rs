//! Taking an action back.

use super::*;

async fn undo(gate: &Gate, token: &str, proposal: &Value) -> Answer {
    gate.review(token, proposal, "undo", json!({})).await
}

async fn scaled(gate: &Gate, replicas: u32) -> Value {
    let proposal = gate.propose(SCALE, shop(replicas)).await;
    gate.approve("lead", &proposal).await.expect(200);
    gate.reaches(&proposal, "succeeded").await
}

#[tokio::test]
async fn an_undo_is_an_ordinary_proposal_and_one_at_most_stands() {
    let platform = Platform::start();
    let site = platform.site();
    site.write("policy.toml", "breaker.in_a_row = 1");
    let gate = site.rule("ask", SCALE, "escalate", "approvers = 'finance'").serve().await;
    let waiting = gate.propose(SCALE, shop(7)).await;
    undo(&gate, "lead", &waiting).await.problem(409, "wrong_state");
    let done = scaled(&gate, 2).await;
    assert_has(&done["undo"], json!({ "action": SCALE, "params": shop(5) }));
    undo(&gate, "oncall", &done).await.problem(403, "forbidden");
    undo(&gate, "auditor", &done).await.problem(403, "forbidden");

    let first = undo(&gate, "deputy", &done).await.expect(200);
    let expected = json!({ "state": "pending", "agent": "bot", "undoes": id(&done), "params": shop(5) });
    assert_has(&as_its_agent(&gate, &first).await, expected);
    assert_has(
        &first,
        json!({ "requested_by": "deputy", "facts": { "replicas": { "value": 2, "to": 5, "left_as": null } } }),
    );
    assert_says(undo(&gate, "lead", &done).await.problem(409, "wrong_state"), id(&first));
    gate.review("lead", &first, "deny", json!({})).await.expect(200);

    platform.set("replicas", 3);
    let racing = futures_util::future::join_all((0..6).map(|_| undo(&gate, "lead", &done))).await;
    let made: Vec<_> = racing.into_iter().filter(|answer| answer.status == 200).map(|answer| answer.json).collect();
    assert!(made.iter().all(|other| id(other) == id(&made[0])));
    assert_has(&made[0], json!({ "state": "pending", "facts": { "replicas": { "value": 3, "left_as": 2 } } }));
    approve_seen(&gate, "lead", &made[0]).await.expect(200);
    gate.reaches(&made[0], "succeeded").await;
    assert_eq!(platform.replicas(), 5);
    undo(&gate, "lead", &done).await.problem(409, "wrong_state");
}

#[tokio::test]
async fn policy_can_block_an_undo_and_an_edited_one_is_not_proposed() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.rule("never-five", SCALE, "block", "when = 'params.replicas == 5'").serve().await;
    let done = scaled(&gate, 2).await;
    assert_eq!(undo(&gate, "lead", &done).await.expect(200)["state"], "blocked");
    let mut record = site.record(id(&done));
    record["undo"]["params"]["replicas"] = 0.into();
    site.set_record(id(&done), &record);
    undo(&gate, "lead", &done).await.problem(409, "wrong_state");
    assert_eq!(platform.api.writes().len(), 1);
}

#[tokio::test]
async fn an_undo_takes_the_answer_that_the_host_saw_and_says_why_there_is_none() {
    let api = Upstream::start(|seen| Reply::json(201, if seen.number == 0 { json!({ "id": 7 }) } else { json!({}) }));
    let site = Site::new(&api);
    let table = "result = '0'\n[undo]\naction = 'remove'\nparams.id = '{{ response.json.id }}'\n";
    site.allowed_without_code("add", &format!("{table}{}", egress("POST /items", "")));
    let gate = site.allowed_without_code("remove", &egress("DELETE /items/{{ params.id }}", "")).serve().await;
    let (known, unknown) = (gate.run("add", json!({ "n": 1 })).await, gate.run("add", json!({ "n": 2 })).await);
    assert_says(undo(&gate, "lead", &unknown).await.problem(409, "wrong_state"), "response.json.id");
    assert_says(gate.cli(&site, "lead", &["undo", id(&known)]).success(), "Done");
    assert_eq!(api.lines()[2..], ["DELETE /items/7"]);
}
