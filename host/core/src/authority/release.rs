//! A plan's later steps are granted with nobody present, so a row that says "waiting its turn" must prove that the
//! gate let it through.

use std::time::Duration;

use serde_json::{Value, json};

use crate::keys::VerifyingKey;
use crate::proposal::Proposal;
use crate::units::Timestamp;

/// How long a plan has to reach a step. For this long, whoever can write to the store could replay it.
pub(super) const RELEASE_LASTS: Duration = Duration::from_hours(1);

pub(super) fn statement(proposal: &Proposal, until: Timestamp, by_people: bool) -> Value {
    json!({
        "v": "actiond.release.1",
        "plan": proposal.plan.as_ref().map(|plan| (&plan.id, plan.position)),
        "proposal_id": proposal.id,
        "intent_hash": proposal.intent.hash(),
        "action": proposal.action.as_ref().map(|action| (action.digest, action.accounts)),
        "facts_hash": proposal.facts_hash(),
        "attempts": proposal.attempts.len(),
        "until": until,
        "by_people": by_people,
    })
}

pub(super) fn is_released(proposal: &Proposal, key: &VerifyingKey, now: Timestamp) -> bool {
    proposal
        .release()
        .is_some_and(|it| now < it.until && key.has_signed(&statement(proposal, it.until, it.by_people), &it.signature))
}
