//! The sentence that an agent can repeat to its user. It says "Done" only of what the host saw done.

use actiond_core::manifest::Effect;
use actiond_core::outcome::{Attempt, ErrorCode};
use actiond_core::policy::Escalation;
use actiond_core::proposal::{Proposal, State};

pub(super) fn message(proposal: &Proposal) -> String {
    let mut message = match proposal.state {
        State::Blocked => {
            let reason = proposal.decision.reason.trim_end_matches('.');
            format!("Blocked, and nothing was done: {reason}{}", if reason.ends_with('?') { "" } else { "." })
        }
        _ => format!("{}: {}.", outcome(proposal), proposal.summary),
    };
    if let Some(note) = proposal.remarks.on_result.as_ref().filter(|_| proposal.state == State::Succeeded) {
        message.push_str(&format!(" {note}"));
    }
    if proposal.proposed_params.is_some() {
        message.push_str(" An approver changed the parameters.");
    }
    // Another person's note could say the opposite of what was decided.
    if let Some(review) = proposal.resolution().or(proposal.deciding_review())
        && let Some(note) = &review.note
    {
        message.push_str(&format!(" Note from {}: {note}", review.by));
    }
    message
}

fn outcome(proposal: &Proposal) -> String {
    let why = proposal.error.as_ref().map_or("", |error| error.message.trim_end_matches('.'));
    let is_partly_done = proposal.error.as_ref().is_some_and(|error| error.code == ErrorCode::PartlyDone);
    match proposal.state {
        State::Pending if proposal.plan.is_some() => {
            "Waiting for its plan to be approved; this step has not run".into()
        }
        State::Pending if proposal.facts.as_ref().is_some_and(|facts| facts.changes() > 0) => {
            "The target has changed, so this is waiting for approval; nothing has happened yet".into()
        }
        State::Pending if proposal.escalations.iter().any(Escalation::asks_only_the_user) => {
            "Waiting for the user to confirm it in actiond's inbox; nothing has happened yet".into()
        }
        State::Pending => "Waiting for approval; nothing has happened yet".into(),
        State::Approved if proposal.waits_its_turn() => {
            "Approved, and waiting for the steps before it; this step has not run".into()
        }
        State::Approved if proposal.attempts.last().is_none_or(Attempt::met_new_facts) => {
            "Approved and about to run; nothing has happened yet".into()
        }
        State::Approved => "Being tried again; the outcome is not known yet".into(),
        State::Running => "Running; the outcome is not known yet".into(),
        State::Succeeded => success(proposal),
        State::Failed if proposal.writes().accepted > 0 => {
            format!("Failed, but only after part of it was done ({why})")
        }
        State::Failed => format!("Failed, and nothing was changed ({why})"),
        State::Unknown if is_partly_done => {
            format!("Only part of this was done ({why}), so do not try again until a person has checked")
        }
        State::Unknown => "This may or may not have happened, so do not try again until a person has checked".into(),
        State::Blocked => "Blocked, and nothing was done".into(),
        State::Denied => format!(
            "Denied by {}, and nothing was done",
            proposal.deciding_review().map_or("a person", |review| &review.by)
        ),
        State::Expired => format!("Expired, and nothing was done ({why})"),
        State::Cancelled => match proposal.plan.as_ref().and_then(|plan| plan.called_off.as_ref()) {
            Some(why) => format!("Cancelled, and this step did not run ({why})"),
            None => "Cancelled, and nothing was done".into(),
        },
    }
}

/// The words for a proposal that has succeeded.
pub fn success(proposal: &Proposal) -> String {
    let only_reads = proposal.action.as_ref().is_some_and(|action| action.effect == Effect::Read);
    if let (None, Some(unfinished)) = (proposal.resolution(), &proposal.remarks.unfinished) {
        return format!("Accepted, but {unfinished}");
    }
    match proposal.resolution() {
        _ if proposal.is_advisory() => "Permitted, for the client to run itself".into(),
        Some(review) => format!("{} checked, and found that this happened", review.by),
        None if proposal.writes().accepted == 0 && !only_reads => "Finished, and nothing was changed".into(),
        None if proposal.skipped_an_optional_write() => "Done, but for an optional step that was refused".into(),
        None => "Done".into(),
    }
}
