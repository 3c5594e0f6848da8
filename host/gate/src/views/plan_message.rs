//! What an agent can repeat to its user about a plan. It never says that nothing was done once a step has run.

use actiond_core::policy::Escalation;
use actiond_core::proposal::{Proposal, State};

use crate::WholePlan;

pub(super) fn message(whole: &WholePlan) -> String {
    let counted = || whole.steps.iter().enumerate().filter(|(_, step)| step.left_out_by().is_none());
    let all = counted().count();
    let done = counted().filter(|(_, step)| step.state == State::Succeeded).count();
    let so_far = format!("{done} of {all} {} succeeded", if all == 1 { "step" } else { "steps" });
    let has_acted = counted().any(|(_, step)| step.state == State::Succeeded || step.writes().may_have_happened());
    let asks_the_user = whole.plan.demands.iter().any(Escalation::asks_only_the_user);
    let awaited = if asks_the_user { "the user to confirm it in actiond's inbox" } else { "approval" };
    let mut message = match whole.state() {
        State::Pending if has_acted => format!("Paused after {so_far}; the rest is waiting for {awaited}."),
        State::Pending => format!("The plan is waiting for {awaited}; nothing has happened yet."),
        State::Approved => "The plan is approved and about to run; nothing has happened yet.".into(),
        State::Running => format!("The plan is running; so far {so_far}."),
        State::Succeeded if counted().any(|(_, step)| step.is_advisory()) => {
            format!("{so_far}. An advisory step is only permitted, for the client to run itself.")
        }
        State::Succeeded => format!("Done: {so_far}."),
        State::Unknown => format!("The plan stopped at an unknown outcome; {so_far}."),
        _ if has_acted => format!("Only part of the plan was done: {so_far}."),
        _ => "The plan has ended, and nothing was done.".into(),
    };
    let has_gone_wrong = |step: &Proposal| step.state.has_ended() && step.state != State::Succeeded;
    let cause = counted().find(|(_, step)| step.state == whole.state() && has_gone_wrong(step));
    if let Some((at, step)) = cause {
        message.push_str(&format!(" Step {}: {}", at + 1, super::message::message(step)));
    }
    let left_out: Vec<_> = (1..)
        .zip(&whole.steps)
        .filter(|(_, step)| step.left_out_by().is_some())
        .map(|(number, _)| number.to_string())
        .collect();
    if !left_out.is_empty() {
        message.push_str(&format!(
            " An approver left out {} {}.",
            if left_out.len() == 1 { "step" } else { "steps" },
            left_out.join(", ")
        ));
    }
    let review = whole.steps.iter().filter_map(Proposal::deciding_review).max_by_key(|review| review.at);
    if let Some((review, note)) =
        review.filter(|_| cause.is_none()).and_then(|review| Some((review, review.note.as_ref()?)))
    {
        message.push_str(&format!(" Note from {}: {note}", review.by));
    }
    message
}
