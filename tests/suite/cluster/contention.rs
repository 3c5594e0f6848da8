//! Gates that want the same rows at once, and rows that stay locked.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use futures_util::future::join_all;

use super::{gates, refund_site};
use crate::refunds::{REFUND, refund};
use crate::support::*;

fn post_as(gate: &Gate, agent: &str, amount: u64) -> impl Future<Output = Answer> + use<> {
    Answer::to(gate.as_agent(agent, "POST /v1/proposals").json(&json!({ "action": REFUND, "params": refund(amount) })))
}

/// Each agent proposes each amount from 1 to `most`, all at once and over every gate.
async fn rush(gates: &[Gate], most: u64) -> Vec<Answer> {
    let posts = (1..=most).flat_map(|amount| ["bot", "rival"].map(|agent| (agent, amount)));
    join_all(posts.zip(gates.iter().cycle()).map(|((agent, amount), gate)| post_as(gate, agent, amount))).await
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn overlapping_budgets_stay_exact_when_three_gates_race_for_them() {
    let (_postgres, api, site) = refund_site();
    for (name, rest) in [("each", "per = 'agent'\nmax = 30"), ("all", "per = 'all'\nsum = 'params.amount'\nmax = 1500")]
    {
        let budget = format!("[[budget]]\nname = '{name}'\naction = '*'\nwindow = '1h'\ndecision = 'block'\n{rest}");
        site.append("policy.toml", &budget);
    }
    let gates: [_; 3] = gates(&site).await;
    let answers = rush(&gates, 60).await;
    let (granted, blocked): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.status != 403);
    join_all(granted.iter().map(|answer| gates[0].reaches(&answer.json, "succeeded"))).await;
    let amount = |answer: &Answer| answer.json["params"]["amount"].as_u64().unwrap();
    let spent: u64 = api.writes().iter().map(|seen| seen.form()["amount"].parse::<u64>().unwrap()).sum();
    assert_eq!(spent, granted.iter().map(amount).sum::<u64>());
    assert!(spent <= 1500, "{spent}");
    let count_of = |agent: &Value| granted.iter().filter(|answer| answer.json["agent"] == *agent).count();
    // Nothing is blocked that would have fitted.
    for answer in &blocked {
        assert!(count_of(&answer.json["agent"]) <= 30);
        assert!(count_of(&answer.json["agent"]) == 30 || spent + amount(answer) > 1500, "{answer:?}");
    }
    assert!(!blocked.is_empty());
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_limit_on_pending_proposals_is_exact_across_gates() {
    let (_postgres, _api, site) = refund_site();
    site.set("gate", "pending_per_agent = 7").rule("all", REFUND, "escalate", "");
    let answers = rush(&gates::<3>(&site).await, 30).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!(count(202), 14);
    assert_eq!(count(429), 46);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_checkpoint_covers_all_that_any_gate_acknowledged_before_it() {
    let (_postgres, _api, site) = refund_site();
    let gates: [_; 3] = gates(&site).await;
    let mut covered = Vec::new();
    for round in 0..15 {
        let proposal = post_as(&gates[round % 3], "bot", 7500 + round as u64).await.expect(202);
        let checkpoint = Answer::to(gates[(round + 1) % 3].as_reviewer("auditor", "GET /v1/audit/checkpoint")).await;
        covered.push((proposal, checkpoint.expect(200)));
    }
    // Killed, so that the last entries may not have been sealed.
    let last = post_as(&gates[0], "bot", 9000).await.expect(202);
    drop(gates);
    covered.push((last, serde_json::from_str(&site.run(&["audit", "checkpoint"]).success()).unwrap()));
    for (proposal, checkpoint) in &covered {
        let seq = site.sql_value("SELECT seq FROM audit WHERE proposal_id = ?1", &[id(proposal)]);
        assert!(seq.parse::<u64>().unwrap() <= checkpoint["seq"].as_u64().unwrap(), "{checkpoint}");
    }
    site.write("checkpoints", covered.iter().map(|(_, checkpoint)| format!("{checkpoint}\n")).collect::<String>());
    site.run(&["audit", "verify", "--checkpoint", "checkpoints"]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_locked_proposal_and_a_locked_chain_hold_up_nothing_else() {
    let (_postgres, api, site) = refund_site();
    let gate = site.serve().await;
    let locked = gate.propose(REFUND, refund(7500)).await;
    let mut psql = site.psql().unwrap().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lock = "BEGIN; LOCK TABLE audit IN EXCLUSIVE MODE; SELECT id FROM proposals FOR UPDATE;";
    writeln!(psql.stdin.as_ref().unwrap(), "{lock}").unwrap();
    assert_eq!(BufReader::new(psql.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), id(&locked));

    let others = async {
        for amount in 1..=5 {
            assert_eq!(gate.run(REFUND, refund(amount)).await["state"], "succeeded");
        }
        Answer::to(gate.as_reviewer("lead", "POST /v1/pause").json(&json!({ "scope": "agent:rival" })))
            .await
            .expect(200);
    };
    let (stalled, ()) = tokio::join!(gate.approve("lead", &locked), others);
    assert_says(stalled.problem(503, "unavailable"), "holds a lock");
    assert_eq!(api.writes().len(), 5);
    psql.wait().unwrap();
    gate.approve("lead", &locked).await.expect(200);
    gate.reaches(&locked, "succeeded").await;
    site.run(&["audit", "verify"]).success();
}
