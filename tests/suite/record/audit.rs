//! `actiond audit`.

use actiond_core::digest::Digest;

use super::{json_of, rewrite_chain};
use crate::refunds::{REFUND, refund};
use crate::support::*;

/// A running gate whose chain has eleven entries, and a checkpoint of them in `checkpoints`.
async fn history() -> (Site, Gate) {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let reason = "naïve \u{202e}\u{9b}\n😀";
    let proposal = gate.post(json!({ "action": REFUND, "params": refund(7500), "reason": reason })).await.expect(202);
    gate.approve("lead", &proposal).await.expect(200);
    gate.ended(&proposal).await;
    gate.run(REFUND, refund(100)).await;
    let odd = json!({ "small": 1.5e-9, "large": 9e15, "hidden": "\u{200b}" });
    gate.post(json!({ "action": "odd", "params": odd })).await.expect(403);
    let denied = gate.propose(REFUND, refund(9000)).await;
    gate.review("deputy", &denied, "deny", json!({ "note": "No" })).await.expect(200);
    site.write("checkpoints", site.run(&["audit", "checkpoint"]).success());
    (site, gate)
}

#[tokio::test]
async fn verify_finds_an_edited_removed_or_reordered_entry() {
    let (site, _gate) = history().await;
    assert_has(&json_of(&site, &["audit", "verify"]), json!({ "ok": true, "entries": 11, "vouched_through": null }));
    site.run(&["backup", "sound.db"]).success();
    let swap = "UPDATE audit SET seq = -seq WHERE seq IN (3, 4); UPDATE audit SET seq = 7 + seq WHERE seq < 0";
    let edit = |column: &str, seq: &str, old: &str, new: &str| {
        let text = site.sql_value(&format!("SELECT {column} FROM audit WHERE seq = ?1"), &[seq]);
        format!(
            "UPDATE audit SET {column} = x'{}' WHERE seq = {seq}",
            hex::encode(store::pack(&text.replace(old, new)))
        )
    };
    for (damage, expected) in [
        (edit("entry", "3", "lead", "deputy").as_str(), "entry 3: it does not match its hash"),
        ("UPDATE audit SET entry = x'00' WHERE seq = 3", "entry 3: it does not match its hash"),
        (&edit("content", "2", "7500", "75"), "entry 2: its content does not match"),
        ("UPDATE audit SET content = NULL WHERE seq = 5", "entry 5: its content is gone"),
        ("UPDATE audit SET content = x'00' WHERE seq = 4", "entry 4: its content does not match"),
        ("DELETE FROM audit WHERE seq = 2", "entry 2: entry 3 stands in its place"),
        ("DELETE FROM audit WHERE seq = 6", "entry 6: entry 7 stands in its place"),
        (swap, "entry 3: entry 4 stands in its place"),
    ] {
        std::fs::copy(site.path("sound.db"), site.path("damaged.db")).unwrap();
        rusqlite::Connection::open(site.path("damaged.db")).unwrap().execute_batch(damage).unwrap();
        assert_says(site.run(&["audit", "verify", "damaged.db"]).failure(), expected);
    }

    let forged = site.sql_value("SELECT entry FROM audit WHERE seq = 3", &[]).replace("lead", "deputy");
    site.sql("UPDATE audit SET entry = ?z1, hash = ?2 WHERE seq = 3", &[&forged, &Digest::of(&forged).to_string()]);
    assert_says(site.run(&["audit", "verify", "--json"]).failure(), "\"broken_at\": 4");
    assert_says(site.run(&["audit", "trace", "pi_123"]).failure(), "does not follow");
    let export = site.run(&["audit", "export"]);
    assert_eq!((export.code, export.stdout.lines().count(), export.stdout.contains("signature")), (1, 11, false));
}

#[tokio::test]
async fn a_checkpoint_shows_a_cut_off_tail_and_a_chain_written_afresh() {
    let (site, gate) = history().await;
    gate.propose(REFUND, refund(9100)).await;
    let fetched = Answer::to(gate.as_reviewer("auditor", "GET /v1/audit/checkpoint")).await.expect(200);
    Answer::to(gate.as_reviewer("bot", "GET /v1/audit/checkpoint")).await.problem(401, "unauthorized");
    site.write("checkpoints", format!("\u{feff}{}{fetched:#}", site.read("checkpoints")).replace('\n', "\r\n"));
    let verify = ["audit", "verify", "--checkpoint", "checkpoints"];
    assert_eq!(json_of(&site, &verify)["vouched_through"], 12);

    site.sql("DELETE FROM audit WHERE seq = 12", &[]);
    assert_says(site.run(&["audit", "verify"]).success(), "cut-off tail");
    assert_says(site.run(&verify).failure(), "the tail was cut off");
    gate.propose(REFUND, refund(9200)).await;
    assert_says(site.run(&verify).failure(), "entry 12: it is not what the checkpoint");
    rewrite_chain(&site, |entry| entry["actor"] = "approver:deputy".into());
    site.run(&["audit", "verify"]).success();
    assert_says(site.run(&verify).failure(), "entry 11: it is not what the checkpoint");

    let mut forged = fetched;
    forged["hash"] = json_of(&site, &["audit", "verify"])["head"]["hash"].take();
    assert_says(site.write("checkpoints", forged.to_string()).run(&verify).failure(), "was altered");
    assert_says(site.write("checkpoints", "").run(&verify).failure(), "must hold what");
}

