//! Changes a plan: reads it with its steps, lets the lifecycle decide, and commits all of that at once.

mod propose;
mod reviews;

pub use self::propose::ProposedPlan;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::lifecycle::{
    LifecycleError, PlanCommand, PlanContext, PlanReply, PlanTransition, Records, apply_to_plan,
};
use actiond_core::plan::Plan;
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_store::{Change, Revision, Situation, StoreError, Stored, StoredPlan};
use parking_lot::Mutex;

use crate::change::{MOST_TRIES, inquiry, name_configuration, new_id};
use crate::computing::Payer;
use crate::spans;
use crate::{Gate, Refusal};

/// Another gate's step can make a plan due with no word to this one.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const MOST_AT_ONCE: usize = 256;

/// A plan with its steps, which lack their large values unless those were needed.
#[derive(Clone)]
pub struct WholePlan {
    pub plan: Plan,
    pub steps: Vec<Proposal>,
}

impl WholePlan {
    pub fn state(&self) -> State {
        self.plan.state_of(&self.steps)
    }
}

impl From<StoredPlan> for WholePlan {
    fn from(stored: StoredPlan) -> Self {
        Self { plan: stored.plan, steps: stored.steps.into_iter().map(|step| step.proposal).collect() }
    }
}

/// What a command came to. A refusal has been committed too, so that it is on record.
struct ChangedPlan {
    whole: WholePlan,
    outcome: Result<PlanReply, Refused>,
}

impl ChangedPlan {
    fn or_refusal(self) -> Result<(WholePlan, PlanReply), Refusal> {
        let reply =
            self.outcome.map_err(|refused| Refusal::about_plan(refused, &self.whole.plan.id, self.whole.state()))?;
        Ok((self.whole, reply))
    }
}

impl Gate {
    /// Starts each next step, or stops or pauses its plan, for as long as it is polled.
    pub(crate) async fn keep_plans_moving(self: &Arc<Self>) {
        let moving = Arc::new(Mutex::new(HashSet::new()));
        loop {
            // After a fault the plan is still due, and the next round tries again.
            for id in self.store.due_plans(MOST_AT_ONCE).await.unwrap_or_default() {
                if moving.lock().insert(id.clone()) {
                    let (gate, moving) = (self.clone(), moving.clone());
                    tokio::spawn(async move {
                        let outcome = gate.apply_to_plan(&id, PlanCommand::Advance).await;
                        if outcome.is_err() {
                            tokio::time::sleep(LOOK_EVERY).await;
                        }
                        moving.lock().remove(&id);
                        gate.plan_is_due.notify_one();
                    });
                }
            }
            _ = tokio::time::timeout(LOOK_EVERY, self.plan_is_due.notified()).await;
        }
    }

    async fn plan_outline(&self, id: &str) -> Result<StoredPlan, Refusal> {
        let id = uuid::Uuid::try_parse(id).map_err(|_| Refusal::no_such_plan())?.to_string();
        self.store.plan(&id).await?.ok_or_else(Refusal::no_such_plan)
    }

    /// Call it only from a task that runs to its end.
    async fn apply_to_plan(self: &Arc<Self>, id: &str, command: PlanCommand) -> Result<ChangedPlan, Refusal> {
        for _ in 0..MOST_TRIES {
            let snapshot = self.recorded_snapshot().await?;
            let mut stored = self.plan_outline(id).await?;
            // A plan that people may be asked about needs all its values. Otherwise only the next step is judged.
            let is_for_people = stored.steps.iter().any(|step| step.proposal.state == State::Pending);
            let next = stored.steps.iter().position(|step| !step.proposal.state.has_ended());
            for (at, outline) in std::mem::take(&mut stored.steps).into_iter().enumerate() {
                let is_needed = is_for_people || (Some(at) == next && outline.proposal.waits_its_turn());
                stored.steps.push(if is_needed {
                    self.complete(payer(&command, &stored.plan), outline).await?
                } else {
                    outline
                });
            }
            let is_judged = |at: usize, step: &Proposal| match command {
                PlanCommand::Approve { .. } => !step.state.has_ended(),
                _ => Some(at) == next,
            };
            let mut situations = Vec::new();
            for (at, Stored { proposal, .. }) in stored.steps.iter().enumerate() {
                situations.push(if is_judged(at, proposal) {
                    Some(self.situation_of_step(proposal, &snapshot, &command).await?)
                } else {
                    None
                });
            }
            let is_large = stored.steps.iter().any(|step| step.basis.has_large_values() && !step.basis.is_outline());
            if let Some(changed) =
                Box::pin(self.try_plan(PlanCase { stored, situations, command: command.clone(), snapshot, is_large }))
                    .await?
            {
                return Ok(changed);
            }
        }
        Err(StoreError::Conflict.into())
    }

