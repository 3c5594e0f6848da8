//! Handing approved proposals to executors.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::digest::Digest;
use actiond_core::grant::GrantError;
use actiond_core::outcome::{Attempt, ErrorCode, Failure};
use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;
use actiond_core::work::{Claim, Handed, Lease, Offer, Readiness, Work};
use actiond_store::Queue;
use actiond_store::audit::Event;

use super::standing::Sound;
use super::{GATE, Step};
use crate::{Gate, Refusal};

/// Bounds one transaction.
const MOST_PER_STEP: usize = 256;
/// Longer than an idle executor waits between claims.
const TIME_FOR_OTHER_GATES: Duration = Duration::from_secs(5);

pub(super) fn actor(executor: &str) -> String {
    format!("executor:{executor}")
}

impl Gate {
    /// Ahead of queued proposals, or each claim would start a burst of runs after a long pause.
    pub(crate) async fn claim(self: &Arc<Self>, executor: String, claim: Claim) -> Result<Vec<Work>, Refusal> {
        self.urgent_step(move |step| step.claim(&executor, claim)).await
    }

    /// Claims in the commit that next approves something, unless `give_up` comes first.
    pub(crate) async fn claim_new_work(
        self: &Arc<Self>,
        executor: String,
        claim: Claim,
        give_up: impl Future<Output = ()>,
    ) -> Result<Option<Handed>, Refusal> {
        let gate = self.clone();
        let hand = move |step: &mut Step| Ok(Handed { work: step.claim(&executor, claim)?, since: step.tx.begun() });
        let handed = self.store.write_with_new_work(move |tx| gate.take_step(tx, hand), give_up).await;
        handed.map(Result::flatten).transpose()
    }

    pub(crate) async fn heartbeat(
        self: &Arc<Self>,
        executor: String,
        held: Vec<Lease>,
    ) -> Result<Vec<String>, Refusal> {
        self.step(move |step| {
            let (mut renewed, until) = (Vec::new(), step.lease_end());
            for lease in held {
                let Some(mut proposal) = step.tx.proposal(&lease.proposal_id)? else { continue };
                let holds = |attempt: &Attempt| attempt.grant_id == lease.grant_id && attempt.executor == executor;
                if proposal.state == State::Running && proposal.attempts.last().is_some_and(holds) {
                    // Never earlier: the executor still counts on the length that it was first given.
                    let until = proposal.due_at.map_or(until, |due| due.max(until));
                    step.tx.renew_lease(&mut proposal, until)?;
                    renewed.push(lease.grant_id);
                }
            }
            Ok(renewed)
        })
        .await
    }
}

impl Step<'_, '_> {
    fn claim(&mut self, executor: &str, mut claim: Claim) -> Result<Vec<Work>, Refusal> {
        // The key may have been replaced while the claim waited, and the executor would refuse its grants.
        if !claim.keys.contains(&self.gate.key.id()) {
            return Ok(Vec::new());
        }
        let (mut queues, mut work) = (self.tx.queues()?, Vec::new());
        // Queues take turns, so that neither a noisy agent nor a slow upstream starves the rest.
        self.gate.executors.put_in_turn(&mut queues);
        while !queues.is_empty() && claim.slots > 0 {
            let share = (claim.slots.min(claim.per_action) / queues.len()).max(1);
            for queue in std::mem::take(&mut queues) {
                if self.serve(&queue, share, executor, &mut claim, &mut work)? {
                    queues.push(queue);
                }
            }
        }
        Ok(work)
    }

    fn lease_end(&self) -> Timestamp {
        self.now() + self.snapshot.settings.gate.lease.0
    }

    /// What this gate cannot have run, it ends only if it has waited since this time. Another gate may
    /// have a different catalog, or hear from a better executor.
    fn left_by_other_gates(&self) -> Option<Timestamp> {
        self.gate.store.is_shared().then(|| self.now() - TIME_FOR_OTHER_GATES)
    }

