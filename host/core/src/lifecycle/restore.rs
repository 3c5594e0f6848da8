//! What becomes of a proposal when the store is put back from a backup.

use super::command::{Effect, Reply, Transition};
use crate::audit::{Actor, Event, Record};
use crate::manifest;
use crate::outcome::{ErrorCode, Failure};
use crate::proposal::{Proposal, State};
use crate::units::Timestamp;

/// One that had not ended may have been approved and run since the backup, so it must never run again.
/// It needs no key and no configuration, since it grants nothing.
pub fn restore(mut proposal: Proposal, now: Timestamp) -> Transition {
    let was = proposal.state;
    if was.has_ended() {
        return Transition { proposal, effects: Vec::new(), records: Vec::new(), outcome: Ok(Reply::Done) };
    }
    let only_reads = proposal.action.as_ref().is_some_and(|action| action.effect == manifest::Effect::Read);
    proposal.state = if only_reads { State::Failed } else { State::Unknown };
    let why = format!("the store was restored from a backup in which it was {was}, so it may have run since");
    proposal.error = Some(Failure::new(ErrorCode::Interrupted, why));
    proposal.due_at = None;
    proposal.erase_sealed_values();
    proposal.updated_at = now;
    // Attempts are closed rather than lost, since a late report could not speak for those that the backup lacks.
    for attempt in &mut proposal.attempts {
        attempt.ended_at.get_or_insert(now);
        attempt.lost = false;
    }
    let record = Record {
        proposal: Some((proposal.id.clone(), proposal.state)),
        code: Some(ErrorCode::Interrupted),
        ..Record::new(Actor::Operator, Event::Restored { was })
    };
    Transition { proposal, effects: vec![Effect::Update], records: vec![record], outcome: Ok(Reply::Done) }
}
