//! Fewer decisions: plans, standing approvals, and users who confirm what their own agents propose.

mod plan_runs;
mod plans;
mod standing;
mod users;

use actiond_core::digest::Digest;

use crate::facts::{Platform, SCALE};
use crate::support::*;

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

/// A plan that scales each app to its number in turn.
pub fn scaling(steps: &[(&str, u32)]) -> Value {
    let steps: Vec<_> =
        steps.iter().map(|(name, replicas)| json!({ "action": SCALE, "params": app(name, *replicas) })).collect();
    json!({ "title": "Resize the apps", "steps": steps })
}

pub fn plan_id(plan: &Value) -> &str {
    plan["plan_id"].as_str().unwrap()
}

pub fn states(plan: &Value) -> Vec<&str> {
    plan["steps"].as_array().unwrap().iter().map(|step| step["state"].as_str().unwrap()).collect()
}

/// Each write as `app=replicas`, in order.
pub fn written(platform: &Platform) -> Vec<String> {
    let write = |seen: Seen| {
        format!("{}={}", &seen.path["/apps/".len()..], serde_json::from_slice::<Value>(&seen.body).unwrap()["replicas"])
    };
    platform.api.writes().into_iter().map(write).collect()
}

impl Gate {
    pub async fn post_plan(&self, body: Value) -> Answer {
        Answer::to(self.as_agent("bot", "POST /v1/plans").json(&body)).await
    }

    pub async fn show_plan(&self, plan: &Value) -> Value {
        ask(self, "auditor", &format!("GET /v1/plans/{}", plan_id(plan))).await.expect(200)
    }

    pub async fn review_plan(&self, token: &str, plan: &Value, verb: &str, body: Value) -> Answer {
        Answer::to(self.as_reviewer(token, &format!("POST /v1/plans/{}/{verb}", plan_id(plan))).json(&body)).await
    }

    pub async fn approve_plan(&self, token: &str, plan: &Value) -> Answer {
        self.review_plan(token, plan, "approve", json!({ "plan_hash": plan["plan_hash"] })).await
    }

    /// Returns once it has ended or waits for people.
    pub async fn settled_plan(&self, plan: &Value) -> Value {
        let has_settled = |it: &Value| !matches!(it["state"].as_str(), Some("approved" | "running"));
        eventually("the plan to settle", async || Some(self.show_plan(plan).await).filter(has_settled)).await
    }
}