    /// Starts up to `share` of a queue's proposals, and says whether it may have more to give.
    fn serve(
        &mut self,
        queue: &Queue,
        share: usize,
        executor: &str,
        claim: &mut Claim,
        work: &mut Vec<Work>,
    ) -> Result<bool, Refusal> {
        // No executor will offer an action that has changed, so its proposals are ended here.
        if !self.snapshot.catalog.actions.values().any(|action| action.digest == queue.digest) {
            let mut stale = self.tx.approved(queue, Timestamp(i64::MAX), MOST_PER_STEP)?;
            stale.retain(|proposal| self.left_by_other_gates().is_none_or(|since| proposal.updated_at <= since));
            for mut proposal in stale {
                self.uphold(&mut proposal)?;
                self.gate.store.changes().offer_work();
            }
            return Ok(false);
        }
        let Some(offer) = claim.offers.get(&queue.digest).filter(|offer| self.should_take(queue.digest, offer)) else {
            return Ok(false);
        };
        let running = claim.running.entry(queue.digest).or_default();
        let (now, room) = (self.now(), claim.per_action.saturating_sub(*running).min(claim.slots).min(share));
        let ready_by = self.left_by_other_gates().filter(|_| offer.readiness != Readiness::Ready).unwrap_or(now);
        let mut ready = self.tx.approved(queue, ready_by, room)?;
        for proposal in &mut ready {
            if let Some(started) = self.start(proposal, executor, offer)? {
                work.push(started);
                (*running, claim.slots) = (*running + 1, claim.slots - 1);
                self.gate.executors.note_turn(queue);
            }
        }
        Ok(ready.len() == share)
    }

    /// An executor that cannot run an action is given it only when none can, so that the proposal
    /// fails at once and says why.
    fn should_take(&self, digest: Digest, offer: &Offer) -> bool {
        match offer.readiness {
            Readiness::Ready => true,
            Readiness::Compiling => false,
            Readiness::Refused(_) => matches!(self.gate.executors.readiness(digest), Readiness::Refused(_)),
        }
    }

    fn start(&mut self, proposal: &mut Proposal, executor: &str, offer: &Offer) -> Result<Option<Work>, Refusal> {
        let Some(Sound { action, .. }) = self.uphold(proposal)? else { return Ok(None) };
        if let Some(pause) = self.paused(proposal)? {
            return self.block(proposal, pause).map(|()| None);
        }
        let repeatable = action.is_repeatable() && offer.repeatable;
        if !repeatable && proposal.writes().may_have_happened() {
            return self.call_off(proposal, State::Unknown, Event::new("retry_refused", GATE)).map(|()| None);
        }
        let grant_id = proposal.grant.as_ref().map(|grant| grant.id.clone()).unwrap_or_default();
        // The spend commits before the handler starts: a crash may lose a run, but cannot repeat it.
        let grant = match self.tx.spend_grant(&grant_id)? {
            Ok(grant) => grant,
            Err(error) => return self.refuse_grant(proposal, error).map(|()| None),
        };
        proposal.attempts.push(Attempt {
            grant_id: grant_id.clone(),
            executor: executor.into(),
            started_at: self.now(),
            ended_at: None,
            component: None,
            could_write: action.can_write(),
            repeatable,
            lost: false,
            exhausted: false,
            calls: Vec::new(),
            logs: String::new(),
            error: None,
        });
        proposal.due_at = Some(self.lease_end());
        let event =
            Event::new("claimed", actor(executor)).fact("grant", &grant_id).fact("attempt", proposal.attempts.len());
        let waited = proposal.grant.as_ref().map(|grant| self.now().since(grant.not_before).as_millis() as u64);
        self.advance(proposal, State::Running, event.fact("waited_ms", waited))?;
        Ok(Some(Work {
            lease: Lease { proposal_id: proposal.id.clone(), grant_id },
            lease_ms: self.snapshot.settings.gate.lease.0.as_millis() as u64,
            grant,
            intent: proposal.intent.clone(),
        }))
    }

    /// Deals with an approved proposal whose grant cannot be spent.
    pub(super) fn refuse_grant(&mut self, proposal: &mut Proposal, error: GrantError) -> Result<(), Refusal> {
        let event = Event::new("grant_refused", GATE).fact("reason", error.reason());
        let by_people = proposal.grant.as_ref().is_some_and(|grant| grant.by_people);
        if error == GrantError::Expired && by_people && !proposal.writes().may_have_happened() {
            // The approval was for then. People are asked again, rather than it running long after.
            proposal.grant.iter_mut().for_each(|grant| grant.lapsed = true);
            proposal.due_at = Some(self.now() + self.snapshot.settings.gate.approval_ttl.0);
            return self.advance(proposal, State::Pending, event);
        }
        proposal.error = Some(match error {
            GrantError::Expired => {
                Failure::new(ErrorCode::GrantExpired, "no executor took it before its grant expired")
            }
            _ => error.into(),
        });
        // A grant that was spent has had a run, whatever the record says.
        self.call_off(proposal, if error == GrantError::Replayed { State::Unknown } else { State::Expired }, event)
    }
}
