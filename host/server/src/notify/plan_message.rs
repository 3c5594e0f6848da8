//! What people are told of a plan.

use std::collections::BTreeSet;

use actiond_config::notify::Topic;
use actiond_core::proposal::State;
use actiond_core::units::Span;
use actiond_gate::views::PlanDetail;

use super::message::{
    HISTORY, INJECTION, Message, Notification, agents_words, history, inert, inert_sections, state_in_words,
    waiting_lines,
};

impl Notification<'_> {
    pub(super) fn message_about_plan(&self, plan: &PlanDetail) -> Message {
        let head = &plan.head;
        // A plan can be cancelled by a step's doubt as well as by its agent, and the message below says which.
        let state_in_words = |state| if state == State::Cancelled { "Cancelled" } else { state_in_words(state) };
        let decided = self.notice.facts["state"].as_str().and_then(|state| state.parse().ok());
        let state = match self.topic() {
            Some(Topic::PendingTooLong) => {
                format!("Still waiting after {}", Span::roughly(self.notice.happened_at.since(head.created_at)))
            }
            Some(Topic::Decided) => state_in_words(decided.unwrap_or(head.state)).into(),
            _ => state_in_words(head.state).into(),
        };
        let count = plan.steps.len();
        let headline = format!("{state}: a plan of {count} {}", if count == 1 { "step" } else { "steps" });
        let subject = inert(format!("The agent calls it {:?}", head.title));
        Message { headline, subject, sections: inert_sections(sections(plan)) }
    }
}

fn sections(plan: &PlanDetail) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let head = &plan.head;
    let details = || plan.steps.iter().map(|step| &step.detail);
    let mut happened: Vec<_> = details().flat_map(history).collect();
    let mut said = BTreeSet::new();
    happened.retain(|line| said.insert(line.clone()));
    happened.extend((head.state != State::Pending || !happened.is_empty()).then(|| head.message.clone()));
    let flags: BTreeSet<_> =
        details().flat_map(|it| &it.flags).map(|it| format!("{} in {}", it.kind, it.field)).collect();

    let user = head.user.as_ref().map(|user| format!(", for {user}")).unwrap_or_default();
    let mut outline = vec![format!("Agent: {}{user}", head.agent), plan.on_failure_in_words().into()];
    outline.extend(plan.approvals.iter().map(|it| format!("Policy: {}", it.escalation.reason)));
    outline.extend(head.expires_at.into_iter().flat_map(|end| waiting_lines(&plan.approvals, end)));
    let own = [
        (HISTORY, happened),
        (INJECTION, flags.into_iter().collect()),
        ("In all", plan.totals_in_words()),
        (
            "Steps, in order",
            (1..).zip(&plan.steps).flat_map(|(number, step)| step.in_words(number, head.state)).collect(),
        ),
        ("Plan", outline),
    ];
    own.into_iter().chain(details().take(1).flat_map(agents_words))
}
