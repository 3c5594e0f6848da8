//! The life of a plan, as a pure function over its record and its steps. All that one command comes to must be
//! stored in one transaction.

mod advance;
mod draft;
mod earlier;
mod review;
mod step;
mod submit;

pub use self::draft::{PlanSubmission, draft_plan};
use self::earlier::{AfterEarlierSteps, EarlierSteps};
use super::command::{Advice, Context, LifecycleError, Records, Reply, Transition};
use super::step::{Step, Stepped, Stop};
use crate::audit::{Actor, Event, PlanMark, Record};
use crate::authority::{Ineligible, NotBlocked, Rules};
use crate::digest::Digest;
use crate::keys::SigningKey;
use crate::lookup::{LookupWork, Reading};
use crate::people::Reviewer;
use crate::plan::{Plan, foresee};
use crate::policy::Escalation;
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;
use crate::units::Timestamp;

#[derive(Clone, Debug)]
pub enum PlanCommand {
    /// Each list has one entry for each step.
    Submit {
        advice: Vec<Advice>,
        readings: Vec<Option<Reading>>,
    },
    Approve {
        reviewer: Reviewer,
        plan_hash: Digest,
        note: Option<String>,
        skip: Vec<String>,
    },
    Deny {
        reviewer: Reviewer,
        plan_hash: Option<Digest>,
        note: Option<String>,
    },
    Cancel,
    /// Does what follows from how the steps now stand. It judges only the first that has not ended.
    Advance,
}

#[derive(Debug)]
pub enum PlanReply {
    Done,
    /// Nothing was decided. Ask the advisor about these steps, then give the command again.
    NeedsAdvice(Vec<usize>),
    /// Nothing was decided. Have these lookups made, then give the command again.
    NeedsFacts(Vec<(usize, LookupWork)>),
}

pub struct PlanContext<'a> {
    pub now: Timestamp,
    pub rules: Rules<'a>,
    pub key: &'a SigningKey,
    /// One for each step.
    pub records: Vec<&'a mut dyn Records>,
    pub new_id: &'a mut dyn FnMut() -> String,
}

#[derive(Debug)]
pub struct PlanTransition {
    pub plan: Plan,
    pub steps: Vec<Transition>,
    /// The plan's own. They come after those of its steps.
    pub records: Vec<Record>,
    pub outcome: Result<PlanReply, Refused>,
}

/// One command in progress.
struct Run<'a> {
    plan: Plan,
    steps: Vec<Transition>,
    records: Vec<Record>,
    context: PlanContext<'a>,
    earlier: EarlierSteps,
    was_pending: bool,
}

/// A refused command still gives a transition. After an error nothing may be stored.
pub fn apply_to_plan(
    plan: Plan,
    steps: Vec<Proposal>,
    command: PlanCommand,
    context: PlanContext,
) -> Result<PlanTransition, LifecycleError> {
    let is_new = matches!(command, PlanCommand::Submit { .. });
    let was_pending = !is_new && !plan.is_released && plan.ended_as.is_none();
    let unchanged =
        |proposal| Transition { proposal, effects: Vec::new(), records: Vec::new(), outcome: Ok(Reply::Done) };
    let steps = steps.into_iter().map(unchanged).collect();
    let mut run = Run { plan, steps, records: Vec::new(), context, earlier: EarlierSteps::default(), was_pending };
    let outcome = match command {
        PlanCommand::Submit { advice, readings } => run.submit(advice, readings),
        PlanCommand::Approve { reviewer, plan_hash, note, skip } => {
            run.review(&reviewer, |run| run.approve(&reviewer, plan_hash, note, &skip))
        }
        PlanCommand::Deny { reviewer, plan_hash, note } => {
            run.review(&reviewer, |run| run.deny(&reviewer, plan_hash, note))
        }
        PlanCommand::Cancel => run.cancel().map(|()| PlanReply::Done),
        PlanCommand::Advance => run.advance().map(|()| PlanReply::Done),
    };
    let outcome = match outcome {
        Ok(reply) => Ok(reply),
        Err(Stop::Refused(refused)) => Err(refused),
        Err(Stop::Error(error)) => return Err(error),
    };
    Ok(PlanTransition { plan: run.plan, steps: run.steps, records: run.records, outcome })
}

impl Run<'_> {
    fn proposals(&self) -> impl Iterator<Item = &Proposal> {
        self.steps.iter().map(|step| &step.proposal)
    }

    fn state(&self) -> State {
        self.plan.state_of(self.proposals())
    }

    /// The positions of the steps that have not ended.
    fn live(&self) -> Vec<usize> {
        (0..self.steps.len()).filter(|at| !self.steps[*at].proposal.state.has_ended()).collect()
    }

    fn agent(&self) -> Actor {
        Actor::Agent(self.plan.agent.clone())
    }

    /// Acts on one step, which sees the records as they will be after the steps before it.
    fn on<T>(&mut self, at: usize, act: impl FnOnce(&mut Step) -> Stepped<T>) -> Stepped<T> {
        let labels = earlier::labels_before(at, self.proposals(), self.context.rules);
        let Transition { proposal, effects, records, .. } = self.steps.remove(at);
        let PlanContext { now, rules, key, .. } = self.context;
        let mut seen = AfterEarlierSteps { records: &mut *self.context.records[at], earlier: &self.earlier, labels };
        let context = Context { now, rules, key, records: &mut seen, new_id: &mut *self.context.new_id };
        let mut step = Step { effects, records, ..Step::new(proposal, context) };
        let outcome = act(&mut step);
        self.steps.insert(at, step.finish(Ok(Reply::Done)).map_err(Stop::Error)?);
        outcome
    }

    /// Judges these steps in order, so that budgets see their total. It stops at the first that may not go ahead.
    fn judge(&mut self, positions: &[usize]) -> Stepped<Result<Vec<NotBlocked>, (usize, Ineligible)>> {
        let mut verdicts = Vec::new();
        for &at in positions {
            match self.on(at, |step| step.eligibility())? {
                Ok(policy) => {
                    self.earlier.add(&policy);
                    verdicts.push(policy);
                }
                Err(ineligible) => return Ok(Err((at, ineligible))),
            }
        }
        self.earlier = EarlierSteps::default();
        Ok(Ok(verdicts))
    }

    /// For a plan that waits for people: fixes what an approval is signed for, and which step stands in the queue.
    fn put_to_people(&mut self) -> Stepped<()> {
        let live = self.live();
        let mut demands: Vec<Escalation> = Vec::new();
        for demand in live.iter().flat_map(|at| &self.steps[*at].proposal.escalations) {
            demands.extend((!demands.contains(demand)).then(|| demand.clone()));
        }
        let plan_hash = self.plan.hash_of(self.proposals());
        let foresight = foresee(&self.proposals().collect::<Vec<_>>(), self.context.rules, self.context.key);
        for &at in &live {
            let lead_demands = (at == live[0]).then(|| demands.clone());
            self.on(at, |step| {
                step.put_on_ballot(plan_hash, foresight[at].hashes.clone(), lead_demands);
                Ok(())
            })?;
        }
        self.plan.hash = plan_hash;
        self.plan.demands = demands;
        Ok(())
    }

    fn mark(&self) -> PlanMark {
        let Plan { id, hash, on_failure, .. } = &self.plan;
        PlanMark {
            plan: id.clone(),
            plan_hash: *hash,
            plan_state: self.state(),
            on_failure: *on_failure,
            steps: None,
            was_pending: self.was_pending,
        }
    }

    fn record(&mut self, actor: Actor, event: fn(PlanMark) -> Event) {
        self.records.push(Record::new(actor, event(self.mark())));
    }
}
