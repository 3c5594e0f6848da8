//! The moves that a plan makes on one of its steps.

use crate::audit::{Actor, Content, Event, Record};
use crate::authority::{Authorization, NotBlocked, sign_release};
use crate::digest::Digest;
use crate::lifecycle::step::{Step, Stepped};
use crate::people::Reviewer;
use crate::plan::{Ballot, StepOfPlan};
use crate::policy::{Decision, Escalation};
use crate::proposal::State;

impl Step<'_> {
    fn with_plan(&mut self, change: impl FnOnce(&mut StepOfPlan)) {
        if let Some(plan) = &mut self.proposal.plan {
            change(plan);
        }
    }

    /// Approvals under another ballot stop counting.
    pub(super) fn put_on_ballot(
        &mut self,
        plan_hash: Digest,
        facts_hashes: Vec<Digest>,
        lead_demands: Option<Vec<Escalation>>,
    ) {
        let reviews = self.proposal.reviews.len();
        let Some(plan) = &mut self.proposal.plan else { return };
        if plan.ballot.as_ref().is_none_or(|it| it.plan_hash != plan_hash || it.facts_hashes != facts_hashes) {
            plan.ballot = Some(Ballot { plan_hash, facts_hashes, earlier_reviews: reviews });
            self.has_changed = true;
        }
        if plan.lead_demands != lead_demands {
            plan.lead_demands = lead_demands;
            self.has_changed = true;
        }
    }

    /// Takes the step's share of each budget now, so that the plan cannot run out midway. Only the first step gets
    /// a grant, whose id is returned. The caller then makes the step approved.
    pub(super) fn release(
        &mut self,
        authorization: Authorization,
        policy: &NotBlocked,
        by_people: bool,
        is_first: bool,
    ) -> Option<String> {
        let release = sign_release(&self.proposal, &authorization, by_people, self.context.key, self.context.now);
        self.proposal.due_at = Some(release.until);
        self.with_plan(|plan| plan.release = Some(release));
        self.reserve(policy);
        is_first.then(|| self.issue(authorization, self.context.now, by_people))
    }

    pub(super) fn take_turn(&mut self) -> Stepped<()> {
        let Some(policy) = self.end_if_ineligible()? else { return Ok(()) };
        let key = self.context.key.verifying_key();
        let Some(authorization) =
            Authorization::by_release(&self.proposal, &policy, self.context.rules, &key, self.context.now)
        else {
            self.hold_again(Record::new(Actor::Gate, Event::Held))?;
            return self.renew_escalations(&policy);
        };
        self.use_covers(&policy);
        let grant = self.issue(authorization, self.context.now, self.proposal.was_released_by_people());
        let rule = self.proposal.decision.rule.clone();
        self.record_change(Record::new(Actor::Gate, Event::TurnCame { grant, rule }));
        Ok(())
    }

    /// Sends a step that was let through back to people, with the demands that it has.
    pub fn hold_again(&mut self, record: Record) -> Stepped<()> {
        if let Some(action) = self.context.rules.action_of(&self.proposal) {
            self.proposal.describe_permits(action, self.context.key);
        }
        self.proposal.due_at = Some(self.context.now + self.context.rules.limits.approval_ttl);
        self.advance(State::Pending, record)
    }

    /// A step that may have begun is left to end by itself.
    pub(super) fn cancel_unless_begun(&mut self, actor: Actor, why: &str) -> Stepped<()> {
        if !matches!(self.proposal.state, State::Pending | State::Approved)
            || self.proposal.writes().may_have_happened()
        {
            return Ok(());
        }
        self.with_plan(|plan| plan.called_off = Some(why.into()));
        let content = Content { why: Some(why.into()), ..Content::default() };
        self.advance(State::Cancelled, Record::new(actor, Event::Cancelled).with(content))
    }

    pub(super) fn leave_out(&mut self, reviewer: &Reviewer) -> Stepped<()> {
        self.with_plan(|plan| {
            plan.left_out_by = Some(reviewer.name.clone());
            plan.called_off = Some(format!("{} left it out of the plan", reviewer.name));
        });
        self.advance(State::Cancelled, Record::new(reviewer.actor(), Event::LeftOut))
    }

    /// For a draft whose plan is blocked by another step.
    pub(super) fn insert_cancelled(&mut self, blocked: usize) {
        let why = format!("step {} of its plan is blocked", blocked + 1);
        self.proposal.decision = Decision::block(format!("Step {} of its plan is blocked", blocked + 1));
        self.proposal.state = State::Cancelled;
        self.with_plan(|plan| plan.called_off = Some(why));
        self.insert();
    }
}
