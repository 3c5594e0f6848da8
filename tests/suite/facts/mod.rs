//! Facts: what the gate reads of a target, what it does when that changes, and undo.

mod drift;
mod gitea;
mod kubernetes;
mod lookups;
mod roles;
mod secrecy;
mod tools;
mod undo;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

pub const SCALE: &str = "app.scale";
pub const MANIFEST: &str = r#"
action = "app.scale"
description = "Scales an app"
effect = "reversible"
component = "builtin:request"
target = "{{ params.app }}"
summary = "Scale {{ target }} to {{ params.replicas }}"
link = "https://console.example/apps/{{ params.app }}"
labels = ["infrastructure"]
idempotent = true
result = "response.status"
require = [{ that = "params.replicas <= facts.quota", message = "That is over the app's quota" }]
params = { type = "object", properties = { app.type = "string", replicas.type = "integer" }, required = ["app", "replicas"] }

[[lookup]]
name = "app"
upstream = "api"
path = "/apps/{{ params.app }}"

[facts.replicas]
label = "Replicas"
value = "lookups.app.json.replicas"
to = "params.replicas"

[facts.owner]
label = "Owner"
value = "lookups.app.json.owner"

[facts.quota]
value = "lookups.app.json.quota"

[facts.etag]
value = "lookups.app.json.etag"
hold = false

[undo]
action = "app.scale"
params = { app = "{{ params.app }}", replicas = "{{ facts.replicas }}" }

[[egress]]
upstream = "api"
method = "PUT"
path = "/apps/{{ params.app }}"
json = { replicas = "{{ params.replicas }}" }
"#;

type Quirk = Box<dyn FnMut(&Seen, &mut Value) -> Option<Reply> + Send>;

/// An upstream with the apps `shop` and `blog`. A PUT sets an app's replicas.
#[derive(Clone)]
pub struct Platform {
    pub api: Upstream,
    apps: Arc<Mutex<Value>>,
    quirk: Arc<Mutex<Quirk>>,
}

impl Platform {
    pub fn start() -> Self {
        let app = |replicas: u32| json!({ "replicas": replicas, "owner": "team-hidden", "quota": 50, "etag": "v1" });
        let apps = Arc::new(Mutex::new(json!({ "shop": app(5), "blog": app(9) })));
        let quirk: Arc<Mutex<Quirk>> = Arc::new(Mutex::new(Box::new(|_, _| None)));
        let (state, deviate) = (apps.clone(), quirk.clone());
        let api = Upstream::start(move |seen| {
            let mut apps = state.lock();
            let Some(app) = apps.get_mut(&seen.path["/apps/".len()..]) else {
                return Reply::json(404, json!({ "message": "upstream-words" }));
            };
            if let Some(reply) = deviate.lock()(seen, app) {
                return reply;
            }
            if seen.method == "PUT" {
                app["replicas"] = serde_json::from_slice::<Value>(&seen.body).unwrap()["replicas"].take();
            }
            Reply::json(200, app.clone())
        });
        Self { api, apps, quirk }
    }

    /// With no policy, so that every proposal waits for a person.
    pub fn site(&self) -> Site {
        let site = Site::new(&self.api);
        site.write("handlers/scale.toml", MANIFEST);
        site
    }

    pub fn set(&self, key: &str, value: impl Into<Value>) {
        self.apps.lock()["shop"][key] = value.into();
    }

    pub fn replicas(&self) -> Value {
        self.apps.lock()["shop"]["replicas"].clone()
    }

    /// `quirk` sees each request first, with its app, and may answer it.
    pub fn deviate(&self, quirk: impl FnMut(&Seen, &mut Value) -> Option<Reply> + Send + 'static) {
        *self.quirk.lock() = Box::new(quirk);
    }

    pub fn methods(&self) -> Vec<String> {
        self.api.seen().into_iter().map(|seen| seen.method).collect()
    }
}

pub fn shop(replicas: u32) -> Value {
    json!({ "app": "shop", "replicas": replicas })
}

/// Approves what a review view showed.
pub async fn approve_seen(gate: &Gate, token: &str, seen: &Value) -> Answer {
    let body = json!({ "intent_hash": seen["intent_hash"], "facts_hash": seen["facts_hash"] });
    gate.review(token, seen, "approve", body).await
}

/// Returns once an approved proposal has ended or gone back to people.
pub async fn settled(gate: &Gate, proposal: &Value) -> Value {
    let has_settled = |it: &Value| !matches!(it["state"].as_str(), Some("approved" | "running"));
    eventually("the run to settle", async || Some(gate.show(proposal).await).filter(has_settled)).await
}

async fn as_its_agent(gate: &Gate, proposal: &Value) -> Value {
    Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals/{}", id(proposal)))).await.expect(200)
}
