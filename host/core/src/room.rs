//! How many more runs an executor can take. Each action, upstream and agent has only a share, so that
//! one which hangs or floods leaves room for the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::digest::Digest;

/// The `[limits]` of the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunLimits {
    pub runs: usize,
    pub runs_per_action: usize,
    pub runs_per_upstream: usize,
    pub runs_per_agent: usize,
}

/// An executor of 0.1 sends only the first three fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Room {
    /// How many more runs it can start.
    pub slots: usize,
    per_action: usize,
    /// Its runs in flight, by action digest.
    running: BTreeMap<Digest, usize>,
    per_upstream: Option<usize>,
    per_agent: Option<usize>,
    #[serde(default)]
    by_upstream: BTreeMap<String, usize>,
    #[serde(default)]
    by_agent: BTreeMap<String, usize>,
}

impl Room {
    /// The runs in flight go on counting, even if there are more than the new limits permit.
    pub fn set_limits(&mut self, limits: RunLimits) {
        self.slots = limits.runs.saturating_sub(self.running.values().sum());
        self.per_action = limits.runs_per_action;
        self.per_upstream = Some(limits.runs_per_upstream);
        self.per_agent = Some(limits.runs_per_agent);
    }

    pub fn fits(&self, action: &Action, agent: &str) -> bool {
        let is_below = |count: Option<&usize>, most: Option<usize>| most.is_none_or(|most| *count.unwrap_or(&0) < most);
        self.slots > 0
            && is_below(self.running.get(&action.digest), Some(self.per_action))
            && is_below(self.by_agent.get(agent), self.per_agent)
            && action.upstreams.keys().all(|name| is_below(self.by_upstream.get(name), self.per_upstream))
    }

    pub fn add(&mut self, action: &Action, agent: &str) {
        self.slots = self.slots.saturating_sub(1);
        self.count(action, agent, 1);
    }

    pub fn remove(&mut self, action: &Action, agent: &str, limits: RunLimits) {
        self.count(action, agent, -1);
        self.set_limits(limits);
    }

    fn count(&mut self, action: &Action, agent: &str, step: isize) {
        fn count<K: Ord + Clone>(counts: &mut BTreeMap<K, usize>, key: &K, step: isize) {
            match counts.get(key).unwrap_or(&0).saturating_add_signed(step) {
                0 => counts.remove(key),
                count => counts.insert(key.clone(), count),
            };
        }
        count(&mut self.running, &action.digest, step);
        count(&mut self.by_agent, &agent.to_owned(), step);
        for name in action.upstreams.keys() {
            count(&mut self.by_upstream, name, step);
        }
    }
}
