//! What people are told, before a channel lays it out. Every piece of text here is already inert.

use actiond_config::notify::Topic;
use actiond_core::proposal::{ReviewKind, State};
use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::outbox::Notice;
use actiond_gate::views::{ONLY_ADVISES, PlanDetail, Progress, ProposalDetail};

/// A notice, with its proposal as it stands now.
pub(super) struct Notification<'a> {
    pub notice: &'a Notice,
    pub proposal: Option<ProposalDetail>,
    /// In place of `proposal`.
    pub plan: Option<PlanDetail>,
    /// Where the proposal's cards on this route are.
    pub cards: Vec<String>,
    pub link: String,
}

pub(super) struct Message {
    /// The gate's own few words.
    pub headline: String,
    /// One line on what it is about.
    pub subject: String,
    pub sections: Vec<Section>,
}

pub(super) struct Section {
    /// The gate's own words.
    pub title: &'static str,
    pub lines: Vec<String>,
}

impl Notification<'_> {
    /// Absent for a test, and for a card's update.
    pub fn topic(&self) -> Option<Topic> {
        serde_json::from_value(self.notice.topic.as_str().into()).ok()
    }

    pub fn is_pending(&self) -> bool {
        self.proposal.as_ref().map(|it| it.proposal.state).or(self.plan.as_ref().map(|it| it.head.state))
            == Some(State::Pending)
    }

    /// It would ask for a decision that has been made.
    pub fn is_stale(&self) -> bool {
        matches!(self.topic(), Some(Topic::Escalated | Topic::PendingTooLong)) && !self.is_pending()
    }

    pub fn message(&self) -> Message {
        let fact = |key| self.notice.facts[key].as_str().unwrap_or_default();
        if let Some(plan) = &self.plan {
            return self.message_about_plan(plan);
        }
        let Some(detail) = &self.proposal else {
            let scope = fact("scope").replacen(':', " ", 1);
            let actor = fact("actor");
            let by = if actor == "gate" { "the gate's breaker" } else { actor.trim_start_matches("approver:") };
            let (headline, subject) = match self.topic() {
                Some(Topic::Paused) => ("Paused", format!("{scope}, by {by}")),
                Some(Topic::Resumed) => ("Resumed", format!("{scope}, by {by}")),
                _ => ("Test", format!("route {} works; sent by {by}", self.notice.route)),
            };
            let note = self.notice.facts["note"].as_str();
            let why = note.map(|note| Section { title: "Why", lines: vec![inert(note)] });
            return Message { headline: headline.into(), subject: inert(subject), sections: why.into_iter().collect() };
        };
        let headline = match self.topic() {
            Some(Topic::PendingTooLong) => {
                format!(
                    "Still waiting after {}",
                    Span::roughly(self.notice.happened_at.since(detail.proposal.created_at))
                )
            }
            Some(Topic::Decided | Topic::Ended) => fact("state").parse().map_or("Decided", state_in_words).into(),
            Some(Topic::Unknown) => state_in_words(State::Unknown).into(),
            Some(Topic::ScopeViolation) => "A handler tried to leave its scope".into(),
            Some(Topic::UnknownAction) => "An agent proposed an action that it does not have".into(),
            _ => state_in_words(detail.proposal.state).into(),
        };
        let headline = if detail.advisory { headline.replace(" and done", "") } else { headline };
        Message { headline, subject: inert(&detail.proposal.summary), sections: sections(detail) }
    }
}

pub(super) fn state_in_words(state: State) -> &'static str {
    match state {
        State::Pending => "Approval needed",
        State::Approved | State::Running => "Approved",
        State::Succeeded => "Approved and done",
        State::Failed => "Approved, but it failed",
        State::Unknown => "Outcome unknown",
        State::Blocked => "Blocked",
        State::Denied => "Denied",
        State::Expired => "Expired",
        State::Cancelled => "Cancelled by the agent",
    }
}

pub(super) fn inert(text: impl AsRef<str>) -> String {
    Inert(text.as_ref()).to_string()
}

/// Every line carries the bar, so none can pass for the gate's own words.
fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("│ {line}"))
}

pub(super) const INJECTION: &str = "Warning: this may be a prompt injection";
pub(super) const HISTORY: &str = "What happened";

