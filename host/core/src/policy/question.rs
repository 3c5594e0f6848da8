//! What policy is asked, and the variables that this gives its rules.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::canary::Flag;
use crate::expr::Vars;
use crate::intent::Intent;
use crate::manifest::Manifest;
use crate::units::Timestamp;

/// What policy is asked about.
pub struct Question<'a> {
    pub intent: &'a Intent,
    pub manifest: &'a Manifest,
    pub now: Timestamp,
    pub session: Option<&'a str>,
    pub flags: &'a [Flag],
    /// Of the agent's token.
    pub claims: &'a Map<String, Value>,
    pub history: History,
    /// The held facts. `None` until they have been looked up.
    pub facts: Option<&'a Map<String, Value>>,
}

/// What is remembered of the agent.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Of the actions that it has lately run.
    pub labels: Vec<String>,
    /// Since the session's first proposal; zero without a session.
    pub session_age: Duration,
}

impl Question<'_> {
    /// Makes only the variables that are `mentioned`, since making one costs more than evaluating a rule.
    pub(super) fn vars(&self, mentioned: &BTreeSet<String>) -> Vars {
        let mut vars = Vars::default();
        vars.holds_sensitive_values = self.manifest.has_hidden_values();
        let History { labels, session_age } = &self.history;
        for name in mentioned {
            match name.as_str() {
                "agent" => vars.set_text(name, Some(&self.intent.agent)),
                "user" => vars.set_text(name, self.intent.user.as_deref()),
                "action" => vars.set_text(name, Some(&self.intent.action)),
                "effect" => vars.set_text(name, Some(self.manifest.effect.as_str())),
                "labels" => vars.set(name, &self.manifest.labels.as_slice().into()),
                "target" => vars.set_text(name, Some(&self.intent.target)),
                "params" => vars.set(name, &self.manifest.params.with_doubles(&self.intent.params)),
                "facts" => self.facts.into_iter().for_each(|facts| vars.set_facts(facts)),
                "claims" => vars.set(name, &self.claims.clone().into()),
                "now" => vars.set_time(name, self.now),
                "session" => vars.set_text(name, self.session),
                "flags" => {
                    let kinds: BTreeSet<_> = self.flags.iter().map(|flag| flag.kind.as_str()).collect();
                    vars.set(name, &kinds.into_iter().collect());
                }
                "history" => {
                    vars.set_table(name, &[("labels", labels.as_slice().into())], &[("session_age", *session_age)]);
                }
                // Any other name belongs to a macro, such as the `t` of `all(t, …)`.
                _ => {}
            }
        }
        vars
    }
}
