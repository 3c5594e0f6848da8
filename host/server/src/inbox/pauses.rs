//! Pausing and resuming, wherever a page offers it.

use std::sync::Arc;

use actiond_core::pause::{Pause, PauseScope};
use actiond_core::units::Timestamp;
use actiond_gate::requests::Resuming;
use actiond_gate::{Code, Refusal};
use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::form::{Fields, Submission, hidden, note_box};
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, distance, heading, notice, time_left};
use crate::Server;
use crate::problem::{Answer, status_of};

pub(super) async fn pause(State(server): State<Arc<Server>>, Submission(visitor, fields): Submission) -> Answer {
    let scope = scope(&fields)?;
    server.gate.pause(visitor.reviewer, scope.clone(), fields.note()).await?;
    Ok(visitor.site.redirect(page_of(&scope)))
}

pub(super) async fn resume(State(server): State<Arc<Server>>, Submission(visitor, fields): Submission) -> Answer {
    let scope = scope(&fields)?;
    let request = Resuming { scope: scope.clone(), at: Some(Timestamp(fields.parse("at")?)) };
    let refusal = match server.gate.resume(visitor.reviewer.clone(), request).await {
        Err(refusal) if refusal.code == Code::WrongState => refusal,
        outcome => return Ok(outcome.map(|_| visitor.site.redirect(page_of(&scope)))?),
    };
    let mut pauses = server.gate.pauses().await?;
    pauses.retain(|pause| pause.scope == scope);
    // A second tap, or someone else, has done what was asked.
    if pauses.is_empty() {
        return Ok(visitor.site.redirect(page_of(&scope)));
    }
    let content = html! {
        (heading("Still paused", "It has been paused anew since you loaded the page, so nothing was resumed."))
        (notices(&visitor, &pauses))
    };
    Ok((status_of(refusal.code), visitor.page("Agents", "Still paused", content)).into_response())
}

fn scope(fields: &Fields) -> Result<PauseScope, Refusal> {
    fields
        .text("scope")
        .to_owned()
        .try_into()
        .map_err(|why| Refusal::new(Code::InvalidRequest, format!("`scope`: {why}")))
}

fn page_of(scope: &PauseScope) -> &'static str {
    if matches!(scope, PauseScope::Action(_)) { "/actions" } else { "/agents" }
}

fn subject(scope: &PauseScope) -> &str {
    match scope {
        PauseScope::Everything => "everything",
        PauseScope::Agent(name) | PauseScope::User(name) | PauseScope::Action(name) => name,
    }
}

/// Each pause, with the button that lifts it.
pub(super) fn notices(visitor: &Visitor, pauses: &[Pause]) -> Markup {
    html! {
        @for pause in pauses {
            @let subject = subject(&pause.scope);
            (notice(Tone::Warn, html! {
                div.split {
                    p {
                        strong { "Paused: " @if matches!(pause.scope, PauseScope::User(_)) { "all that is for " } (inert(subject)) }
                        ", by " (inert(&pause.by)) ", " (distance(pause.at)) " ago. "
                        @if let Some(until) = pause.until { "It ends by itself in " (time_left(until)) ". " }
                        @if let Some(note) = &pause.note { (inert(note)) }
                    }
                    @if !visitor.reviewer.read_only {
                        (visitor.form("/resume", html! {
                            (hidden("scope", &pause.scope))
                            (hidden("at", pause.at.0))
                            div.badges {
                                @if pause.until.is_some() { button.slim formaction=(visitor.site.to("/pause")) { "Keep paused" } }
                                button.slim aria-label={ "Resume " (subject) } { "Resume" }
                            }
                        }))
                    }
                }
            }))
        }
    }
}

/// The button that pauses `scope`, unless it is paused already.
pub(super) fn switch(visitor: &Visitor, pauses: &[Pause], scope: PauseScope) -> Markup {
    let id = format!("pause-{scope}");
    let label = format!("Pause {}", subject(&scope));
    html! {
        @if !visitor.reviewer.read_only && pauses.iter().all(|pause| pause.scope != scope) {
            @if scope == PauseScope::Everything { button popovertarget=(id) { (label) } }
            @else { button.slim popovertarget=(id) aria-label=(label) { "Pause" } }
            div.card id=(id) popover {
                h2 { (label) }
                p.quiet { "Until someone resumes it, new proposals are blocked and nothing starts to run." }
                (visitor.form("/pause", html! { (hidden("scope", &scope)) (note_box("Why (optional)", "")) button.deny { "Pause now" } }))
            }
        }
    }
}
