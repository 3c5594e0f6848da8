//! Deciding a plan that is still a draft.

use super::{PlanReply, Run};
use crate::audit::{Content, Event, PlanMark, Record};
use crate::authority::{Authorization, Ineligible, LookupPermission, NotBlocked};
use crate::lifecycle::step::{Step, Stepped, Stop};
use crate::lifecycle::{Advice, Effect};
use crate::lookup::Reading;
use crate::policy::{Decision, DecisionKind, Evaluation};
use crate::proposal::State;
use crate::refusal::Refused;

/// A lookup's grant is short-lived, so no more are signed at once than can be made side by side.
const LOOKUPS_AT_ONCE: usize = 8;

/// How far a step has got before policy judges it in full.
enum Readiness {
    Ready,
    NeedsFacts(Box<LookupPermission>),
    Paused(Decision),
    Ineligible(Ineligible),
}

impl Step<'_> {
    fn get_ready(&mut self, reading: Option<Reading>) -> Stepped<Readiness> {
        if let Some(pause) = self.paused()? {
            return Ok(Readiness::Paused(pause));
        }
        let action = self.action_with_lookups();
        if let Some((action, found)) = action.as_ref().zip(reading.and_then(|it| it.facts_for(&self.proposal))) {
            return self.take_first_facts(action, found).map(|()| Readiness::Ready);
        }
        // A step with no lookups is asked about too, so that nothing is read for a plan that it would block.
        Ok(match self.permission_to_look_up()? {
            Ok(permission) if action.is_some() => Readiness::NeedsFacts(permission.into()),
            Ok(_) => Readiness::Ready,
            Err(ineligible) => Readiness::Ineligible(ineligible),
        })
    }
}

