//! Nothing runs without a live, unspent grant for exactly that intent and action. These tests edit
//! the store while a proposal waits for the executor's one slot.

use actiond_core::digest::Digest;

use crate::support::probe::{PAY, READ, pay, send, steps, with};
use crate::support::*;

struct Queue {
    api: Upstream,
    site: Site,
    gate: Gate,
}

impl Queue {
    async fn stalled(settings: &str) -> Self {
        let api = Upstream::start(|seen| if seen.method == "GET" { Reply::ok().held() } else { Reply::ok() });
        let site = Site::new(&api);
        site.set("limits", "runs = 1").install_probe("hold", "read", &format!("limits.timeout = '1h'\n{READ}"));
        let gate = site.probe("pay", PAY).install_probe("reviewed", "irreversible", PAY).serve().await;
        gate.reaches(&gate.propose("hold", steps([send("send", "GET /a", "")])).await, "running").await;
        site.set("gate", settings);
        gate.reload().await.expect(200);
        Self { api, site, gate }
    }

    async fn queue(&self, number: usize) -> Value {
        self.gate.propose("pay", json!({ "steps": [pay("send")], "number": number })).await
    }

    fn reasons(&self) -> Vec<Value> {
        self.gate.events("grant_refused").iter().map(|line| line["reason"].clone()).collect()
    }
}

#[tokio::test]
async fn an_edited_shortened_or_borrowed_grant_runs_nothing() {
    let queue = Queue::stalled("").await;
    let honest = queue.queue(99).await;
    let edits = [
        "grant_token = replace(grant_token, '\"attempt\":1', '\"attempt\":2')",
        "grant_token = substr(grant_token, 1, length(grant_token) - 2)",
        "grant_token = ''",
        "grant_token = (SELECT grant_token FROM open_proposals ORDER BY id LIMIT 1 OFFSET 1)",
        "grant_token = NULL",
        "record = replace(record, '\"number\":', '\"number\":1000')",
    ];
    let mut edited = Vec::new();
    for (number, edit) in edits.into_iter().enumerate() {
        edited.push(queue.queue(number).await);
        assert_eq!(
            queue
                .site
                .sql(&format!("UPDATE open_proposals SET {edit} WHERE id = ?1 RETURNING id"), &[id(&edited[number])])
                .len(),
            1
        );
    }
    edited.push(queue.queue(9).await);
    let reassign =
        "UPDATE open_proposals SET agent = 'rival', record = replace(record, '\"agent\":\"bot', '\"agent\":\"rival')";
    queue.site.sql(&format!("{reassign} WHERE id = ?1"), &[id(edited.last().unwrap())]);
    queue.api.release();
    for proposal in &edited {
        assert_eq!(queue.gate.ended(proposal).await["error"]["code"], "grant_invalid");
    }
    assert_eq!((&queue.gate.ended(&honest).await["state"], queue.api.writes().len()), (&json!("succeeded"), 1));
}

#[tokio::test]
async fn a_spent_grant_runs_nothing_even_if_the_ledger_is_rolled_back() {
    let queue = Queue::stalled("").await;
    let proposal = queue.queue(0).await;
    let approved = queue.site.record(id(&proposal));
    let token = queue.site.sql_value("SELECT grant_token FROM open_proposals WHERE id = ?1", &[id(&proposal)]);
    queue.api.release();
    assert_eq!(queue.gate.ended(&proposal).await["state"], "succeeded");
    for is_spent in [true, false] {
        queue.site.plant(&approved, &token, is_spent);
        assert_eq!(queue.gate.ended(&proposal).await["error"]["code"], "grant_invalid");
    }
    eventually("both refusals in the log", async || (queue.reasons() == ["replayed", "replayed"]).then_some(())).await;
    assert_eq!(queue.api.writes().len(), 1);
}

#[tokio::test]
async fn an_unspent_grant_expires_and_a_persons_goes_back_to_be_approved_again() {
    let queue = Queue::stalled("grant_ttl = '100ms'").await;
    let Queue { gate, site, api } = &queue;
    assert_has(
        &gate.ended(&queue.queue(0).await).await,
        json!({ "state": "expired", "error": { "code": "grant_expired" } }),
    );
    let reviewed = gate.propose("reviewed", steps([pay("send")])).await;
    assert_eq!(gate.approve("lead", &reviewed).await.expect(200)["state"], "approved");
    assert_has(&gate.reaches(&reviewed, "pending").await, json!({ "approvals": [{ "approved_by": [] }] }));
    eventually("both refusals in the log", async || (queue.reasons() == ["expired", "expired"]).then_some(())).await;
    assert!(api.writes().is_empty());

    // An approval that lapsed did not decide how this one ended.
    let withdrawn = gate.propose("reviewed", with(steps([pay("send")]), "number", 2)).await;
    gate.approve("lead", &withdrawn).await.expect(200);
    gate.reaches(&withdrawn, "pending").await;
    Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&withdrawn)))).await.expect(200);
    gate.approve("deputy", &withdrawn).await.problem(409, "wrong_state");

    site.replace("actiond.toml", "100ms", "5m");
    gate.reload().await.expect(200);
    api.release();
    gate.approve("lead", &reviewed).await.expect(200);
    assert_eq!((&gate.ended(&reviewed).await["state"], api.writes().len()), (&json!("succeeded"), 1));
}