/// What the gate knows comes first, so that it is the agent's words that a short card loses.
fn sections(detail: &ProposalDetail) -> Vec<Section> {
    let is_pending = detail.proposal.state == State::Pending;
    let permits = detail.permits.iter().filter(|_| is_pending).flat_map(|permit| permit.in_words());
    let warnings: [(_, Vec<String>); 2] = [
        (HISTORY, history(detail)),
        (INJECTION, detail.flags.iter().map(|flag| format!("{} in {}", flag.kind, flag.field)).collect()),
    ];
    let rest = [
        ("Proposal", outline(detail)),
        ("Parameters", detail.params_in_words()),
        ("Approval permits only", permits.collect()),
        ("A standing approval would cover", detail.standing_offer.iter().flat_map(|offer| offer.in_words()).collect()),
        ("The advisor's words (untrusted)", detail.advice.iter().flat_map(|advice| quoted(advice)).collect()),
    ];
    inert_sections(warnings.into_iter().chain(detail.facts_in_words()).chain(rest).chain(agents_words(detail)))
}

/// One with no lines is left out.
pub(super) fn inert_sections(sections: impl Iterator<Item = (&'static str, Vec<String>)>) -> Vec<Section> {
    let sections = sections.filter(|(_, lines)| !lines.is_empty());
    sections.map(|(title, lines)| Section { title, lines: lines.iter().map(inert).collect() }).collect()
}

pub(super) fn agents_words(detail: &ProposalDetail) -> [(&'static str, Vec<String>); 2] {
    let evidence = detail.evidence.iter();
    let evidence = evidence.flat_map(|it| std::iter::once(format!("From {:?}:", it.source)).chain(quoted(&it.text)));
    [
        ("The agent's reason (untrusted)", detail.reason.iter().flat_map(|reason| quoted(reason)).collect()),
        ("Text that the agent read (untrusted)", evidence.collect()),
    ]
}

pub(super) fn waiting_lines(approvals: &[Progress], end: Timestamp) -> Vec<String> {
    let line = |it: &Progress| {
        format!("Approvals: {} of {} from {}", it.counted(), it.escalation.quorum, it.escalation.approvers_in_words())
    };
    approvals.iter().map(line).chain([format!("Expires: {}", end.date_time().format("%Y-%m-%d %H:%M UTC"))]).collect()
}

fn outline(detail: &ProposalDetail) -> Vec<String> {
    let proposal = &detail.proposal;
    let intent = &detail.proposal.intent;
    let effect = detail.effect.map(|effect| format!(" ({})", effect.as_str())).unwrap_or_default();
    let user = intent.user.as_ref().map(|user| format!(", for {user}")).unwrap_or_default();
    let rule = proposal.decision.rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
    let mut lines = vec![
        format!("Action: {}{effect}", intent.action),
        format!("Target: {}", intent.target),
        format!("Agent: {}{user}", intent.agent),
        format!("Policy: {}{rule}", proposal.decision.reason),
    ];
    lines.extend(
        detail
            .covered_by
            .iter()
            .map(|it| format!("Rule {}: met by a standing approval of {}", it.rule, it.given_by.join(" and "))),
    );
    lines.extend(proposal.plan_id.as_ref().map(|id| format!("A step of the plan {id}")));
    lines.extend(detail.advisory.then(|| ONLY_ADVISES.into()));
    if let Some((undone, by)) = proposal.undoes.as_ref().zip(detail.requested_by.as_ref()) {
        lines.push(format!("Undoes: {undone}, at the request of {by}"));
    }
    lines.extend(proposal.expires_at.into_iter().flat_map(|end| waiting_lines(&detail.approvals, end)));
    lines
}

pub(super) fn history(detail: &ProposalDetail) -> Vec<String> {
    let proposal = &detail.proposal;
    let reviews = proposal.reviews.iter().map(|review| {
        let verb = match review.verdict {
            ReviewKind::Approve => "Approved",
            ReviewKind::Deny => "Denied",
            ReviewKind::Edit => "Edited",
            ReviewKind::Resolve => "Resolved",
        };
        format!("{verb} by {}{}", review.by, review.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default())
    });
    let errors = proposal.error.iter().flat_map(|error| {
        std::iter::once(format!("Error {}: {}", error.code, error.message)).chain(error.detail.clone())
    });
    let advice = "It may or may not have happened. Check the upstream, then resolve it.";
    reviews.chain(errors).chain((proposal.state == State::Unknown).then(|| advice.into())).collect()
}
