//! Who did what to a proposal, and which calls were made, as the audit chain has it.

use actiond_core::audit::{Actor, Content, Entry, Event};
use actiond_core::outcome::{Attempt, Call, ErrorCode, WriteStatus};
use actiond_core::proposal::{Proposal, State};
use maud::{Markup, html};

use crate::inbox::permits::request_line;
use crate::inbox::text::inert;
use crate::inbox::widgets::{Tone, badge, moment, untrusted};

pub(super) fn card(proposal: &Proposal, entries: &[(Entry, Content)]) -> Markup {
    html! {
        section.card.past {
            h2 { "Timeline" }
            ol.timeline { @for (entry, content) in entries { (step(proposal, entry, content)) } }
        }
    }
}

/// What the entry's actor did.
fn in_words(entry: &Entry) -> (Tone, String) {
    match (entry.event(), entry.state()) {
        (Event::Proposed { .. }, Some(State::Pending)) => {
            (Tone::Info, "proposed it, and policy sent it to people".into())
        }
        (Event::Proposed { .. }, Some(State::Blocked)) => (Tone::Bad, "proposed it, and it was blocked".into()),
        (Event::Proposed { .. }, Some(State::Cancelled)) => {
            (Tone::Neutral, "proposed it, in a plan that was blocked".into())
        }
        (Event::Proposed { .. }, _) => (Tone::Info, "proposed it, and policy allowed it".into()),
        (Event::Approved { .. }, _) => (Tone::Good, "approved".into()),
        (Event::Denied { .. }, _) => (Tone::Bad, "denied".into()),
        (Event::Revealed { .. }, _) => (Tone::Info, "looked at the sensitive values".into()),
        (Event::Edited { .. }, _) => (Tone::Info, "changed the parameters".into()),
        (Event::Resolved { .. }, Some(State::Succeeded)) => (Tone::Good, "found that it had happened".into()),
        (Event::Resolved { .. }, _) => (Tone::Bad, "found that it had not happened".into()),
        (Event::Claimed { attempt, .. }, _) => (Tone::Neutral, format!("began attempt {attempt}")),
        (Event::Reported(end), Some(State::Running)) if end.attempt_code == Some(ErrorCode::FactsChanged) => {
            (Tone::Warn, "found that the target had changed".into())
        }
        (Event::FactsRead { .. }, _) => (Tone::Neutral, "had the facts read again, and they held".into()),
        (Event::FactsChanged { .. }, _) if entry.actor != Actor::Gate.to_string() => {
            (Tone::Warn, "had the facts read again, and they had changed".into())
        }
        (Event::FactsChanged { .. }, Some(State::Pending)) => {
            (Tone::Warn, "judged the new facts, and sent it to people".into())
        }
        (Event::FactsChanged { .. }, Some(State::Approved)) => {
            (Tone::Info, "judged the new facts, and policy allowed it".into())
        }
        (Event::FactsChanged { .. }, _) => (Tone::Warn, "judged the new facts".into()),
        (Event::EditPreviewed { .. }, _) => (Tone::Neutral, "had the facts read for an edit".into()),
        (Event::StandingGiven { given_by, .. }, _) => {
            (Tone::Info, format!("recorded a standing approval by {}", given_by.join(" and ")))
        }
        (Event::StandingUsed { given_by, .. }, _) => {
            (Tone::Good, format!("applied a standing approval by {}", given_by.join(" and ")))
        }
        (Event::FactsForeseen { .. }, _) => (Tone::Info, "found that to be just what an earlier step had shown".into()),
        (Event::TurnCame { .. }, _) => (Tone::Info, "granted it, since its turn had come".into()),
        (Event::Held, _) => (Tone::Warn, "sent its plan back to people".into()),
        (Event::LeftOut, _) => (Tone::Neutral, "left it out of the plan".into()),
        (Event::UndoRequested, _) => (Tone::Info, "asked for it to be undone".into()),
        (Event::Reported(end) | Event::ReportedLate(end), Some(State::Approved)) => {
            (Tone::Warn, format!("ended attempt {}, to try again", end.attempt))
        }
        (Event::Reported(end) | Event::ReportedLate(end), Some(state)) => {
            (Tone::of(state), format!("ended attempt {}: {state}", end.attempt))
        }
        (Event::ExecutorLost(end), _) => (Tone::Warn, format!("lost the executor during attempt {}", end.attempt)),
        (Event::ReviewRefused { .. }, _) => (Tone::Neutral, "tried to decide, and was refused".into()),
        (Event::Rejudged { .. }, _) => (Tone::Info, "applied the policy again, which changed who must approve".into()),
        (Event::Restored { .. }, _) => {
            (Tone::Warn, "restored the store from a backup in which it had not ended".into())
        }
        (Event::IncidentMarked, _) => (Tone::Bad, "marked it as an incident".into()),
        (Event::IncidentCleared, _) => (Tone::Neutral, "took back the incident mark".into()),
        (Event::Expired, _) => (Tone::Neutral, "let it expire".into()),
        (Event::Blocked { .. } | Event::Cancelled, _) => (Tone::Neutral, format!("{} it", entry.event)),
        _ => (Tone::Neutral, format!("recorded: {}", entry.event.replace('_', " "))),
    }
}