#[tokio::test]
async fn an_export_verifies_offline_however_it_was_saved() {
    let (site, _gate) = history().await;
    let export = site.run(&["audit", "export"]).success();
    assert!(!export.contains(['\u{202e}', '\u{9b}']));
    let lines: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_has(&lines[1], json!({ "entry": { "seq": 2, "event": "proposed" }, "content": { "params": refund(7500) } }));

    let auditor = Site::empty();
    let utf16: Vec<_> = format!("\u{feff}{export}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let respelt: String = lines.iter().map(|line| format!("{line}\n").replace("\"seq\":", "\"seq\": ")).collect();
    for bytes in [format!("\u{feff}{export}\n").replace('\n', "\r\n").into(), utf16, respelt.into()] {
        let verified = json_of(auditor.write("export", bytes), &["audit", "verify", "export"]);
        assert_has(&verified, json!({ "entries": 11, "vouched_through": null }));
    }
    assert_says(auditor.run(&["audit", "trace", "re_3", "export"]).success(), "approver:lead");
    let held = ["audit", "verify", "export", "--checkpoint", "checkpoints"];
    assert_says(auditor.write("checkpoints", site.read("checkpoints")).run(&held).failure(), "without the key");
    assert_eq!(json_of(&auditor, &[&held[..], &["--skip-signatures"]].concat())["vouched_through"], 11);

    assert_eq!(json_of(site.write("export", &export), &["audit", "verify", "export"])["vouched_through"], 11);
    let without = |at: usize| export.replace(export.lines().nth(at).unwrap(), "");
    for (damaged, expected) in [
        (export.replace("7500", "75"), "entry 2: its content does not match"),
        (export.replace("\"amount\":7500", "\"amount\":1,\"amount\":7500"), "entry 2: its content does not match"),
        (without(0), "entries 1 to 1 are missing"),
        (without(10), "entries were removed"),
        (export[..export.len() - 20].into(), "export:12 is not a line"),
        (String::new(), "is empty"),
    ] {
        assert_says(site.write("export", damaged).run(&["audit", "verify", "export"]).failure(), expected);
    }
}

#[tokio::test]
async fn a_large_id_in_an_answer_is_recorded_exactly_and_can_be_traced() {
    const IDS: [&str; 3] = ["1234567890123456789", "-9007199254740993", "123456789012345678901234567"];
    let body = format!(r#"{{"id":{},"more":[{},{}],"small":7}}"#, IDS[0], IDS[1], IDS[2]);
    let site = Site::new(&Upstream::start(move |_| Reply::Whole(201, Vec::new(), body.clone().into())));
    let gate = site.allowed_without_code("make", &egress("POST /things", "")).serve().await;
    let ended = gate.run("make", json!({})).await;
    assert_eq!(ended["result"]["body"]["id"], 1234567890123456789_u64);
    let export = site.run(&["audit", "export"]).success();
    site.write("export", &export).run(&["audit", "verify", "export"]).success();
    for large in IDS {
        assert_says(&export, large);
        assert_says(&ended["result"], large);
        assert_says(site.run(&["audit", "trace", "--", large]).success(), id(&ended));
    }
}

#[tokio::test]
async fn an_export_can_be_added_to() {
    let (site, gate) = history().await;
    let first = site.run(&["audit", "export"]).success();
    gate.propose(REFUND, refund(9100)).await;
    let second = site.run(&["audit", "export", "--after", "11"]).success();
    let whole = json_of(site.write("export", format!("{first}{second}")), &["audit", "verify", "export"]);
    assert_has(&whole, json!({ "entries": 12, "vouched_through": 12 }));
    let part = ["audit", "verify", "export", "--after", "11", "--checkpoint", "checkpoints"];
    assert_eq!(json_of(site.write("export", second), &part)["entries"], 1);
    assert_says(site.run(&["audit", "export", "--after", "13"]).failure(), "ends at entry 12");

    let since_checkpoint = ["audit", "verify", "--after", "11", "--checkpoint", "checkpoints"];
    site.sql("DELETE FROM audit WHERE seq = 12", &[]);
    assert_eq!(json_of(&site, &since_checkpoint)["vouched_through"], 11);
    rewrite_chain(&site, |entry| entry["actor"] = "approver:deputy".into());
    assert_says(site.run(&since_checkpoint).failure(), "entry 11: it is not what the checkpoint");
    site.sql("DELETE FROM audit WHERE seq > 9", &[]);
    assert_says(site.run(&since_checkpoint).failure(), "the tail was cut off");
}

#[tokio::test]
async fn trace_leaves_out_an_approval_that_had_stopped_counting() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.append("policy.toml", "quorum = 2").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    gate.approve("oncall", &proposal).await.expect(200);
    site.run(&["approver", "remove", "oncall"]).success();
    gate.reload().await.expect(200);
    gate.approve("lead", &proposal).await.expect(200);
    gate.approve("deputy", &proposal).await.expect(200);
    let expected = json!([{ "authorised_by": [{ "by": "approver:lead" }, { "by": "approver:deputy" }] }]);
    assert_has(&json_of(&site, &["audit", "trace", id(&proposal)])["proposals"], expected);
}

