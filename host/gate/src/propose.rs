//! What an agent can do: propose, and cancel.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::settings::AdvisorSettings;
use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::lifecycle::{self, Advice, Command, Reply, Submission};
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;

use crate::requests::Propose;
use crate::step::{Step, new_id};
use crate::watch::{Proposed, owned_by};
use crate::{Caller, Code, Gate, Refusal};

/// Who asked for what, and how a repeat of it is recognised.
struct Asked {
    caller: Caller,
    action: String,
    key: Option<String>,
    request_hash: Digest,
}

enum Submitted {
    Stored(Proposed),
    NeedsAdvice(Proposal, Box<AdvisorSettings>),
}

impl Gate {
    /// Counts one request against the agent's rate. A server calls it before it even reads the body.
    pub fn admit(&self, caller: &Caller) -> Result<(), Refusal> {
        let rate = self.snapshot().settings.gate.proposals_per_second;
        if self.rates.admit(&caller.agent, rate, Instant::now()) {
            return Ok(());
        }
        let detail = format!("the limit `proposals_per_second` of {rate} is reached; slow down");
        Err(Refusal::new(Code::RateLimited, detail).retry_after(Duration::from_secs(1)))
    }

    /// Returns the new proposal, or the earlier one that this repeats.
    pub async fn propose(self: &Arc<Self>, caller: Caller, request: Propose) -> Result<Proposed, Refusal> {
        let _room = self.backlog.try_acquire().map_err(|_| {
            let detail = "the gate is overloaded, at its `backlog` limit; nothing was stored, so try again shortly";
            Refusal::new(Code::Unavailable, detail).retry_after(Duration::from_secs(1))
        })?;
        let Propose { action, params, target, reason, evidence, session, idempotency_key } = request;
        let evidence = evidence.unwrap_or_default();
        let submission = Submission { action, params, target, reason, evidence, session, idempotency_key };
        let asked = Arc::new(Asked {
            caller,
            action: submission.action.clone(),
            key: submission.idempotency_key.clone(),
            request_hash: submission.request_hash(),
        });
        // Validation is done here, so that the one writer is not kept waiting on it.
        let mut draft = lifecycle::draft(new_id(), &asked.caller, submission, self.snapshot().rules());
        let mut advice = Advice::NotYetAsked;
        loop {
            let asked = asked.clone();
            match self.step(move |step| step.submit(&asked, draft, advice)).await? {
                Submitted::Stored(proposed) => return Ok(proposed),
                // The advisor is asked between two steps, so that no transaction waits on the network.
                Submitted::NeedsAdvice(proposal, advisor) => {
                    advice = self.consult(&advisor, &proposal).await;
                    draft = Ok(proposal);
                }
            }
        }
    }

    pub async fn cancel(self: &Arc<Self>, caller: Caller, id: String) -> Result<Proposal, Refusal> {
        self.step(move |step| {
            let proposal = owned_by(&caller, step.find(&id)?)?;
            Ok(step.apply(proposal, Command::Cancel)?.0)
        })
        .await
    }
}

impl Step<'_, '_> {
    fn submit(
        &mut self,
        asked: &Asked,
        draft: Result<Proposal, Refused>,
        advice: Advice,
    ) -> Result<Submitted, Refusal> {
        let outcome = self.decide(asked, draft, advice);
        if let Some(refusal) = outcome.as_ref().err().filter(|refusal| !refusal.is_fault()) {
            let event = Event::ProposalRefused { action: asked.action.clone(), code: refusal.code };
            let content = Content { why: Some(refusal.detail.clone()), ..Content::default() };
            self.tx.audit(Record::new(Actor::Agent(asked.caller.agent.clone()), event).with(content))?;
        }
        outcome
    }

    fn decide(
        &mut self,
        asked: &Asked,
        draft: Result<Proposal, Refused>,
        advice: Advice,
    ) -> Result<Submitted, Refusal> {
        let intent_hash = draft.as_ref().ok().map(|draft| draft.intent_hash);
        let earlier = match (&asked.key, intent_hash) {
            (Some(key), _) => self.earlier_with_key(asked, key, intent_hash)?,
            (None, Some(hash)) => self.earlier_with_intent(hash)?,
            (None, None) => None,
        };
        if let Some(earlier) = earlier {
            return Ok(self.stored(earlier));
        }
        let advisor = self.snapshot.settings.advisor.as_ref().filter(|advisor| advisor.covers(&asked.action));
        let advice = if advisor.is_some() { advice } else { Advice::NoObjection };
        Ok(match (self.apply(draft?, Command::Submit { advice })?, advisor) {
            ((draft, Reply::NeedsAdvice), Some(advisor)) => Submitted::NeedsAdvice(draft, advisor.clone().into()),
            ((proposal, _), _) => self.stored(proposal),
        })
    }

    /// It listens from within the step, so it cannot miss the ending and need not read the proposal again.
    fn stored(&self, proposal: Proposal) -> Submitted {
        Submitted::Stored(Proposed { ending: self.gate.store.changes().ending_of(&proposal.id), proposal })
    }

    fn earlier_with_key(
        &mut self,
        asked: &Asked,
        key: &str,
        intent_hash: Option<Digest>,
    ) -> Result<Option<Proposal>, Refusal> {
        let caller = &asked.caller;
        let Some(earlier) = self.tx.proposal_with_key(&caller.agent, caller.user.as_deref(), key)? else {
            return Ok(None);
        };
        if earlier.origin.request_hash != asked.request_hash && Some(earlier.origin.intent_hash) != intent_hash {
            return Err(Refusal::about(Refused::IdempotencyConflict, &earlier));
        }
        Ok(Some(earlier))
    }

    fn earlier_with_intent(&mut self, hash: Digest) -> Result<Option<Proposal>, Refusal> {
        let is_open = |proposal: &Proposal| !proposal.state.has_ended() || proposal.state == State::Unknown;
        while let Some(earlier) = self.tx.open_proposal_with_intent(hash)?.filter(is_open) {
            // One that could never be approved must not stand in the way of one that could.
            let command =
                if earlier.state == State::Pending { Command::EndIfIneligible } else { Command::MeetDeadline };
            let (earlier, _) = self.apply(earlier, command)?;
            if is_open(&earlier) {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }
}
