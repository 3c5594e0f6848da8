//! The configurations that a world reloads between.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::action::Action;
use crate::authority::{Limits, Rules};
use crate::digest::Digest;
use crate::manifest::Manifest;
use crate::people::{NamedApprover, People};
use crate::policy::Policy;
use crate::source::Source;

pub const STAFF: [&str; 3] = ["ann", "bob", "cy"];
pub const BASE_URL: &str = "https://api.test";

/// Each action permits one write. `choose` leaves the handler a choice of two, and `once` cannot be repeated.
/// `watched` has the fact `level`, and needs people when that is above zero.
pub const ACTIONS: [&str; 5] = ["fixed", "choose", "once", "watched", "watched"];

pub struct Configuration {
    policy: Policy,
    pub actions: BTreeMap<String, Arc<Action>>,
    pub people: People,
    allowed_up_to: i64,
    blocked_above: i64,
    quorum: usize,
}

impl Configuration {
    pub fn all() -> Vec<Self> {
        vec![
            Self::new(10, 90, 2, &STAFF, "first"),
            Self::new(30, 60, 1, &STAFF, "first"),
            Self::new(0, 90, 2, &STAFF[1..], "first"),
            Self::new(10, 90, 2, &STAFF, "second"),
        ]
    }

    fn new(allowed_up_to: i64, blocked_above: i64, quorum: usize, staff: &[&str], account: &str) -> Self {
        let text = format!(
            "default = {{ decision = 'escalate', quorum = {quorum} }}
            rule = [
                {{ name = 'small', action = {ACTIONS:?}, when = 'params.amount <= {allowed_up_to}', decision = 'allow' }},
                {{ name = 'huge', action = '*', when = 'params.amount > {blocked_above}', decision = 'block' }},
                {{ name = 'high', action = 'watched', when = 'facts.level > 0', decision = 'escalate', quorum = {quorum} }},
            ]"
        );
        let mut policy = Policy::default();
        policy.add(&Source::new("policy.toml", &text).unwrap()).unwrap();
        let approver = |name: &&str| {
            (
                name.to_string(),
                NamedApprover { token_sha256: Digest::of(name), groups: Vec::new(), read_only: false, own_only: false },
            )
        };
        let people = People {
            agents: [("bot".into(), None)].into(),
            approvers: staff.iter().map(approver).collect(),
            ..People::default()
        };
        let actions = ACTIONS.map(|name| (name.into(), action(name, account))).into();
        Self { policy, actions, people, allowed_up_to, blocked_above, quorum }
    }

    pub fn rules(&self) -> Rules<'_> {
        let limits = Limits {
            grant_ttl: Duration::from_secs(300),
            approval_ttl: Duration::from_secs(3600),
            lease: Duration::from_secs(15),
            lookup: Duration::from_secs(10),
            history_window: Duration::ZERO,
            pending_per_agent: 100,
            queued_per_agent: 100,
        };
        Rules { policy: &self.policy, actions: &self.actions, people: &self.people, limits }
    }

    /// How many people must approve, worked out without the policy engine. `None` is a block.
    pub fn approvals_needed(&self, amount: i64, level: i64) -> Option<usize> {
        let needed = if amount <= self.allowed_up_to && level == 0 { 0 } else { self.quorum };
        (amount <= self.blocked_above).then_some(needed)
    }
}

fn action(name: &str, account: &str) -> Arc<Action> {
    let rule = |path| {
        format!(
            "[[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '{path}'\ngroup = 'pay'\nform.amount = '{{{{ params.amount }}}}'\n"
        )
    };
    let lookup = "[[lookup]]\nname = 'it'\nupstream = 'api'\npath = '/a'\n[facts.level]\nvalue = 'lookups.it.json'\n";
    let rules = match name {
        "fixed" => rule("/a"),
        "watched" => rule("/a") + lookup,
        _ => rule("/a") + &rule("/b"),
    };
    let text = format!(
        "action = '{name}'\ndescription = ''\neffect = 'irreversible'\ncomponent = 'a.wasm'\nsha256 = '{}'\n\
         idempotent = {}\nparams.properties.amount.type = 'integer'\n{rules}",
        Digest::of(""),
        name != "once",
    );
    let manifest = Manifest::parse(&Source::new("a.toml", &text).unwrap()).unwrap();
    let auth = json!({ "kind": "basic", "username": account, "secret": "key" });
    let upstreams = json!({ "api": { "url": BASE_URL, "idempotency_header": "key", "auth": auth } });
    Action::new(manifest.into(), &serde_json::from_value(upstreams).unwrap()).unwrap().into()
}
