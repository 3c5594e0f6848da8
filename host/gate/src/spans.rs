//! The gate's spans of a proposal's trace: policy's verdict, and the wait for people.

use std::time::{Duration, SystemTime};

use actiond_core::proposal::{Proposal, State};
use actiond_net::trace::Span;

/// The time now, if the proposal is being traced.
pub(crate) fn start_of(proposal: &Proposal) -> Option<SystemTime> {
    proposal.origin.trace.as_ref().map(|_| SystemTime::now())
}

fn about(proposal: &Proposal, name: &str, began: SystemTime) -> Span {
    let mut span = Span::since(began, name, proposal.origin.trace.as_deref());
    span.set("actiond.proposal.id", &proposal.id).set("actiond.state", proposal.state);
    // An action that does not exist is only the agent's word.
    if proposal.action.is_some() {
        span.set("actiond.action", &proposal.intent.action);
    }
    span
}

/// `began` is from [`start_of`].
pub(crate) fn policy(decided: &Proposal, began: Option<SystemTime>) {
    let Some(began) = began else { return };
    let mut span = about(decided, "policy", began);
    span.set("actiond.decision", format!("{:?}", decided.decision.outcome).to_lowercase());
    if let Some(rule) = &decided.decision.rule {
        span.set("actiond.rule", rule);
    }
}

/// It is written when the wait ends, so it outlasts restarts and may come from another gate than the request did.
pub(crate) fn wait_for_people(before: &Proposal, after: &Proposal) {
    if before.origin.trace.is_none() || before.state != State::Pending || after.state == State::Pending {
        return;
    }
    let last_run = before.attempts.last().and_then(|attempt| attempt.ended_at);
    let lapse =
        before.grant.as_ref().filter(|_| last_run.is_none()).map(|grant| grant.expires_at.min(before.updated_at));
    let since = last_run.or(lapse).unwrap_or(before.created_at);
    about(after, "wait for people", SystemTime::UNIX_EPOCH + Duration::from_millis(since.0.unsigned_abs()));
}
