//! What every check of authority is made against: the configuration, and what policy remembers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::action::Action;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::people::People;
use crate::policy::{Amount, Decision, Policy};
use crate::proposal::Proposal;
use crate::standing::StoredStanding;
use crate::units::Timestamp;

/// All of one configuration that the lifecycle needs.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub policy: &'a Policy,
    pub actions: &'a BTreeMap<String, Arc<Action>>,
    pub people: &'a People,
    pub limits: Limits,
}

/// The `[gate]` settings of the same names.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub grant_ttl: Duration,
    pub approval_ttl: Duration,
    pub lease: Duration,
    /// This one is under `[limits]`.
    pub lookup: Duration,
    pub history_window: Duration,
    pub pending_per_agent: usize,
    pub queued_per_agent: usize,
}

impl<'a> Rules<'a> {
    /// The proposal's action, if it is still the version that was proposed.
    pub fn action_of(&self, proposal: &Proposal) -> Option<&'a Arc<Action>> {
        let proposed = proposal.action.as_ref()?;
        self.actions.get(&proposal.intent.action).filter(|action| action.is_version(proposed.digest, proposed.accounts))
    }

    /// The proposal's action, if its agent may still use that version of it.
    pub fn usable_action(&self, proposal: &Proposal) -> Result<&'a Arc<Action>, Ineligible> {
        let action = self.action_of(proposal).ok_or(Ineligible::ActionChanged)?;
        if !self.people.agent_may_use(&proposal.intent.agent, &proposal.intent.action) {
            let why = "The agent has been removed, or may no longer use this action";
            return Err(Ineligible::Blocked(Decision::block(why)));
        }
        Ok(action)
    }
}

/// Why the records could not be read. Whoever keeps them knows its real type.
pub type RecordsError = Box<dyn std::error::Error + Send + Sync>;

/// What policy remembers of earlier proposals.
pub trait Memory {
    fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>, RecordsError>;
    fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>, RecordsError>;
    /// How much of a budget is spent.
    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError>;
    /// The stored standing approvals that claim this likeness. None has been verified.
    fn standing(&mut self, likeness: Digest) -> Result<Vec<StoredStanding>, RecordsError>;
}

#[derive(Debug)]
pub enum Ineligible {
    ActionChanged,
    Blocked(Decision),
}
