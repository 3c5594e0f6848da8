//! The store's side of the lifecycle: it answers the lifecycle's questions, and stores its transitions.

use actiond_core::authority::{Memory, RecordsError};
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::lifecycle::{Effect, Records, StoredGrant, Transition};
use actiond_core::pause::Pause;
use actiond_core::policy::{Amount, Breaker};
use actiond_core::units::Timestamp;

use crate::{Reader, Result, Tx};

impl Tx<'_> {
    /// The only way in which a proposal is stored or changed, so that no change goes without its records.
    pub fn store_transition(&mut self, transition: &mut Transition, breaker: Option<Breaker>) -> Result<()> {
        let proposal = &transition.proposal;
        let agent = &proposal.intent.agent;
        for record in transition.records.drain(..) {
            self.audit(record)?;
        }
        for effect in &transition.effects {
            match effect {
                Effect::Insert => self.insert(proposal)?,
                Effect::Update => self.update(proposal)?,
                Effect::IssueGrant(grant) => self.insert_grant(grant)?,
                Effect::SpendGrant(id) => self.spend_grant(id)?,
                Effect::Reserve(charges) => {
                    for charge in charges {
                        self.charge(&proposal.id, charge.account, charge.amount, self.now() + charge.window)?;
                    }
                }
                Effect::ReleaseCharges => self.release_charges(&proposal.id)?,
                Effect::NoteLabels(labels) => self.note_labels(agent, labels)?,
                Effect::NoteSession(session) => self.note_session(&proposal.intent, session)?,
                Effect::CountRefusal => {
                    if let Some(breaker) = breaker {
                        self.count_refusal(proposal, breaker)?;
                    }
                }
                Effect::EndRunOfRefusals => self.end_run_of_refusals(agent)?,
            }
        }
        Ok(())
    }
}

impl Memory for Reader<'_> {
    fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>, RecordsError> {
        Ok(Reader::labels_since(self, agent, since)?)
    }

    fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>, RecordsError> {
        Ok(Reader::session_start(self, intent, session)?)
    }

    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError> {
        Ok(Reader::total(self, account)?)
    }
}

impl Memory for Tx<'_> {
    fn labels_since(&mut self, agent: &str, since: Timestamp) -> Result<Vec<String>, RecordsError> {
        Ok(Reader::labels_since(self, agent, since)?)
    }

    fn session_start(&mut self, intent: &Intent, session: &str) -> Result<Option<Timestamp>, RecordsError> {
        Ok(Reader::session_start(self, intent, session)?)
    }

    fn total(&mut self, account: Digest) -> Result<Amount, RecordsError> {
        self.lapse_charges()?;
        Ok(Reader::total(self, account)?)
    }
}

impl Records for Tx<'_> {
    fn pause_over(&mut self, intent: &Intent) -> Result<Option<Pause>, RecordsError> {
        Ok(Tx::pause_over(self, intent)?)
    }

    fn grant(&mut self, id: &str) -> Result<Option<StoredGrant>, RecordsError> {
        Ok(self.stored_grant(id)?)
    }

    fn pending_count(&mut self, agent: &str) -> Result<usize, RecordsError> {
        Ok(Tx::pending_count(self, agent)?)
    }

    fn approved_count(&mut self, agent: &str) -> Result<usize, RecordsError> {
        Ok(Tx::approved_count(self, agent)?)
    }
}