#[tokio::test]
async fn a_checkpoint_that_cannot_be_written_is_a_failure() {
    let (site, _gate) = history().await;
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = site.command(&["audit", "checkpoint"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(String::from_utf8_lossy(&output.stderr), "its output was not written");
}

#[tokio::test]
async fn trace_says_who_authorised_a_refund_which_code_ran_and_what_it_sent() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("policy.toml", "quorum = 2").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    gate.approve("oncall", &proposal).await.expect(200);
    let edit = json!({ "intent_hash": proposal["intent_hash"], "params": refund(6000), "note": "\u{1b}[2J" });
    let edited = gate.review("lead", &proposal, "approve", edit).await.expect(200);
    gate.approve("deputy", &edited).await.expect(200);
    let refund_id = gate.ended(&proposal).await["result"]["refund_id"].take();
    let allowed = gate.run(REFUND, refund(100)).await;
    gate.propose(REFUND, refund(9000)).await;

    let (component, sent) = (Digest::of(std::fs::read(site.path("handlers/refund.wasm")).unwrap()), &api.writes()[0]);
    let traced = json_of(&site, &["audit", "trace", refund_id.as_str().unwrap()])["proposals"].take();
    let expected = json!({
        "proposal_id": id(&proposal), "state": "succeeded", "params": refund(6000),
        "authorised_by": [{ "by": "approver:lead" }, { "by": "approver:deputy" }],
        "attempts": [{ "component": component }],
    });
    assert_has(&traced, json!([expected]));
    let write = traced[0]["attempts"][0]["calls"].as_array().unwrap().last().unwrap();
    assert_has(write, json!({ "method": "POST", "body_sha256": Digest::of(&sent.body), "write": "accepted" }));

    let told = site.run(&["audit", "trace", id(&proposal)]).success();
    [&component.to_string(), std::str::from_utf8(&sent.body).unwrap(), "\\u{1b}[2J"]
        .iter()
        .for_each(|it| assert_says(&told, it));
    let by_policy =
        json!({ "proposal_id": id(&allowed), "authorised_by": [{ "by": "policy", "rule": "small-refunds" }] });
    let on_payment = json_of(&site, &["audit", "trace", "pi_123"]);
    assert_has(&on_payment["proposals"], json!([{}, by_policy, { "authorised_by": [], "attempts": [] }]));
    assert_has(&json_of(&site, &["audit", "trace", "100"])["proposals"], json!([by_policy]));
    assert_says(site.run(&["audit", "trace", "amount"]).failure(), "no proposal has");
}

#[test]
fn with_no_store_each_command_says_so_and_makes_none() {
    let site = Site::new(&Upstream::ok());
    site.on_sqlite();
    for command in [["audit", "verify"], ["audit", "export"], ["audit", "checkpoint"], ["backup", "copy.db"]] {
        assert_says(site.run(&command).failure(), "cannot read state/actiond.db");
    }
    assert!(!site.path("state/actiond.db").exists() && !site.path("copy.db").exists());
}

#[tokio::test]
async fn an_auditor_with_only_the_public_key_can_check_an_exports_checkpoint() {
    let (site, _gate) = history().await;
    site.run(&["key", "add"]).success();
    site.promote_last_key();
    assert_eq!(json_of(&site, &["audit", "verify", "--checkpoint", "checkpoints"])["vouched_through"], 11);

    let auditor = Site::empty();
    auditor.write("export", site.run(&["audit", "export"]).success());
    auditor.write("secrets/grant_public_key", site.run(&["key", "public"]).success());
    assert_eq!(json_of(&auditor, &["audit", "verify", "export"])["vouched_through"], 11);
    let stranger = Site::new(&Upstream::ok());
    assert_says(
        stranger.write("export", auditor.read("export")).run(&["audit", "verify", "export"]).failure(),
        "not signed with",
    );
}
