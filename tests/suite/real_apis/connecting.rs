//! Credentials and certificates as real upstreams want them.

use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair};

use super::*;

async fn call(site: &Site) -> Value {
    // A repeat of a proposal that ended `unknown` would not run.
    site.serve().await.run("a", json!({ "serial": fastrand::u32(..) })).await
}

fn site_for(api: &Upstream) -> Site {
    let site = Site::new(api);
    site.allowed_without_code("a", &egress("POST /", ""));
    site
}

#[tokio::test]
async fn several_credentials_are_all_sent_and_all_kept_from_the_result() {
    let api = Upstream::start(|seen| Reply::json(200, json!(format!("{:?}", seen.headers))));
    let site = site_for(&api);
    let auth = "user_agent = 'shop-bot/2'\nauth = [{ kind = 'basic', username_secret = 'account' }, \
        { kind = 'header', name = 'DD-API-KEY', secret = 'api_key' }, { kind = 'header', name = 'App', secret = 'app' }]";
    site.replace("actiond.toml", "auth = { kind = 'bearer', secret = 'api_key' }", auth);
    site.write("secrets/account", "account-secret");
    assert_eq!((&call(&site).await["error"]["code"], api.count()), (&json!("credential_unavailable"), 0));

    let ended = call(site.write("secrets/app", "application-secret")).await;
    let [seen] = api.seen().try_into().unwrap();
    let sent = ["authorization", "dd-api-key", "app", "user-agent"].map(|name| seen.header(name));
    assert_eq!(sent, ["Basic YWNjb3VudC1zZWNyZXQ6", SECRET, "application-secret", "shop-bot/2"]);
    assert_says(&ended["result"], "shop-bot/2");
    assert_eq!(
        ["YWNjb3VudC1zZWNyZXQ6", SECRET, "application-secret"].iter().find(|it| ended.to_string().contains(**it)),
        None
    );
}

/// As `openssl req -x509` makes it.
fn own_certificate(name: &str) -> (rcgen::Certificate, KeyPair) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    (params.self_signed(&key).unwrap(), key)
}

fn server((certificate, key): &(rcgen::Certificate, KeyPair), client: Option<&rcgen::Certificate>) -> Upstream {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let config = match client {
        None => config.with_no_client_auth(),
        Some(client) => {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(client.der().clone()).unwrap();
            let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            config.with_client_cert_verifier(verifier.build().unwrap())
        }
    };
    Upstream::with_tls(
        config.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap()).unwrap(),
    )
}

#[tokio::test]
async fn a_servers_own_certificate_is_trusted_for_that_server_and_name_alone() {
    let (own, twin, misnamed) = (own_certificate("localhost"), own_certificate("localhost"), own_certificate("other"));
    for (served, trusted, connects) in [(&own, &twin, false), (&misnamed, &misnamed, false), (&own, &own, true)] {
        let api = server(served, None);
        let site = site_for(&api);
        site.write("ca.pem", trusted.0.pem()).set("upstreams.api", "ca_file = 'ca.pem'");
        assert_eq!((call(&site).await["state"] == "succeeded", api.count()), (connects, connects.into()));
    }
}

#[tokio::test]
async fn a_client_certificate_is_shown_with_the_key_that_a_secret_holds() {
    let (own, key) = (own_certificate("localhost"), KeyPair::generate().unwrap());
    let client = CertificateParams::new(["gate".into()]).unwrap().self_signed(&key).unwrap();
    let api = server(&own, Some(&client));
    let site = site_for(&api);
    site.write("ca.pem", own.0.pem()).set("upstreams.api", "ca_file = 'ca.pem'");
    assert_ne!(call(&site).await["state"], "succeeded");

    site.write("client.pem", client.pem())
        .set("upstreams.api", "client_cert = 'client.pem'\nclient_key = 'client_key'");
    for wrong in ["not a key".into(), own.1.serialize_pem()] {
        assert_eq!(call(site.write("secrets/client_key", wrong)).await["error"]["code"], "credential_unavailable");
    }
    assert_eq!(api.count(), 0);
    assert_eq!(call(site.write("secrets/client_key", key.serialize_pem())).await["state"], "succeeded");
}

#[tokio::test]
async fn a_write_whose_minted_token_is_refused_is_sent_once_more_with_a_new_one() {
    let issuer =
        Upstream::start(|seen| Reply::json(200, json!({ "access_token": format!("minted-token-{}", seen.number) })));
    let api = Upstream::start(|seen| Reply::json(if seen.number == 1 { 200 } else { 401 }, json!({})));
    let site = site_for(&api);
    site.replace(
        "actiond.toml",
        "kind = 'bearer'",
        &format!("kind = 'oauth2', token_url = '{}', client_id = 'a'", issuer.url),
    );
    let gate = site.serve().await;
    for (number, state) in ["succeeded", "failed"].into_iter().enumerate() {
        assert_eq!(gate.run("a", json!({ "number": number })).await["state"], state);
    }
    let tokens: Vec<_> =
        api.seen().iter().map(|seen| seen.header("authorization").replace("Bearer minted-token-", "")).collect();
    assert_eq!(tokens, ["0", "1", "1", "2"]);
}

#[tokio::test]
async fn a_pasted_secret_is_mended_or_refused() {
    let api = Upstream::ok();
    let site = site_for(&api);
    let set = |pasted| Output::of(&mut site.command(&["secret", "set", "api_key"]), pasted);
    set("Authorization: Bearer tok_123456\n").success();
    assert_says(set("sk_live_…4242").failure(), "masked or cut short");
    call(&site).await;
    call(site.write("secrets/api_key", "Bearer tok_654321\r\n")).await;
    assert_eq!(
        api.seen().iter().map(|it| it.header("authorization")).collect::<Vec<_>>(),
        ["Bearer tok_123456", "Bearer tok_654321"]
    );
}
