//! The life of a proposal, as a pure function: a proposal, a command and a context give a transition.
//!
//! Nothing here reads a clock or writes anything. The caller stores the transition in one transaction.

mod attempts;
mod command;
mod deadlines;
mod draft;
mod ending;
mod in_memory;
#[cfg(test)]
mod model;
mod propose;
mod restore;
mod review;
mod step;

pub use self::command::{Advice, Command, Context, Effect, LifecycleError, Records, Reply, StoredGrant, Transition};
pub use self::draft::{Submission, draft};
pub use self::in_memory::InMemoryRecords;
pub use self::restore::restore;
pub use self::review::{editable, preview_edit};
use self::step::Step;
use crate::proposal::Proposal;

/// A refused command still gives a transition, which holds the record of the refusal. After an error
/// nothing may be stored.
pub fn apply(proposal: Proposal, command: Command, context: Context) -> Result<Transition, LifecycleError> {
    let mut step = Step::new(proposal, context);
    let outcome = match command {
        Command::Submit { advice } => step.submit(advice),
        Command::Cancel => step.cancel(),
        Command::Approve { reviewer, intent_hash, note, params } => {
            step.review(&reviewer, |step| step.approve(&reviewer, intent_hash, note, params))
        }
        Command::Deny { reviewer, note } => step.review(&reviewer, |step| step.deny(&reviewer, note)),
        Command::Resolve { reviewer, state, note } => {
            step.review(&reviewer, |step| step.resolve(&reviewer, state, note))
        }
        Command::MarkIncident { reviewer, note } => step.review(&reviewer, |step| step.mark_incident(&reviewer, note)),
        Command::Reveal { reviewer } => step.reveal(&reviewer),
        Command::Claim { executor, abilities } => step.claim(executor, abilities),
        Command::RenewLease { executor, grant_id } => Ok(step.renew_lease(&executor, &grant_id)),
        Command::Report { executor, grant_id, run } => step.report(executor, &grant_id, *run),
        Command::LoseExecutor => step.lose_executor(),
        Command::MeetDeadline => step.meet_deadline(),
        Command::EndIfIneligible => step.end_if_waiting_in_vain(),
        Command::AddEscalations => step.add_escalations(),
    };
    step.finish(outcome)
}
