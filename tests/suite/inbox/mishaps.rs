//! Slow links, stale pages and lapsed logins, in real Chromium. The steps are in `tests/node/inbox/mishaps.js`.

use super::browser::{amounts, run_script, scene};
use crate::refunds::{REFUND, refund};
use crate::support::*;

const SCRIPT: &str = "inbox/mishaps.js";

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_second_tap_is_success_and_a_stale_page_decides_nothing() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    site.rule("huge", REFUND, "escalate", "when = 'params.amount > 100000'\napprovers = ['finance']\nquorum = 2");
    let gate = site.without_refund_facts().serve().await;
    let (approved, denied) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(8000)).await);
    let edited = gate.propose(REFUND, refund(8500)).await;
    run_script(SCRIPT, scene("slowLinksAndStalePages", &gate, &[&approved, &denied, &edited]));
    assert_eq!(amounts(&api), ["7500", "150000"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn an_email_is_edited_as_text_and_the_edit_outlives_back_and_a_lapsed_login() {
    let api = Upstream::start(|_| Reply::json(200, json!({})));
    let site = Site::new(&api);
    let manifest = format!(
        r#"summary = "Email {{{{ params.to.join(', ') }}}}"
        params.properties.to = {{ type = "array", items = {{ type = "string", pattern = "^[a-z0-9.]+@[a-z.]+$" }} }}
        params.properties.text = {{ type = "string" }}
        {}"#,
        egress("POST /emails", "json = { to = '{{ params.to }}', text = '{{ params.text }}' }")
    );
    let gate = site.write("handlers/mail.toml", no_code("mail", &manifest)).serve().await;
    let to: Vec<_> = (0..50).map(|number| format!("{}{number}@example.com", "long.".repeat(number % 2 * 20))).collect();
    let paragraph = "Step 1\u{fe0f}\u{20e3}: می\u{200c}خواهم.\r\n".repeat(150);
    let text = |day| format!("{paragraph}See you on {day} then.\r\n{paragraph}");
    let proposal = gate.propose("mail", json!({ "to": to, "text": text("Monday") })).await;
    run_script(SCRIPT, scene("editingAnEmail", &gate, &[&proposal]));
    let sent: Vec<_> =
        api.writes().iter().map(|write| serde_json::from_slice::<Value>(write.body.as_ref()).unwrap()).collect();
    assert_eq!(sent, [json!({ "to": ["ann@example.com", "bob@example.com"], "text": text("Friday") })]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_keyboard_keeps_its_place_and_a_page_says_what_cannot_be_approved() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("policy.toml", "quorum = 2\n[breaker]\nin_a_row = 2").serve().await;
    let mut proposals = Vec::new();
    for (amount, session) in [(7500, "ticket 1"), (8000, "ticket 2"), (8500, "ticket 2")] {
        proposals.push(
            gate.post(json!({ "action": REFUND, "params": refund(amount), "session": session })).await.expect(202),
        );
    }
    run_script(SCRIPT, scene("workingTheQueue", &gate, &Vec::from_iter(&proposals)));
    assert_has(&gate.show(&proposals[1]).await, json!({ "state": "pending", "reviews": [{ "note": "Seen" }] }));
    assert_eq!(api.writes().len(), 0);
}
