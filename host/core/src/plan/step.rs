//! What a proposal keeps of the plan that it is a step of.

use serde::{Deserialize, Serialize};

use crate::canary::Flag;
use crate::digest::Digest;
use crate::policy::Escalation;
use crate::units::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepOfPlan {
    pub id: String,
    /// From zero.
    pub position: usize,
    pub count: usize,
    /// The agent's words.
    pub title: String,
    /// What the canary found in the title, reason and evidence. Only the first step holds the last two.
    pub(crate) flags: Vec<Flag>,
    /// Present once the plan has waited for people.
    pub(crate) ballot: Option<Ballot>,
    /// The plan's demands, on the one step that stands for it in the queue.
    pub lead_demands: Option<Vec<Escalation>>,
    pub(crate) release: Option<Release>,
    pub left_out_by: Option<String>,
    /// Why it was cancelled.
    pub called_off: Option<String>,
}

/// What an approval of a step is signed for, beside its intent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ballot {
    pub plan_hash: Digest,
    /// The facts as they were read, and then as each earlier step is to leave them.
    pub facts_hashes: Vec<Digest>,
    /// How many reviews were given under earlier ballots.
    pub earlier_reviews: usize,
}

/// The gate's signed word that a step may be granted when its turn comes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Release {
    pub until: Timestamp,
    pub by_people: bool,
    pub signature: String,
}