    async fn situation_of_step(
        &self,
        step: &Proposal,
        snapshot: &Snapshot,
        command: &PlanCommand,
    ) -> Result<Situation, Refusal> {
        let mut inquiry = inquiry(step, snapshot);
        // An approval can find a step waiting its turn, and then judges it as one that waits for people.
        if let PlanCommand::Approve { .. } = command {
            inquiry.accounts = snapshot.policy.accounts(&step.intent, step.origin.session.as_deref());
            inquiry.apart_from = Some(&step.id);
        }
        Ok(self.store.situation(inquiry).await?)
    }

    /// `None` if it must be read and decided again.
    async fn try_plan(self: &Arc<Self>, mut case: PlanCase) -> Result<Option<ChangedPlan>, Refusal> {
        let (change, changed) = loop {
            let (gate, copy) = (self.clone(), case.clone());
            match self
                .turns
                .compute(payer(&case.command, &case.stored.plan), case.is_large, move || gate.decide_plan(copy))
                .await?
            {
                Err(StoreError::TotalNotRead(account)) => {
                    for situation in case.situations.iter_mut().flatten() {
                        self.store.read_total(situation, account).await?;
                    }
                }
                decided => break decided?,
            }
        };
        if !Arc::ptr_eq(&case.snapshot.configuration, &self.snapshot().configuration) {
            return Ok(None);
        }
        if !change.is_empty() {
            match self.store.commit(change).await {
                Err(StoreError::Conflict) => return Ok(None),
                other => other?,
            }
            self.plan_is_due.notify_one();
        }
        for (before, after) in case.stored.steps.iter().zip(&changed.whole.steps) {
            spans::wait_for_people(&before.proposal, after);
        }
        Ok(Some(changed))
    }

    fn decide_plan(
        &self,
        PlanCase { stored, situations, command, snapshot, .. }: PlanCase,
    ) -> Result<(Change, ChangedPlan), StoreError> {
        let StoredPlan { plan, version, steps } = stored;
        let is_judged = matches!(command, PlanCommand::Submit { .. } | PlanCommand::Approve { .. });
        let began = steps.first().and_then(|step| spans::start_of(&step.proposal)).filter(|_| is_judged);
        let (mut revisions, steps): (Vec<_>, Vec<_>) = (steps.into_iter().zip(situations))
            .map(|(Stored { proposal, basis }, situation)| (Revision::new(&proposal, basis, situation), proposal))
            .unzip();
        let (now, rules) = (self.now(), snapshot.rules());
        let records = revisions.iter_mut().map(|revision| revision as &mut dyn Records).collect();
        let context = PlanContext { now, rules, key: &self.key, records, new_id: &mut new_id };
        let PlanTransition { plan, steps, records, outcome } =
            apply_to_plan(plan, steps, command, context).map_err(|error| match error {
                LifecycleError::Records(error) => StoreError::from(error),
                illegal @ LifecycleError::IllegalTransition { .. } => StoreError::Corrupt(illegal.to_string()),
            })?;

        let mut change = Change::default().for_agent(plan.agent.clone());
        let mut whole = WholePlan { plan, steps: Vec::new() };
        let limits = (rules.limits.pending_per_agent, rules.limits.queued_per_agent);
        for (mut revision, mut transition) in revisions.into_iter().zip(steps) {
            name_configuration(&mut transition, &snapshot);
            revision.add(&mut transition);
            let proposal = Arc::new(transition.proposal);
            spans::policy(&proposal, began.filter(|_| matches!(outcome, Ok(PlanReply::Done))));
            change.absorb(revision.finish(&proposal, snapshot.policy.breaker(), limits, now)?.0);
            whole.steps.push(Arc::unwrap_or_clone(proposal));
        }
        for record in records {
            change.absorb(Change::recording(record, now)?);
        }
        if version > 0 || matches!(outcome, Ok(PlanReply::Done)) {
            change.save_plan(&whole.plan, version, whole.state())?;
        }
        Ok((change, ChangedPlan { whole, outcome }))
    }
}

/// A command, with all that has been read for it.
#[derive(Clone)]
struct PlanCase {
    stored: StoredPlan,
    /// One for each step, present for those that may be judged.
    situations: Vec<Option<Situation>>,
    command: PlanCommand,
    snapshot: Arc<Snapshot>,
    is_large: bool,
}

fn payer<'a>(command: &PlanCommand, plan: &'a Plan) -> Payer<'a> {
    match command {
        PlanCommand::Approve { .. } | PlanCommand::Deny { .. } => Payer::People,
        _ => Payer::Agent(&plan.agent),
    }
}
