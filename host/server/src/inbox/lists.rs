//! The queue and the history.

use std::sync::Arc;

use actiond_core::proposal::{Proposal, State};
use actiond_core::text::excerpt;
use actiond_gate::queries::{Found, Measure, Search};
use actiond_gate::{Code, Refusal};
use axum::extract::State as Shared;
use maud::{Markup, html};
use serde::Deserialize;

use super::site::with_query;
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, badge, distance, effect_badge, empty, heading, names, number, state_badge, time_left};
use super::{notifications, pauses};
use crate::Server;
use crate::extract::Query;
use crate::problem::Answer;

const PAGE: usize = 50;
/// How many unknown outcomes the queue shows above what is pending.
const UNKNOWN_SHOWN: usize = 5;
/// Nothing is decided from a row, and the proposal's page has the whole summary.
const ROW_CHARACTERS: usize = 400;
const MOST_WORDS: usize = 8;

/// What the history can show beside the states.
const MARKS: [(&str, Measure); 3] =
    [("escalated", Measure::Escalated), ("edited", Measure::Edited), ("incident", Measure::Incident)];

/// An empty field narrows nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    q: String,
    agent: String,
    action: String,
    /// A state, or one of [`MARKS`].
    show: String,
    mine: String,
    after: String,
}

impl Filters {
    fn fields(&self) -> [(&str, &str); 5] {
        [("q", &self.q), ("agent", &self.agent), ("action", &self.action), ("show", &self.show), ("mine", &self.mine)]
    }

    fn narrows(&self) -> bool {
        self.fields().iter().any(|(_, value)| !value.is_empty())
    }

    fn search(&self, visitor: &Visitor) -> Result<Search, Refusal> {
        let given = |text: &str| Some(text.replace(char::is_control, " ")).filter(|text| !text.is_empty());

        let measure = MARKS.iter().find(|(name, _)| *name == self.show).map(|(_, measure)| *measure);
        let state = given(&self.show).filter(|_| measure.is_none()).map(|state| state.parse()).transpose();
        let words: Vec<_> = self.q.split_whitespace().map(String::from).collect();
        if words.len() > MOST_WORDS {
            return Err(Refusal::new(Code::InvalidRequest, format!("search for at most {MOST_WORDS} words")));
        }
        Ok(Search {
            state: state.map_err(|why| Refusal::new(Code::InvalidRequest, why))?,
            agent: given(&self.agent),
            action: given(&self.action),
            measure,
            decider: if self.mine.is_empty() { Vec::new() } else { visitor.reviewer.known_as() },
            words,
            after: given(&self.after),
            limit: PAGE,
        })
    }

    fn form(&self, server: &Server, visitor: &Visitor, path: &str, last: Markup) -> Markup {
        let snapshot = server.gate.snapshot();
        html! {
            form.filters role="search" action=(visitor.site.to(path)) {
                input type="search" name="q" value=(self.q) aria-label="Search" data-key="/"
                    placeholder="Search by target, person, session or id";
                (choice("agent", "Any agent", &self.agent, snapshot.settings.agents.keys().map(String::as_str)))
                (choice("action", "Any action", &self.action, snapshot.catalog.actions.keys().map(String::as_str)))
                (last)
                button { "Filter" }
            }
        }
    }

    fn paging(&self, visitor: &Visitor, path: &str, found: &Found) -> Markup {
        let link = |after| visitor.site.to(&with_query(path, self.fields().into_iter().chain([("after", after)])));
        // The search stopped at its window's edge, not because the page was full.
        let is_short = found.proposals.len() < PAGE;
        html! {
            div.paging {
                @if !self.after.is_empty() { a.button href=(link("")) { "First page" } }
                @if let Some(next) = &found.next {
                    a.button rel="next" href=(link(next)) data-unfinished[is_short] {
                        @if is_short { "Search further" } @else { "Next page" }
                    }
                }
            }
        }
    }
}

fn choice<'a>(name: &str, any: &str, chosen: &str, options: impl Iterator<Item = &'a str>) -> Markup {
    let mut options: Vec<_> = options.collect();
    // An agent or action that has been removed still has a history.
    if !chosen.is_empty() && !options.contains(&chosen) {
        options.push(chosen);
    }
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (any) }
            @for option in options { option selected[option == chosen] { (option) } }
        }
    }
}

/// A search for an id leads straight to its proposal.
fn by_id(visitor: &Visitor, filters: &Filters) -> Option<Answer> {
    uuid::Uuid::try_parse(filters.q.trim()).ok().map(|id| Ok(visitor.site.redirect(&format!("/proposals/{id}"))))
}

