//! What a person can do to a plan: approve it, with or without some of its steps, or deny it.

use super::{PlanReply, Run};
use crate::audit::{Actor, Event, Record};
use crate::authority::{Authorization, NotBlocked, Progress};
use crate::digest::Digest;
use crate::lifecycle::step::{Stepped, Stop, why};
use crate::people::Reviewer;
use crate::plan::progress_of;
use crate::policy::RefusalKind;
use crate::proposal::{Proposal, ReviewKind, State};
use crate::refusal::Refused;
use crate::text::excerpt;

impl Run<'_> {
    /// Runs what a person asked for, after all that was due, and records a refusal.
    pub(super) fn review(
        &mut self,
        reviewer: &Reviewer,
        act: impl FnOnce(&mut Self) -> Stepped<()>,
    ) -> Stepped<PlanReply> {
        self.settle(Actor::Gate)?;
        let outcome = self
            .on(0, |step| step.check_still_admitted(reviewer))
            .and_then(|()| self.check_pending())
            .and_then(|()| act(self));
        if let Err(Stop::Refused(refused)) = &outcome {
            let record =
                Record::new(reviewer.actor(), Event::ReviewRefused { code: refused.code() }).with(why(refused));
            self.on(self.lead(), |step| {
                step.record(record);
                Ok(())
            })?;
        }
        outcome.map(|()| PlanReply::Done)
    }

    pub(super) fn approve(
        &mut self,
        reviewer: &Reviewer,
        plan_hash: Digest,
        note: Option<String>,
        skip: &[String],
    ) -> Stepped<()> {
        self.check_hash(plan_hash)?;
        let mut verdicts = self.judge_again()?;
        reviewer.check_may_approve_for(&self.plan.demands, &self.steps[self.lead()].proposal)?;
        let (skipped, kept) = self.split(skip)?;
        if !skipped.is_empty() {
            reviewer.check_may_skip(&self.plan.demands, &self.steps[self.lead()].proposal)?;
        }
        // It stays pending, so that lifting the pause loses nothing.
        for &at in &kept {
            if let Some(pause) = self.on(at, |step| step.paused())? {
                return Err(Refused::Paused(pause.reason).into());
            }
        }
        if !skipped.is_empty() {
            self.leave_out(reviewer, &skipped, &kept)?;
            verdicts = self.judge_again()?;
        }
        let so_far = progress_of(self.proposals(), self.context.rules, &self.context.key.verifying_key());
        // If the settings have since lowered the bar, an approval that is repeated completes it.
        if so_far.iter().any(|it| it.includes(&reviewer.name)) && !so_far.iter().all(Progress::is_met) {
            return Err(Refused::AlreadyApproved { by: reviewer.name.clone() }.into());
        }
        self.add_approval(reviewer, note, &kept, &verdicts)
    }

    fn add_approval(
        &mut self,
        reviewer: &Reviewer,
        note: Option<String>,
        live: &[usize],
        verdicts: &[NotBlocked],
    ) -> Stepped<()> {
        let mut contents = Vec::new();
        let mut proofs = Vec::new();
        for (&at, policy) in live.iter().zip(verdicts) {
            self.on(at, |step| {
                contents.push(step.add_signed_approval(reviewer, note.clone(), None));
                let key = step.context.key.verifying_key();
                proofs.push(Authorization::by_approvals(
                    &step.proposal,
                    policy,
                    step.context.rules,
                    &key,
                    step.grant_expiry(),
                ));
                Ok(())
            })?;
        }
        // No step is let through unless all are.
        self.plan.is_released = proofs.iter().all(Option::is_some);
        let is_released = self.plan.is_released;
        for ((&at, policy), (proof, content)) in live.iter().zip(verdicts).zip(proofs.into_iter().zip(contents)) {
            self.on(at, |step| {
                let (next, approved_by, grant) = match proof.filter(|_| is_released) {
                    Some((authorization, mut counted)) => {
                        counted.extend(
                            step.proposal
                                .current_reviews()
                                .iter()
                                .filter(|_| step.proposal.escalations.is_empty())
                                .map(|it| it.by.clone()),
                        );
                        (State::Approved, Some(counted), step.release(authorization, policy, true, at == live[0]))
                    }
                    None => (State::Pending, None, None),
                };
                let event = Event::Approved {
                    intent_hash: step.proposal.intent_hash,
                    facts_hash: step.proposal.facts_hash(),
                    approved_by,
                    grant,
                };
                step.advance(next, Record::new(reviewer.actor(), event).with(content))
            })?;
        }
        self.record(reviewer.actor(), Event::PlanApproved);
        Ok(())
    }

    pub(super) fn deny(&mut self, reviewer: &Reviewer, plan_hash: Option<Digest>, note: Option<String>) -> Stepped<()> {
        plan_hash.map_or(Ok(()), |hash| self.check_hash(hash))?;
        let lead = self.lead();
        reviewer.check_may_deny_for(&self.plan.demands, &self.steps[lead].proposal)?;
        for at in self.live() {
            self.on(at, |step| {
                if at == lead {
                    step.count_refusal(RefusalKind::Denied);
                }
                let content = step.add_review(reviewer, ReviewKind::Deny, note.clone());
                let event = Event::Denied { intent_hash: step.proposal.intent_hash };
                step.advance(State::Denied, Record::new(reviewer.actor(), event).with(content))
            })?;
        }
        self.settle(reviewer.actor())
    }

    fn lead(&self) -> usize {
        self.live().first().copied().unwrap_or_default()
    }

    fn check_hash(&self, seen: Digest) -> Stepped<()> {
        if seen == self.plan.hash_of(self.proposals()) { Ok(()) } else { Err(Refused::PlanChanged.into()) }
    }

    fn check_pending(&self) -> Stepped<()> {
        let state = self.state();
        if state == State::Pending {
            return Ok(());
        }
        let decider = self.proposals().filter_map(Proposal::deciding_review).max_by_key(|review| review.at);
        Err(Stop::Refused(match decider {
            Some(review) => Refused::AlreadyDecided { by: review.by.clone(), state },
            None => Refused::PlanNotPending(state),
        }))
    }

    /// Applies the present policy to the steps that are left. If one may no longer go ahead, the plan ends.
    fn judge_again(&mut self) -> Stepped<Vec<NotBlocked>> {
        let live = self.live();
        // Only a pending step is checked against what people are shown of it.
        if live.iter().any(|at| self.steps[*at].proposal.state != State::Pending) {
            return Err(Refused::PlanChanged.into());
        }
        let verdicts = match self.judge(&live)? {
            Ok(verdicts) => verdicts,
            Err((at, ineligible)) => {
                self.on(at, |step| step.end_as(ineligible))?;
                self.settle(Actor::Gate)?;
                return Err(Refused::PlanNotPending(self.state()).into());
            }
        };
        for (&at, policy) in live.iter().zip(&verdicts) {
            self.on(at, |step| step.renew_escalations(policy))?;
        }
        self.settle(Actor::Gate).map(|()| verdicts)
    }

    /// The steps that are to be left out, and those that are kept.
    fn split(&self, skip: &[String]) -> Result<(Vec<usize>, Vec<usize>), Refused> {
        let can_be_named = |step: &Proposal| !step.state.has_ended() || step.left_out_by().is_some();
        if let Some(stray) = skip.iter().find(|id| !self.proposals().any(|step| step.id == **id && can_be_named(step)))
        {
            return Err(Refused::NotAStep(excerpt(stray, 80).into()));
        }
        let (skipped, kept): (Vec<_>, Vec<_>) =
            self.live().into_iter().partition(|at| skip.contains(&self.steps[*at].proposal.id));
        if kept.is_empty() { Err(Refused::NothingLeft) } else { Ok((skipped, kept)) }
    }

    fn leave_out(&mut self, reviewer: &Reviewer, skipped: &[usize], kept: &[usize]) -> Stepped<()> {
        self.plan.round += 1;
        for &at in skipped {
            self.on(at, |step| step.leave_out(reviewer))?;
        }
        // What is left may fit a budget that the whole did not, so budgets are asked afresh.
        for &at in kept {
            self.on(at, |step| {
                let policy = step.context.rules.policy;
                step.proposal
                    .escalations
                    .retain(|demand| !demand.rule.as_ref().is_some_and(|rule| policy.is_budget(rule)));
                step.has_changed = true;
                Ok(())
            })?;
        }
        Ok(())
    }
}
