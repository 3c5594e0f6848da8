//! The bundled refund action.

use crate::support::*;

pub const REFUND: &str = "billing.refund.issue";

pub fn refund(amount: u64) -> Value {
    json!({ "payment_intent": "pi_123", "amount": amount })
}

#[tokio::test]
async fn an_approved_refund_sends_exactly_what_was_shown() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    let expected = json!({
        "state": "pending", "agent": "bot", "user": null, "target": "pi_123", "summary": "Refund $75.00 on pi_123",
        "decision": { "outcome": "escalate", "rule": "large-refunds" }, "result": null, "error": null,
    });
    assert_has(&proposal, expected);
    assert_says(&proposal["message"], "nothing has happened yet");
    let permit = gate.show(&proposal).await["permits"][1].take();
    assert_has(
        &permit,
        json!({ "method": "POST", "url": format!("{}/v1/refunds", api.url), "max_calls": 1, "wildcards": [] }),
    );
    assert_eq!(api.writes().len(), 0);

    gate.approve("lead", &proposal).await.expect(200);
    let ended = gate.ended(&proposal).await;
    assert_has(
        &ended,
        json!({ "state": "succeeded", "result": { "refund_id": "re_3" }, "reviews": [{ "by": "lead", "verdict": "approve" }] }),
    );
    let [write] = api.writes().try_into().unwrap();
    assert_eq!(
        json!(write.form()),
        json!({ "payment_intent": "pi_123", "amount": "7500", "metadata[actiond_proposal]": id(&ended) })
    );
    assert_eq!(
        (write.header("authorization"), write.header("stripe-version")),
        (&*format!("Bearer {SECRET}"), "2026-12-16.endive")
    );
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn refunds_work_against_an_independent_stripe_mock() {
    let mock = tools::Server::start(tools::node("stripe-mock.js"));
    let unused = Upstream::ok();
    let site = Site::with_refunds(&unused);
    let gate = site.replace("actiond.toml", &unused.url, &mock.url).write("secrets/api_key", "sk_test_x").serve().await;
    let charge = gate.http.post(format!("{}/v1/charges", mock.url)).bearer_auth("sk_test_x");
    let charge = charge
        .header("content-type", "application/x-www-form-urlencoded")
        .body("amount=6000&currency=usd&source=tok_visa");
    let charge = Answer::to(charge).await.expect(200)["id"].as_str().unwrap().to_owned();

    let first = gate.run(REFUND, json!({ "charge": charge, "amount": 4000, "reason": "duplicate" })).await;
    assert_has(&first, json!({ "state": "succeeded", "target": charge }));
    let propose = |charge: &str, amount: u32| {
        gate.post(json!({ "action": REFUND, "params": { "charge": charge, "amount": amount } }))
    };
    assert_says(propose(&charge, 2001).await.problem(422, "invalid_params"), "more than what is left");
    propose("ch_absent", 1).await.problem(422, "lookup_failed");

    let read = |path: String| Answer::to(gate.http.get(format!("{}/v1/{path}", mock.url)).bearer_auth("sk_test_x"));
    assert_eq!(read(format!("charges/{charge}")).await.json["amount_refunded"], 4000);
    let stored = read(format!("refunds/{}", first["result"]["refund_id"].as_str().unwrap())).await.json;
    assert_has(&stored, json!({ "amount": 4000, "metadata": { "actiond_proposal": id(&first) } }));
}
