//! Single sign-on, where no browser is needed.

use super::Visit;
use crate::refunds::{REFUND, refund};
use crate::support::*;

const TREASURER: &str = "treasurer@example.com";

async fn sign_on<'a>(gate: &'a Gate, account: &str) -> Visit<'a> {
    try_sign_on(gate, account).await.unwrap()
}

/// Follows the redirects to the provider and back, keeping cookies as a browser would.
pub(super) async fn try_sign_on<'a>(gate: &'a Gate, account: &str) -> Result<Visit<'a>, Value> {
    let mut url = url::Url::parse(&format!("{}/login/sso", gate.review_url)).unwrap();
    let mut cookies = Cookies::default();
    loop {
        let request = if url.path().starts_with("/interaction/") {
            gate.http.post(url.clone()).body(format!("login={account}"))
        } else {
            gate.http.get(url.clone())
        };
        let answer = cookies.send(request).await;
        if let Some(cookie) = cookies.0.remove("actiond_login") {
            return Ok(Visit { gate, cookie });
        }
        let next = answer.headers.get("location").ok_or(answer.json)?;
        url = url.join(next.to_str().unwrap()).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn claims_may_come_from_user_information_and_an_approval_ends_when_its_giver_is_made_read_only() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let callback = format!("{}/login/callback", gate.review_url);
    let mut provider = tools::node("oidc-provider.js");
    let setup = json!({
        "clients": [{ "client_id": "gate", "token_endpoint_auth_method": "none", "redirect_uris": [callback] }],
        "accounts": { "treasurer": { "email": "treasurer@example.com", "email_verified": true, "groups": ["treasury"] } },
        "bareIdTokens": true,
    });
    provider.arg(setup.to_string());
    let provider = tools::Server::start(provider);
    let sso = "client_id = 'gate'\nscopes = ['email', 'groups']\ngroups = ['treasury']";
    site.append("actiond.toml", &format!("[sso]\nissuer = '{}'\n{sso}", provider.url));
    site.append("policy.toml", "quorum = 2");
    gate.reload().await.expect(200);

    let (proposal, treasurer) = (gate.propose(REFUND, refund(7500)).await, sign_on(&gate, "treasurer").await);
    let (key, hash) = (treasurer.form_key().await, proposal["intent_hash"].as_str().unwrap());
    let path = format!("/proposals/{}/approve", id(&proposal));
    Answer::to(treasurer.post(&path, &[("form_key", &key), ("intent_hash", hash)])).await.expect(303);
    assert_eq!(gate.show(&proposal).await["approvals"][0]["approved_by"], json!(["treasurer@example.com"]));

    let demoted = format!("[approvers.'treasurer@example.com']\ntoken_sha256 = '{}'\nread_only = true", "0".repeat(64));
    site.append("actiond.toml", &demoted);
    gate.reload().await.expect(200);
    assert_eq!(gate.show(&proposal).await["approvals"][0]["approved_by"], json!([]));
}

/// A gate whose refunds need two people, and a provider with the accounts `u-1` and `u-2`.
async fn with_provider(api: &Upstream, settings: &str) -> (Site, Gate, tools::Server) {
    let site = Site::with_refunds(api);
    let gate = site.serve().await;
    let callback = format!("{}/login/callback", gate.review_url);
    let person = |email| json!({ "email": email, "email_verified": true, "groups": ["treasury"] });
    let setup = json!({
        "clients": [
            { "client_id": "gate", "token_endpoint_auth_method": "none", "redirect_uris": [callback] },
            { "client_id": "copilot", "client_secret": "s", "grant_types": ["client_credentials"], "response_types": [], "redirect_uris": [] },
        ],
        "accounts": { "u-1": person(TREASURER), "u-2": person("controller@example.com") },
    });
    let mut provider = tools::node("oidc-provider.js");
    provider.arg(setup.to_string());
    let provider = tools::Server::start(provider);
    let sso = "[sso]\nissuer = 'ISSUER'\nclient_id = 'gate'\nscopes = ['email', 'groups']\ngroups = ['treasury']";
    site.append("actiond.toml", &format!("{sso}\n{settings}").replace("ISSUER", &provider.url));
    site.append("policy.toml", "quorum = 2");
    gate.reload().await.expect(200);
    (site, gate, provider)
}

