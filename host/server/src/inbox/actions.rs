//! The installed actions: whether each can run, and all that it could ever send.

use std::sync::Arc;

use actiond_core::pause::PauseScope;
use actiond_gate::views::Status;
use axum::extract::State;
use maud::html;

use super::site::with_query;
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, badge, effect_badge, empty, heading, notice};
use super::{pauses, permits};
use crate::Server;
use crate::problem::Answer;

pub(super) async fn show(State(server): State<Arc<Server>>, visitor: Visitor) -> Answer {
    let paused = server.gate.pauses().await?;
    let mut actions = server.gate.action_statuses().actions;
    actions.sort_by_key(|action| action.status != Status::Refused);
    let content = html! {
        (heading("Actions", "Agents can propose these, and nothing else."))
        (pauses::notices(&visitor, &paused))
        @if actions.is_empty() {
            div.card { (empty("No action is installed", html! { code { "actiond handler add" } " installs one." })) }
        }
        @for action in &actions {
            section.card {
                div.split {
                    h2 {
                        code { (inert(&action.name)) }
                        @if let Some(version) = &action.version { " " span.quiet { (inert(version)) } }
                    }
                    div.badges {
                        @if let Some(effect) = action.effect { (effect_badge(effect)) }
                        @let scope = PauseScope::Action(action.name.clone());
                        @let is_paused = paused.iter().any(|it| it.scope == scope || it.scope == PauseScope::Everything);
                        @match action.status {
                            Status::Ready if is_paused => (badge(Tone::Warn, "paused")),
                            Status::Ready => (badge(Tone::Good, "ready")),
                            Status::Compiling => (badge(Tone::Info, "compiling")),
                            Status::Refused => (badge(Tone::Bad, "not ready")),
                        }
                        a.button.slim href=(visitor.site.to(&with_query("/history", [("action", &*action.name)]))) { "History" }
                        @if action.effect.is_some() { (pauses::switch(&visitor, &paused, scope)) }
                    }
                }
                @if let Some(description) = &action.description { p { (inert(description)) } }
                @if let Some(origin) = &action.origin {
                    dl.facts.small {
                        dt { "From" } dd { (inert(&origin.source)) }
                        dt { "Digest" } dd { code { (origin.digest) } }
                    }
                }
                @if let Some(reason) = &action.reason { (notice(Tone::Warn, inert(reason))) }
                @if action.effect.is_some() {
                    details {
                        summary {
                            "What it can send"
                            @if action.permits.iter().any(|it| !it.wildcards.is_empty()) { " " (badge(Tone::Warn, "has wildcards")) }
                        }
                        div.stack { (permits::list(&action.permits)) }
                    }
                }
            }
        }
    };
    // No proposal changes this page, and it can be long.
    Ok(visitor.page("Actions", "Actions", html! { div #actions .stack data-live="health" { (content) } }))
}
