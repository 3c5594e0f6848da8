//! `retention`.

use actiond_core::units::Timestamp;

use super::{json_of, rewrite_chain, stop};
use crate::refunds::REFUND;
use crate::support::*;

/// Every text in it starts with `mark`.
fn proposal(mark: &str, amount: u64) -> Value {
    json!({
        "action": REFUND, "params": { "payment_intent": format!("pi_{mark}"), "amount": amount },
        "reason": format!("{mark} ").repeat(2000), "evidence": [{ "source": mark, "text": mark }],
        "idempotency_key": amount.to_string(),
    })
}

/// Makes all that is in the store three days old.
fn backdate(site: &Site) {
    let then = Timestamp(Timestamp::now().0 - 3 * 86_400_000).to_string();
    rewrite_chain(site, |entry| entry["at"] = then.as_str().into());
    for id in site.sql("SELECT id FROM proposals", &[]).concat() {
        let mut record = site.record(&id);
        record["updated_at"] = then.as_str().into();
        site.set_record(&id, &record);
    }
}

async fn leaves_the_disk(site: &Site, text: &str) {
    eventually("the text to leave the disk", async || (!site.has_on_disk(text)).then_some(())).await;
}

#[tokio::test]
async fn old_words_leave_the_disk_while_the_chain_verifies_and_open_proposals_stay_whole() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let old = gate.post(proposal("gone", 7500)).await.expect(202);
    let approval = json!({ "intent_hash": old["intent_hash"], "note": "gone" });
    gate.review("lead", &old, "approve", approval).await.expect(200);
    gate.ended(&old).await;
    gate.review("lead", &old, "incident", json!({ "note": "gone" })).await.expect(200);
    gate.post(json!({ "action": "odd", "target": "gone", "params": { "gone": 1 } })).await.expect(403);
    gate.post(json!({ "action": REFUND, "params": { "gone": 1 } })).await.expect(422);
    let waiting = gate.post(proposal("waiting", 7600)).await.expect(202);
    stop(gate).await;
    backdate(&site);
    site.write("checkpoints", site.run(&["audit", "checkpoint"]).success());
    assert!(site.has_on_disk("gone"));

    let gate = site.serve().await;
    let recent = gate.ended(&gate.post(proposal("recent", 100)).await.expect(202)).await;
    site.set("gate", "retention = '2d'");
    gate.reload().await.expect(200);
    leaves_the_disk(&site, "gone").await;
    let kept =
        json!({ "state": "succeeded", "params": null, "reviews": [{ "by": "lead" }], "writes": { "accepted": 1 } });
    assert_has(&gate.show(&old).await, kept);
    assert_eq!(gate.show(&recent).await, recent);
    assert_eq!(id(&gate.post(proposal("gone", 7500)).await.expect(200)), id(&old));
    gate.approve("lead", &waiting).await.expect(200);
    gate.reaches(&waiting, "succeeded").await;
    assert_eq!(api.writes().len(), 3);
    stop(gate).await;

    assert!(site.has_on_disk("pi_waiting"));
    assert_eq!(json_of(&site, &["audit", "verify", "--checkpoint", "checkpoints"])["pruned"], 6);
    json_of(site.write("export", site.run(&["audit", "export"]).success()), &["audit", "verify", "export"]);
    let told = site.run(&["audit", "trace", id(&old)]).success();
    ["approver:lead", "removed by retention"].iter().for_each(|it| assert_says(&told, it));

    // What was passed over while it was open goes once its own ending is old.
    backdate(&site);
    let gate = site.serve().await;
    leaves_the_disk(&site, "pi_waiting").await;
    stop(gate).await;
    site.run(&["audit", "verify"]).success();
}

#[test]
fn a_retention_in_minutes_is_refused() {
    let site = Site::new(&Upstream::ok());
    assert_says(site.set("gate", "retention = '6m'").run(&["check"]).failure(), "at least 1d");
    site.replace("actiond.toml", "'6m'", "'180d'").run(&["check"]).success();
}

#[tokio::test]
async fn a_proposal_that_is_still_large_once_pruned_can_be_read() {
    let site = Site::new(&Upstream::ok());
    let gate =
        site.allowed_without_code("each", &egress("POST /{{ item }}", "for_each = 'params.items'")).serve().await;
    let done = gate.run("each", json!({ "items": Vec::from_iter(0..20) })).await;
    stop(gate).await;
    backdate(&site);
    let gate = site.set("gate", "retention = '2d'").serve().await;
    let pruned = eventually("pruning", async || Some(gate.show(&done).await).filter(|it| it["params"].is_null())).await;
    assert_eq!(pruned["writes"]["accepted"], 20);
    Answer::to(gate.as_reviewer("auditor", "GET /v1/proposals")).await.expect(200);
    site.run(&["audit", "verify"]).success();
}
