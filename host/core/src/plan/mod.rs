//! A plan: several proposals that are decided together, and run in order.

mod foresight;
mod step;
mod totals;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::authority::{Progress, Rules, progress};
use crate::digest::Digest;
use crate::intent::Intent;
use crate::keys::VerifyingKey;
use crate::policy::Escalation;
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;
use crate::units::Timestamp;

pub use self::foresight::{Foresight, foresee};
pub use self::step::StepOfPlan;
pub(crate) use self::step::{Ballot, Release};
pub use self::totals::{Total, totals};

pub const MOST_STEPS: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// The first step that does not succeed cancels the rest.
    #[default]
    Stop,
    /// The rest still run, unless an outcome is unknown.
    Continue,
}

/// The stored record. It holds nobody's words, so retention leaves it alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub id: String,
    pub agent: String,
    pub user: Option<String>,
    pub on_failure: OnFailure,
    /// The ids of its proposals, in order.
    pub steps: Vec<String>,
    pub idempotency_key: Option<String>,
    /// It is recognised by `request_hash` although it has a key.
    #[serde(default)]
    pub match_intent: bool,
    /// Recognises a repeat that has no key.
    pub request_hash: Digest,
    pub created_at: Timestamp,
    /// It is never shown, so that the plan's hash lets nobody test guesses at hidden facts.
    pub(crate) salt: Digest,
    /// It rises whenever earlier approvals stop counting.
    pub(crate) round: u32,
    /// As it was when it last waited for people, or else when it was proposed.
    pub hash: Digest,
    /// All that its steps asked of people when it last waited for them.
    pub demands: Vec<Escalation>,
    /// Whether its steps are being run.
    pub(crate) is_released: bool,
    pub is_cancelled: bool,
    /// The end that has been put on record.
    pub ended_as: Option<State>,
}

impl Plan {
    /// Covers the order, intents, facts, `on_failure` and skips. For steps that have yet to end it is computed
    /// from the values that are shown, and not from the hashes that are stored beside them.
    pub fn hash_of<'a>(&self, steps: impl IntoIterator<Item = &'a Proposal>) -> Digest {
        let of_step = |step: &Proposal| {
            if step.state.has_ended() {
                return json!([step.id, step.left_out_by().is_some()]);
            }
            let facts = step.facts.as_ref().map(|facts| (facts.hash, facts.changes(), Digest::of_json(&facts.values)));
            json!([step.id, step.intent.hash(), step.action_digest(), facts])
        };
        let steps: Vec<_> = steps.into_iter().map(of_step).collect();
        Digest::of_json(&("actiond.plan.1", self.salt, &self.id, self.on_failure, self.round, steps))
    }

    /// Enough of an intent to say whose it is.
    pub fn owner(&self) -> Intent {
        Intent { agent: self.agent.clone(), user: self.user.clone(), ..Intent::default() }
    }

    /// It follows from the steps, so it can never disagree with them.
    pub fn state_of<'a>(&self, steps: impl IntoIterator<Item = &'a Proposal>) -> State {
        let steps: Vec<_> = steps.into_iter().filter(|step| step.left_out_by().is_none()).collect();
        let states = || steps.iter().map(|step| step.state);
        if states().any(|state| !state.has_ended()) {
            let has_begun = steps.iter().any(|step| !step.attempts.is_empty());
            return match (self.is_released, has_begun) {
                (false, _) => State::Pending,
                (true, false) => State::Approved,
                (true, true) => State::Running,
            };
        }
        let unknown = states().find(|state| *state == State::Unknown);
        let cause = states().find(|state| !matches!(state, State::Succeeded | State::Cancelled));
        unknown.or(cause).or(states().find(|state| *state == State::Cancelled)).unwrap_or(State::Succeeded)
    }
}

impl Proposal {
    /// Whether it is a step that has been let through, and has no grant until the steps before it have ended.
    pub fn waits_its_turn(&self) -> bool {
        self.state == State::Approved && self.plan.is_some() && self.grant.is_none()
    }

    pub fn check_stands_alone(&self) -> Result<(), Refused> {
        self.plan.as_ref().map_or(Ok(()), |plan| Err(Refused::PartOfPlan(plan.id.clone())))
    }

    /// An edited row must not show a step as left out while it can still run.
    pub fn left_out_by(&self) -> Option<&str> {
        self.plan.as_ref()?.left_out_by.as_deref().filter(|_| self.state == State::Cancelled)
    }

    /// Whether it waits for people as a step for which another stands in the queue.
    pub fn follows_a_lead(&self) -> bool {
        self.state == State::Pending && self.plan.as_ref().is_some_and(|plan| plan.lead_demands.is_none())
    }

    /// Its escalations, or its whole plan's if it stands for that in the queue.
    pub fn demands(&self) -> &[Escalation] {
        let of_plan = self.plan.as_ref().and_then(|plan| plan.lead_demands.as_ref());
        of_plan.filter(|_| self.state == State::Pending).unwrap_or(&self.escalations)
    }

    /// Whether policy or people have said that it may run.
    pub fn was_let_through(&self) -> bool {
        self.grant.is_some() || self.release().is_some()
    }

    pub(crate) fn ballot(&self) -> Option<&Ballot> {
        self.plan.as_ref()?.ballot.as_ref()
    }

    pub(crate) fn release(&self) -> Option<&Release> {
        self.plan.as_ref()?.release.as_ref()
    }

    pub(crate) fn was_released_by_people(&self) -> bool {
        self.release().is_some_and(|release| release.by_people)
    }

    /// Where its present facts stand among those that its plan's approvers were shown.
    pub(crate) fn place_in_foresight(&self) -> Option<usize> {
        let hash = self.facts_hash()?;
        self.ballot()?.facts_hashes.iter().rposition(|foreseen| *foreseen == hash)
    }
}

/// Each distinct demand of the steps that count, and who has met it.
pub fn progress_of<'a>(
    steps: impl IntoIterator<Item = &'a Proposal>,
    rules: Rules,
    key: &VerifyingKey,
) -> Vec<Progress> {
    let steps: Vec<_> = steps.into_iter().filter(|step| step.left_out_by().is_none()).collect();
    let is_pending = steps.iter().any(|step| step.state == State::Pending);
    let mut all: Vec<Progress> = Vec::new();
    for step in steps.into_iter().filter(|step| !is_pending || step.state == State::Pending) {
        // Verifying signatures is the costly part, and a step whose demands are all listed adds nothing.
        let is_new = |demand: &Escalation, all: &[Progress]| all.iter().all(|listed| listed.escalation != *demand);
        if step.escalations.iter().any(|demand| is_new(demand, &all)) {
            let new: Vec<_> =
                progress(step, rules, key).into_iter().filter(|it| is_new(&it.escalation, &all)).collect();
            all.extend(new);
        }
    }
    all
}
