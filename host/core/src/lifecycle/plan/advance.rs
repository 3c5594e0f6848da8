//! What follows from how a plan's steps stand: the next starts, the rest are cancelled, or people are asked again.

use super::Run;
use crate::audit::{Actor, Event, Record};
use crate::lifecycle::step::{Stepped, why};
use crate::plan::OnFailure;
use crate::policy::{DecisionKind, Escalation, Evaluation};
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;

const ASKED_AGAIN: &str = "The plan cannot go on as it was approved";

impl Run<'_> {
    pub(super) fn advance(&mut self) -> Stepped<()> {
        self.settle(Actor::Gate)?;
        match self.live().first() {
            Some(&next) if self.plan.is_released && self.steps[next].proposal.waits_its_turn() => {
                self.on(next, |step| step.take_turn())
            }
            _ => Ok(()),
        }
    }

    /// A step that has begun runs to its end.
    pub(super) fn cancel(&mut self) -> Stepped<()> {
        self.settle(Actor::Gate)?;
        let live = self.live();
        let was_cancelled = std::mem::replace(&mut self.plan.is_cancelled, true);
        self.settle(self.agent())?;
        if was_cancelled || self.live() != live {
            return Ok(());
        }
        self.plan.is_cancelled = false;
        let refused = if live.is_empty() { Refused::HasEnded(self.state()) } else { Refused::HasBegun };
        let event = Event::CancelRefused { proposal: self.plan.id.clone(), code: refused.code() };
        self.records.push(Record::new(self.agent(), event).with(why(&refused)));
        Err(refused.into())
    }

    /// Brings the plan up to date with its steps, and starts none. `actor` is who any ending is put down to.
    pub(super) fn settle(&mut self, actor: Actor) -> Stepped<()> {
        for at in self.live() {
            let step = &self.steps[at].proposal;
            if step.state == State::Pending || step.waits_its_turn() {
                self.on(at, |step| step.meet_deadline())?;
            }
        }
        if let Some(why) = self.cause_to_stop() {
            for at in self.live() {
                self.on(at, |step| step.cancel_unless_begun(actor.clone(), &why))?;
            }
        }
        let state = self.state();
        if state.has_ended() {
            if self.plan.ended_as.replace(state) != Some(state) {
                self.record(actor, Event::PlanEnded);
            }
        } else if self.proposals().any(|step| step.state == State::Pending) {
            self.hold()?;
        }
        Ok(())
    }

    fn cause_to_stop(&self) -> Option<String> {
        if self.plan.is_cancelled {
            return Some("the agent cancelled its plan".into());
        }
        let stops_it = |step: &&Proposal| {
            let was_in_doubt = step.state == State::Unknown || step.resolution().is_some();
            // One that ends while the plan waits for people leaves a plan that nobody proposed.
            let may_be_passed = self.plan.on_failure == OnFailure::Continue && step.release().is_some();
            step.state.has_ended()
                && step.left_out_by().is_none()
                && (was_in_doubt || (step.state != State::Succeeded && !may_be_passed))
        };
        let (position, step) = self.proposals().enumerate().find(|(_, step)| stops_it(step))?;
        Some(format!("step {} of its plan ended as {}", position + 1, step.state))
    }

    /// For a plan of which a step waits for people. All that have yet to run then wait with it.
    fn hold(&mut self) -> Stepped<()> {
        let was_released = std::mem::take(&mut self.plan.is_released);
        if was_released {
            self.plan.round += 1;
            for at in self.live() {
                if self.steps[at].proposal.waits_its_turn() {
                    self.on(at, |step| step.hold_again(Record::new(Actor::Gate, Event::Held)))?;
                }
            }
            self.ask_the_same_people()?;
        }
        let asked = self.plan.demands.clone();
        self.put_to_people()?;
        if was_released || self.plan.demands != asked {
            self.record(Actor::Gate, Event::PlanHeld);
        }
        Ok(())
    }

    /// If no step that is left asks for anyone, those who approved the plan are asked whether it is to go on.
    fn ask_the_same_people(&mut self) -> Stepped<()> {
        let live = self.live();
        let Some(&first) =
            live.first().filter(|_| live.iter().all(|at| self.steps[*at].proposal.escalations.is_empty()))
        else {
            return Ok(());
        };
        let mut evaluation = Evaluation::plain(DecisionKind::Escalate, None, ASKED_AGAIN.into());
        if !self.plan.demands.is_empty() {
            let again = |demand: &Escalation| Escalation {
                rule: None,
                reason: ASKED_AGAIN.into(),
                standing: None,
                ..demand.clone()
            };
            evaluation.escalations = self.plan.demands.iter().map(again).collect();
        }
        self.on(first, |step| {
            step.proposal.decision = evaluation.decision;
            step.proposal.escalations = evaluation.escalations;
            step.has_changed = true;
            Ok(())
        })
    }
}
