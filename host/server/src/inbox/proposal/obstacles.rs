//! Why a pending proposal could not run if it were approved now.

use actiond_core::pause::Pause;
use actiond_core::proposal::{Proposal, State};
use actiond_core::work::Readiness;

use crate::Server;

/// `pauses` are those that cover the proposal.
pub(super) fn first(server: &Server, proposal: &Proposal, pauses: &[Pause]) -> Option<String> {
    if proposal.state != State::Pending {
        return None;
    }
    let snapshot = server.gate.snapshot();
    let Some(action) = snapshot.action_of(proposal) else {
        return Some("The action has changed since this was proposed, so it can no longer run.".into());
    };
    if !snapshot.settings.people.agent_may_use(&proposal.intent.agent, &proposal.intent.action) {
        return Some("The agent has been removed, or may no longer use this action, so it can no longer run.".into());
    }
    if let Some(pause) = pauses.first() {
        return Some(format!("{} is paused {}.", pause.scope.in_words(), pause.end_in_words()));
    }
    match server.gate.readiness(action) {
        Readiness::Refused(why) => Some(format!("The action is not ready: {why}.")),
        Readiness::Ready | Readiness::Compiling => None,
    }
}
