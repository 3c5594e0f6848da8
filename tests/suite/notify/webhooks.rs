//! Signed webhooks, and through them each event and how it is routed.

use super::{add_route, drained, python, route_status};
use crate::refunds::{REFUND, refund};
use crate::support::probe::{PAY, pay, send, steps};
use crate::support::*;

pub const KEY: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX";
const NEXT_KEY: &str = "whsec_FxYVFBMSERAPDg0MCwoJCAcGBQQDAgEA";

pub fn add_webhook(site: &Site, name: &str, receiver: &Upstream, rest: &str) {
    site.write("secrets/hook_key", format!("\u{feff}{KEY}\r\n"));
    add_route(site, name, &format!("webhook = {{ url = '{}/{name}', secret = 'hook_key' }}\n{rest}", receiver.url));
}

/// The bodies that one route has sent.
pub fn received(receiver: &Upstream, route: &str) -> Vec<Value> {
    let seen = receiver.seen().into_iter().filter(|seen| seen.path == format!("/{route}"));
    seen.map(|seen| serde_json::from_slice(&seen.body).unwrap()).collect()
}

fn types(receiver: &Upstream, route: &str) -> Vec<String> {
    received(receiver, route).iter().map(|body| body["type"].as_str().unwrap().into()).collect()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_reference_library_verifies_a_webhook_under_each_key_and_no_altered_one() {
    let (site, receiver) = (Site::with_refunds(&Upstream::stripe()), Upstream::ok());
    add_webhook(&site, "hook", &receiver, "");
    site.write("secrets/hook_key", format!("{KEY}\r\n{NEXT_KEY}\r\n"));
    let gate = site.set("gate", "public_url = 'https://example.com/gate/'").serve().await;
    let proposal =
        gate.post(json!({ "action": REFUND, "params": refund(7500), "reason": "naïve 😀" })).await.expect(202);
    receiver.has_writes(1).await;

    let seen = &receiver.seen()[0];
    let verify = |secret: &str, body: &str| {
        let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|it| (it, seen.header(it)));
        let delivery = json!({ "secret": secret, "body": body, "headers": Value::from_iter(headers) });
        Output::of(&mut python("verify_webhook.py"), &delivery.to_string()).success().trim() == "valid"
    };
    let body = std::str::from_utf8(&seen.body).unwrap();
    assert!(verify(KEY, body) && verify(NEXT_KEY, body));
    assert!(!verify(KEY, &body.replace("7500", "7501")));
    let url = format!("https://example.com/gate/proposals/{}", id(&proposal));
    let data =
        json!({ "url": url, "actor": "agent:bot", "proposal": { "params": refund(7500), "reason": "naïve 😀" } });
    assert_has(&received(&receiver, "hook")[0], json!({ "type": "escalated", "data": data }));
}

#[tokio::test]
async fn kept_answers_reach_reviewers_and_no_webhook_and_cannot_undo_what_a_manifest_hides() {
    let api = Upstream::start(|_| Reply::json(201, json!({ "id": 7, "link": "only-for-reviewers" })));
    let (site, receiver) = (Site::new(&api), Upstream::ok());
    add_webhook(&site, "hook", &receiver, "events = ['ended']");
    let keys = "keep_answers = true\nresult = 'response.json.id'\n";
    site.allowed_without_code("post", &(keys.to_owned() + &egress("POST /posts", "")));
    let gate = site.serve().await;
    assert_says(&gate.run("post", json!({})).await["calls"][0]["answer"], "only-for-reviewers");
    receiver.has_writes(1).await;
    let sent = received(&receiver, "hook").remove(0);
    assert_eq!(sent["data"]["proposal"]["calls"][0]["status"], 201);
    assert!(!sent.to_string().contains("only-for-reviewers"), "{sent}");

    site.replace("handlers/post.toml", "result = 'response.json.id'", "drop_from_result = ['link']");
    assert_says(site.run(&["check"]).failure(), "kept answers would show");
}