fn step(proposal: &Proposal, entry: &Entry, content: &Content) -> Markup {
    let (tone, did) = in_words(entry);
    let run = match entry.event() {
        Event::Reported(end) | Event::ReportedLate(end) => proposal.attempts.get(end.attempt.saturating_sub(1)),
        _ => None,
    };
    html! {
        li class=(tone.class()) {
            div.split {
                p {
                    @match Actor::parse(&entry.actor) {
                        Some(Actor::Executor(name)) => { "Executor " strong { (inert(&name)) } },
                        Some(Actor::Agent(name) | Actor::Approver(name)) => strong { (inert(&name)) },
                        _ => strong { "The " (inert(&entry.actor)) },
                    }
                    " " (inert(&did))
                }
                span.quiet.small { (moment(entry.at)) }
            }
            @for words in content.note.iter().chain(&content.why) { p.said { (inert(words)) } }
            @if let Some(summary) = content.summary.as_ref().filter(|_| proposal.proposed_params.is_some()) {
                p.said { (inert(summary)) }
            }
            @if let Some(run) = run { (calls(run)) }
        }
    }
}

fn calls(attempt: &Attempt) -> Markup {
    html! {
        @for call in &attempt.calls { (self::call(call)) }
        @if attempt.calls.is_empty() { p.quiet { (if attempt.met_new_facts() { "It wrote nothing." } else { "It sent nothing." }) } }
        @if let Some(error) = &attempt.error { p.said { (inert(&error.message)) } }
        @if !attempt.logs.is_empty() { (untrusted("The handler's output", inert(&attempt.logs))) }
    }
}

fn call(call: &Call) -> Markup {
    let tone = match call.write {
        Some(WriteStatus::Accepted) => Tone::Good,
        Some(WriteStatus::InDoubt) => Tone::Warn,
        Some(WriteStatus::Refused) => Tone::Bad,
        None => Tone::Neutral,
    };
    let status = call.status.map_or("no answer".into(), |status| status.to_string());
    html! {
        div.request {
            div.line {
                (request_line(&call.method, &call.url, call.write.is_some()))
                (badge(tone, html! { (status) @if let Some(write) = call.write { ", " (write.in_words()) } }))
                span.quiet.small { (call.duration_ms) " ms" }
            }
            @if !call.body.is_empty() || call.error.is_some() || call.location.is_some() {
                dl.fields {
                    @if !call.body.is_empty() { dt.quiet { "body begins" } dd { span.string { (inert(&call.body)) } } }
                    @if let Some(location) = &call.location { dt.quiet { "points to" } dd { (inert(location)) } }
                    @if let Some(error) = &call.error { dt.quiet { "error" } dd { (inert(error)) } }
                }
            }
        }
    }
}
