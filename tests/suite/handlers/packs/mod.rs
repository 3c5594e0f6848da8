//! Packs as files and at URLs.

mod logins;
mod signatures;
mod tags;

use super::{handler, json_of, names_in, poster, ready};
use crate::support::probe::{self, PAY};
use crate::support::*;

/// An author's folder with `pay` and `refund`, which share the probe, and the no-code `post`.
fn author() -> Site {
    let site = Site::empty();
    for action in ["pay", "refund"] {
        site.install_probe(action, "irreversible", &format!("settings.region = 'eu'\n{PAY}"));
    }
    site.write("handlers/post.toml", poster("post", "/posts"));
    site
}

/// Writes `team.pack`, and returns what the command says of it.
fn pack(author: &Site, version: &str) -> Value {
    let manifests = ["handlers/pay.toml", "handlers/refund.toml", "handlers/post.toml"];
    json_of(
        &handler(author, &[&["pack", "--json", "-o", "team.pack", "--version", version], &manifests[..]].concat())
            .success(),
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn path(site: &Site, file: &str) -> String {
    site.path(file).display().to_string()
}

fn endings(site: &Site) -> Vec<String> {
    let mut endings: Vec<_> =
        names_in(&site.path("handlers")).iter().map(|name| name.rsplit('.').next().unwrap().to_owned()).collect();
    endings.sort();
    endings
}

#[tokio::test]
async fn a_file_installs_several_actions_with_one_component_and_an_upgrade_keeps_the_operators_settings() {
    let (author, api) = (author(), Upstream::ok());
    let (site, file) = (Site::new(&api), path(&author, "team.pack"));
    let first = pack(&author, "1.0");
    assert_eq!(pack(&author, "1.0"), first);
    assert_says(handler(&site, &["add", &file]).failure(), "nothing was installed");
    assert!(!site.path("handlers").exists());
    handler(&site, &["add", &file, "--yes", "--set", "region=us"]).success();
    assert_eq!(endings(&site), ["json", "toml", "toml", "toml", "wasm"]);

    let gate = site.serve().await;
    assert_has(
        &ready(&gate, "pay").await,
        json!({ "version": "1.0", "origin": { "source": file, "digest": first["digest"] } }),
    );
    assert_says(handler(&site, &["list"]).success(), &format!("from {file}@{}", text(&first["digest"])));
    assert_says(handler(&site, &["outdated"]).success(), "current");
    let pending = gate.propose("pay", probe::steps([probe::pay("send")])).await;

    let second = pack(&author, "1.1");
    let before = site.read("handlers/pay.toml");
    assert_says(handler(&site, &["outdated"]).success(), &format!("is now {}", text(&second["digest"])));
    assert_eq!(site.read("handlers/pay.toml"), before);
    handler(&site, &["add", &file, "--yes"]).success();
    assert_says(site.read("handlers/pay.toml"), r#"region = "us""#);
    assert_eq!(endings(&site), ["json", "toml", "toml", "toml", "wasm"]);
    gate.reload().await.expect(200);
    gate.approve("lead", &pending).await.expect(200);
    assert_eq!(gate.ended(&pending).await["state"], "succeeded");
    assert_eq!(api.writes().len(), 1);

    handler(&site, &["remove", "pay"]).success();
    assert_eq!(endings(&site), ["json", "toml", "toml", "wasm"]);
    for action in ["refund", "post"] {
        handler(&site, &["remove", action]).success();
    }
    assert!(endings(&site).is_empty());
}

#[test]
fn a_pack_takes_over_no_action_from_elsewhere_and_brings_no_upstream() {
    let (author, site) = (author(), Site::new(&Upstream::ok()));
    let file = path(&author, "team.pack");
    pack(&author, "1");
    site.write("handlers/post.toml", poster("post", "/our-own"));
    assert_says(handler(&site, &["add", &file, "--yes"]).failure(), "post is installed from no pack");
    assert_eq!(endings(&site), ["toml"]);
    handler(&site, &["add", &file, "--yes", "--only", "pa*"]).success();
    assert_says(site.read("handlers/post.toml"), "/our-own");
    handler(&site, &["add", &file, "--yes", "--replace"]).success();
    assert_says(site.read("handlers/post.toml"), "/posts");

    author.replace("handlers/post.toml", "'api'", "'theirs'");
    author.write(
        "handlers/upstream.toml",
        "[upstreams.theirs]\nurl = 'https://theirs.example'\nauth = { kind = 'bearer', secret = 'api_key' }",
    );
    pack(&author, "2");
    assert_says(handler(&site, &["add", &file, "--yes"]).failure(), "Its author suggests this");
    assert!(!site.read("actiond.toml").contains("theirs"));
}

#[test]
fn an_archives_own_paths_and_links_are_never_written_and_a_changed_layer_is_named() {
    let (author, site) = (author(), Site::new(&Upstream::ok()));
    pack(&author, "1");
    let script =
        "echo x > escaped && ln -s /etc link && tar -rPf team.pack --transform 's,^escaped,../escaped,' escaped link";
    Output::of(std::process::Command::new("sh").args(["-c", script]).current_dir(author.path("")), "").success();
    handler(&site, &["add", &path(&author, "team.pack"), "--yes"]).success();
    assert_eq!(endings(&site), ["json", "toml", "toml", "toml", "wasm"]);
    assert!(!site.path("escaped").exists());

    let whole = std::fs::read(author.path("team.pack")).unwrap();
    site.write("edited.pack", regex::bytes::Regex::new("/posts").unwrap().replace(&whole, b"/admin"));
    assert_says(
        handler(&site, &["add", "edited.pack", "--yes"]).failure(),
        "the layer post.toml does not match its digest",
    );
    site.write("cut.pack", &whole[..whole.len() / 2]).set("limits", "component = '1KiB'");
    assert_says(handler(&site, &["add", "cut.pack", "--yes"]).failure(), "not a whole pack");
    assert_says(handler(&site, &["add", &path(&author, "team.pack"), "--yes"]).failure(), "the `component` limit");
}

#[test]
fn no_action_takes_the_file_of_another() {
    let (author, site) = (author(), Site::new(&Upstream::ok()));
    let file = path(&author, "team.pack");
    pack(&author, "1");
    site.write("handlers/post.toml", poster("announce", "/our-own"));
    assert_says(handler(&site, &["add", &file, "--yes"]).failure(), "holds the action announce");
    std::fs::remove_file(site.path("handlers/post.toml")).unwrap();
    handler(&site, &["add", &file, "--yes"]).success();

    author.write("handlers/other.toml", poster("post.cases", "/posts"));
    site.write("handlers/post.cases.toml", "[[case]]");
    assert_says(handler(&site, &["add", &path(&author, "handlers/other.toml"), "--yes"]).failure(), "is in the way");
    assert_eq!(site.read("handlers/post.cases.toml"), "[[case]]");

    // On some file systems these two would be one file.
    author.write("handlers/loud.toml", poster("POST", "/posts"));
    assert_says(handler(&author, &["pack", "handlers/post.toml", "handlers/loud.toml"]).failure(), "two actions named");
}

#[test]
fn a_url_needs_its_hash_and_its_query_is_not_recorded() {
    let (author, site) = (author(), Site::new(&Upstream::ok()));
    let packed = pack(&author, "1");
    let bytes = std::fs::read(author.path("team.pack")).unwrap();
    let server = Upstream::start(move |seen| match seen.path.as_str() {
        "/stored" => Reply::Whole(200, vec![], bytes.clone()),
        _ => Reply::json(302, json!({})).with("location", "/stored"),
    });
    let url = format!("{}/team.pack?key=hidden", server.url);
    assert_says(handler(&site, &["add", &url, "--yes"]).failure(), "add --sha256");
    assert_eq!(server.count(), 0);
    assert_says(handler(&site, &["add", &url, "--yes", "--sha256", &"0".repeat(64)]).failure(), "swapped or damaged");
    handler(&site, &["add", &format!("{url}#sha256={}", text(&packed["sha256"])), "--yes"]).success();
    assert_says(site.read("handlers/pay.toml"), &format!("source = \"{}/team.pack\"", server.url));
}
