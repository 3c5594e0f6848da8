//! The queue and the history.

use std::sync::Arc;

use actiond_core::proposal::State;
use actiond_gate::queries::Search;
use axum::extract::State as Shared;
use maud::html;

use super::filters::Filters;
use super::visitor::{AnyVisitor, Visitor};
use super::widgets::{empty, heading, number};
use super::{notifications, pauses, rows};
use crate::Server;
use crate::extract::Query;
use crate::problem::Answer;

/// How many unknown outcomes the queue shows above what is pending.
const UNKNOWN_SHOWN: usize = 5;

/// A search for an id leads straight to its proposal.
fn by_id(visitor: &Visitor, filters: &Filters) -> Option<Answer> {
    uuid::Uuid::try_parse(filters.q.trim()).ok().map(|id| Ok(visitor.site.redirect(&format!("/proposals/{id}"))))
}

pub(super) async fn queue(
    Shared(server): Shared<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Query(filters): Query<Filters>,
) -> Answer {
    let search = Search { state: Some(State::Pending), ..filters.search(&visitor)? };
    if visitor.reviewer.own_only {
        return own_queue(&server, &visitor, &filters, search).await;
    }
    let unknown = Search { state: Some(State::Unknown), limit: UNKNOWN_SHOWN, after: None, ..search.clone() };
    let pending = server.gate.search(search).await?;
    let unknown = server.gate.search(unknown).await?;
    if let Some(answer) = by_id(&visitor, &filters).filter(|_| pending.proposals.is_empty()) {
        return answer;
    }
    let plans = rows::plans_of(&server, &pending.proposals).await?;
    let pauses = server.gate.pauses().await?;
    let routes = server.route_statuses().await?.routes;
    let content = html! {
        (heading("Queue", "Everything that needs a person."))
        (filters.queue_form(&server, &visitor))
        div #queue .stack data-live {
            (pauses::notices(&visitor, &pauses))
            (notifications::troubles(&visitor, &routes))
            @if filters.after.is_empty() && !unknown.proposals.is_empty() {
                section.card.list.attention {
                    h2 { "Outcome unknown" span.quiet { "Check the upstream, then say what happened" } }
                    (rows::list(&server, &visitor, &unknown.proposals))
                    @if unknown.next.is_some() {
                        a.more href=(visitor.site.to("/history?show=unknown")) { "All " (number(visitor.backlog.unknown)) }
                    }
                }
            }
            section.card.list {
                h2 {
                    "Waiting for a decision"
                    span.quiet { (number(visitor.backlog.pending)) @if filters.narrows() { " in all" } ", oldest first" }
                }
                (rows::by_session(&server, &visitor, &pending.proposals, &plans))
                @if pending.proposals.is_empty() {
                    @if !filters.after.is_empty() { (empty("Nothing more on this page", "Go back to the first page.")) }
                    @else if filters.narrows() { (empty("Nothing matches", "Try fewer filters.")) }
                    @else { (empty("Nothing is waiting", "New proposals appear here as they arrive.")) }
                }
            }
            (filters.paging(&visitor, "/", &pending))
        }
    };
    Ok(visitor.page("Queue", "Queue", content))
}

async fn own_queue(server: &Server, visitor: &Visitor, filters: &Filters, search: Search) -> Answer {
    let pending = server.gate.search(search).await?;
    let plans = rows::plans_of(server, &pending.proposals).await?;
    let content = html! {
        (heading("Queue", "What agents have proposed for you."))
        div #queue .stack data-live {
            section.card.list {
                h2 { "Waiting for a decision" span.quiet { "Oldest first" } }
                (rows::by_session(server, visitor, &pending.proposals, &plans))
                @if pending.proposals.is_empty() { (empty("Nothing is waiting here", "New proposals appear as they arrive.")) }
            }
            (filters.paging(visitor, "/", &pending))
        }
    };
    Ok(visitor.page("Queue", "Queue", content))
}

pub(super) async fn history(
    Shared(server): Shared<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Query(filters): Query<Filters>,
) -> Answer {
    let search = filters.search(&visitor)?;
    let found = server.gate.search(search).await?;
    if let Some(answer) = by_id(&visitor, &filters).filter(|_| found.proposals.is_empty()) {
        return answer;
    }
    let agents = server.gate.agents_with_history().await?;
    let content = html! {
        (heading("History", "Everything that policy or people have decided."))
        (filters.history_form(&server, &visitor, &agents))
        div #results .stack {
            div.card.list {
                (rows::list(&server, &visitor, &found.proposals))
                @if found.proposals.is_empty() {
                    @if found.next.is_some() { (empty("Nothing so far", "There is more history to search.")) }
                    @else if filters.narrows() { (empty("Nothing matches", "Try fewer words or filters.")) }
                    @else { (empty("No history yet", "Proposals appear here once they are decided.")) }
                }
            }
            (filters.paging(&visitor, "/history", &found))
        }
    };
    Ok(visitor.page("History", "History", content))
}
