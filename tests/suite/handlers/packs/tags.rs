//! A registry that moves its tags, or serves another pack than the one that was asked for.

use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

use super::super::{handler, json_of};
use super::{author, pack, text};
use crate::support::*;

/// Gives the pack that was published last, whatever tag or digest it is asked for.
struct CarelessRegistry {
    author: Site,
    server: Upstream,
    newest: Arc<Mutex<String>>,
}

impl CarelessRegistry {
    fn start() -> Self {
        let author = author();
        let newest = Arc::<Mutex<String>>::default();
        let blobs = author.path("blobs/sha256");
        let served = newest.clone();
        let server = Upstream::start(move |seen| {
            let digest = match seen.path.strip_prefix("/v2/team/pack/").and_then(|rest| rest.split_once('/')) {
                Some(("manifests", name)) if !name.starts_with("sha256-") => served.lock().clone(),
                Some(("blobs", digest)) => digest.into(),
                _ => return Reply::json(404, json!({})),
            };
            Reply::Whole(200, vec![], std::fs::read(blobs.join(digest.trim_start_matches("sha256:"))).unwrap())
        });
        Self { author, server, newest }
    }

    /// Returns its digest.
    fn publish(&self, version: &str) -> String {
        let digest = text(&pack(&self.author, version)["digest"]).to_owned();
        Output::of(Command::new("tar").args(["-xf", "team.pack"]).current_dir(self.author.path("")), "").success();
        self.newest.lock().clone_from(&digest);
        digest
    }

    fn reference(&self, rest: &str) -> String {
        format!("{}/team/pack{rest}", self.server.url.replace("http://", "oci://"))
    }
}

#[test]
fn a_digest_gets_only_its_own_pack_and_is_never_outdated() {
    let (registry, site) = (CarelessRegistry::start(), Site::new(&Upstream::ok()));
    let first = registry.reference(&format!("@{}", registry.publish("1")));
    handler(&site, &["add", &first, "--yes"]).success();
    registry.publish("2");
    assert_says(handler(&site, &["add", &first, "--yes"]).failure(), "swapped or damaged");
    assert_says(site.read("handlers/post.toml"), r#"version = "1""#);
    assert_eq!(json_of(&handler(&site, &["outdated", "--json"]).success())["actions"][0]["status"], "pinned");
}

#[test]
fn a_moved_tag_brings_nothing_to_an_action_that_has_not_followed_it() {
    let (registry, site) = (CarelessRegistry::start(), Site::new(&Upstream::ok()));
    let tag = registry.reference(":stable");
    registry.publish("1");
    handler(&site, &["add", &tag, "--yes"]).success();
    let second = format!("{tag}@{}", registry.publish("2"));
    handler(&site, &["add", &second, "--yes", "--only", "p*"]).success();
    assert_says(handler(&site, &["add", &tag, "--yes"]).failure(), "has moved since refund was installed");
    assert_says(site.read("handlers/refund.toml"), r#"version = "1""#);
    handler(&site, &["add", &second, "--yes"]).success();
    handler(&site, &["add", &tag, "--yes"]).success();
}
