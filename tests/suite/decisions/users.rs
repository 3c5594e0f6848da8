//! `approvers = ["$user"]`: the person for whom an agent acts confirms, and has no other power.

use super::{add_users, ask, escalating};
use crate::facts::{Platform, SCALE, approve_seen, settled, shop};
use crate::support::*;

const ASKS_THE_USER: &str = "approvers = ['$user']";

#[tokio::test]
async fn only_the_user_confirms_and_an_agent_with_no_user_is_blocked() {
    let platform = Platform::start();
    let site = escalating(&platform, ASKS_THE_USER);
    let gate = add_users(&site).serve().await;
    let body = json!({ "action": SCALE, "params": shop(7) });
    let blocked = Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body)).await.expect(403);
    assert_says(&blocked["message"], "acts for nobody");

    let proposal = gate.propose(SCALE, shop(7)).await;
    assert_says(&proposal["message"], "Waiting for the user to confirm");
    gate.approve("lead", &proposal).await.problem(403, "forbidden");
    gate.approve("bob", &proposal).await.problem(404, "not_found");
    assert!(platform.api.writes().is_empty());
    gate.approve("ann", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
    assert_eq!(platform.replicas(), 7);
}

#[tokio::test]
async fn a_user_counts_toward_no_other_demand() {
    let platform = Platform::start();
    let site = escalating(&platform, ASKS_THE_USER);
    site.rule("large", SCALE, "escalate", "when = 'params.replicas > 10'");
    let gate = add_users(&site).serve().await;
    let proposal = gate.propose(SCALE, shop(20)).await;
    assert_eq!(gate.approve("ann", &proposal).await.expect(200)["state"], "pending");
    let edit = json!({ "intent_hash": proposal["intent_hash"], "params": shop(1) });
    gate.review("ann", &proposal, "approve", edit).await.problem(403, "forbidden");
    assert!(platform.api.writes().is_empty());
    gate.approve("oncall", &proposal).await.expect(200);
    gate.ended(&proposal).await;
    assert_eq!(platform.replicas(), 20);
}

#[tokio::test]
async fn a_user_sees_only_their_own_proposals_and_has_no_other_power() {
    let platform = Platform::start();
    let site = escalating(&platform, ASKS_THE_USER);
    let gate = add_users(&site).set("agents.rival", "user = 'bob'").serve().await;
    let own = gate.propose(SCALE, shop(7)).await;
    let body = json!({ "action": SCALE, "params": shop(8) });
    let other = Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body)).await.expect(202);

    let listed = ask(&gate, "ann", "GET /v1/proposals").await.expect(200);
    assert_eq!(listed["proposals"].as_array().unwrap().iter().map(id).collect::<Vec<_>>(), [id(&own)]);
    ask(&gate, "ann", &format!("GET /v1/proposals/{}", id(&other))).await.problem(404, "not_found");
    let explanation = format!("GET /v1/proposals/{}/explanation", id(&own));
    let refresh = format!("POST /v1/proposals/{}/refresh", id(&own));
    for line in [
        "POST /v1/reload",
        "GET /v1/stats",
        "GET /v1/pauses",
        "GET /v1/actions",
        "GET /metrics",
        &explanation,
        &refresh,
    ] {
        assert_eq!(ask(&gate, "ann", line).await.status, 403, "{line}");
    }
    for line in ["POST /v1/pause", "POST /v1/resume"] {
        Answer::to(gate.as_reviewer("ann", line).json(&json!({ "scope": "everything" })))
            .await
            .problem(403, "forbidden");
    }
    assert_eq!(gate.review("ann", &own, "deny", json!({})).await.expect(200)["state"], "denied");
}

#[tokio::test]
async fn a_user_sees_no_fact_that_the_agent_could_not_and_is_asked_again_when_one_changes() {
    let platform = Platform::start();
    let site = escalating(&platform, ASKS_THE_USER);
    let gate = add_users(&site).serve().await;
    let proposal = gate.propose(SCALE, shop(7)).await;
    let read = async || ask(&gate, "ann", &format!("GET /v1/proposals/{}", id(&proposal))).await.expect(200);
    let seen = read().await;
    assert_says(gate.show(&proposal).await, "team-hidden");
    assert!(!seen.to_string().contains("team-hidden"), "{seen:#}");
    assert_ne!(seen["facts_hash"], gate.show(&proposal).await["facts_hash"]);

    platform.set("owner", "team-other");
    approve_seen(&gate, "ann", &seen).await.expect(200);
    assert_eq!(settled(&gate, &proposal).await["state"], "pending");
    approve_seen(&gate, "ann", &seen).await.problem(409, "facts_changed");
    assert!(platform.api.writes().is_empty());
    let seen = read().await;
    assert!(!seen.to_string().contains("team-"), "{seen:#}");
    approve_seen(&gate, "ann", &seen).await.expect(200);
    assert_eq!(settled(&gate, &proposal).await["state"], "succeeded");
}
