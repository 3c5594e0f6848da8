//! Why a pending proposal could not run if it were approved now.

use actiond_core::authority::Ineligible;
use actiond_core::pause::Pause;
use actiond_core::proposal::{Proposal, State};
use actiond_core::work::Readiness;
use actiond_gate::Reviewer;

use crate::Server;

/// `pauses` are those that cover the proposal.
pub(in crate::inbox) fn first(
    server: &Server,
    reviewer: &Reviewer,
    proposal: &Proposal,
    pauses: &[Pause],
) -> Option<String> {
    if proposal.state != State::Pending {
        return None;
    }
    let snapshot = server.gate.snapshot();
    let action = match snapshot.rules().usable_action(proposal) {
        Ok(action) => action,
        Err(Ineligible::Blocked(decision)) => return Some(format!("{}, so it can no longer run.", decision.reason)),
        Err(Ineligible::ActionChanged) => {
            return Some("The action has changed since this was proposed, so it can no longer run.".into());
        }
    };
    if let Some(pause) = pauses.first() {
        return Some(format!("{} is paused {}.", pause.scope.in_words(), pause.end_in_words()));
    }
    match server.gate.readiness(action) {
        Readiness::Refused(_) if reviewer.own_only => Some("The action is not ready.".into()),
        Readiness::Refused(why) => Some(format!("The action is not ready: {why}.")),
        Readiness::Ready | Readiness::Compiling => None,
    }
}