#[tokio::test]
async fn an_approval_that_was_cancelled_in_time_still_counts_after_its_grant_would_have_expired() {
    let Queue { gate, site, .. } = &Queue::stalled("").await;
    let proposal = gate.propose("reviewed", steps([pay("send")])).await;
    gate.approve("lead", &proposal).await.expect(200);
    Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&proposal)))).await.expect(200);
    let mut record = site.record(id(&proposal));
    record["grant"]["expires_at"] = record["updated_at"].clone();
    site.set_record(id(&proposal), &record);
    gate.review("lead", &proposal, "incident", json!({ "note": "A near miss" })).await.expect(200);
    let stats = Answer::to(gate.as_reviewer("auditor", "GET /v1/stats")).await.expect(200);
    assert_has(&stats["funnel"], json!({ "approved": 1, "lapsed": 0, "incidents": 1 }));
}

#[tokio::test]
async fn a_key_that_is_replaced_while_the_executor_waits_costs_no_proposal() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site.probe("pay", PAY).serve().await;
    for number in 1..=3 {
        let ended = gate.run("pay", with(steps([pay("send")]), "number", number)).await;
        assert_eq!((&ended["state"], api.writes().len()), (&json!("succeeded"), number));
        site.write("secrets/grant_key", number.to_string().repeat(64));
        gate.reload().await.expect(200);
    }
}

#[tokio::test]
async fn a_cancel_a_block_or_a_changed_action_is_seen_at_claim() {
    let queue = Queue::stalled("").await;
    let Queue { gate, site, api } = &queue;
    let (cancelled, blocked, untouched) = (queue.queue(0).await, queue.queue(1).await, queue.queue(2).await);
    let replaced = gate.propose("reviewed", steps([pay("send")])).await;
    gate.approve("lead", &replaced).await.expect(200);

    Answer::to(gate.as_agent("bot", &format!("POST /v1/proposals/{}/cancel", id(&cancelled)))).await.expect(200);
    let other = std::fs::read(repository().join("handlers-wasm/dist/refund.wasm")).unwrap();
    site.write("handlers/other.wasm", &other);
    site.write("handlers/reviewed.toml", probe::manifest("reviewed", "irreversible", "other.wasm", &other, PAY));
    site.rule("stop", "pay", "block", "when = 'params.number == 1'");
    gate.reload().await.expect(200);
    api.release();

    assert_eq!(gate.ended(&blocked).await["state"], "blocked");
    assert_has(&gate.ended(&replaced).await, json!({ "state": "expired", "error": { "code": "action_changed" } }));
    assert_eq!((&gate.ended(&untouched).await["state"], api.writes().len()), (&json!("succeeded"), 1));
}

#[tokio::test]
async fn every_change_and_refusal_is_in_one_unbroken_chain() {
    let Queue { gate, site, api } = &Queue::stalled("").await;
    api.release();
    gate.post(json!({ "action": "shell.exec" })).await.expect(403);
    gate.post(json!({ "action": "pay", "params": [] })).await.expect(422);
    let proposal = gate.propose("reviewed", steps([pay("send")])).await;
    gate.approve("auditor", &proposal).await.expect(403);
    gate.approve("lead", &proposal).await.expect(200);
    gate.ended(&proposal).await;

    let (mut previous, mut entries) = (Value::Null, Vec::new());
    for row in site.sql("SELECT entry, content, hash FROM audit ORDER BY seq", &[]) {
        let [text, content, hash] = row.try_into().unwrap();
        let content = Some(content).filter(|content| !content.is_empty());
        let entry: Value = serde_json::from_str(&text).unwrap();
        assert_has(&entry, json!({ "previous": previous, "content_sha256": content.map(Digest::of) }));
        assert_eq!(hash, Digest::of(&text).to_string());
        previous = hash.into();
        entries.push(entry);
    }
    let story: Vec<_> = entries
        .iter()
        .filter(|entry| entry["proposal_id"] == id(&proposal))
        .map(|it| json!([it["event"], it["actor"].as_str().unwrap().split('@').next()]))
        .collect();
    let expected = json!([
        ["proposed", "agent:bot"],
        ["review_refused", "approver:auditor"],
        ["approved", "approver:lead"],
        ["claimed", "executor:local"],
        ["reported", "executor:local"],
    ]);
    assert_eq!(json!(story), expected);
    assert!(
        entries.iter().any(|entry| entry["facts"]["action"] == "shell.exec" && entry["facts"]["state"] == "blocked")
    );
    assert!(
        entries.iter().any(|entry| entry["event"] == "proposal_refused" && entry["facts"]["code"] == "invalid_params")
    );
}
