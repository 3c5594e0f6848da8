//! Credentials that are minted, signed or put in the path, and the per-upstream proxy.

use std::sync::atomic::{AtomicU32, Ordering};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::*;
use crate::support::probe::{READ, send, steps};

/// A site whose upstream has this `auth`, and whose `probe` may read anything from it.
fn site_with(api: &Upstream, auth: &str) -> Site {
    let site = Site::new(api);
    site.replace("actiond.toml", "kind = 'bearer'", auth).install_probe("probe", "read", READ);
    site
}

async fn get(gate: &Gate, path: &str) -> Value {
    gate.run("probe", steps([send("send", &format!("GET {path}"), "")])).await
}

/// Answers with the credential that it was sent; at `/revoked`, as a 401.
fn echo(authorization: &str, path: &str) -> Reply {
    Reply::json(if path == "/revoked" { 401 } else { 200 }, json!({ "you_sent": authorization }))
}

fn last_token(api: &Upstream) -> String {
    api.seen().pop().unwrap().header("authorization").strip_prefix("Bearer ").unwrap().into()
}

#[track_caller]
fn assert_hidden(secret: &str, ended: &Value, gate: &Gate) {
    assert!(!ended.to_string().contains(secret) && !gate.log().contains(secret), "{ended:#}");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn oauth2_tokens_come_from_a_real_provider_and_are_cached_scrubbed_and_replaced_after_a_401() {
    for (method, option) in [("client_secret_basic", ""), ("client_secret_post", ", credentials_in_body = true")] {
        let client = json!({
            "client_id": "my app", "client_secret": SECRET, "token_endpoint_auth_method": method,
            "grant_types": ["client_credentials"], "response_types": [], "redirect_uris": [],
        });
        let mut provider = tools::node("oidc-provider.js");
        provider.arg(json!({ "clients": [client] }).to_string());
        let provider = tools::Server::start(provider);
        let api = Upstream::start(|seen| echo(seen.header("authorization"), &seen.path));
        let site = site_with(
            &api,
            &format!("kind = 'oauth2', token_url = '{}/token', client_id = 'my app'{option}", provider.url),
        );
        let gate = site.serve().await;

        let ended = get(&gate, "/a").await;
        assert_says(&ended["result"][0]["body"], "you_sent");
        let token = last_token(&api);
        assert_ne!(token, SECRET);
        assert_hidden(&token, &ended, &gate);
        get(&gate, "/revoked").await;
        assert_eq!(api.seen()[1].header("authorization"), format!("Bearer {token}"));
        assert_ne!(last_token(&api), token);

        site.write("secrets/api_key", "not-the-client-secret");
        let ended = get(&gate, "/a").await;
        assert_eq!((&ended["error"]["code"], api.seen().len()), (&json!("credential_unavailable"), 3));
        assert_says(&ended, "invalid_client");
        assert_hidden("not-the-client-secret", &ended, &gate);
    }
}

#[tokio::test]
async fn an_expired_token_is_replaced_and_an_issuers_outage_is_retried() {
    let asked = AtomicU32::new(0);
    let issuer = Upstream::start(move |_| match asked.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::json(503, json!({})),
        n => Reply::json(200, json!({ "access_token": format!("minted-token-{n}"), "expires_in": (n - 1) * 3600 })),
    });
    let api = Upstream::ok();
    let site =
        site_with(&api, &format!("kind = 'oauth2', token_url = '{}', client_id = 'a', scope = 'r w'", issuer.url));
    let gate = site.serve().await;
    for token in ["minted-token-1", "minted-token-2", "minted-token-2"] {
        assert_eq!((&get(&gate, "/a").await["state"], &*last_token(&api)), (&json!("succeeded"), token));
    }
    assert_eq!(json!(issuer.seen()[2].form()), json!({ "grant_type": "client_credentials", "scope": "r w" }));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_github_app_trades_a_signed_jwt_for_a_token_that_no_handler_sees() {
    const TOKEN: &str = "ghs_12_installation.token";
    let key = json_of(&Output::of(&mut tools::node("rsa-key.js"), "").success());
    let api = Upstream::start(|seen| match &*seen.path {
        "/app/installations/34/access_tokens" => {
            Reply::json(201, json!({ "token": TOKEN, "expires_at": "2100-01-01T00:00:00Z" }))
        }
        path => echo(seen.header("authorization"), path),
    });
    let site = site_with(&api, "kind = 'github_app', app_id = 12, installation_id = '34'");
    let gate = site.serve().await;
    assert_eq!((&get(&gate, "/a").await["error"]["code"], api.connections()), (&json!("credential_unavailable"), 0));

    site.write("secrets/api_key", key["private"].as_str().unwrap().replace('\n', "\r\n"));
    for _ in 0..2 {
        assert_hidden(TOKEN, &get(&gate, "/a").await, &gate);
        assert_eq!(last_token(&api), TOKEN);
    }
    let [mint] = api.writes().try_into().unwrap();
    let (signed, signature) = mint.header("authorization").strip_prefix("Bearer ").unwrap().rsplit_once('.').unwrap();
    let public =
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, STANDARD.decode(key["public"].as_str().unwrap()).unwrap());
    public.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap()).unwrap();
    assert_eq!(claims["iss"], "12");
    assert!((61..=660).contains(&(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap())));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn sigv4_signatures_satisfy_an_independent_signer() {
    const SESSION: &str = "session/token+value=";
    for service in ["s3", "aoss"] {
        let mut checker = tools::node("sigv4-checker.js");
        checker.args([service, SECRET]);
        let (checker, unused) = (tools::Server::start(checker), Upstream::ok());
        let auth = format!(
            "kind = 'sigv4', access_key_id = 'AKIDTEST', region = 'eu-west-1', service = '{service}', session_token = 'session'"
        );
        let site = site_with(&unused, &auth);
        site.replace("actiond.toml", &unused.url, &checker.url).write("secrets/session", SESSION);
        let gate = site
            .probe("put", "[[egress]]\nupstream = 'api'\nmethod = 'PUT'\npath = '/**'\nquery = '*'\njson = '*'")
            .serve()
            .await;
        let put = || steps([send("send", "PUT /bucket/a%20b%2B%C3%A9?z=1%202&a=%2F%2B&empty=", r#"{"a": 1}"#)]);

        let ended = gate.run("put", put()).await;
        assert_has(&ended, json!({ "state": "succeeded", "result": [{ "status": 200 }] }));
        assert_hidden(SESSION, &ended, &gate);
        assert_eq!(get(&gate, "/bucket").await["result"][0]["status"], 200);
        site.write("secrets/api_key", "another-secret-key");
        assert_eq!(gate.run("put", put()).await["calls"][0]["status"], 403);
    }
}

#[tokio::test]
async fn a_secret_in_the_path_reaches_the_upstream_and_no_record() {
    let api = Upstream::start(|seen| echo(&seen.path, ""));
    for (auth, secret, path, arrives) in [
        ("kind = 'path', prefix = 'bot'", "1234:telegram-token", "/getMe", "/bot1234:telegram-token/getMe"),
        ("kind = 'path'", "T01/B02/webhook-secret", "", "/T01/B02/webhook-secret"),
    ] {
        let site = site_with(&api, auth);
        let gate = site.write("secrets/api_key", secret).serve().await;
        let ended = get(&gate, &format!("{}{path}", api.url)).await;
        assert_eq!((&*api.seen().pop().unwrap().path, &ended["state"]), (arrives, &json!("succeeded")));
        assert_hidden(secret, &ended, &gate);
    }
}

#[tokio::test]
async fn only_the_upstream_that_names_a_proxy_uses_it_and_the_proxy_sees_no_credential() {
    let (api, authority) = Upstream::https(|_| Reply::ok());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (proxy, port) = (listener.local_addr().unwrap(), api.url.rsplit(':').next().unwrap().to_owned());
    let (heads, mut tunnels) = tokio::sync::mpsc::unbounded_channel();
    let target = format!("127.0.0.1:{port}");
    tokio::spawn(async move {
        let (mut client, mut head) = (tokio::io::BufReader::new(listener.accept().await.unwrap().0), String::new());
        while client.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        heads.send(head).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        _ = tokio::io::copy_bidirectional(&mut client, &mut tokio::net::TcpStream::connect(target).await.unwrap())
            .await;
    });
    let (site, direct) = (site_with(&api, "kind = 'bearer'"), Upstream::ok());
    site.write("ca.pem", authority).set("upstreams.api", &format!("ca_file = 'ca.pem'\nproxy = 'http://{proxy}'"));
    site.append("actiond.toml", &format!("[upstreams.direct]\nurl = '{}'", direct.url));
    let gate = site.install_probe("direct", "read", &READ.replace("'api'", "'direct'")).serve().await;

    gate.run("direct", steps([send("send", "GET /a", "")])).await;
    assert!(direct.seen().len() == 1 && tunnels.is_empty());
    assert_eq!((&get(&gate, "/a").await["result"][0]["status"], &*last_token(&api)), (&json!(200), SECRET));
    let head = tunnels.try_recv().unwrap();
    assert!(head.starts_with(&format!("CONNECT localhost:{port} ")) && !head.contains(SECRET), "{head}");
}
