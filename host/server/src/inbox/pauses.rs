//! Pausing and resuming, wherever a page offers it.

use std::sync::Arc;

use actiond_core::intent::Intent;
use actiond_core::pause::{Pause, PauseScope};
use actiond_gate::{Code, Refusal};
use axum::extract::State;
use maud::{Markup, html};

use super::form::{Fields, Submission, hidden, note_box};
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, distance, notice};
use crate::Server;
use crate::problem::Answer;

pub(super) async fn pause(State(server): State<Arc<Server>>, Submission(visitor, fields): Submission) -> Answer {
    let scope = scope(&fields)?;
    server.gate.pause(visitor.reviewer, scope.clone(), fields.note()).await?;
    Ok(visitor.site.redirect(page_of(&scope)))
}

pub(super) async fn resume(State(server): State<Arc<Server>>, Submission(visitor, fields): Submission) -> Answer {
    let scope = scope(&fields)?;
    server.gate.resume(visitor.reviewer, scope.clone()).await?;
    Ok(visitor.site.redirect(page_of(&scope)))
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
        PauseScope::Agent(name) | PauseScope::Action(name) => name,
    }
}

pub(super) fn covers(pause: &Pause, intent: &Intent) -> bool {
    match &pause.scope {
        PauseScope::Everything => true,
        PauseScope::Agent(name) => *name == intent.agent,
        PauseScope::Action(name) => *name == intent.action,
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
                        strong { "Paused: " (subject) } ", by " (inert(&pause.by)) ", " (distance(pause.at)) " ago. "
                        @if let Some(note) = &pause.note { (inert(note)) }
                    }
                    @if !visitor.reviewer.read_only {
                        (visitor.form("/resume", html! {
                            (hidden("scope", &pause.scope))
                            button.slim aria-label={ "Resume " (subject) } { "Resume" }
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
