//! The records as a step will find them, once the steps before it have been granted.

use std::collections::{BTreeMap, BTreeSet};

use crate::authority::{Memory, NotBlocked, RecordsError, Rules};
use crate::digest::Digest;
use crate::intent::Intent;
use crate::lifecycle::{Records, StoredGrant};
use crate::pause::Pause;
use crate::policy::Amount;
use crate::proposal::Proposal;
use crate::standing::StoredStanding;
use crate::units::Timestamp;

/// What the steps that have been judged so far would take.
#[derive(Default)]
pub(super) struct EarlierSteps {
    spent: BTreeMap<Digest, i128>,
    /// By standing approval.
    uses: BTreeMap<String, u32>,
}

impl EarlierSteps {
    pub fn add(&mut self, policy: &NotBlocked) {
        for charge in policy.charges() {
            *self.spent.entry(charge.account).or_default() += charge.amount.0;
        }
        for covering in policy.coverings().iter().filter(|covering| !covering.cover.is_used) {
            *self.uses.entry(covering.cover.standing_id.clone()).or_default() += 1;
        }
    }
}

/// What the plan itself will have put in the agent's history by a step's turn. Every lookup is made at the start.
pub(super) fn labels_before<'a>(
    at: usize,
    steps: impl Iterator<Item = &'a Proposal>,
    rules: Rules,
) -> BTreeSet<String> {
    let others = steps.enumerate().filter(|(position, _)| *position != at && rules.policy.reads_history());
    let labels = others.filter_map(|(position, step)| {
        let manifest = &rules.action_of(step)?.manifest;
        (manifest.has_lookups() || (position < at && step.left_out_by().is_none())).then_some(&manifest.labels)
    });
    labels.flatten().cloned().collect()
}

pub(super) struct AfterEarlierSteps<'a> {
    pub records: &'a mut dyn Records,
    pub earlier: &'a EarlierSteps,
    pub labels: BTreeSet<String>,
}

impl Memory for AfterEarlierSteps<'_> {
    fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>, RecordsError> {
        let mut labels = self.labels.clone();
        labels.extend(self.records.labels_since(agent, since)?);
        Ok(labels.into_iter().collect())
    }

    fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>, RecordsError> {
        self.records.session_start(intent, session)
    }

    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError> {
        Ok(Amount(self.records.total(account)?.0 + self.earlier.spent.get(&account).unwrap_or(&0)))
    }

    fn standing(&mut self, likeness: Digest) -> Result<Vec<StoredStanding>, RecordsError> {
        let mut all = self.records.standing(likeness)?;
        for stored in &mut all {
            stored.uses = stored.uses.saturating_add(*self.earlier.uses.get(&stored.approval.claims.id).unwrap_or(&0));
        }
        Ok(all)
    }
}

impl Records for AfterEarlierSteps<'_> {
    fn pause_over(&mut self, intent: &Intent) -> Result<Option<Pause>, RecordsError> {
        self.records.pause_over(intent)
    }

    fn grant(&mut self, id: &str) -> Result<Option<StoredGrant>, RecordsError> {
        self.records.grant(id)
    }

    fn pending_count(&mut self, agent: &str) -> Result<usize, RecordsError> {
        self.records.pending_count(agent)
    }

    fn approved_count(&mut self, agent: &str) -> Result<usize, RecordsError> {
        self.records.approved_count(agent)
    }
}
