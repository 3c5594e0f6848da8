//! Fewer decisions: plans, standing approvals, and users who confirm what their own agents propose.

mod standing;
mod users;

use actiond_core::digest::Digest;
use serde_json::{Value, json};

use crate::facts::{Platform, SCALE};
use crate::support::{Answer, Gate, Site};

/// A site whose one rule, `scaling`, escalates with these further keys.
pub fn escalating(platform: &Platform, keys: &str) -> Site {
    let site = platform.site();
    site.rule("scaling", SCALE, "escalate", keys);
    site
}

/// Makes `bot` act for ann, and lets ann and bob in for their own proposals.
pub fn add_users(site: &Site) -> &Site {
    for name in ["ann", "bob"] {
        site.append(
            "actiond.toml",
            &format!("[approvers.{name}]\ntoken_sha256 = '{}'\nown_only = true", Digest::of(name)),
        );
    }
    site.set("agents.bot", "user = 'ann'")
}

pub fn app(name: &str, replicas: u32) -> Value {
    json!({ "app": name, "replicas": replicas })
}

pub async fn ask(gate: &Gate, token: &str, line: &str) -> Answer {
    Answer::to(gate.as_reviewer(token, line)).await
}
