//! Single sign-on, where no browser is needed.

use std::collections::BTreeMap;

use super::Visit;
use crate::refunds::{REFUND, refund};
use crate::support::*;

/// Follows the redirects to the provider and back, keeping cookies as a browser would.
async fn sign_on<'a>(gate: &'a Gate, account: &str) -> Visit<'a> {
    let (mut url, mut cookies) = (url::Url::parse(&format!("{}/login/sso", gate.review_url)).unwrap(), BTreeMap::new());
    loop {
        let request = match url.path().starts_with("/interaction/") {
            true => gate.http.post(url.clone()).body(format!("login={account}")),
            false => gate.http.get(url.clone()),
        };
        let answer = Answer::to(request.header("cookie", Vec::from_iter(cookies.values().cloned()).join("; "))).await;
        for cookie in answer.headers.get_all("set-cookie") {
            let pair = cookie.to_str().unwrap().split(';').next().unwrap();
            cookies.insert(pair.split('=').next().unwrap().to_owned(), pair.to_owned());
        }
        if let Some(cookie) = cookies.remove("actiond_login") {
            return Visit { gate, cookie };
        }
        let next = answer.headers.get("location").unwrap_or_else(|| panic!("{url} answered {}", answer.json));
        url = url.join(next.to_str().unwrap()).unwrap();
    }
}

#[tokio::test]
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
