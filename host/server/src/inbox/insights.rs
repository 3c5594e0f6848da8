//! Whether review is doing its job: what reaches people, what they do with it, and how fast.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actiond_gate::stats::{Funnel, Period, Stats};
use axum::extract::State;
use maud::{Markup, html};

use super::charts::{self, Bar};
use super::filters::NO_RULE;
use super::site::with_query;
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, badge, card, distance, figure, heading, names, notice, number, percent};
use crate::Server;
use crate::extract::Query;
use crate::problem::Answer;

const PERIODS: [usize; 3] = [7, 30, 90];

pub(super) async fn show(State(server): State<Arc<Server>>, visitor: Visitor, Query(period): Query<Period>) -> Answer {
    let stats = server.gate.stats(period).await?;
    let all = &stats.funnel;
    let days = stats.by_day.len();
    let links = Links { visitor: &visitor, from: stats.since.date_time().format("%Y-%m-%d").to_string() };
    let no_rule = Group {
        label: "No rule: the default, a pause or an unknown action",
        filter: Some(NO_RULE),
        funnel: &stats.by_no_rule,
    };
    let no_action = Group { label: "Actions that do not exist", filter: None, funnel: &stats.by_no_action };
    let content = html! {
        div.split {
            (heading("Insights", format!("Proposals made in the last {days} days, as they stand now.")))
            nav.segments aria-label="Period" {
                @for period in PERIODS {
                    a href=(visitor.site.to(&format!("/insights?days={period}"))) aria-current=[(period == days).then_some("true")] {
                        (period) " days"
                    }
                }
            }
        }
        dl.card.figures {
            (figure("Proposed", number(all.proposed)))
            (figure("Needed a person", percent(all.escalated, all.proposed)))
            (figure("Approved unchanged", percent(all.approved_unchanged(), all.decided())))
            (figure("Median time to decide", stats.median_wait().map_or("–".into(), ToString::to_string)))
            (figure("Oldest pending", stats.oldest_pending_at.map_or(html! { "–" }, distance)))
            (figure("Incidents", number(all.incidents)))
        }
        @if !stats.nearly_always_approved.is_empty() {
            (notice(Tone::Info, html! {
                strong { "Nearly always approved: " } (names(&stats.nearly_always_approved, ", ")) ". "
                "Either policy could allow more of these, or people have stopped reading them."
            }))
        }
        div.halves {
            (card("Who decided", decisions(&links, all)))
            (card("Each day", daily(&stats)))
            (card("Afterwards", outcomes(&links, all)))
            (card("Time to decide", waits(&stats)))
        }
        (breakdown(&links, "Rule", &stats.by_rule, no_rule, &stats.nearly_always_approved))
        (breakdown(&links, "Action", &stats.by_action, no_action, &[]))
    };
    Ok(visitor.page("Insights", "Insights", content))
}

/// Each count leads to the proposals that it counted, over the same days.
struct Links<'a> {
    visitor: &'a Visitor,
    from: String,
}

impl Links<'_> {
    fn to(&self, show: &str, filter: Option<(&str, &str)>) -> String {
        let (path, show) = if show == "pending" { ("/", "") } else { ("/history", show) };
        self.visitor.site.to(&with_query(path, [("show", show), ("from", &self.from)].into_iter().chain(filter)))
    }

    fn bar(&self, label: &str, count: u64, tone: Tone, is_part: bool, show: &str) -> Bar {
        Bar { label: html! { a href=(self.to(show, None)) { (label) } }, count, tone, is_part }
    }
}

/// One row of a table.
struct Group<'a> {
    label: &'a str,
    /// What finds its proposals in the history, if anything does.
    filter: Option<&'a str>,
    funnel: &'a Funnel,
}