#[tokio::test]
async fn routes_take_only_their_groups_and_events() {
    let (site, receiver) = (Site::with_refunds(&Upstream::stripe()), Upstream::ok());
    site.append("policy.toml", "approvers = ['finance']\nquorum = 2");
    add_webhook(&site, "finance", &receiver, "groups = ['finance']");
    add_webhook(&site, "ops", &receiver, "groups = ['ops']");
    add_webhook(&site, "decisions", &receiver, "events = ['decided']");
    let gate = site.serve().await;
    gate.run(REFUND, refund(100)).await;
    let (approved, denied) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(7600)).await);
    gate.approve("lead", &approved).await.expect(200);
    gate.approve("deputy", &approved).await.expect(200);
    gate.review("lead", &denied, "deny", json!({})).await.expect(200);
    for action in ["billing.refnud", "billing.steal"] {
        gate.post(json!({ "action": action })).await.expect(403);
    }
    gate.ended(&approved).await;
    drained(&site).await;

    let mut finance = types(&receiver, "finance");
    // The two can fall on either side of the end of the window in which one is reported.
    assert!(finance.drain(4..).all(|kind| kind == "unknown_action"));
    assert_eq!(finance, ["escalated", "escalated", "decided", "decided"]);
    let ops = received(&receiver, "ops");
    assert!(ops.iter().all(|body| body["type"] == "unknown_action"));
    assert_eq!(ops[0]["data"]["proposal"]["action"], "billing.refnud");
    let decision = |actor, state| json!({ "data": { "actor": actor, "state": state } });
    let expected = json!([decision("approver:deputy", "approved"), decision("approver:lead", "denied")]);
    assert_has(&received(&receiver, "decisions").into(), expected);
}

#[tokio::test]
async fn those_whom_a_new_policy_names_are_asked_and_an_edit_that_policy_allows_is_still_a_decision() {
    let (site, receiver) = (Site::with_refunds(&Upstream::stripe()), Upstream::ok());
    add_webhook(&site, "ops", &receiver, "groups = ['ops']");
    let gate = site.append("policy.toml", "approvers = ['finance']").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    drained(&site).await;
    assert_eq!(receiver.count(), 0);

    site.replace("policy.toml", "['finance']", "['ops']");
    gate.reload().await.expect(200);
    assert_has(&gate.show(&proposal).await, json!({ "approvals": [{ "approvers": ["ops"] }] }));
    receiver.has_writes(1).await;
    let edit = json!({ "intent_hash": proposal["intent_hash"], "params": refund(4000) });
    gate.review("oncall", &proposal, "approve", edit).await.expect(200);
    drained(&site).await;
    assert_eq!(types(&receiver, "ops"), ["escalated", "decided"]);
}

#[tokio::test]
async fn an_agent_that_keeps_naming_unknown_actions_floods_nobody() {
    let (site, receiver) = (Site::new(&Upstream::ok()), Upstream::ok());
    add_webhook(&site, "hook", &receiver, "");
    let gate = site.serve().await;
    for number in 0..30 {
        gate.post(json!({ "action": format!("guess.{number}") })).await.expect(403);
    }
    drained(&site).await;
    assert!((1..=2).contains(&receiver.seen().len()));
}

#[tokio::test]
async fn a_person_is_told_of_a_write_that_got_no_answer_and_of_a_scope_violation() {
    let (api, receiver) = (Upstream::start(|_| Reply::Hangup), Upstream::ok());
    let site = Site::new(&api);
    add_webhook(site.probe("pay", PAY), "hook", &receiver, "");
    let gate = site.serve().await;
    let unknown = gate.run("pay", steps([pay("send")])).await;
    let violation = gate.run("pay", steps([send("send", "POST /pay", "amount=7500")])).await;
    gate.approve("lead", &unknown).await.problem(409, "wrong_state");
    drained(&site).await;

    let about = |kind, proposal| json!({ "type": kind, "data": { "proposal": { "proposal_id": id(proposal) } } });
    let expected = json!([about("unknown", &unknown), about("scope_violation", &violation)]);
    assert_has(&received(&receiver, "hook").into(), expected);
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
async fn only_a_proposal_that_still_waits_gets_a_reminder() {
    let (site, receiver) = (Site::with_refunds(&Upstream::stripe()), Upstream::start(|_| Reply::ok().held()));
    add_webhook(&site, "hook", &receiver, "events = ['escalated', 'pending_too_long']\npending_after = '50ms'");
    let gate = site.serve().await;
    let (denied, waiting) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(7600)).await);
    // The route is stuck on its first message, so no reminder can go before this.
    gate.review("lead", &denied, "deny", json!({})).await.expect(200);
    receiver.release();
    receiver.has_writes(3).await;
    drained(&site).await;
    let mut reminders = received(&receiver, "hook");
    reminders.retain(|body| body["type"] == "pending_too_long");
    assert_has(&reminders.into(), json!([{ "data": { "proposal": { "proposal_id": id(&waiting) } } }]));
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_gone_is_not_tried_again() {
    let (site, elsewhere) = (Site::with_refunds(&Upstream::stripe()), Upstream::ok());
    let location = elsewhere.url.clone();
    let receiver = Upstream::start(move |seen| match seen.path.as_str() {
        "/moved" => Reply::json(307, json!({})).with("location", &location),
        _ => Reply::json(410, json!({})),
    });
    add_webhook(&site, "moved", &receiver, "");
    add_webhook(&site, "gone", &receiver, "");
    let gate = site.serve().await;
    gate.propose(REFUND, refund(7500)).await;
    assert_says(&route_status(&gate, "moved", |it| it["retrying"] == 1).await["problem"], "not followed");
    assert_says(&route_status(&gate, "gone", |it| it["failed"] == 1).await["problem"], "410");
    assert_eq!((received(&receiver, "gone").len(), elsewhere.connections()), (1, 0));
}

