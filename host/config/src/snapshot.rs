//! One version of the settings, policy and catalog.

use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::authority::Rules;
use actiond_core::digest::Digest;
use actiond_core::people::Caller;
use actiond_core::policy::Policy;
use actiond_core::proposal::Proposal;
use actiond_core::source::Fault;
use serde_json::Value;

use crate::catalog::Catalog;
use crate::configuration::Configuration;
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub settings: Arc<Settings>,
    pub policy: Arc<Policy>,
    pub catalog: Catalog,
    pub warnings: Vec<Fault>,
    pub configuration: Arc<Configuration>,
    /// The digest of `configuration`, which each decision names.
    pub digest: Digest,
}

impl Snapshot {
    pub fn action(&self, name: &str) -> Option<&Arc<Action>> {
        self.catalog.actions.get(name)
    }

    /// The proposal's action, if it is still the version that was proposed.
    pub fn action_of(&self, proposal: &Proposal) -> Option<&Arc<Action>> {
        self.rules().action_of(proposal)
    }

    /// The actions that this agent may propose.
    pub fn actions_for(&self, caller: &Caller) -> impl Iterator<Item = &Arc<Action>> {
        self.catalog.actions.values().filter(|action| caller.may_use(action.name()))
    }

    /// Those of them that match a few words, best first.
    pub fn search(&self, caller: &Caller, query: &str) -> impl Iterator<Item = &Arc<Action>> {
        self.catalog
            .index
            .search(query)
            .into_iter()
            .filter(|name| caller.may_use(name))
            .filter_map(|name| self.action(name))
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules {
            policy: &self.policy,
            actions: &self.catalog.actions,
            people: &self.settings.people,
            limits: self.settings.gate.limits(&self.settings.limits),
        }
    }

    /// Whether nothing that policy would judge this proposal by has changed since `earlier`. It needs no large values.
    pub fn judges_like(&self, earlier: &Self, proposal: &Proposal) -> bool {
        let (Ok(action), Ok(_)) = (self.rules().usable_action(proposal), earlier.rules().usable_action(proposal))
        else {
            return false;
        };
        // Hidden values rest on the key as well, and standing approvals on their givers.
        !action.manifest.has_hidden_values()
            && proposal.covers.is_empty()
            && self.rules().limits.history_window == earlier.rules().limits.history_window
            && self.policy_for(action.name()).eq(earlier.policy_for(action.name()))
    }

    /// The rules, budgets and default that are about an action, as they are written.
    fn policy_for(&self, action: &str) -> impl Iterator<Item = Option<&Value>> {
        let names =
            self.policy.names_covering(action).flat_map(|name| [format!("rule.{name}"), format!("budget.{name}")]);
        names.chain(["default".into()]).map(|name| self.configuration.parts().get(&name))
    }

    pub fn log_changes(&self, before: Option<&Self>) {
        let empty = Catalog::default();
        let old = before.map_or(&empty, |before| &before.catalog);
        let new = &self.catalog;
        for (action, loaded) in &new.actions {
            if old.actions.get(action).is_none_or(|old| old.digest != loaded.digest) {
                tracing::info!(action, digest = %loaded.digest, "action loaded");
            }
        }
        for action in old.actions.keys().filter(|action| !new.actions.contains_key(*action)) {
            tracing::info!(action, "action removed");
        }
        for refused in new.refused.iter().filter(|refused| !old.refused.contains(refused)) {
            tracing::warn!(fault = %refused.fault, "handler refused");
        }
        for warning in self.warnings.iter().filter(|it| before.is_none_or(|before| !before.warnings.contains(it))) {
            tracing::warn!(%warning, "suspect configuration");
        }
    }
}