fn entry(rest: &str) -> String {
    format!("[approvers.'{TREASURER}']\ntoken_sha256 = '{}'\n{rest}", actiond_core::digest::Digest::of("treasurer"))
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn someone_who_is_removed_is_logged_out_cannot_sign_on_and_their_approvals_lapse() {
    for settings in [String::new(), entry("")] {
        let api = Upstream::stripe();
        let (site, gate, _provider) = with_provider(&api, &settings).await;
        let (proposal, treasurer) = (gate.propose(REFUND, refund(7500)).await, sign_on(&gate, "u-1").await);
        treasurer.approve(&proposal).await.expect(303);
        site.run(&["approver", "remove", TREASURER]).success();
        gate.reload().await.expect(200);

        treasurer.get("/").await.problem(401, "unauthorized");
        assert_says(try_sign_on(&gate, "u-1").await.err().unwrap(), "shut out");
        sign_on(&gate, "u-2").await.approve(&proposal).await.expect(303);
        let only_one = json!({ "state": "pending", "approvals": [{ "approved_by": ["controller@example.com"] }] });
        assert_has(&gate.show(&proposal).await, only_one);
        assert!(api.writes().is_empty());

        site.run(&["approver", "add", TREASURER]).success();
        gate.reload().await.expect(200);
        sign_on(&gate, "u-1").await.get("/").await.expect(200);
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn taking_out_a_read_only_entry_by_hand_ends_the_login_rather_than_promoting_it() {
    let read_only = entry("read_only = true");
    let (site, gate, _provider) = with_provider(&Upstream::stripe(), &read_only).await;
    let (proposal, treasurer) = (gate.propose(REFUND, refund(7500)).await, sign_on(&gate, "u-1").await);
    treasurer.approve(&proposal).await.expect(403);
    site.replace("actiond.toml", &read_only, "");
    gate.reload().await.expect(200);
    treasurer.get("/").await.problem(401, "unauthorized");
}

const OAUTH: &str =
    "[agents.assistant]\noauth_clients = ['copilot']\n[oauth]\nissuer = 'ISSUER'\nresource = 'https://gate.test/mcp'";

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_user_cannot_approve_their_own_agent_although_the_two_sides_name_them_differently() {
    let (_site, gate, provider) = with_provider(&Upstream::stripe(), OAUTH).await;

    let request = gate.http.post(format!("{}/token", provider.url)).basic_auth("copilot", Some("s"));
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let token = Answer::to(request.body("grant_type=client_credentials&resource=https://gate.test/mcp&sub=u-1")).await;
    let request = gate.as_agent(token.json["access_token"].as_str().unwrap(), "POST /v1/proposals");
    let proposal = Answer::to(request.json(&json!({ "action": REFUND, "params": refund(7500) }))).await.expect(202);
    assert_eq!(proposal["user"], "u-1");

    assert_says(sign_on(&gate, "u-1").await.approve(&proposal).await.expect(403), "the agent acts for you");
    sign_on(&gate, "u-2").await.approve(&proposal).await.expect(303);
    assert_eq!(gate.show(&proposal).await["approvals"][0]["approved_by"], json!(["controller@example.com"]));
}

#[test]
fn check_says_when_users_cannot_be_matched_with_people_who_sign_on() {
    for (user_claim, is_warned) in [("", true), ("user_claim = 'employee'", true), ("user_claim = 'email'", false)] {
        let site = Site::new(&Upstream::ok());
        let sso = "[sso]\nissuer = 'https://id.example'\nclient_id = 'gate'\ngroups = ['a']";
        site.append(
            "actiond.toml",
            &format!("{sso}\n{}\n{user_claim}", OAUTH.replace("ISSUER", "https://other.example")),
        );
        assert_eq!(site.run(&["check"]).success().contains("approve their own"), is_warned, "{user_claim}");
    }
}

#[tokio::test]
async fn strangers_who_begin_logins_cannot_make_the_gate_flood_the_provider() {
    let (provider, site) = (Upstream::start(|_| Reply::json(503, json!({}))), Site::new(&Upstream::ok()));
    site.append("actiond.toml", &format!("[sso]\nissuer = '{}'\nclient_id = 'gate'\ngroups = ['a']", provider.url));
    let gate = site.serve().await;
    for _ in 0..20 {
        let page = Answer::to(gate.http.get(format!("{}/login/sso", gate.review_url))).await.expect(403);
        assert_says(page, "Single sign-on failed");
    }
    assert!((1..20).contains(&provider.count()), "{}", provider.count());
}

#[test]
fn unsafe_single_sign_on_settings_are_refused() {
    for (keys, expected) in [
        ("issuer = 'http://id.example'\ngroups = ['finance']", "write an https URL"),
        ("issuer = 'https://id.example'", "nobody could log in"),
    ] {
        let site = Site::new(&Upstream::ok());
        site.append("actiond.toml", &format!("[sso]\nclient_id = 'gate'\n{keys}"));
        assert_says(site.run(&["check"]).failure(), expected);
    }
}
