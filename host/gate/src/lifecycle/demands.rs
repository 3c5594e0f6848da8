//! Keeps who must approve a pending proposal in step with policy.

use std::sync::Arc;

use actiond_core::policy::{Escalation, Evaluation};
use actiond_core::proposal::{Proposal, State};
use actiond_store::Filter;
use actiond_store::audit::Event;

use super::standing::{Sound, Standing};
use super::{GATE, Step};
use crate::{Gate, Refusal};

/// Bounds one transaction.
const MOST_PER_STEP: usize = 64;

impl Gate {
    /// For when policy may have changed. Otherwise the people whom it now names would not be asked.
    pub async fn rejudge_pending(self: &Arc<Self>) -> Result<(), Refusal> {
        let mut after = None;
        loop {
            let filter = Filter { states: vec![State::Pending], after, limit: MOST_PER_STEP, ..Filter::default() };
            let rejudge = move |step: &mut Step| {
                let mut page = step.tx.proposals(&filter)?;
                page.iter_mut().try_for_each(|proposal| step.add_demands(proposal))?;
                Ok(page.pop().map(|last| last.id))
            };
            after = self.step(rejudge).await?;
            if after.is_none() {
                return Ok(());
            }
        }
    }
}

impl Step<'_, '_> {
    /// Takes no demand away, and adds none that would outlast its cause, so that undoing a bad reload
    /// undoes all of it.
    fn add_demands(&mut self, proposal: &mut Proposal) -> Result<(), Refusal> {
        let Standing::Sound(Sound { evaluation: mut fresh, .. }) = self.standing(proposal)? else { return Ok(()) };
        let had_default = proposal.escalations.iter().any(|old| old.rule.is_none());
        fresh.escalations.retain(|new| new.rule.is_some() || had_default);
        self.merge_demands(proposal, &fresh, |_| true)
    }

    /// For when someone decides. An earlier demand stands for as long as its rule does, even if its
    /// condition has lapsed: waiting must not turn a quorum into one click.
    pub(super) fn renew_demands(&mut self, proposal: &mut Proposal, fresh: &Evaluation) -> Result<(), Refusal> {
        let policy = &self.snapshot.policy;
        self.merge_demands(proposal, fresh, |rule| rule.is_none_or(|rule| policy.escalates_under(rule)))
    }

    fn merge_demands(
        &mut self,
        proposal: &mut Proposal,
        fresh: &Evaluation,
        stands: impl Fn(Option<&str>) -> bool,
    ) -> Result<(), Refusal> {
        let is_kept =
            |old: &&Escalation| fresh.escalations.iter().all(|new| new.rule != old.rule) && stands(old.rule.as_deref());
        let demands: Vec<_> =
            fresh.escalations.iter().chain(proposal.escalations.iter().filter(is_kept)).cloned().collect();
        if demands == proposal.escalations {
            return Ok(());
        }
        if !fresh.escalations.is_empty() {
            proposal.decision = fresh.decision.clone();
        }
        proposal.escalations = demands;
        self.advance(proposal, State::Pending, Event::new("rejudged", GATE).fact("rule", &proposal.decision.rule))
    }
}