pub(super) async fn queue(
    Shared(server): Shared<Arc<Server>>,
    visitor: Visitor,
    Query(filters): Query<Filters>,
) -> Answer {
    let search = Search { state: Some(State::Pending), ..filters.search(&visitor)? };
    let unknown = Search { state: Some(State::Unknown), limit: UNKNOWN_SHOWN, after: None, ..search.clone() };
    let pending = server.gate.search(search).await?;
    let unknown = server.gate.search(unknown).await?;
    if let Some(answer) = by_id(&visitor, &filters).filter(|_| pending.proposals.is_empty()) {
        return answer;
    }
    let mine = html! {
        label.check { input type="checkbox" name="mine" value="1" checked[!filters.mine.is_empty()]; "Mine to decide" }
    };
    let pauses = server.gate.pauses().await?;
    let routes = server.route_statuses().await?.routes;
    let content = html! {
        (heading("Queue", "Everything that needs a person."))
        (filters.form(&server, &visitor, "/", mine))
        div #queue .stack data-live {
            (pauses::notices(&visitor, &pauses))
            (notifications::troubles(&visitor, &routes))
            @if filters.after.is_empty() && !unknown.proposals.is_empty() {
                section.card.list.attention {
                    h2 { "Outcome unknown" span.quiet { "Check the upstream, then say what happened" } }
                    (rows(&server, &visitor, &unknown.proposals))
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
                (rows(&server, &visitor, &pending.proposals))
                @if pending.proposals.is_empty() {
                    @if filters.narrows() { (empty("Nothing matches", "Try fewer filters.")) }
                    @else { (empty("Nothing is waiting", "New proposals appear here as they arrive.")) }
                }
            }
            (filters.paging(&visitor, "/", &pending))
        }
    };
    Ok(visitor.page("Queue", "Queue", content))
}

pub(super) async fn history(
    Shared(server): Shared<Arc<Server>>,
    visitor: Visitor,
    Query(filters): Query<Filters>,
) -> Answer {
    let search = filters.search(&visitor)?;
    let found = server.gate.search(search).await?;
    if let Some(answer) = by_id(&visitor, &filters).filter(|_| found.proposals.is_empty()) {
        return answer;
    }
    let states = State::ALL.into_iter().filter(|state| state.has_ended()).map(State::as_str);
    let outcome = choice("show", "Any outcome", &filters.show, states.chain(MARKS.map(|(name, _)| name)));
    let content = html! {
        (heading("History", "Everything that policy or people have decided."))
        (filters.form(&server, &visitor, "/history", outcome))
        div #results .stack {
            div.card.list {
                (rows(&server, &visitor, &found.proposals))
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

fn rows(server: &Server, visitor: &Visitor, proposals: &[Proposal]) -> Markup {
    html! { ul.rows { @for proposal in proposals { li { (row(server, visitor, proposal)) } } } }
}

fn row(server: &Server, visitor: &Visitor, proposal: &Proposal) -> Markup {
    let intent = &proposal.intent;
    let is_pending = proposal.state == State::Pending;
    let decider = proposal.resolution().or(proposal.deciding_review());
    html! {
        a.row href=(visitor.site.proposal(&proposal.id)) {
            span.what {
                span.summary { (inert(&excerpt(&proposal.summary, ROW_CHARACTERS))) }
                span.meta {
                    span { (intent.agent) @if let Some(user) = &intent.user { " for " (inert(user)) } }
                    code { (inert(&intent.action)) }
                    @if let Some(review) = decider { span { "decided by " (inert(&review.by)) } }
                    @else if let Some(rule) = &proposal.decision.rule { span { "rule " (inert(rule)) } }
                }
            }
            span.badges {
                @if !proposal.flags.is_empty() { (badge(Tone::Bad, "suspicious text")) }
                @if proposal.incident.is_some() { (badge(Tone::Bad, "incident")) }
                @if proposal.was_edited() { (badge(Tone::Neutral, "edited")) }
                @if is_pending { (escalation_badges(server, visitor, proposal)) } @else { (state_badge(proposal.state)) }
            }
            span.when {
                span { (distance(proposal.created_at)) " ago" }
                @if let Some(due) = proposal.due_at.filter(|_| is_pending) { span.quiet { (time_left(due)) " left" } }
            }
        }
    }
}

fn escalation_badges(server: &Server, visitor: &Visitor, proposal: &Proposal) -> Markup {
    let reviewer = &visitor.reviewer;
    html! {
        @for progress in server.gate.progress(proposal) {
            @let (escalation, so_far) = (&progress.escalation, progress.approved_by.len());
            @if !escalation.admits(&reviewer.name, &reviewer.groups) {
                (badge(Tone::Neutral, html! { "for " (names(&escalation.approvers, " or ")) }))
            }
            @if escalation.quorum > 1 || so_far > 0 {
                @let yours = if progress.includes(&reviewer.name) { ", one yours" } else { "" };
                (badge(Tone::Info, format!("{so_far} of {} approvals{yours}", escalation.quorum)))
            }
        }
        @if let Some(action) = &proposal.action { (effect_badge(action.effect)) }
    }
}
