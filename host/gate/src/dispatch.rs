//! Handing approved proposals to executors.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::action::Action;
use actiond_core::lifecycle::{Command, Reply};
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use actiond_core::work::{Claim, Handed, Lease, Offer, Readiness, Report, Work};
use actiond_store::Queue;

use crate::step::Step;
use crate::{Gate, Refusal};

/// Bounds one transaction.
const MOST_PER_STEP: usize = 256;
/// Longer than an idle executor waits between claims.
const TIME_FOR_OTHER_GATES: Duration = Duration::from_secs(5);

impl Gate {
    /// It goes ahead of queued proposals, or else each claim would start a burst of runs after a long pause.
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
        handed.map(|taken| self.after_commit(taken?)).transpose()
    }

    /// Renews leases, and returns the grant ids of those that still hold.
    pub async fn heartbeat(self: &Arc<Self>, executor: String, held: Vec<Lease>) -> Result<Vec<String>, Refusal> {
        self.step(move |step| {
            let mut renewed = Vec::new();
            for lease in held {
                let Some(proposal) = step.tx.proposal(&lease.proposal_id)? else { continue };
                let command = Command::RenewLease { executor: executor.clone(), grant_id: lease.grant_id.clone() };
                if let (_, Reply::LeaseRenewed) = step.apply(proposal, command)? {
                    renewed.push(lease.grant_id);
                }
            }
            Ok(renewed)
        })
        .await
    }

    pub async fn report(self: &Arc<Self>, executor: String, Report { lease, run }: Report) -> Result<(), Refusal> {
        self.step(move |step| {
            let proposal = step.find(&lease.proposal_id)?;
            step.apply(proposal, Command::Report { executor, grant_id: lease.grant_id, run: run.into() }).map(drop)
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
        let mut queues = self.tx.queues()?;
        let mut work = Vec::new();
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

    /// What this gate cannot have run, it ends only if it has waited since this time. Another gate may
    /// have a different catalog, or hear from a better executor.
    fn left_by_other_gates(&self) -> Option<Timestamp> {
        self.gate.store.is_shared().then(|| self.tx.now() - TIME_FOR_OTHER_GATES)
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
        let Some(action) = self.snapshot.catalog.actions.values().find(|action| action.digest == queue.digest) else {
            let mut stale = self.tx.approved(queue, Timestamp(i64::MAX), MOST_PER_STEP)?;
            stale.retain(|proposal| self.left_by_other_gates().is_none_or(|since| proposal.updated_at <= since));
            for proposal in stale {
                self.apply(proposal, Command::EndIfIneligible)?;
                self.gate.store.changes().offer_work();
            }
            return Ok(false);
        };
        let Some(offer) = claim.offers.get(&queue.digest).filter(|offer| self.should_take(action, offer)) else {
            return Ok(false);
        };
        let running = claim.running.entry(queue.digest).or_default();
        let now = self.tx.now();
        let room = claim.per_action.saturating_sub(*running).min(claim.slots).min(share);
        let ready_by = self.left_by_other_gates().filter(|_| offer.readiness != Readiness::Ready).unwrap_or(now);
        let mut ready = self.tx.approved(queue, ready_by, room)?;
        // An edited row can be listed as approved without being so, and it would be served for ever.
        ready.retain(|proposal| proposal.state == State::Approved);
        let may_have_more = ready.len() == share;
        for proposal in ready {
            let command = Command::Claim { executor: executor.into(), is_repeatable: offer.repeatable };
            if let (_, Reply::Work(started)) = self.apply(proposal, command)? {
                work.push(*started);
                *running += 1;
                claim.slots -= 1;
                self.gate.executors.note_turn(queue);
            }
        }
        Ok(may_have_more)
    }

    /// An executor that cannot run an action is given it only when none can, so that the proposal
    /// fails at once and says why.
    fn should_take(&self, action: &Action, offer: &Offer) -> bool {
        match offer.readiness {
            _ if !offer.is_for(action) => false,
            Readiness::Ready => true,
            Readiness::Compiling => false,
            Readiness::Refused(_) => matches!(self.gate.executors.readiness(action), Readiness::Refused(_)),
        }
    }
}
