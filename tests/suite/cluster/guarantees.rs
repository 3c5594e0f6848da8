//! What one gate promises, several promise together.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{gates, refund_site, wait_for};
use crate::notify::webhooks::{add_webhook, received};
use crate::refunds::{REFUND, refund};
use crate::support::probe::{PAY, pay, steps};
use crate::support::store::Postgres;
use crate::support::*;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn across_gates_there_is_one_proposal_one_decision_one_write_and_one_notification() {
    let ((_postgres, api, site), receiver) = (refund_site(), Upstream::ok());
    add_webhook(&site, "hook", &receiver, "");
    let gates: [_; 3] = gates(&site).await;
    for round in 0..5 {
        let key = format!("\0{round}");
        let body = json!({ "action": REFUND, "params": refund(7500 + round), "idempotency_key": round.to_string() });
        let answers = join_all(gates.iter().cycle().take(6).map(|gate| gate.post(body.clone()))).await;
        assert_eq!(answers.iter().map(|answer| id(&answer.json)).collect::<BTreeSet<_>>().len(), 1);
        let proposal = &answers[0].json;
        let decide = join_all([gates[0].approve("lead", proposal), gates[1].approve("deputy", proposal)]);
        let (waited, decisions) = tokio::join!(wait_for(&gates[2], proposal), decide);
        assert_eq!(decisions.iter().map(|it| it.status).collect::<BTreeSet<_>>(), [200, 409].into());
        assert_eq!((&waited.json["state"], api.writes().len()), (&json!("succeeded"), round as usize + 1));
        // Text that PostgreSQL cannot hold as it is must not look like an outage.
        assert!(gates[0].post(json!({ "action": key, "session": key })).await.status < 500);
    }
    crate::notify::drained(&site).await;
    let told = received(&receiver, "hook");
    assert!(told.len() >= 5);
    assert_eq!(told.iter().map(Value::to_string).collect::<BTreeSet<_>>().len(), told.len());
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_budget_is_exact_and_a_pause_holds_across_gates() {
    let (_postgres, api, site) = refund_site();
    let budget = "[[budget]]\nname = 'cap'\naction = '*'\nwindow = '1h'\nmax = 10\ndecision = 'escalate'";
    let gates: [_; 3] = gates(site.append("policy.toml", budget)).await;
    // On a busy machine a gate can wait too long for the lock, and a client then asks again.
    let propose = async |amount: u64| {
        let body = json!({ "action": REFUND, "params": refund(amount), "idempotency_key": amount.to_string() });
        let ask = async || Some(gates[amount as usize % 3].post(body.clone()).await).filter(|it| it.status != 503);
        eventually("an answer", ask).await.json
    };
    let proposals = join_all((1..=45).map(propose)).await;
    let (over, within): (Vec<_>, Vec<_>) = proposals.iter().partition(|it| it["state"] == "pending");
    join_all(within.iter().map(|proposal| gates[0].reaches(proposal, "succeeded"))).await;
    assert_eq!((over.len(), api.writes().len()), (35, 10));

    gates[0].cli(&site, "lead", &["pause", "--agent", "bot"]).success();
    assert_eq!(gates[1].post(json!({ "action": REFUND, "params": refund(99) })).await.status, 403);
    gates[2].cli(&site, "lead", &["resume", "--agent", "bot"]).success();
    gates[1].propose(REFUND, refund(99)).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_breaker_counts_refusals_on_every_gate() {
    let (_postgres, api, site) = refund_site();
    let gates: [_; 3] = gates(site.append("policy.toml", "[breaker]\nin_a_row = 3")).await;
    for gate in &gates {
        let blocked = gate.post(json!({ "action": "shell.exec" })).await.expect(403);
        assert_says(&blocked["message"], "no action");
    }
    let paused = gates[0].post(json!({ "action": REFUND, "params": refund(1) })).await.expect(403);
    assert_says(&paused["message"], "Agent `bot` is paused");
    assert_eq!(api.connections(), 0);
    gates[1].cli(&site, "lead", &["resume", "--agent", "bot"]).success();
    assert_eq!(gates[2].run(REFUND, refund(1)).await["state"], "succeeded");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_gate_that_starts_or_has_another_catalog_leaves_the_others_runs_alone() {
    let (postgres, api) = (Postgres::start(), Upstream::start(|_| Reply::ok().held()));
    let site = Site::new(&api);
    site.on_postgres(postgres.folder()).set("gate", "watch_handlers = false\nlease = '10m'");
    let old = site.probe("pay", &format!("limits.timeout = '1h'\n{PAY}")).serve().await;
    let in_flight = old.propose("pay", steps([pay("send")])).await;
    api.has_writes(1).await;
    let new = site.replace("handlers/pay.toml", "1h", "2h").serve().await;
    assert_eq!(new.show(&in_flight).await["state"], "running");
    api.release();
    assert_eq!(new.ended(&in_flight).await["state"], "succeeded");
    eventually("the new gate's handler", async || {
        let list = Answer::to(new.as_reviewer("auditor", "GET /v1/actions")).await.expect(200);
        list.to_string().contains("\"ready\"").then_some(())
    })
    .await;
    let mut executors = BTreeSet::new();
    for gate in [&old, &new].repeat(3) {
        let ended = gate.run("pay", steps([pay("send")])).await;
        assert_eq!(ended["state"], "succeeded");
        executors.insert(ended["attempts"][0]["executor"].to_string());
    }
    assert_eq!((executors.len(), api.writes().len()), (2, 7));
}
