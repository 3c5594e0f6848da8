//! Credentials reach their upstream, and nothing else.

use std::io::Write;

use actiond_core::percent;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::probe::{DOORS, PAY, READ, pay, send, steps, with};
use crate::support::*;

const BEARER: &str = "kind = 'bearer'";

#[tokio::test]
async fn each_kind_is_added_by_the_host_and_replaces_what_the_handler_gave() {
    let api = Upstream::ok();
    for (auth, header, value, path) in [
        (BEARER, "authorization", format!("Bearer {SECRET}"), "/a".into()),
        (
            "kind = 'basic', username = 'u'",
            "authorization",
            format!("Basic {}", STANDARD.encode(format!("u:{SECRET}"))),
            "/a".into(),
        ),
        ("kind = 'header', name = 'X-Key'", "x-key", SECRET.into(), "/a".into()),
        (
            "kind = 'query', name = 'key'",
            "user-agent",
            "actiond/".to_owned() + env!("CARGO_PKG_VERSION"),
            format!("/a?key={}", percent::encode(SECRET)),
        ),
    ] {
        let site = Site::new(&api);
        let gate = site.replace("actiond.toml", BEARER, auth).install_probe("probe", "read", READ).serve().await;
        let line = if path == "/a" { "GET /a" } else { "GET /a?key=mine" };
        let ended =
            gate.run("probe", steps([with(send("send", line, ""), "headers", json!({ header: "mine" }))])).await;
        let seen = api.seen().pop().unwrap();
        assert_eq!((seen.header(header), seen.headers.get_all(header).iter().count(), &seen.path), (&*value, 1, &path));
        assert_eq!(ended["calls"][0]["url"], format!("{}/a", api.url));
    }
}

#[tokio::test]
async fn a_reflected_credential_reaches_no_handler_log_or_store() {
    let api = Upstream::start(|seen| {
        let sent = seen.header("authorization");
        let body = [sent.into(), STANDARD.encode(sent), percent::encode(sent), sent.replace('/', "\\/")].join("\n");
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(body.as_bytes()).unwrap();
        match seen.path.as_str() {
            "/gzip" => Reply::Whole(200, vec![("content-encoding", "gzip".into())], gzip.finish().unwrap()),
            "/brotli" => Reply::Whole(200, vec![("content-encoding", "br".into())], body.into()),
            _ => Reply::Whole(200, Vec::new(), body.into()),
        }
        .with("x-echo", sent)
    });
    let site = Site::new(&api);
    site.on_sqlite();
    site.install_probe("probe", "read", READ);
    let gate = Gate::start(site.command(&["serve", "--json", "--log", "trace"])).await;
    for door in DOORS {
        let ended =
            gate.run("probe", steps(["GET /plain", "GET /gzip", "GET /brotli"].map(|line| send(door, line, "")))).await;
        for answer in &ended["result"].as_array().unwrap()[..2] {
            assert_eq!(answer["body"].as_str().unwrap().matches("[redacted]").count(), 4, "{answer}");
            assert_says(&answer["headers"], r#"["x-echo","Bearer [redacted]"]"#);
        }
        assert!(ended["result"][2]["error"].is_string());
    }
    assert!(site.has_on_disk("[redacted]") && !site.has_on_disk("jWDar") && !gate.log().contains("jWDar"));
}

#[tokio::test]
async fn no_bare_request_leaves_and_a_changed_secret_is_used_by_the_next_run() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    let gate = site.probe("probe", PAY).serve().await;
    let ended = gate.run("probe", steps([pay("send")])).await;
    assert_has(&ended, json!({ "state": "failed", "error": { "code": "credential_unavailable" } }));
    assert_says(site.run(&["check"]).failure(), "actiond secret set api_key");
    let listed = Answer::to(gate.as_reviewer("lead", "GET /v1/actions")).await.expect(200);
    assert_has(&listed, json!({ "actions": [{ "name": "probe", "status": "refused" }] }));
    assert_eq!(api.connections(), 0);
    for key in ["first", "second"] {
        Output::of(&mut site.command(&["secret", "set", "api_key"]), &format!("\u{feff}{key}\r\n")).success();
        gate.run("probe", steps([pay("send")])).await;
        assert_eq!(api.seen().pop().unwrap().header("authorization"), format!("Bearer {key}"));
    }
}

#[tokio::test]
async fn secrets_come_from_the_credentials_directory_and_proxies_never_from_the_environment() {
    let (api, proxy) = (Upstream::ok(), Upstream::ok());
    let site = Site::new(&api);
    site.probe("probe", PAY).write("given/api_key", "from-systemd").write("given/grant_key", "09".repeat(32));
    let mut serve = site.command(&["serve", "--json"]);
    serve.env("CREDENTIALS_DIRECTORY", site.path("given")).env_remove("NO_PROXY").env_remove("no_proxy");
    serve.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy.url)));
    Gate::start(serve).await.run("probe", steps([pay("send")])).await;
    assert_eq!((api.seen()[0].header("authorization"), proxy.connections()), ("Bearer from-systemd", 0));
}

#[tokio::test]
async fn https_works_by_ca_file_or_the_system_store_and_otherwise_names_the_issuer() {
    let (api, authority) = Upstream::https(|_| Reply::ok());
    let site = Site::new(&api);
    site.probe("probe", PAY).write("company.pem", authority.replace('\n', "\r\n"));
    let ended = site.serve().await.run("probe", steps([pay("send")])).await;
    assert_has(&ended, json!({ "state": "failed", "writes": { "refused": 1, "in_doubt": 0 } }));
    assert_says(&ended["calls"][0]["error"], "issuer is unknown");
    assert!(api.seen().is_empty());

    let mut serve = site.command(&["serve", "--json"]);
    serve.env("SSL_CERT_FILE", site.path("company.pem"));
    assert_eq!(Gate::start(serve).await.run("probe", steps([pay("send")])).await["state"], "succeeded");

    let gate = site.set("upstreams.api", "ca_file = 'company.pem'").serve().await;
    let before = api.connections();
    for _ in 0..10 {
        assert_eq!(gate.run("probe", steps([pay("wasi")])).await["state"], "succeeded");
    }
    assert!(api.connections() - before < 10, "connections are not reused");
}

#[test]
fn settings_that_would_send_a_credential_somewhere_unsafe_do_not_load() {
    let api = Upstream::ok();
    // `check` reads files and dials nothing.
    for (url, expected) in [
        ("http://api.example.test'", "plain `http` needs"),
        ("https://10.0.0.1'", "allow_private"),
        ("https://[fe80::1]'\nallow_private = true", "never dialled"),
        ("https://user:pass@api.example.test'", "no user, password"),
    ] {
        let site = Site::new(&api);
        assert_says(site.replace("actiond.toml", &format!("{}'", api.url), url).run(&["check"]).failure(), expected);
    }
    let site = Site::new(&api);
    site.replace("actiond.toml", &format!("{}'", api.url), "http://10.0.0.1'\nallow_private = true")
        .run(&["check"])
        .success();
    assert_says(site.replace("actiond.toml", "api_key", "grant_key").run(&["check"]).failure(), "the gate's own");
}
