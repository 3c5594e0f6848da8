//! Packs in a real registry, signed by real cosign.

use super::super::languages::{GO_VET, build_and_test};
use super::super::{approve_and_run, handler, handler_command, json_of, listed, poster, ready};
use super::{author, pack, path, text};
use crate::support::probe::{self, PAY};
use crate::support::registry::Registry;
use crate::support::*;

fn logged_in(registry: &Registry, site: &Site, args: &[&str]) -> Output {
    Output::of(registry.log_in(&mut handler_command(site, args)), "")
}

fn trusting(api: &Upstream, key: &str) -> Site {
    let site = Site::new(api);
    site.write("keys/team.pub", key).append("actiond.toml", "[trust]\nkeys = ['keys/team.pub']");
    site
}

/// Pushes `team.pack`, and returns its name and digest.
fn push(registry: &Registry, author: &Site, tag: &str) -> String {
    let pushed = logged_in(
        registry,
        author,
        &["push", "team.pack", &format!("oci://{}/team/pack:{tag}", registry.host), "--json"],
    );
    format!("team/pack@{}", text(&json_of(&pushed.success())["digest"]))
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_go_handler_goes_from_its_scaffold_to_another_teams_gate() {
    let (registry, author) = (Registry::start().await, Site::empty());
    let api = Upstream::start(|_| Reply::json(201, json!({ "id": "n✓" })));
    let site = trusting(&api, &registry.new_key("team"));
    let gate = site.set("limits", "proposal = '4MiB'").serve().await;
    handler(&author, &["new", "note.add", "--lang", "go"]).success();
    author.append("note.add/manifest.toml", "[limits]\ntimeout = '80s'");
    build_and_test(&author, "note.add", GO_VET);
    handler(&author, &["pack", "note.add", "-o", "team.pack", "--version", "1.0"]).success();
    let reference = format!("oci://{}/team/pack:1.0", registry.host);
    let mut stranger = handler_command(&author, &["push", "team.pack", &reference]);
    assert_says(Output::of(stranger.env("DOCKER_CONFIG", author.path("")), "").failure(), "docker login");
    registry.sign("team", &push(&registry, &author, "1.0"), true);

    assert_says(logged_in(&registry, &site, &["add", &reference, "--yes"]).success(), "Signed by keys/team.pub");
    assert_has(&ready(&gate, "note.add").await, json!({ "version": "1.0", "origin": { "source": reference } }));
    for text in ["Rebooted ✓".to_owned(), "x".repeat(3_000_000)] {
        let ended = approve_and_run(&gate, "note.add", json!({ "ticket": "OPS-7", "text": text })).await;
        assert_eq!(ended["result"], json!({ "note_id": "n✓" }));
        assert!(api.last().body == json!({ "text": text }).to_string());
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn whatever_is_not_what_was_signed_is_refused_by_name_while_the_installed_version_serves() {
    let (registry, author, api) = (Registry::start().await, author(), Upstream::ok());
    let site = trusting(&api, &registry.new_key("team"));
    let strangers_key = registry.new_key("stranger");
    let tag = format!("oci://{}/team/pack:stable", registry.host);
    let add = |reference: &str| logged_in(&registry, &site, &["add", reference, "--yes"]);
    pack(&author, "1");
    let first = push(&registry, &author, "stable");
    assert_says(add(&tag).failure(), "is unsigned");
    registry.sign("stranger", &first, false);
    assert_says(add(&tag).failure(), "signed by no key in [trust]");
    registry.sign("team", &first, false);
    add(&tag).success();
    let gate = site.serve().await;
    let still_serves = async || {
        let before = api.writes().len();
        assert_eq!(approve_and_run(&gate, "pay", probe::steps([probe::pay("send")])).await["state"], "succeeded");
        assert_eq!(api.writes().len(), before + 1);
    };

    let second = pack(&author, "2")["digest"].clone();
    let pinned = format!("{tag}@{}", text(&second));
    registry.sign("stranger", &push(&registry, &author, "stable"), true);
    assert_says(add(&tag).failure(), "has moved");
    assert_says(add(&pinned).failure(), "signed by no key in [trust]");
    assert_has(
        &json_of(&logged_in(&registry, &site, &["outdated", "--json"]).success())["actions"][0],
        json!({ "status": "moved", "now": second }),
    );
    registry.sign("team", &format!("team/pack@{}", text(&second)), true);

    let component =
        actiond_core::digest::Digest::of(std::fs::read(author.path("handlers/probe.wasm")).unwrap()).to_string();
    let mut bytes = registry.swap_blob(&component, b"");
    bytes[100] ^= 1;
    registry.swap_blob(&component, &bytes);
    assert_says(add(&pinned).failure(), &format!("the layer {component}.wasm does not match its digest"));
    bytes[100] ^= 1;
    registry.swap_blob(&component, &bytes);
    still_serves().await;

    let refused = async |action: &str, why: &str| {
        listed(&gate, action, |it| it["reason"].as_str().is_some_and(|it| it.contains(why))).await
    };
    site.replace("handlers/pay.toml", "'75'", "'*'");
    assert_has(&refused("pay", "edited since it was signed").await, json!({ "status": "ready", "version": "1" }));
    site.install_probe("stray", "irreversible", PAY);
    assert_eq!(refused("stray", "it is unsigned").await["status"], "refused");
    still_serves().await;

    add(&pinned).success();
    site.replace("handlers/refund.toml", "'eu'", "'us'");
    gate.reload().await.expect(200);
    assert_eq!(ready(&gate, "refund").await["version"], "2");

    // The first pack's receipt has gone, and the second was signed by both keys.
    site.write("keys/team.pub", strangers_key);
    gate.reload().await.expect(200);
    still_serves().await;
    site.replace("actiond.toml", "['keys/team.pub']", "[]");
    gate.reload().await.expect(200);
    for action in ["pay", "post"] {
        assert_eq!(refused(action, "signed by no key").await["status"], "refused");
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_pulled_file_carries_its_signatures_to_a_gate_with_no_registry() {
    let (registry, author) = (Registry::start().await, author());
    let site = trusting(&Upstream::ok(), &registry.new_key("team"));
    pack(&author, "1");
    let pushed = push(&registry, &author, "1");
    registry.sign("team", &pushed, true);
    logged_in(&registry, &author, &["pull", &format!("oci://{}/{pushed}", registry.host), "-o", "signed.pack"])
        .success();
    drop(registry);

    assert_says(
        handler(&site, &["add", &path(&author, "team.pack"), "--yes", "--only", "post"]).failure(),
        "is unsigned",
    );
    assert_says(handler(&site, &["add", &path(&author, "handlers/pay.toml"), "--yes"]).failure(), "it is unsigned");
    handler(&site, &["add", &path(&author, "signed.pack"), "--yes"]).success();
    site.write("handlers/own.toml", poster("own", "/own"));
    handler(&site, &["add", "billing.refund.issue", "--yes"]).success();
    assert_eq!(handler(&site, &["list"]).success().matches(" ready").count(), 4);
    assert!(!site.run(&["check"]).stderr.contains("unsigned"));

    assert_says(site.write("keys/team.pub", "not a key").run(&["check"]).failure(), "not a cosign public key");
}
