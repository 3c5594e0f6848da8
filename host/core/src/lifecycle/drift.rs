//! What follows when an executor finds that the facts are no longer those that were granted.

use serde_json::{Map, Value};

use super::attempts::Ending;
use super::command::{Advice, Effect, Reply};
use super::step::{Step, Stepped};
use crate::audit::{Actor, Event, Record};
use crate::authority::{Authorization, Eligibility, NotBlocked};
use crate::outcome::{ErrorCode, Failure};
use crate::policy::{DecisionKind, Evaluation};
use crate::proposal::State;

/// A target that never holds still must not keep a proposal going for ever.
const MOST_UNATTENDED_ROUNDS: u32 = 3;

impl Step<'_> {
    /// For a running proposal whose last attempt read these facts, and so wrote nothing.
    pub fn judge_again(&mut self, ending: Ending, values: Map<String, Value>, advice: Advice) -> Stepped {
        // A new grant may follow with nobody asked, so the intent must be the one that the last was signed for.
        let is_genuine = self.verify_last_grant()?.is_ok_and(|grant| {
            let claims = grant.claims();
            claims.intent_hash == self.proposal.intent.hash() && !claims.earlier_writes().any_may_have_happened()
        });
        let is_untouched = is_genuine && !self.proposal.writes().may_have_happened();
        let Some(action) = self.action_with_lookups().filter(|_| is_untouched) else { return self.settle(ending) };
        let was_foreseen_at = self.proposal.place_in_foresight();
        let were_seen = self.proposal.grant.as_ref().is_some_and(|grant| grant.by_people);
        if !self.proposal.take_facts(&action, (values, self.context.now), were_seen, self.context.key) {
            return self.settle(ending);
        }
        let verdict = self.judge_new_facts(&action)?;
        if self.proposal.was_released_by_people() {
            self.record_change(ending.record());
            return self.follow_plan(verdict, was_foreseen_at).map(|()| Reply::Done);
        }
        let expiry = self.grant_expiry();
        let allowed = verdict.as_ref().ok().and_then(|it| Authorization::by_policy(&self.proposal, it, expiry));
        if allowed.is_some() && matches!(advice, Advice::NotYetAsked) {
            return Ok(Reply::NeedsAdvice);
        }
        self.record_change(ending.record());
        self.proposal.grant.iter_mut().for_each(|grant| grant.lapsed = true);
        match (verdict, allowed, advice) {
            (Err(ineligible), ..) => {
                self.record(self.facts_changed(None));
                self.end_as(ineligible)?;
            }
            (Ok(policy), None, _) => self.ask_again(policy.evaluation().clone(), &policy)?,
            (Ok(policy), Some(_), Advice::Escalate { reason, words }) => {
                self.proposal.advice = Some(words);
                self.ask_again(Evaluation::plain(DecisionKind::Escalate, None, reason.into()), &policy)?;
            }
            (Ok(policy), Some(authorization), _) => self.run_again(authorization, &policy)?,
        }
        Ok(Reply::Done)
    }

    /// For a step that people approved. Its facts may only move on through those that they were shown.
    fn follow_plan(&mut self, verdict: Eligibility, was_foreseen_at: Option<usize>) -> Stepped<()> {
        self.proposal.grant.iter_mut().for_each(|grant| grant.lapsed = true);
        let policy = match verdict {
            Ok(policy) => policy,
            Err(ineligible) => {
                self.record(self.facts_changed(None));
                return self.end_as(ineligible);
            }
        };
        let key = self.context.key.verifying_key();
        let approved =
            Authorization::by_approvals(&self.proposal, &policy, self.context.rules, &key, self.grant_expiry());
        let Some((authorization, _)) = approved.filter(|_| self.proposal.place_in_foresight() > was_foreseen_at) else {
            self.follow_new_facts(&policy);
            return self.hold_again(self.facts_changed(None));
        };
        // People were shown this change, so it is no news to them.
        self.proposal
            .facts
            .iter_mut()
            .filter_map(|facts| facts.drift.as_mut())
            .for_each(|drift| drift.previous.clear());
        self.effects.push(Effect::ReleaseCharges);
        let grant = self.issue_first(authorization, &policy, true);
        let event = Event::FactsForeseen { facts_hash: self.proposal.facts_hash(), grant };
        self.advance(State::Approved, Record::new(Actor::Gate, event).with(self.proposal.facts_content()))
    }

    fn ask_again(&mut self, evaluation: Evaluation, policy: &NotBlocked) -> Stepped<()> {
        self.hold_for_people(evaluation, policy);
        self.advance(State::Pending, self.facts_changed(None))
    }

    fn run_again(&mut self, authorization: Authorization, policy: &NotBlocked) -> Stepped<()> {
        let drift = self.proposal.facts.as_ref().and_then(|facts| facts.drift.as_ref());
        if drift.is_some_and(|drift| drift.unattended >= MOST_UNATTENDED_ROUNDS) {
            let why = format!("the target changed {MOST_UNATTENDED_ROUNDS} times before the action could run");
            self.proposal.error = Some(Failure::new(ErrorCode::FactsChanged, why));
            return self.advance(State::Failed, self.facts_changed(None));
        }
        self.proposal.decision = policy.evaluation().decision.clone();
        self.proposal.escalations.clear();
        // Its share of each budget is reserved afresh, since a fact can change that.
        self.effects.push(Effect::ReleaseCharges);
        let grant = self.issue_first(authorization, policy, false);
        self.advance(State::Approved, self.facts_changed(Some(grant)))
    }

    fn facts_changed(&self, grant: Option<String>) -> Record {
        let rule = self.proposal.decision.rule.clone();
        let event = Event::FactsChanged { facts_hash: self.proposal.facts_hash(), rule, grant };
        Record::new(Actor::Gate, event).with(self.proposal.facts_content())
    }
}
