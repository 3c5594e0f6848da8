//! Proposals and scopes, written for a terminal. Nothing is shortened, and all that came from an
//! agent, a handler or an upstream is made inert.

use std::fmt::Display;

use actiond_core::outcome::Call;
use actiond_core::proposal::{ReviewKind, State};
use actiond_core::scope::Permit;
use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::views::{ProposalDetail, ProposalView};

pub fn row(label: &str, value: impl Display) {
    say!("  {label:<11}{}", Inert(&value.to_string()));
}

/// Every line carries the bar, so none can pass for the gate's own words.
fn untrusted(heading: impl Display, text: &str) {
    say!("\n{} (untrusted)", Inert(&heading.to_string()));
    text.lines().for_each(|line| say!("  │ {}", Inert(line)));
}

/// For the agent's side.
pub fn outcome(proposal: &ProposalView) {
    say!("{}", Inert(&proposal.message));
    row("id", &proposal.proposal_id);
    row("state", proposal.state);
    row("policy", policy(proposal));
    for fact in proposal.facts.values() {
        row("fact", format_args!("{}: {}", fact.label, fact.value));
    }
    if let Some(result) = &proposal.result {
        row("result", result);
    }
    if let Some(error) = &proposal.error {
        row("error", format_args!("{}: {}", error.code, error.message));
    }
}

fn policy(proposal: &ProposalView) -> String {
    let decision = &proposal.decision;
    let rule = decision.rule.as_ref().map(|rule| format!(" by rule {rule}")).unwrap_or_default();
    format!("{}{rule}: {}", decision.outcome, decision.reason)
}

pub fn detail(detail: &ProposalDetail) {
    let proposal = &detail.proposal;
    let intent = &detail.proposal.intent;
    say!("{}", Inert(&proposal.summary));
    facts(detail);
    say!();
    match proposal.expires_at {
        Some(end) => row("state", format_args!("pending, {} left", Span::roughly(end.since(Timestamp::now())))),
        None => row("state", proposal.state),
    }
    row("target", &intent.target);
    row(
        "action",
        format_args!("{}{}", intent.action, detail.effect.map(|it| format!(" ({})", it.as_str())).unwrap_or_default()),
    );
    row(
        "agent",
        format_args!(
            "{}{}",
            intent.agent,
            intent.user.as_ref().map(|user| format!(", for {user}")).unwrap_or_default()
        ),
    );
    if let Some(session) = &detail.session {
        row("session", session);
    }
    row("policy", policy(proposal));
    for progress in &detail.approvals {
        let escalation = &progress.escalation;
        let people = escalation.approvers_in_words();
        let rule =
            escalation.rule.as_ref().filter(|_| detail.approvals.len() > 1).map(|rule| format!(", for rule {rule}"));
        row(
            "approvals",
            format_args!("{} of {} from {people}{}", progress.counted(), escalation.quorum, rule.unwrap_or_default()),
        );
    }
    for cover in &detail.covered_by {
        row(
            "standing",
            format_args!("{}, by {}, meets rule {}", cover.standing_id, cover.given_by.join(" and "), cover.rule),
        );
    }
    detail
        .flags
        .iter()
        .for_each(|flag| row("WARNING", format_args!("possible injection ({}) in {}", flag.kind, flag.field)));
    row("id", &proposal.proposal_id);
    if let Some(plan) = &proposal.plan_id {
        row("in plan", plan);
    }
    row("intent", proposal.intent_hash);
    if let Some(hash) = detail.facts_hash {
        row("facts", hash);
    }
    if let Some((undone, by)) = proposal.undoes.as_ref().zip(detail.requested_by.as_ref()) {
        row("undoes", format_args!("{undone}, at the request of {by}"));
    }
    if let Some(offer) = &detail.undo {
        row("undo", format_args!("{} with {}", offer.action, offer.params));
    }

    say!("\nParameters");
    detail.params_in_words().iter().for_each(|line| say!("  {}", Inert(line)));
    proposal
        .proposed_params
        .iter()
        .for_each(|params| say!("  (edited; the agent proposed {})", Inert(&params.to_string())));
    if detail.advisory {
        say!("\n{}", actiond_gate::views::ONLY_ADVISES);
    }
    if !detail.permits.is_empty() {
        say!("\n{}", if proposal.state == State::Pending { "Approval permits only" } else { "Permitted requests" });
        permits(&detail.permits);
    }
    if let Some(offer) = &detail.standing_offer {
        say!("\nWith --standing-for, approval would also cover");
        offer.in_words().iter().for_each(|line| say!("  {}", Inert(line)));
    }
    if let Some(advice) = &detail.advice {
        untrusted("The advisor's words", advice);
    }
    agents_words(detail);
    history(detail);
}

pub fn agents_words(detail: &ProposalDetail) {
    if let Some(reason) = &detail.reason {
        untrusted("The agent's reason", reason);
    }
    for it in &detail.evidence {
        untrusted(format_args!("Evidence from {:?}", it.source), &it.text);
    }
}

pub fn facts(detail: &ProposalDetail) {
    for (heading, lines) in detail.facts_in_words() {
        say!("\n{heading}");
        lines.iter().for_each(|line| say!("  {}", Inert(line)));
    }
}

/// What has been decided and done.
pub fn history(detail: &ProposalDetail) {
    let proposal = &detail.proposal;
    if !proposal.reviews.is_empty() || !detail.attempts.is_empty() || proposal.error.is_some() {
        say!("\nWhat happened");
    }
    for review in &proposal.reviews {
        let verb = match review.verdict {
            ReviewKind::Approve => "approved",
            ReviewKind::Deny => "denied",
            ReviewKind::Edit => "edited",
            ReviewKind::Resolve => "resolved",
        };
        row(
            verb,
            format_args!(
                "by {} at {}{}",
                review.by,
                review.at,
                review.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default()
            ),
        );
    }
    for it in &detail.calls {
        row("called", call(it));
    }
    if let Some(result) = &proposal.result {
        row("result", result);
    }
    if let Some(note) = &proposal.result_note {
        row("note", note);
    }
    if let Some(error) = &proposal.error {
        row("error", format_args!("{}: {}", error.code, error.message));
        if let Some(cause) = &error.detail {
            row("cause", cause);
        }
    }
    if proposal.state == State::Unknown {
        row(
            "next",
            format_args!("check the upstream, then: actiond resolve {} succeeded|failed", proposal.proposal_id),
        );
    }
    if !detail.logs.is_empty() {
        untrusted("The handler's output", &detail.logs);
    }
}

pub fn call(call: &Call) -> String {
    let answer = call.error.clone().or(call.status.map(|status| status.to_string())).unwrap_or_default();
    let write = call.write.map(|write| format!(" (write {})", write.in_words())).unwrap_or_default();
    let location = call.location.as_ref().map(|location| format!(", to {location}")).unwrap_or_default();
    format!("{} {} → {answer}{location}{write}", call.method, call.url)
}

pub fn permits(permits: &[Permit]) {
    permits.iter().flat_map(Permit::in_words).for_each(|line| say!("  {}", Inert(&line)));
}

/// Columns, of which the last is not padded.
pub fn table(rows: &[Vec<String>]) {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| Inert(cell).to_string()).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    for row in &rows {
        let padded =
            row.iter().zip(&widths).take(row.len().saturating_sub(1)).map(|(cell, width)| format!("{cell:width$}  "));
        say!("{}", format!("{}{}", padded.collect::<String>(), row.last().map_or("", String::as_str)).trim_end());
    }
}
