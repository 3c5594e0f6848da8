//! What narrows the queue or the history, as a form and as a query.

use std::collections::BTreeSet;
use std::time::Duration;

use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use actiond_gate::queries::{Found, Measure, Search};
use actiond_gate::{Code, Refusal};
use maud::{Markup, html};
use serde::Deserialize;

use super::site::with_query;
use super::text::inert;
use super::visitor::Visitor;
use crate::Server;

const PAGE: usize = 50;
const MOST_WORDS: usize = 8;
/// Stands for no rule in a query, where an empty field narrows nothing.
pub(super) const NO_RULE: &str = "(none)";
const APPROVED_UNCHANGED: &str = "approved-unchanged";

/// What the history can show beside the states. Each is a count of the insights.
const MARKS: [(&str, Measure); 8] = [
    ("proposed", Measure::Proposed),
    ("allowed", Measure::Allowed),
    ("blocked-at-once", Measure::Blocked),
    ("escalated", Measure::Escalated),
    (APPROVED_UNCHANGED, Measure::Approved),
    ("edited", Measure::Edited),
    ("never-decided", Measure::Lapsed),
    ("incident", Measure::Incident),
];

/// An empty field narrows nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    pub q: String,
    agent: String,
    action: String,
    rule: String,
    /// A state, or one of [`MARKS`].
    show: String,
    /// The first and the last day, in UTC.
    from: String,
    to: String,
    mine: String,
    pub after: String,
}

impl Filters {
    fn fields(&self) -> [(&str, &str); 8] {
        let Self { q, agent, action, rule, show, from, to, mine, after: _ } = self;
        [
            ("q", q),
            ("agent", agent),
            ("action", action),
            ("rule", rule),
            ("show", show),
            ("from", from),
            ("to", to),
            ("mine", mine),
        ]
        .map(|(name, value)| (name, value.as_str()))
    }

    pub fn narrows(&self) -> bool {
        self.fields().iter().any(|(_, value)| !value.is_empty())
    }

    pub fn search(&self, visitor: &Visitor) -> Result<Search, Refusal> {
        let given = |text: &str| Some(text.replace(char::is_control, " ")).filter(|text| !text.is_empty());
        let day = |text: &str| {
            let refusal = || Refusal::new(Code::InvalidRequest, "write a date as 2026-01-31");
            given(text).map(|text| Timestamp::of_date(&text).ok_or_else(refusal)).transpose()
        };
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
            user: visitor.reviewer.own_only.then(|| visitor.reviewer.name.clone()),
            rule: given(&self.rule).map(|rule| if rule == NO_RULE { String::new() } else { rule }),
            measure,
            unedited: self.show == APPROVED_UNCHANGED,
            since: day(&self.from)?,
            before: day(&self.to)?.map(|last| last + Duration::from_hours(24)),
            decider: if self.mine.is_empty() { Vec::new() } else { visitor.reviewer.known_as() },
            words,
            after: given(&self.after),
            limit: PAGE,
        })
    }

    pub fn queue_form(&self, server: &Server, visitor: &Visitor) -> Markup {
        let rest = html! {
            @if !self.from.is_empty() || !self.to.is_empty() { (self.dates()) }
            label.check { input type="checkbox" name="mine" value="1" checked[!self.mine.is_empty()]; "Mine to decide" }
        };
        self.form(server, visitor, "/", &[], rest)
    }

    /// `agents` may include some that have been removed.
    pub fn history_form(&self, server: &Server, visitor: &Visitor, agents: &[String]) -> Markup {
        let states = State::ALL.into_iter().filter(|state| state.has_ended()).map(State::as_str);
        let outcome = choice("show", "Any outcome", &self.show, states.chain(MARKS.map(|(name, _)| name)));
        self.form(server, visitor, "/history", agents, html! { (outcome) (self.dates()) })
    }

    fn dates(&self) -> Markup {
        html! {
            div.badges {
                label.check { "From" input type="date" name="from" value=(self.from); }
                label.check { "To" input type="date" name="to" value=(self.to); }
            }
        }
    }

    fn form(&self, server: &Server, visitor: &Visitor, path: &str, more_agents: &[String], rest: Markup) -> Markup {
        // The choices would name every agent and action.
        if visitor.reviewer.own_only {
            return html! {};
        }
        let snapshot = server.gate.snapshot();
        let agents: BTreeSet<_> = snapshot.settings.agents.keys().chain(more_agents).map(String::as_str).collect();
        html! {
            form.filters role="search" action=(visitor.site.to(path)) {
                input type="search" name="q" value=(self.q) aria-label="Search" data-key="/"
                    placeholder="Search by target, amount, person, session or id";
                (choice("agent", "Any agent", &self.agent, agents.into_iter()))
                (choice("action", "Any action", &self.action, snapshot.catalog.actions.keys().map(String::as_str)))
                @if !self.rule.is_empty() {
                    label.check { input type="checkbox" name="rule" value=(self.rule) checked; "Rule " (inert(&self.rule)) }
                }
                (rest)
                button { "Filter" }
            }
        }
    }

    pub fn paging(&self, visitor: &Visitor, path: &str, found: &Found) -> Markup {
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
    // An action that has been removed still has a history.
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
