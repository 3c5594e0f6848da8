//! The agents: what each may propose, and how its proposals have fared.

use std::sync::Arc;

use actiond_core::pause::PauseScope;
use actiond_gate::stats::Period;
use axum::extract::State;
use maud::html;

use super::pauses;
use super::site::with_query;
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, badge, empty, figure, heading, names, number};
use crate::Server;
use crate::problem::Answer;

pub(super) async fn show(State(server): State<Arc<Server>>, visitor: Visitor) -> Answer {
    let snapshot = server.gate.snapshot();
    let paused = server.gate.pauses().await?;
    let stats = server.gate.stats(Period { days: None }).await?;
    let content = html! {
        div.split {
            (heading("Agents", format!("What each has proposed in the last {} days.", stats.by_day.len())))
            (pauses::switch(&visitor, &paused, PauseScope::Everything))
        }
        (pauses::notices(&visitor, &paused))
        @if snapshot.settings.agents.is_empty() {
            div.card { (empty("There are no agents", html! { code { "actiond agent add NAME" } " adds one." })) }
        }
        @for (name, agent) in &snapshot.settings.agents {
            @let funnel = stats.by_agent.get(name).copied().unwrap_or_default();
            @let scope = PauseScope::Agent(name.clone());
            section.card {
                div.split {
                    h2 { (name) }
                    div.badges {
                        @if paused.iter().any(|it| it.scope == scope || it.scope == PauseScope::Everything) {
                            (badge(Tone::Warn, "paused"))
                        }
                        @for (label, path) in [("Queue", "/"), ("History", "/history")] {
                            a.button.slim href=(visitor.site.to(&with_query(path, [("agent", name.as_str())]))) { (label) }
                        }
                        (pauses::switch(&visitor, &paused, scope))
                    }
                }
                p.quiet {
                    @if let Some(user) = &agent.user { "Acts for " (inert(user)) ". " }
                    "May propose "
                    @match &agent.actions {
                        None => "every action",
                        Some(patterns) if patterns.is_empty() => "nothing",
                        Some(patterns) => code { (names(patterns, ", ")) },
                    }
                    "."
                }
                dl.figures {
                    (figure("Proposed", number(funnel.proposed)))
                    (figure("Allowed", number(funnel.allowed)))
                    (figure("Approved", number(funnel.approved)))
                    (figure("Denied", number(funnel.denied)))
                    (figure("Blocked", number(funnel.blocked)))
                    (figure("Incidents", number(funnel.incidents)))
                }
            }
        }
    };
    Ok(visitor.page("Agents", "Agents", html! { div #agents .stack data-live { (content) } }))
}
