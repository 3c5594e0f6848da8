//! What a person can do with plans: read, approve and deny them.

use std::sync::Arc;

use actiond_core::authority::Progress;
use actiond_core::lifecycle::PlanCommand;
use actiond_core::plan::progress_of;
use actiond_core::proposal::State;
use actiond_store::StoredPlan;

use super::WholePlan;
use crate::change::detached;
use crate::computing::Payer;
use crate::requests::{ApprovePlan, DenyPlan};
use crate::views::{PlanDetail, PlanHead, PlanPage};
use crate::{Gate, Refusal, Reviewer};

impl Gate {
    /// With all its values. Whoever calls it must have checked that it is for someone who sees everything.
    pub async fn find_plan(&self, id: &str) -> Result<WholePlan, Refusal> {
        self.complete_plan(self.plan_outline(id).await?).await
    }

    /// One that this person may not see is refused as though it did not exist.
    pub async fn find_plan_for(&self, reviewer: &Reviewer, id: &str) -> Result<WholePlan, Refusal> {
        self.complete_plan(self.plan_outline_for(reviewer, id).await?).await
    }

    /// Without its large values, for a line in a list.
    pub async fn glance_at_plan(&self, id: &str) -> Result<WholePlan, Refusal> {
        Ok(self.plan_outline(id).await?.into())
    }

    /// With no reviewer, it is all that any approver may see.
    pub fn plan_detail(&self, reviewer: Option<&Reviewer>, whole: WholePlan) -> PlanDetail {
        PlanDetail::of(whole, reviewer, &self.snapshot(), &self.key)
    }

    pub fn plan_progress(&self, whole: &WholePlan) -> Vec<Progress> {
        progress_of(&whole.steps, self.snapshot().rules(), &self.verifying_key())
    }

    /// Newest first.
    pub async fn plans(
        &self,
        reviewer: &Reviewer,
        states: &[State],
        after: Option<String>,
        limit: usize,
    ) -> Result<PlanPage, Refusal> {
        // The stored state does not follow a step's start.
        let mut stored_states = states.to_vec();
        stored_states.extend(states.contains(&State::Running).then_some(State::Approved));
        let user = reviewer.own_only.then_some(reviewer.name.as_str());
        let ids = self.store.plan_ids(&stored_states, user, after.as_deref(), limit).await?;
        let mut plans = Vec::new();
        for id in &ids {
            let whole = self.glance_at_plan(id).await?;
            if reviewer.may_see(&whole.plan.owner()) && (states.is_empty() || states.contains(&whole.state())) {
                plans.push(PlanHead::of(&whole, whole.plan.hash));
            }
        }
        Ok(PlanPage { plans, next: ids.last().filter(|_| ids.len() == limit).cloned() })
    }

    pub async fn approve_plan(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: ApprovePlan,
    ) -> Result<WholePlan, Refusal> {
        let ApprovePlan { plan_hash, note, skip } = request;
        self.review_plan(
            reviewer.clone(),
            id,
            PlanCommand::Approve { reviewer, plan_hash, note, skip: skip.unwrap_or_default() },
        )
        .await
    }

    pub async fn deny_plan(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: DenyPlan,
    ) -> Result<WholePlan, Refusal> {
        let DenyPlan { plan_hash, note } = request;
        self.review_plan(reviewer.clone(), id, PlanCommand::Deny { reviewer, plan_hash, note }).await
    }

    async fn review_plan(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        command: PlanCommand,
    ) -> Result<WholePlan, Refusal> {
        let gate = self.clone();
        detached(async move {
            let id = gate.plan_outline_for(&reviewer, &id).await?.plan.id;
            Ok(gate.apply_to_plan(&id, command).await?.or_refusal()?.0)
        })
        .await
    }

    async fn plan_outline_for(&self, reviewer: &Reviewer, id: &str) -> Result<StoredPlan, Refusal> {
        Some(self.plan_outline(id).await?)
            .filter(|it| reviewer.may_see(&it.plan.owner()))
            .ok_or_else(Refusal::no_such_plan)
    }

    async fn complete_plan(&self, mut stored: StoredPlan) -> Result<WholePlan, Refusal> {
        for outline in std::mem::take(&mut stored.steps) {
            stored.steps.push(self.complete(Payer::People, outline).await?);
        }
        Ok(stored.into())
    }
}
