//! Statistics, and marking incidents.

use super::Visit;
use crate::refunds::{REFUND, refund};
use crate::support::*;

async fn stats(gate: &Gate) -> Value {
    Answer::to(gate.as_reviewer("auditor", "GET /v1/stats")).await.expect(200)
}

#[tokio::test]
async fn the_funnel_follows_each_proposal_to_where_it_now_stands() {
    let api = Upstream::start(|seen| match seen.form().get("amount").map(String::as_str) {
        Some("200") => Reply::json(400, json!({ "error": { "message": "no" } })),
        _ => Upstream::stripe_reply(seen),
    });
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let paid = gate.run(REFUND, refund(100)).await;
    gate.run(REFUND, refund(200)).await;
    gate.post(json!({ "action": "shell.exec" })).await.expect(403);
    let mut large = Vec::new();
    for amount in 7501..=7505 {
        large.push(gate.propose(REFUND, refund(amount)).await);
    }
    gate.approve("lead", &large[0]).await.expect(200);
    let edit = json!({ "intent_hash": large[1]["intent_hash"], "params": refund(1000) });
    gate.review("lead", &large[1], "approve", edit).await.expect(200);
    gate.review("lead", &large[2], "deny", json!({})).await.expect(200);
    Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&large[3])))).await.expect(200);
    gate.ended(&large[0]).await;
    gate.ended(&large[1]).await;

    let note = json!({ "note": "Paid twice" });
    gate.review("lead", &large[4], "incident", note.clone()).await.problem(409, "wrong_state");
    gate.review("auditor", &paid, "incident", note.clone()).await.problem(403, "forbidden");
    gate.review("lead", &paid, "incident", json!({ "note": " " })).await.problem(400, "invalid_request");
    for _ in 0..2 {
        let marked = gate.review("lead", &paid, "incident", note.clone()).await.expect(200);
        assert_has(&marked, json!({ "state": "succeeded", "incident": { "by": "lead", "note": "Paid twice" } }));
    }

    let funnel = json!({
        "proposed": 8, "allowed": 2, "blocked": 1, "escalated": 5, "approved": 2, "edited": 1, "denied": 1,
        "lapsed": 1, "succeeded": 3, "failed": 1, "unknown": 0, "incidents": 1,
    });
    let expected = json!({
        "funnel": funnel, "by_agent": { "bot": funnel }, "pending": 1, "oldest_pending_at": large[4]["created_at"],
        "by_rule": { "small-refunds": { "proposed": 2, "incidents": 1 }, "large-refunds": { "proposed": 5 } },
    });
    let stats = stats(&gate).await;
    assert_has(&stats, expected);
    assert_eq!(stats["by_action"].as_object().unwrap().len(), 1);
    let waits = stats["time_to_decide"].as_array().unwrap();
    assert_eq!(waits.iter().map(|wait| wait["count"].as_u64().unwrap()).sum::<u64>(), 3);
    let auditor = Visit::start(&gate, "auditor").await;
    let counted = r#"(href="/[^"]*from=[^"]*">(?:\d+</a>|[^<]*</a>.*?>\d+<))"#;
    let links = auditor.find("/insights", counted).await;
    assert!(links.len() > 20, "{links:?}");
    for link in links {
        let count: usize =
            link.trim_end_matches("</a>").trim_end_matches('<').rsplit('>').next().unwrap().parse().unwrap();
        assert_eq!(auditor.find(link.split('"').nth(1).unwrap(), r#"class="(row)""#).await.len(), count, "{link}");
    }
    assert_eq!(stats["by_no_rule"]["proposed"], 1);
    let printed = gate.cli(&site, "auditor", &["stats", "--days", "7"]).success();
    assert!(
        regex::Regex::new(r"(?s)escalated +5 .*Pending now: 1,.*large-refunds +5 +1 +1 +1 +0")
            .unwrap()
            .is_match(&printed),
        "{printed}"
    );
    assert_says(gate.cli(&site, "auditor", &["stats", "--days", "0"]).failure(), "from 1 to 366");
}

#[tokio::test]
async fn a_rule_is_nearly_always_approved_after_twenty_decisions_and_no_incident() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let mut last = Value::Null;
    for at in 0..20 {
        assert_eq!(stats(&gate).await["nearly_always_approved"], json!([]));
        last = gate.approve("lead", &gate.propose(REFUND, refund(6000 + at)).await).await.expect(200);
    }
    gate.ended(&last).await;
    gate.review("lead", &last, "incident", json!({ "note": "Wrong customer" })).await.expect(200);
    assert_eq!(stats(&gate).await["nearly_always_approved"], json!([]));
    Answer::to(gate.as_reviewer("lead", &format!("DELETE /v1/proposals/{}/incident", id(&last)))).await.expect(200);
    assert_eq!(stats(&gate).await["nearly_always_approved"], json!(["large-refunds"]));
}