#[tokio::test]
async fn a_route_uses_its_own_authority_and_proxy() {
    let (site, (receiver, authority)) = (Site::new(&Upstream::ok()), Upstream::https(|_| Reply::ok()));
    let (proxy, behind_proxy) = (Upstream::ok(), Upstream::ok());
    add_webhook(site.write("ca.pem", authority), "untrusted", &receiver, "");
    add_webhook(&site, "trusted", &receiver, "ca_file = 'ca.pem'");
    add_webhook(&site, "proxied", &behind_proxy, &format!("proxy = '{}'", proxy.url));
    let gate = site.serve().await;
    assert_says(gate.cli(&site, "lead", &["notify", "test", "untrusted"]).failure(), "issuer is unknown");
    ["trusted", "proxied"].iter().for_each(|route| drop(gate.cli(&site, "lead", &["notify", "test", route]).success()));
    assert_eq!((receiver.seen().len(), types(&receiver, "trusted")), (1, vec!["test".into()]));
    assert_eq!((&proxy.seen()[0].path, behind_proxy.connections()), (&format!("{}/proxied", behind_proxy.url), 0));
}

#[tokio::test]
async fn people_hear_of_a_proposal_that_expired_and_of_one_that_a_restore_left_unknown() {
    let (site, receiver) = (Site::with_refunds(&Upstream::stripe()), Upstream::ok());
    add_webhook(&site, "hook", &receiver, "events = ['decided', 'unknown']");
    let gate = site.serve().await;
    let restored = gate.propose(REFUND, refund(7500)).await;
    site.set("gate", "approval_ttl = '1ms'");
    gate.reload().await.expect(200);
    let expired = gate.ended(&gate.propose(REFUND, refund(7600)).await).await;
    drained(&site).await;
    site.run(&["backup", "copy.db"]).success();
    drop(gate);
    site.run(&["restore", "copy.db"]).success();
    let _gate = site.serve().await;
    drained(&site).await;
    let about = |state, proposal| json!({ "data": { "state": state, "proposal": { "proposal_id": id(proposal) } } });
    assert_has(&received(&receiver, "hook").into(), json!([about("expired", &expired), about("unknown", &restored)]));
}

#[tokio::test]
async fn a_route_that_names_ended_hears_once_of_each_ending_of_its_own_agents() {
    let receiver = Upstream::ok();
    let site = Site::with_refunds(&Upstream::stripe());
    add_webhook(&site, "ends", &receiver, "events = ['ended']\nagents = ['b*']");
    add_webhook(&site, "rivals", &receiver, "agents = ['rival']");
    let gate = site.serve().await;
    gate.run(REFUND, refund(100)).await;
    gate.review("lead", &gate.propose(REFUND, refund(7500)).await, "deny", json!({})).await.expect(200);
    let body = json!({ "action": REFUND, "params": refund(7500) });
    let others = Answer::to(gate.as_agent("rival", "POST /v1/proposals").json(&body)).await.expect(202);
    gate.review("lead", &others, "deny", json!({})).await.expect(200);
    receiver.has_writes(4).await;
    drained(&site).await;
    let endings = ["succeeded", "denied"].map(|state| json!({ "type": "ended", "data": { "state": state } }));
    assert_has(&received(&receiver, "ends").into(), json!(endings));
    assert_eq!(types(&receiver, "rivals"), ["escalated", "decided"]);
}
