//! What an agent can do: submit a draft, and cancel.

use super::command::{Advice, Effect, Reply};
use super::step::{Step, Stepped, why};
use crate::audit::{Actor, Content, Event, Record};
use crate::authority::{Authorization, Eligibility, NotBlocked};
use crate::policy::{DecisionKind, Evaluation};
use crate::proposal::State;
use crate::refusal::Refused;
use crate::scope::Permit;

impl Step<'_> {
    pub fn submit(&mut self, advice: Advice) -> Stepped {
        self.proposal.created_at = self.context.now;
        self.proposal.updated_at = self.context.now;
        if let Some(pause) = self.paused()? {
            self.proposal.decision = pause;
            return Ok(self.insert());
        }
        let policy = match self.eligibility()? {
            Eligibility::NotBlocked(policy) => policy,
            ineligible => {
                if let Eligibility::Blocked(decision) = ineligible {
                    self.proposal.first_decision = Some(decision.clone());
                    self.proposal.decision = decision;
                }
                self.effects.push(Effect::CountRefusal);
                return Ok(self.insert());
            }
        };
        self.proposal.first_decision = Some(policy.evaluation().decision.clone());
        match (Authorization::by_policy(&self.proposal, &policy, self.grant_expiry()), advice) {
            (Some(_), Advice::NotYetAsked) => return Ok(Reply::NeedsAdvice),
            (Some(authorization), Advice::NoObjection) => self.allow(authorization, &policy)?,
            (Some(_), Advice::Escalate { reason, words }) => {
                self.proposal.advice = Some(words);
                self.escalate(Evaluation::plain(DecisionKind::Escalate, None, reason.into()), &policy)?;
            }
            (None, _) => self.escalate(policy.evaluation().clone(), &policy)?,
        }
        Ok(self.insert())
    }

    fn allow(&mut self, authorization: Authorization, policy: &NotBlocked) -> Stepped<()> {
        let most = self.context.rules.limits.queued_per_agent;
        if self.context.records.approved_count(&self.proposal.intent.agent)? >= most {
            return Err(Refused::TooManyQueued(most).into());
        }
        self.proposal.decision = policy.evaluation().decision.clone();
        self.issue_first(authorization, policy, false);
        self.proposal.state = State::Approved;
        Ok(())
    }

    fn escalate(&mut self, evaluation: Evaluation, policy: &NotBlocked) -> Stepped<()> {
        let limits = self.context.rules.limits;
        let proposal = &mut self.proposal;
        if self.context.records.pending_count(&proposal.intent.agent)? >= limits.pending_per_agent {
            return Err(Refused::TooManyPending(limits.pending_per_agent).into());
        }
        proposal.decision = evaluation.decision;
        proposal.escalations = evaluation.escalations;
        let permits =
            proposal.unmasked_intent(self.context.key).map(|it| Permit::of_intent(policy.action(), &it, &proposal.id));
        proposal.permits = permits.unwrap_or_default();
        proposal.due_at = Some(self.context.now + limits.approval_ttl);
        proposal.state = State::Pending;
        Ok(())
    }

    fn insert(&mut self) -> Reply {
        if self.proposal.state == State::Blocked {
            self.proposal.drop_large_parts();
            self.proposal.sealed = None;
        }
        let proposal = &self.proposal;
        let event = Event::Proposed {
            action: proposal.intent.action.clone(),
            user: proposal.intent.user.clone(),
            intent_hash: proposal.intent_hash,
            action_digest: proposal.action_digest(),
            decision: proposal.decision.outcome,
            rule: proposal.decision.rule.clone(),
            grant: proposal.grant.as_ref().map(|grant| grant.id.clone()),
        };
        let content = Content {
            summary: Some(proposal.summary.clone()),
            target: Some(proposal.intent.target.clone()),
            params: Some(proposal.intent.params.clone()),
            reason: proposal.origin.reason.clone(),
            evidence: Some(proposal.origin.evidence.clone()),
            advice: proposal.advice.clone(),
            ..Content::default()
        };
        self.effects.extend(proposal.origin.session.clone().map(Effect::NoteSession));
        self.effects.push(Effect::Insert);
        self.record(Record::new(self.agent(), event).with(content));
        Reply::Done
    }

    pub fn cancel(&mut self) -> Stepped {
        self.meet_deadline()?;
        let refused = match self.proposal.state {
            State::Cancelled => return Ok(Reply::Done),
            State::Pending | State::Approved if !self.proposal.writes().may_have_happened() => {
                self.advance(State::Cancelled, Record::new(self.agent(), Event::Cancelled))?;
                return Ok(Reply::Done);
            }
            state if state.has_ended() => Refused::HasEnded(state),
            _ => Refused::HasBegun,
        };
        let event = Event::CancelRefused { proposal: self.proposal.id.clone(), code: refused.code() };
        self.records.push(Record::new(self.agent(), event).with(why(&refused)));
        Err(refused.into())
    }

    fn agent(&self) -> Actor {
        Actor::Agent(self.proposal.intent.agent.clone())
    }
}
