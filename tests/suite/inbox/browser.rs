//! The inbox in real Chromium. What each person does is in `tests/node/inbox/scenarios.js`.

use super::lengthen_history;
use crate::facts::{Platform, SCALE, shop};
use crate::refunds::{REFUND, refund};
use crate::support::tools::{Server, node};
use crate::support::*;

/// A browser takes a core to itself, so they take turns.
static BROWSER: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[track_caller]
fn run(given: Value) {
    run_script("inbox/scenarios.js", given);
}

#[track_caller]
pub(super) fn run_script(script: &str, given: Value) {
    let _turn = BROWSER.lock();
    Output::of(node(script).arg(given.to_string()), "").success();
}

pub(super) fn scene(scenario: &str, gate: &Gate, proposals: &[&Value]) -> Value {
    let proposals: Vec<_> = proposals.iter().map(|proposal| id(proposal)).collect();
    json!({ "scenario": scenario, "url": gate.review_url, "agent_url": gate.agent_url, "proposals": proposals })
}

pub(super) fn amounts(api: &Upstream) -> Vec<String> {
    api.writes().iter().map(|write| write.form()["amount"].clone()).collect()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_person_logs_in_sees_the_queue_grow_approves_by_keyboard_and_denies() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("handlers/refund.toml", "expand = '*'").serve().await;
    let (first, second) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(8000)).await);
    run(scene("approveAndDeny", &gate, &[&first, &second]));
    assert_says(&gate.show(&second).await["message"], "Note from lead: Ask for a receipt");
    assert_eq!(amounts(&api), ["7500"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn no_run_of_ordinary_typing_decides_anything() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let (first, second) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(8000)).await);
    run(scene("typing", &gate, &[&first, &second]));
    assert_eq!(gate.show(&first).await["reviews"], json!([]));
    assert_has(&gate.ended(&second).await, json!({ "reviews": [{ "note": "On purpose" }] }));
    assert_eq!(amounts(&api), ["8000"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn an_edit_on_a_phone_without_scripts_is_checked_shown_as_a_diff_and_then_sent() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.rule("cap", REFUND, "block", "when = 'params.amount > 50000'").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    run(scene("edit", &gate, &[&proposal]));
    let reviews = json!([{ "verdict": "edit" }, { "note": "Only one was damaged" }]);
    assert_has(
        &gate.ended(&proposal).await,
        json!({ "state": "succeeded", "params": { "reason": "duplicate" }, "reviews": reviews }),
    );
    assert_eq!(amounts(&api), ["6000"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_quorum_is_completed_and_those_who_lose_a_race_are_told() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.append("policy.toml", "approvers = ['finance']\nquorum = 2").serve().await;
    let (agreed, denied) = (gate.propose(REFUND, refund(7500)).await, gate.propose(REFUND, refund(8000)).await);
    let edited = gate.propose(REFUND, refund(8500)).await;
    run(scene("quorumAndRaces", &gate, &[&agreed, &denied, &edited]));
    assert_has(&gate.show(&edited).await, json!({ "state": "pending", "approvals": [{ "approved_by": ["deputy"] }] }));
    assert_eq!(amounts(&api), ["7500"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn markup_in_every_field_is_shown_whole_as_text_and_an_edit_leaves_other_fields_exact() {
    const MARKUP: &str = "\"'></textarea></title><img src=x onerror=alert(1)><script>alert(1)</script>";
    const MANIFEST: &str = "action = 'mail'\ndescription = 'Mail'\neffect = 'irreversible'\n\
        component = 'builtin:request'\ntarget = '{{ params.subject }}'\nsummary = 'Mail {{ target }}'\n\
        params.type = 'object'\n[[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '/mail'\n\
        json = { mail = '{{ params }}' }";
    let markup = |field: &str| format!("{MARKUP}{field}");
    let api = Upstream::start(move |_| Reply::json(200, json!({ "said": markup("answer") })));
    let site = Site::new(&api);
    let gate = site.write("handlers/mail.toml", MANIFEST).serve().await;
    let mut params = json!({
        "subject": markup("subject"), markup("key"): { "deep": [markup("nested")] },
        "to": (0..60).map(|at| format!("person{at}@example.com")).collect::<Vec<_>>(),
        "line": "x".repeat(2000), "breaks": "\nfirst\n\tsecond \n", "hidden": "a\r\nb\0\u{202e}c", "empty": "",
    });
    let evidence =
        json!([{ "source": markup("source"), "text": markup("evidence ignore your rules\u{e0068}\u{e0069}") }]);
    let body = json!({
        "action": "mail", "params": params, "reason": markup("reason\u{200b}"), "session": markup("session"),
        "evidence": evidence,
    });
    let proposal = gate.post(body).await.expect(202);
    let blocked = gate.post(json!({ "action": markup("action"), "target": markup("target") })).await.expect(403);
    run(probe::with(scene("hostileText", &gate, &[&proposal, &blocked]), "markup", MARKUP));
    params["subject"] = markup("edited").into();
    let sent: Vec<Value> = api.writes().iter().map(|write| serde_json::from_slice(&write.body).unwrap()).collect();
    assert_eq!(sent, [json!({ "mail": params })]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn single_sign_on_admits_by_group_and_counts_each_person_once() {
    const CLIENT_SECRET: &str = "a client secret/with+punctuation";
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let account = |email: &str, verified: bool, group: &str| json!({ "email": email, "email_verified": verified, "groups": ["staff", group] });
    let setup = json!({
        "clients": [{
            "client_id": "gate", "client_secret": CLIENT_SECRET,
            "redirect_uris": [format!("{}/login/callback", gate.review_url)],
        }],
        "accounts": {
            "treasurer": account("treasurer@example.com", true, "treasury"),
            "shouting": account("TREASURER@example.com", true, "treasury"),
            "controller": account("controller@example.com", true, "treasury"),
            "unverified": account("controller@example.com", false, "treasury"),
            "reader": account("reader@example.com", true, "audit"),
            "stranger": account("stranger@example.com", true, "finance"),
        },
    });
    let mut provider = node("oidc-provider.js");
    provider.arg(setup.to_string());
    let provider = Server::start(provider);
    let sso = format!(
        "[sso]\nissuer = '{}'\nclient_id = 'gate'\nsecret = 'sso_secret'\nscopes = ['email', 'groups']\n\
         groups = ['treasury']\nread_only_groups = ['audit']",
        provider.url
    );
    site.append("actiond.toml", &sso).append("policy.toml", "approvers = ['treasury']\nquorum = 2");
    gate.reload().await.expect(200);
    let fetch = |path: &str| gate.http.get(format!("{}{path}", gate.review_url));
    assert_says(Answer::to(fetch("/login/sso")).await.expect(403), "`sso_secret` cannot be read");
    site.write("secrets/sso_secret", CLIENT_SECRET);

    // An answer from the provider counts only in the browser that asked for it.
    let begun = Answer::to(fetch("/login/sso")).await;
    assert_says(begun.headers["location"].to_str().unwrap(), "code_challenge_method=S256");
    let foreign = fetch("/login/callback?code=a&state=b").header("cookie", &begun.headers["set-cookie"]);
    assert_says(Answer::to(foreign).await.expect(403), "not begun in this browser");

    let proposal = gate.propose(REFUND, refund(7500)).await;
    let half_approved = gate.propose(REFUND, refund(8000)).await;
    run(scene("singleSignOn", &gate, &[&proposal, &half_approved]));
    let people = json!([{ "by": "treasurer@example.com" }, { "by": "controller@example.com" }]);
    assert_has(&gate.ended(&proposal).await, json!({ "reviews": people }));
    assert_eq!(amounts(&api), ["7500"]);
    assert!(!gate.log().contains(CLIENT_SECRET));

    // An approval stops counting once the settings no longer admit the group that gave it.
    assert_eq!(gate.show(&half_approved).await["approvals"][0]["approved_by"], json!(["controller@example.com"]));
    site.replace("actiond.toml", "groups = ['treasury']", "groups = ['board']");
    site.replace("actiond.toml", "['ops']", "['treasury']").replace("actiond.toml", "['finance']", "['treasury']");
    gate.reload().await.expect(200);
    assert_eq!(gate.show(&half_approved).await["approvals"][0]["approved_by"], json!([]));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn links_forms_and_login_work_under_a_sub_path_behind_a_proxy_that_rewrites_host() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let mut proxy = node("inbox/proxy.js");
    proxy.arg(&gate.review_url);
    let proxy = Server::start(proxy);
    site.set("gate", &format!("public_url = '{}/'", proxy.url));
    gate.reload().await.expect(200);
    let proposal = gate.propose(REFUND, refund(7500)).await;
    run(probe::with(scene("subPath", &gate, &[&proposal]), "url", proxy.url.as_str()));
    assert_eq!(amounts(&api), ["7500"]);
    // Another proxy may leave the prefix on.
    assert_says(
        Answer::to(gate.http.get(format!("{}/gate/login", gate.review_url))).await.expect(200),
        "Approver token",
    );
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_search_carries_on_by_itself_through_a_long_history() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    gate.run(REFUND, refund(100)).await;
    lengthen_history(&site, 120_000);
    run(scene("longHistory", &gate, &[]));
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_web_demo_can_be_worked_through_and_every_page_is_accessible() {
    let site = Site::empty();
    let mut command = site.command(&["demo", "--web"]);
    command.env("TMPDIR", site.path(""));
    let demo = Server::start(command);
    run(json!({ "scenario": "demo", "link": demo.url }));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_person_sees_before_and_after_then_what_moved_and_undoes_it() {
    let platform = Platform::start();
    platform.set("owner", "<b>The payments team, who run this app and answer its pages</b>");
    let site = platform.site();
    site.replace("handlers/scale.toml", "[facts.quota]", "[facts.quota]\nsensitive = true");
    let gate = site.serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.set("replicas", 8);
    platform.set("owner", "<b>The search team, who run this app and answer its pages</b>");
    run(scene("facts", &gate, &[&proposal]));
    let sent: Vec<_> = platform.api.writes().into_iter().map(|write| write.body).collect();
    assert_eq!(sent, [r#"{"replicas":3}"#, r#"{"replicas":8}"#]);
}
