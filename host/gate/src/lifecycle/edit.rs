//! What an approver's edit comes to. A preview and the edit itself go the same way.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_core::policy::Decision;
use actiond_core::proposal::{Proposal, State};
use serde_json::Value;

use super::standing::{Standing, standing};
use crate::{Code, Gate, Refusal};

/// The proposal's action, if the proposal can still be edited.
pub(crate) fn editable(proposal: &Proposal, snapshot: &Snapshot) -> Result<Arc<Action>, Refusal> {
    if proposal.state != State::Pending {
        return Err(Refusal::new(Code::WrongState, format!("it is now {}, so it cannot be edited", proposal.state)));
    }
    snapshot.action_of(proposal).cloned().ok_or_else(action_changed)
}

/// Replaces the parameters. False if they come to the same intent, and then nothing changes.
pub(super) fn apply(proposal: &mut Proposal, action: &Action, params: Value) -> Result<bool, Refusal> {
    let (agent, user) = (&proposal.intent.agent, proposal.intent.user.as_deref());
    let edit = action.manifest.accept(&proposal.id, agent, user, params, None).map_err(Refusal::invalid)?;
    if edit.intent == proposal.intent {
        return Ok(false);
    }
    proposal.apply_edit(action, edit);
    Ok(true)
}

/// A slip of the approver's should not end the agent's proposal, so the edit is only refused.
pub(super) fn blocked(decision: &Decision) -> Refusal {
    Refusal::new(Code::Forbidden, format!("policy blocks that edit: {}", decision.reason))
}

fn action_changed() -> Refusal {
    Refusal::new(Code::WrongState, "the action changed after it was proposed")
}

impl Gate {
    /// The proposal as it would be, with the demands that policy would then make. Nothing is stored.
    pub(crate) async fn preview_edit(&self, mut proposal: Proposal, params: Value) -> Result<Proposal, Refusal> {
        let (snapshot, now) = (self.snapshot(), self.store.now());
        let action = editable(&proposal, &snapshot)?;
        if !apply(&mut proposal, &action, params)? {
            return Ok(proposal);
        }
        let judged = proposal.clone();
        match self.store.read(move |reader| standing(&judged, &snapshot, reader, now)).await? {
            Standing::Sound(sound) => {
                (proposal.decision, proposal.escalations) = (sound.evaluation.decision, sound.evaluation.escalations);
                Ok(proposal)
            }
            Standing::Blocked(decision) => Err(blocked(&decision)),
            Standing::ActionChanged => Err(action_changed()),
        }
    }
}