fn decisions(links: &Links, all: &Funnel) -> Markup {
    let decisions = [
        links.bar("Proposed", all.proposed, Tone::Neutral, false, "proposed"),
        links.bar("Allowed by policy", all.allowed, Tone::Good, false, "allowed"),
        links.bar("Blocked", all.blocked, Tone::Bad, false, "blocked-at-once"),
        links.bar("Sent to people", all.escalated, Tone::Info, false, "escalated"),
        links.bar("Approved", all.approved_unchanged(), Tone::Good, true, "approved-unchanged"),
        links.bar("Edited, approved", all.edited, Tone::Warn, true, "edited"),
        links.bar("Denied", all.denied, Tone::Bad, true, "denied"),
        links.bar("Never decided", all.lapsed, Tone::Neutral, true, "never-decided"),
        links.bar("Still waiting", all.waiting(), Tone::Info, true, "pending"),
    ];
    charts::bars(decisions, all.proposed)
}

fn outcomes(links: &Links, all: &Funnel) -> Markup {
    let outcomes = [
        links.bar("Succeeded", all.succeeded, Tone::Good, false, "succeeded"),
        links.bar("Failed", all.failed, Tone::Bad, false, "failed"),
        links.bar("Unknown", all.unknown, Tone::Warn, false, "unknown"),
        links.bar("Incidents", all.incidents, Tone::Bad, false, "incident"),
    ];
    charts::bars(outcomes, all.proposed)
}

fn daily(stats: &Stats) -> Markup {
    let days = (0..).zip(&stats.by_day).map(|(at, day)| {
        let date = (stats.since + Duration::from_hours(24) * at).date_time().format("%b %-d").to_string();
        (date, [day.allowed, day.escalated, day.blocked])
    });
    let series = [("allowed", Tone::Good), ("sent to people", Tone::Info), ("blocked", Tone::Bad)];
    charts::columns("Proposals on each day", series, &days.collect::<Vec<_>>())
}

fn waits(stats: &Stats) -> Markup {
    let bars = (stats.time_to_decide.iter()).map(|wait| Bar {
        label: html! { (wait.to_string()) },
        count: wait.count,
        tone: Tone::Info,
        is_part: false,
    });
    charts::bars(bars, stats.funnel.decided())
}

/// `rest` holds what belongs to none of `named`, so that each column adds up to its total.
fn breakdown(links: &Links, noun: &str, named: &BTreeMap<String, Funnel>, rest: Group, habitual: &[String]) -> Markup {
    let mut groups: Vec<_> =
        named.iter().map(|(name, funnel)| Group { label: name, filter: Some(name), funnel }).collect();
    groups.sort_by_key(|group| std::cmp::Reverse((group.funnel.escalated, group.funnel.proposed)));
    groups.extend(Some(rest).filter(|rest| rest.funnel.proposed > 0));
    let key = noun.to_lowercase();
    let title = format!("By {key}");
    let table = html! {
        div.scrolls tabindex="0" role="group" aria-label=(title) {
            table {
                thead { tr {
                    @for column in [noun, "Proposed", "Sent to people", "Edited", "Denied", "Incidents", "Approved unchanged"] {
                        th { (column) }
                    }
                } }
                tbody {
                    @for Group { label, filter, funnel: it } in &groups {
                        @let counts = [
                            (it.proposed, "proposed"), (it.escalated, "escalated"), (it.edited, "edited"),
                            (it.denied, "denied"), (it.incidents, "incident"),
                        ];
                        tr {
                            th { (inert(label)) @if habitual.iter().any(|it| it == label) { " " (badge(Tone::Info, "nearly always approved")) } }
                            @for (count, show) in counts {
                                td { @match filter.filter(|_| count > 0) {
                                    Some(name) => a href=(links.to(show, Some((&key, name)))) { (number(count)) },
                                    None => (number(count)),
                                } }
                            }
                            td { div.share {
                                @if it.decided() > 0 { (charts::meter(it.approved_unchanged(), it.decided(), Tone::Good)) }
                                span { (percent(it.approved_unchanged(), it.decided())) }
                            } }
                        }
                    }
                }
            }
        }
    };
    html! { @if !groups.is_empty() { (card(&title, table)) } }
}
