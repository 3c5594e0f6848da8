//! Someone who can write the store gains no authority by it.

use crate::support::probe::{PAY, pay, steps, with};
use crate::support::*;

/// Makes the row look like a run whose executor has fallen silent, and that is safe to try again.
fn plant_lost_run(site: &Site, proposal: &Value, grant_id: &str, token: &str) {
    let (past, future) = ("2020-01-01T00:00:00.000Z", "2099-01-01T00:00:00.000Z");
    let mut record = site.record(id(proposal));
    record["state"] = json!("running");
    record["due_at"] = json!(past);
    record["grant"] = json!({ "id": grant_id, "not_before": past, "expires_at": future, "by_people": true });
    record["attempts"] = json!([{
        "grant_id": grant_id, "executor": "nobody", "started_at": past, "could_write": false, "repeatable": true,
        "lost": false, "exhausted": false, "calls": [], "logs": "",
    }]);
    site.plant(&record, token, true);
}

/// Returns the grant's id and token, which the store holds only while the run lasts.
async fn run_and_note_grant(site: &Site, gate: &Gate, api: &Upstream, action: &str) -> (String, String) {
    let proposal = gate.propose(action, steps([pay("send")])).await;
    api.has_writes(1).await;
    let token = site.sql_value("SELECT grant_token FROM open_proposals", &[]);
    api.release();
    gate.reaches(&proposal, "succeeded").await;
    (site.record(id(&proposal))["grant"]["id"].as_str().unwrap().into(), token)
}

#[tokio::test]
async fn a_row_that_is_made_to_look_like_a_lost_run_gets_no_grant() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    site.set("upstreams.api", "idempotency_header = 'Idempotency-Key'").probe("small", PAY);
    site.install_probe("large", "irreversible", &format!("idempotent = true\n{PAY}"));
    let gate = site.rule("two", "large", "escalate", "quorum = 2").serve().await;
    let (borrowed_id, borrowed) = run_and_note_grant(&site, &gate, &api, "small").await;

    let grants =
        [("made-up", "", "malformed"), ("planted", "{}.00", "bad_signature"), (&borrowed_id, &borrowed, "mismatch")];
    for (number, (grant_id, token, reason)) in grants.into_iter().enumerate() {
        let proposal = gate.propose("large", with(steps([pay("send")]), "number", number)).await;
        plant_lost_run(&site, &proposal, grant_id, token);
        assert_eq!(gate.ended(&proposal).await["error"]["code"], "grant_invalid");
        assert_says(site.run(&["audit", "trace", id(&proposal)]).success(), "grant_refused");
        let logged = async || gate.events("grant_refused").get(number).cloned();
        assert_has(&eventually("the warning", logged).await, json!({ "level": "WARN", "reason": reason }));
        assert_eq!(site.record(id(&proposal))["grant"]["id"], grant_id, "no grant was signed");
    }
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn a_finished_run_that_is_made_to_look_harmless_and_lost_is_not_sent_again() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    let gate = site.probe("pay", PAY).serve().await;
    let (grant_id, token) = run_and_note_grant(&site, &gate, &api, "pay").await;
    let paid = json!({ "proposal_id": site.sql_value("SELECT id FROM proposals", &[]) });
    plant_lost_run(&site, &paid, &grant_id, &token);
    assert_eq!(gate.ended(&paid).await["state"], "unknown");
    assert_eq!(site.record(id(&paid))["grant"]["id"], grant_id, "no grant was signed");
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn a_summary_that_the_parameters_do_not_give_cannot_be_approved() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    site.write("handlers/post.toml", no_code("post", &egress("POST /{{ params.path }}", "")));
    let gate = site.serve().await;
    let edited = gate.propose("post", json!({ "path": "a" })).await;
    site.sql(r#"UPDATE open_proposals SET record = replace(record, '"summary":"post', '"summary":"harmless')"#, &[]);
    gate.approve("lead", &edited).await.problem(409, "wrong_state");
    let untouched = gate.propose("post", json!({ "path": "b" })).await;
    gate.approve("lead", &untouched).await.expect(200);
    gate.ended(&untouched).await;
    assert_eq!(api.lines(), ["POST /b"]);
}
