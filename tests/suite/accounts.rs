//! An approval is for one account at the upstream, and from one holder of a token.

use crate::support::*;

fn site(api: &Upstream, auth: &str) -> Site {
    let site = Site::new(api);
    site.replace("actiond.toml", "kind = 'bearer'", auth);
    site.write("handlers/post.toml", no_code("post", &egress("POST /a", "")));
    site.rule("two", "post", "escalate", "quorum = 2");
    site
}

#[tokio::test]
async fn a_change_of_account_voids_pending_approvals() {
    for auth in [
        "kind = 'basic', username = 'first'",
        "kind = 'sigv4', access_key_id = 'first', region = 'r', service = 's'",
        "kind = 'github_app', app_id = 1, installation_id = 'first'",
        "kind = 'oauth2', client_id = 'first', token_url = 'http://127.0.0.1:9/token'",
    ] {
        let api = Upstream::ok();
        let site = site(&api, auth);
        let gate = site.serve().await;
        let proposal = gate.propose("post", json!({})).await;
        gate.approve("lead", &proposal).await.expect(200);
        site.replace("actiond.toml", "'first'", "'second'");
        let report = gate.reload().await.expect(200);
        assert_has(&report, json!({ "changed": ["post"], "voided": [{ "proposal_id": id(&proposal) }] }));
        gate.approve("deputy", &proposal).await.problem(409, "wrong_state");
        assert_has(&gate.show(&proposal).await, json!({ "state": "expired", "error": { "code": "action_changed" } }));
        assert_eq!(api.count(), 0);
    }
}

#[tokio::test]
async fn a_proposal_from_before_accounts_were_recorded_survives_and_is_held_to_its_account_from_then_on() {
    let api = Upstream::ok();
    let site = site(&api, "kind = 'basic', username = 'first'");
    let gate = site.serve().await;
    let (kept, voided) = (gate.propose("post", json!({ "n": 1 })).await, gate.propose("post", json!({ "n": 2 })).await);
    drop(gate);
    for proposal in [&kept, &voided] {
        let mut record = site.record(id(proposal));
        record["action"].as_object_mut().unwrap().remove("accounts");
        site.set_record(id(proposal), &record);
    }
    site.sql("DELETE FROM marks", &[]);
    let gate = site.serve().await;
    gate.approve("lead", &kept).await.expect(200);
    gate.approve("deputy", &kept).await.expect(200);
    assert_eq!(gate.ended(&kept).await["state"], "succeeded");
    site.replace("actiond.toml", "'first'", "'second'");
    gate.reload().await.expect(200);
    gate.approve("lead", &voided).await.problem(409, "wrong_state");
    assert_eq!(api.count(), 1);
}

#[tokio::test]
async fn an_approval_lapses_with_the_token_that_gave_it_and_when_its_giver_is_shut_out() {
    let api = Upstream::ok();
    let site = site(&api, "kind = 'bearer'");
    let gate = site.serve().await;
    let proposal = gate.propose("post", json!({})).await;
    gate.approve("oncall", &proposal).await.expect(200);
    site.run(&["approver", "remove", "oncall"]).success();
    site.run(&["approver", "add", "oncall"]).success();
    gate.reload().await.expect(200);
    assert_eq!(gate.approve("deputy", &proposal).await.expect(200)["approvals"][0]["approved_by"], json!(["deputy"]));

    site.set("gate", "shut_out = ['Deputy']");
    gate.reload().await.expect(200);
    gate.approve("deputy", &proposal).await.problem(401, "unauthorized");
    assert_eq!(gate.approve("lead", &proposal).await.expect(200)["approvals"][0]["approved_by"], json!(["lead"]));
    assert_eq!(api.count(), 0);
}

#[tokio::test]
async fn someone_whom_policy_names_can_still_be_shut_out_at_once() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    site.write("handlers/post.toml", no_code("post", &egress("POST /a", "")));
    let gate = site.rule("named", "post", "escalate", "approvers = ['oncall', 'lead']").serve().await;
    let proposal = gate.propose("post", json!({})).await;
    site.run(&["approver", "remove", "oncall"]).success();
    gate.reload().await.expect(200);
    gate.approve("oncall", &proposal).await.problem(401, "unauthorized");
    assert_eq!(api.count(), 0);

    let token = site.run(&["approver", "add", "oncall"]).success();
    gate.reload().await.expect(200);
    gate.approve(token.trim(), &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
}

#[tokio::test]
async fn one_person_under_two_spellings_counts_once() {
    let api = Upstream::ok();
    let site = site(&api, "kind = 'bearer'");
    let token = site.run(&["approver", "add", "Lead"]).success();
    let gate = site.serve().await;
    let proposal = gate.propose("post", json!({})).await;
    gate.approve("lead", &proposal).await.expect(200);
    gate.approve(token.trim(), &proposal).await.problem(409, "already_decided");
    assert_eq!(api.count(), 0);
    gate.approve("deputy", &proposal).await.expect(200);
    assert_eq!(gate.ended(&proposal).await["state"], "succeeded");
}
