//! The life of a proposal, as a pure function: a proposal, a command and a context give a transition.
//!
//! Nothing here reads a clock or writes anything. The caller stores the transition in one transaction.

mod attempts;
mod command;
mod deadlines;
mod draft;
mod drift;
mod edit;
mod ending;
mod in_memory;
#[cfg(test)]
mod model;
mod plan;
mod propose;
mod reading;
mod restore;
mod review;
mod standing;
mod step;

pub use self::command::{
    Advice, Approval, Command, Context, Effect, LifecycleError, Records, Reply, StoredGrant, Transition,
};
pub use self::draft::{Submission, draft};
pub use self::edit::{Edit, Edited, editable, preview_edit};
pub use self::in_memory::InMemoryRecords;
pub use self::plan::{PlanCommand, PlanContext, PlanReply, PlanSubmission, PlanTransition, apply_to_plan, draft_plan};
pub use self::restore::restore;
use self::step::Step;
use crate::proposal::Proposal;

/// A refused command still gives a transition, which holds the record of the refusal. After an error
/// nothing may be stored.
pub fn apply(proposal: Proposal, command: Command, context: Context) -> Result<Transition, LifecycleError> {
    let mut step = Step::new(proposal, context);
    let outcome = match command {
        Command::Submit { advice, reading } => step.submit(advice, reading),
        Command::Cancel => step.cancel(),
        Command::Approve { reviewer, approval } => step.review(&reviewer, |step| step.approve(&reviewer, *approval)),
        Command::Refresh { reviewer, reading } => step.review(&reviewer, |step| step.refresh(&reviewer, reading)),
        Command::RequestUndo { reviewer } => step.review(&reviewer, |step| step.request_undo(&reviewer)),
        Command::Deny { reviewer, intent_hash, facts_hash, note } => {
            step.review(&reviewer, |step| step.deny(&reviewer, (intent_hash, facts_hash), note))
        }
        Command::Resolve { reviewer, state, note } => {
            step.review(&reviewer, |step| step.resolve(&reviewer, state, note))
        }
        Command::MarkIncident { reviewer, note } => step.review(&reviewer, |step| step.mark_incident(&reviewer, note)),
        Command::Reveal { reviewer } => step.review(&reviewer, |step| step.reveal(&reviewer)),
        Command::Claim { executor, abilities, is_at_once } => step.claim(executor, abilities, is_at_once),
        Command::RenewLease { executor, lease } => Ok(step.renew_lease(&executor, &lease)),
        Command::Report { executor, grant_id, run, advice } => step.report(executor, &grant_id, *run, advice),
        Command::LoseExecutor => step.lose_executor(),
        Command::MeetDeadline => step.meet_deadline(),
        Command::EndIfIneligible => step.end_if_waiting_in_vain(),
        Command::LoseConnection => step.lose_connection(),
        Command::AddEscalations => step.add_escalations(),
    };
    step.finish(outcome)
}
