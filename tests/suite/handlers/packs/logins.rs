//! A registry that wants a token, and keeps its layers on another host, as hosted ones do.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::super::handler_command;
use super::{author, pack, text};
use crate::support::*;

#[test]
fn a_helpers_login_is_traded_for_a_token_that_only_the_registry_sees() {
    let (author, site) = (author(), Site::new(&Upstream::ok()));
    let digest = text(&pack(&author, "1")["digest"]).to_owned();
    Output::of(Command::new("tar").args(["-xf", "team.pack"]).current_dir(author.path("")), "").success();
    let blobs = author.path("blobs/sha256");
    let storage = Upstream::start(move |seen| {
        Reply::Whole(200, vec![], std::fs::read(blobs.join(seen.path.rsplit_once(':').unwrap().1)).unwrap())
    });
    let stored = storage.url.clone();
    let registry = Upstream::start(move |seen| {
        let challenge = format!(r#"Bearer realm="http://{}/token",service="test""#, seen.header("host"));
        let login = format!("Basic {}", STANDARD.encode("team:hunter2"));
        match seen.path.strip_prefix("/v2/team/pack/") {
            None if seen.header("authorization") == login => Reply::json(200, json!({ "token": "minted" })),
            _ if seen.header("authorization") != "Bearer minted" => {
                Reply::json(401, json!({})).with("www-authenticate", challenge)
            }
            Some("manifests/1") => Reply::json(307, json!({})).with("location", format!("{stored}/{digest}")),
            Some(path) if path.starts_with("blobs/") => {
                Reply::json(307, json!({})).with("location", format!("{stored}/{path}"))
            }
            _ => Reply::json(404, json!({})),
        }
    });
    let host = registry.url.trim_start_matches("http://");
    site.write("docker/config.json", json!({ "credHelpers": { host: "test" } }).to_string());
    let add_with = |password: &str| {
        site.write(
            "docker-credential-test",
            format!("#!/bin/sh\nread -r host; echo '{}'", json!({ "Username": "team", "Secret": password })),
        );
        Output::of(Command::new("chmod").arg("+x").arg(site.path("docker-credential-test")), "").success();
        let mut add = handler_command(&site, &["add", &format!("oci://{host}/team/pack:1"), "--yes"]);
        Output::of(add.env("DOCKER_CONFIG", site.path("docker")).env("PATH", site.path("")), "")
    };

    assert_says(add_with("wrong").failure(), "docker login");
    add_with("hunter2").success();
    assert!(registry.lines().contains(&"GET /token?service=test&scope=repository%3Ateam%2Fpack%3Apull".into()));
    assert!(storage.count() > 4 && storage.seen().iter().all(|seen| seen.header("authorization").is_empty()));
}