impl Run<'_> {
    pub(super) fn submit(&mut self, advice: Vec<Advice>, readings: Vec<Option<Reading>>) -> Stepped<PlanReply> {
        self.plan.created_at = self.context.now;
        for step in &mut self.steps {
            step.proposal.created_at = self.context.now;
            step.proposal.updated_at = self.context.now;
        }
        let were_read: Vec<_> = readings.iter().map(Option::is_some).collect();
        let outcome = self.decide(advice, readings);
        // Even a refusal tells the agent something of what was read.
        if !matches!(outcome, Ok(PlanReply::NeedsAdvice(_) | PlanReply::NeedsFacts(_))) {
            for (step, _) in self.steps.iter_mut().zip(were_read).filter(|(_, was_read)| *was_read) {
                step.effects.extend(step.proposal.action.as_ref().map(|it| Effect::NoteLookup(it.labels.clone())));
            }
        }
        if let Ok(PlanReply::Done) = outcome {
            self.record_proposal();
        }
        outcome
    }

    fn decide(&mut self, advice: Vec<Advice>, readings: Vec<Option<Reading>>) -> Stepped<PlanReply> {
        let mut lookups = Vec::new();
        for (at, reading) in readings.into_iter().enumerate() {
            let readiness = self.on(at, |step| step.get_ready(reading)).map_err(|stop| match stop {
                Stop::Refused(refused) => refused.at_step(at).into(),
                error @ Stop::Error(_) => error,
            });
            match readiness? {
                Readiness::Ready => {}
                Readiness::NeedsFacts(permission) => lookups.push((at, permission)),
                Readiness::Paused(pause) => return self.block_at(at, |step| step.insert_paused(pause)),
                Readiness::Ineligible(ineligible) => return self.block_at(at, |step| step.insert_blocked(ineligible)),
            }
        }
        if !lookups.is_empty() {
            let first = lookups.into_iter().take(LOOKUPS_AT_ONCE);
            let sign = |(at, permission): (_, Box<_>)| {
                (at, self.context.key.issue_lookup(*permission, (self.context.new_id)()))
            };
            return Ok(PlanReply::NeedsFacts(first.map(sign).collect()));
        }
        let verdicts = match self.judge(&Vec::from_iter(0..self.steps.len()))? {
            Ok(verdicts) => verdicts,
            Err((at, ineligible)) => return self.block_at(at, |step| step.insert_blocked(ineligible)),
        };
        for (step, policy) in self.steps.iter_mut().zip(&verdicts) {
            step.proposal.first_decision = Some(policy.own_decision().clone());
        }
        let expiry = self.context.now + self.context.rules.limits.grant_ttl;
        let allowed: Vec<_> =
            self.proposals().zip(&verdicts).map(|(step, it)| Authorization::by_policy(step, it, expiry)).collect();
        // The advisor is asked only about what policy would allow.
        let advice: Vec<_> = advice
            .into_iter()
            .zip(&allowed)
            .map(|(advice, it)| if it.is_some() { advice } else { Advice::NoObjection })
            .collect();
        let unasked: Vec<_> = (0..advice.len()).filter(|at| matches!(advice[*at], Advice::NotYetAsked)).collect();
        if !unasked.is_empty() {
            return Ok(PlanReply::NeedsAdvice(unasked));
        }
        let has_no_objection = advice.iter().all(|advice| matches!(advice, Advice::NoObjection));
        match allowed.into_iter().collect::<Option<Vec<_>>>().filter(|_| has_no_objection) {
            Some(authorizations) => self.allow(authorizations, &verdicts)?,
            None => self.escalate(advice, &verdicts)?,
        }
        Ok(PlanReply::Done)
    }

    fn block_at<T>(&mut self, blocked: usize, insert: impl FnOnce(&mut Step) -> T) -> Stepped<PlanReply> {
        self.on(blocked, |step| Ok(insert(step)))?;
        for at in (0..self.steps.len()).filter(|at| *at != blocked) {
            self.on(at, |step| {
                step.insert_cancelled(blocked);
                Ok(())
            })?;
        }
        self.plan.hash = self.plan.hash_of(self.proposals());
        self.plan.ended_as = Some(State::Blocked);
        Ok(PlanReply::Done)
    }

    fn allow(&mut self, authorizations: Vec<Authorization>, verdicts: &[NotBlocked]) -> Stepped<()> {
        let most = self.context.rules.limits.queued_per_agent;
        if self.context.records[0].approved_count(&self.plan.agent)? + self.steps.len() > most {
            return Err(Refused::TooManyQueued(most).into());
        }
        for (at, (authorization, policy)) in authorizations.into_iter().zip(verdicts).enumerate() {
            self.on(at, |step| {
                step.proposal.decision = policy.evaluation().decision.clone();
                step.release(authorization, policy, false, at == 0);
                step.proposal.state = State::Approved;
                Ok(step.insert())
            })?;
        }
        self.plan.hash = self.plan.hash_of(self.proposals());
        self.plan.is_released = true;
        Ok(())
    }

    fn escalate(&mut self, advice: Vec<Advice>, verdicts: &[NotBlocked]) -> Stepped<()> {
        let most = self.context.rules.limits.pending_per_agent;
        if self.context.records[0].pending_count(&self.plan.agent)? + self.steps.len() > most {
            return Err(Refused::TooManyPending(most).into());
        }
        for (at, (advice, policy)) in advice.into_iter().zip(verdicts).enumerate() {
            self.on(at, |step| {
                let mut evaluation = policy.evaluation().clone();
                if let Advice::Escalate { reason, words } = advice {
                    step.proposal.advice = Some(words);
                    evaluation = Evaluation::plain(DecisionKind::Escalate, None, reason.into());
                }
                step.hold_for_people(evaluation, policy);
                step.proposal.state = State::Pending;
                Ok(step.insert())
            })?;
        }
        self.put_to_people()
    }

    fn record_proposal(&mut self) {
        let mark = PlanMark { steps: Some(self.plan.steps.clone()), ..self.mark() };
        let title = self.proposals().find_map(|step| Some(step.plan.as_ref()?.title.clone()));
        self.records.push(
            Record::new(self.agent(), Event::PlanProposed(mark)).with(Content { summary: title, ..Content::default() }),
        );
    }
}
