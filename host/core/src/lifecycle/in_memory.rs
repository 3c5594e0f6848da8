//! Records for trying the lifecycle out with no store. They hold grants, standing approvals and a pause, and no history.

use std::collections::BTreeMap;

use super::command::{Effect, Records, StoredGrant, Transition};
use crate::authority::{Memory, RecordsError};
use crate::digest::Digest;
use crate::intent::Intent;
use crate::pause::Pause;
use crate::policy::Amount;
use crate::standing::StoredStanding;
use crate::units::Timestamp;

#[derive(Clone, Default)]
pub struct InMemoryRecords {
    pub grants: BTreeMap<String, StoredGrant>,
    /// It covers every proposal.
    pub pause: Option<Pause>,
    pub standing: Vec<StoredStanding>,
}

impl InMemoryRecords {
    pub fn store(&mut self, transition: &Transition) {
        for effect in &transition.effects {
            match effect {
                Effect::IssueGrant(grant) => {
                    let stored =
                        StoredGrant { token: grant.token.clone(), expires_at: grant.expires_at, is_spent: false };
                    self.grants.insert(grant.id.clone(), stored);
                }
                Effect::SpendGrant(id) => _ = self.grants.entry(id.clone()).and_modify(|grant| grant.is_spent = true),
                Effect::GiveStanding(approval) => {
                    self.standing.push(StoredStanding { approval: *approval.clone(), uses: 0, ended: None })
                }
                Effect::UseStanding { id, .. } => {
                    self.standing.iter_mut().filter(|it| it.approval.claims.id == *id).for_each(|it| it.uses += 1)
                }
                _ => {}
            }
        }
    }
}

impl Memory for InMemoryRecords {
    fn labels_since(&mut self, _: &str, _: Timestamp) -> Result<Vec<String>, RecordsError> {
        Ok(Vec::new())
    }

    fn session_start(&mut self, _: &Intent, _: &str) -> Result<Option<Timestamp>, RecordsError> {
        Ok(None)
    }

    fn total(&mut self, _: Digest) -> Result<Amount, RecordsError> {
        Ok(Amount::default())
    }

    fn standing(&mut self, _: Digest) -> Result<Vec<StoredStanding>, RecordsError> {
        Ok(self.standing.clone())
    }
}

impl Records for InMemoryRecords {
    fn pause_over(&mut self, _: &Intent) -> Result<Option<Pause>, RecordsError> {
        Ok(self.pause.clone())
    }

    fn grant(&mut self, id: &str) -> Result<Option<StoredGrant>, RecordsError> {
        Ok(self.grants.get(id).cloned())
    }

    fn pending_count(&mut self, _: &str) -> Result<usize, RecordsError> {
        Ok(0)
    }

    fn approved_count(&mut self, _: &str) -> Result<usize, RecordsError> {
        Ok(0)
    }
}
