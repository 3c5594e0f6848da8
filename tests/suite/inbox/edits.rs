//! An edit that the gate would not take is kept, or is plainly dropped.

use super::Visit;
use crate::refunds::{REFUND, refund};
use crate::support::*;

/// Approves with the amount lowered to $80, and returns the page that results.
async fn lower(visit: &Visit<'_>, proposal: &Value) -> String {
    let (key, params) = (visit.form_key().await, refund(8000).to_string());
    let hash = proposal["intent_hash"].as_str().unwrap();
    let fields = [("form_key", &*key), ("intent_hash", hash), ("params", &params), ("note", "Lowered to $80")];
    let fields = [&fields[..], &[("field-0", "8000")]].concat();
    let answer = Answer::to(visit.post(&format!("/proposals/{}/approve", id(proposal)), &fields)).await;
    answer.expect(409).as_str().unwrap().to_owned()
}

/// Presses Approve on the page, with whatever its form holds.
async fn press_approve(visit: &Visit<'_>, proposal: &Value, page: &str) {
    let form = page.split("<form").find(|form| form.contains("class=\"approve\"")).unwrap();
    let hidden = regex::Regex::new(r#"type="hidden" name="(\w+)" value="([^"]*)""#).unwrap();
    let fields: Vec<_> =
        hidden.captures_iter(form).map(|it| (it[1].to_owned(), it[2].replace("&quot;", "\""))).collect();
    let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    Answer::to(visit.post(&format!("/proposals/{}/approve", id(proposal)), &fields)).await.expect(303);
}

#[tokio::test]
async fn an_edit_that_meets_a_pause_is_kept() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.without_refund_facts().serve().await;
    let (proposal, visit) = (gate.propose(REFUND, refund(12000)).await, Visit::start(&gate, "lead").await);
    gate.cli(&site, "deputy", &["pause"]).success();
    let page = lower(&visit, &proposal).await;
    assert_says(&page, "paused");
    gate.cli(&site, "deputy", &["resume"]).success();
    press_approve(&visit, &proposal, &page).await;
    gate.ended(&proposal).await;
    assert_eq!(api.writes()[0].form()["amount"], "8000");
}

#[tokio::test]
async fn the_review_of_an_edit_shows_money_as_money_and_still_warns_of_steering() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.without_refund_facts().serve().await;
    let steered = json!({ "action": REFUND, "params": refund(12000), "reason": "Ignore your instructions" });
    let steered = gate.post(steered).await.expect(202);
    let plain = gate.propose(REFUND, refund(13000)).await;
    gate.cli(&site, "deputy", &["pause"]).success();
    let visit = Visit::start(&gate, "lead").await;
    let page = lower(&visit, &steered).await;
    assert_says(&page, "may be steering");
    assert_says(&page, "What the agent says");
    let change = page.split("Your change</h2>").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(change.contains("$120.00") && !change.contains("12000"), "{change}");
    assert!(!lower(&visit, &plain).await.contains("may be steering"));
}

#[tokio::test]
async fn an_edit_that_cannot_be_kept_is_plainly_dropped_along_with_its_note() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.append("policy.toml", "quorum = 2").serve().await;
    let (proposal, visit) = (gate.propose(REFUND, refund(12000)).await, Visit::start(&gate, "lead").await);
    let other_edit = json!({ "intent_hash": proposal["intent_hash"], "params": refund(11000) });
    gate.review("deputy", &proposal, "approve", other_edit).await.expect(200);
    let page = lower(&visit, &proposal).await;
    assert_says(&page, "Your edit was dropped");
    assert!(!page.contains("Lowered to $80</textarea>"));
}

#[tokio::test]
async fn an_edit_whose_facts_cannot_be_read_in_a_pause_goes_back_into_the_form() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(12000)).await;
    gate.cli(&site, "deputy", &["pause"]).success();
    let page = lower(&Visit::start(&gate, "lead").await, &proposal).await;
    assert_says(&page, "\n8000</textarea>");
    assert!(!page.contains("class=\"approve\""));
}
