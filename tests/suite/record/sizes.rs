//! What a proposal costs the store.

use super::{json_of, stop};
use crate::refunds::{REFUND, refund};
use crate::support::*;

/// Hexadecimal digits that compress to no less than half.
fn noise(length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| rng.digit(16)).collect()
}

/// How many more bytes of the SQLite file are in use once a gate has done `work`.
async fn growth(site: &Site, work: impl AsyncFnOnce(&Gate)) -> u64 {
    let pragma = |name: &str| site.sql_value(&format!("PRAGMA {name}"), &[]).parse::<u64>().unwrap();
    let size = || (pragma("page_count") - pragma("freelist_count")) * pragma("page_size");
    stop(site.on_sqlite().serve().await).await;
    let before = size();
    let gate = site.serve().await;
    work(&gate).await;
    stop(gate).await;
    size() - before
}

#[tokio::test]
async fn a_small_proposal_stores_at_most_three_kilobytes() {
    let site = Site::new(&Upstream::ok());
    site.allowed_without_code("note", &egress("POST /notes", "json.amount = '{{ params.amount }}'"));
    let grown = growth(&site, async |gate| {
        for amount in 0..200 {
            let body = json!({ "action": "note", "params": { "amount": amount } });
            let ended = Answer::to(gate.as_agent("bot", "POST /v1/proposals?wait=60").json(&body)).await;
            assert_eq!(ended.json["state"], "succeeded");
        }
    });
    let each = grown.await / 200;
    assert!(each <= 3000, "{each} bytes");
}

#[tokio::test]
async fn a_refused_proposal_stores_little_however_much_was_sent() {
    let site = Site::with_refunds(&Upstream::stripe());
    let text = noise(200_000);
    let grown = growth(&site, async |gate| {
        gate.cli(&site, "lead", &["pause", "--agent", "bot"]).success();
        for body in [
            json!({ "action": "odd", "params": { "text": text } }),
            json!({ "action": "odd", "target": text }),
            json!({ "action": REFUND, "params": refund(1), "reason": text }),
            json!({ "action": REFUND, "params": refund(2), "evidence": [{ "source": "a", "text": text }] }),
            json!({ "action": REFUND, "params": { "amount": text } }),
        ] {
            let refused = gate.post(body).await;
            assert!((400..500).contains(&refused.status), "{refused:?}");
        }
    });
    let grown = grown.await;
    assert!(grown < 60_000, "{grown} bytes");
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
async fn a_large_value_is_stored_once_through_a_proposals_whole_life() {
    let site = Site::new(&Upstream::ok());
    site.write("handlers/note.toml", no_code("note", &egress("POST /notes", "")));
    let grown = growth(&site, async |gate| {
        let proposal = gate.propose("note", json!({ "text": noise(200_000) })).await;
        gate.approve("lead", &proposal).await.expect(200);
        gate.reaches(&proposal, "succeeded").await;
        gate.review("lead", &proposal, "incident", json!({ "note": "Odd" })).await.expect(200);
    });
    let grown = grown.await;
    assert!((90_000..150_000).contains(&grown), "{grown} bytes");
}

#[tokio::test]
async fn large_values_come_back_whole_and_lists_reloads_and_sweeps_do_without_them() {
    let (sent, answered) = (noise(100_000), noise(150_000));
    let reply = json!({ "text": answered });
    let api = Upstream::start(move |_| Reply::json(200, reply.clone()));
    let site = Site::new(&api);
    site.write("handlers/note.toml", no_code("note", &egress("POST /notes", "json.text = '{{ params.text }}'")));
    let gate = site.serve().await;
    let done = gate.propose("note", json!({ "text": sent })).await;
    gate.approve("lead", &done).await.expect(200);
    let done = gate.reaches(&done, "succeeded").await;
    assert!(done["params"]["text"] == sent && done["result"].to_string().contains(&answered));
    assert!(api.writes()[0].body == json!({ "text": sent }).to_string());
    let pending = gate.propose("note", json!({ "text": sent, "again": true })).await;
    let export = site.run(&["audit", "export"]).success();
    assert!(export.contains(&sent) && export.contains(&answered));
    json_of(site.write("export", export), &["audit", "verify", "export"]);

    // With the values made unreadable, whatever reads one fails.
    site.sql("UPDATE large_values SET value = ?z1", &["{"]);
    let listed = Answer::to(gate.as_reviewer("auditor", "GET /v1/proposals?brief=true")).await.expect(200);
    assert_eq!(listed["proposals"].as_array().unwrap().len(), 2);
    assert_says(gate.cli(&site, "lead", &["list"]).success(), id(&pending));
    site.allowed_without_code("other", &egress("POST /others", "")).run(&["agent", "add", "newcomer"]).success();
    assert_has(&gate.reload().await.expect(200), json!({ "added": ["other"], "voided": [], "warnings": [] }));
    assert!(gate.approve("lead", &pending).await.status >= 500);
    // Only a rule of its own has it judged again.
    let policy = site.read("policy.toml");
    site.rule("short", "n*", "block", "when = 'size(params.text) > 10'");
    assert!(gate.reload().await.status >= 500);
    site.write("policy.toml", policy).replace("handlers/note.toml", "/notes", "/memos");
    assert_eq!(gate.reload().await.expect(200)["voided"][0]["proposal_id"], id(&pending));
    assert_eq!(api.writes().len(), 1);
    assert_says(site.run(&["audit", "verify"]).failure(), "entry");
}

#[tokio::test]
async fn a_session_that_has_long_been_idle_is_forgotten() {
    let site = Site::new(&Upstream::ok());
    site.allowed_without_code("note", &egress("POST /notes", ""));
    let gate = site.rule("old", "note", "block", "when = \"history.session_age > duration('1h')\"").serve().await;
    for session in ["idle", "busy"] {
        gate.ended(&gate.post(json!({ "action": "note", "session": session })).await.expect(202)).await;
    }
    site.sql("UPDATE sessions SET started_at = 1", &[]);
    site.sql("UPDATE sessions SET seen_at = 1 WHERE session = 'idle'", &[]);
    gate.reload().await.expect(200);
    let sessions = || site.sql("SELECT session FROM sessions", &[]).concat();
    eventually("the session to go", async || (sessions() == ["busy"]).then_some(())).await;
    assert_eq!(gate.post(json!({ "action": "note", "session": "busy" })).await.expect(403)["decision"]["rule"], "old");
}

#[tokio::test]
async fn a_retry_of_a_large_write_clears_the_doubt_of_the_first() {
    let api = Upstream::start(|seen| if seen.number == 0 { Reply::json(503, json!({})) } else { Reply::ok() });
    let site = Site::new(&api);
    site.allowed_without_code("put", &format!("idempotent = true\n{}", egress("PUT /note", "json = '{{ params }}'")));
    let ended = site.serve().await.run("put", json!({ "text": noise(5000) })).await;
    assert_has(&ended, json!({ "state": "succeeded", "writes": { "accepted": 1, "in_doubt": 0 } }));
    assert_eq!(api.writes().len(), 2);
}
