//! What an agent can do: submit a draft, and cancel.

use super::command::{Advice, Effect, Reply};
use super::reading::Found;
use super::step::{Step, Stepped, why};
use crate::action::Action;
use crate::audit::{Actor, Content, Event, Record};
use crate::authority::{Authorization, Ineligible, NotBlocked};
use crate::lookup::Reading;
use crate::policy::{Decision, DecisionKind, Evaluation, RefusalKind};
use crate::proposal::State;
use crate::refusal::Refused;

impl Step<'_> {
    pub fn submit(&mut self, advice: Advice, reading: Option<Reading>) -> Stepped {
        self.proposal.created_at = self.context.now;
        self.proposal.updated_at = self.context.now;
        if let Some(pause) = self.paused()? {
            return Ok(self.insert_paused(pause));
        }
        let Some(action) = self.action_with_lookups() else { return self.decide(advice) };
        let Some(found) = reading.and_then(|reading| reading.facts_for(&self.proposal)) else {
            return Ok(match self.permission_to_look_up()? {
                Ok(permission) => self.ask_for_facts(permission),
                Err(ineligible) => self.insert_blocked(ineligible),
            });
        };
        let outcome = self.take_first_facts(&action, found).and_then(|()| self.decide(advice));
        // Even a refusal tells the agent something of what was read.
        if !matches!(outcome, Ok(Reply::NeedsAdvice)) {
            self.effects.push(Effect::NoteLookup(action.manifest.labels.clone()));
        }
        outcome
    }

    pub fn take_first_facts(&mut self, action: &Action, found: Result<Found, Refused>) -> Stepped<()> {
        if matches!(&found, Err(Refused::LookupFailed(failure)) if failure.depends_on_values) {
            self.count_refusal(RefusalKind::Blocked);
        }
        self.proposal.take_facts(action, found?, false, self.context.key);
        if let Err(errors) = self.proposal.check_against_facts(action, self.context.key) {
            // Otherwise an agent could find a fact out by trying one value after another.
            self.count_refusal(RefusalKind::Blocked);
            return Err(Refused::InvalidParams(errors).into());
        }
        let rules = self.context.rules;
        if let Some(facts) = self.proposal.facts.as_mut().filter(|_| rules.policy.reads_history()) {
            let since = self.context.now - rules.limits.history_window;
            let earlier = self.context.records.labels_since(&self.proposal.intent.agent, since)?;
            facts.own_labels = action.manifest.labels.iter().filter(|it| !earlier.contains(it)).cloned().collect();
        }
        Ok(())
    }

    pub fn insert_paused(&mut self, pause: Decision) -> Reply {
        self.proposal.decision = pause;
        self.insert()
    }

    pub fn insert_blocked(&mut self, ineligible: Ineligible) -> Reply {
        if let Ineligible::Blocked(decision) = ineligible {
            self.proposal.first_decision = Some(decision.clone());
            self.proposal.decision = decision;
        }
        self.count_refusal(self.context.rules.policy.kind_of_block(&self.proposal.decision));
        self.insert()
    }

    fn decide(&mut self, advice: Advice) -> Stepped {
        let policy = match self.eligibility()? {
            Ok(policy) => policy,
            Err(ineligible) => return Ok(self.insert_blocked(ineligible)),
        };
        self.proposal.first_decision = Some(policy.own_decision().clone());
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
        let most = self.context.rules.limits.pending_per_agent;
        if self.context.records.pending_count(&self.proposal.intent.agent)? >= most {
            return Err(Refused::TooManyPending(most).into());
        }
        self.hold_for_people(evaluation, policy);
        self.proposal.state = State::Pending;
        Ok(())
    }

    pub fn insert(&mut self) -> Reply {
        if self.proposal.state.has_ended() {
            self.proposal.drop_large_parts();
            self.proposal.erase_sealed_values();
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
            facts_hash: proposal.facts_hash(),
            plan: proposal.plan.as_ref().map(|plan| plan.id.clone()),
            undoes: proposal.origin.undoes.as_ref().map(|undoes| undoes.proposal_id.clone()),
        };
        let content = Content {
            summary: Some(proposal.summary.clone()),
            target: Some(proposal.intent.target.clone()),
            params: Some(proposal.intent.params.clone()),
            reason: proposal.origin.reason.clone(),
            evidence: Some(proposal.origin.evidence.clone()),
            advice: proposal.advice.clone(),
            ..proposal.facts_content()
        };
        self.effects.extend(proposal.origin.session.clone().map(Effect::NoteSession));
        self.effects.push(Effect::Insert);
        self.record(Record::new(self.agent(), event).with(content));
        Reply::Done
    }

    pub fn cancel(&mut self) -> Stepped {
        self.meet_deadline()?;
        let refused = match self.proposal.state {
            _ if let Err(refused) = self.proposal.check_stands_alone() => refused,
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
