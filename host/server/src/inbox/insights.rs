//! Whether review is doing its job: what reaches people, what they do with it, and how fast.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actiond_gate::stats::{Funnel, Period, Stats};
use axum::extract::State;
use maud::{Markup, html};

use super::charts::{self, Bar};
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
            (card("Who decided", decisions(&visitor, all)))
            (card("Each day", daily(&stats)))
            (card("Afterwards", outcomes(&visitor, all)))
            (card("Time to decide", waits(&stats)))
        }
        (breakdown("Rule", &stats.by_rule, &stats.nearly_always_approved))
        (breakdown("Action", &stats.by_action, &[]))
    };
    Ok(visitor.page("Insights", "Insights", content))
}

/// Makes bars, each of which links to its proposals unless its path is empty.
fn linked(visitor: &Visitor) -> impl Fn(&str, u64, Tone, bool, &str) -> Bar {
    move |label, count, tone, is_part, path| Bar {
        label: html! { @if path.is_empty() { (label) } @else { a href=(visitor.site.to(path)) { (label) } } },
        count,
        tone,
        is_part,
    }
}

fn decisions(visitor: &Visitor, all: &Funnel) -> Markup {
    let bar = linked(visitor);
    let decisions = [
        bar("Proposed", all.proposed, Tone::Neutral, false, ""),
        bar("Allowed by policy", all.allowed, Tone::Good, false, ""),
        bar("Blocked", all.blocked, Tone::Bad, false, "/history?show=blocked"),
        bar("Sent to people", all.escalated, Tone::Info, false, "/history?show=escalated"),
        bar("Approved", all.approved_unchanged(), Tone::Good, true, ""),
        bar("Edited, approved", all.edited, Tone::Warn, true, "/history?show=edited"),
        bar("Denied", all.denied, Tone::Bad, true, "/history?show=denied"),
        bar("Never decided", all.lapsed, Tone::Neutral, true, ""),
        bar("Still waiting", all.waiting(), Tone::Info, true, "/"),
    ];
    charts::bars(decisions, all.proposed)
}

fn outcomes(visitor: &Visitor, all: &Funnel) -> Markup {
    let bar = linked(visitor);
    let outcomes = [
        bar("Succeeded", all.succeeded, Tone::Good, false, "/history?show=succeeded"),
        bar("Failed", all.failed, Tone::Bad, false, "/history?show=failed"),
        bar("Unknown", all.unknown, Tone::Warn, false, "/history?show=unknown"),
        bar("Incidents", all.incidents, Tone::Bad, false, "/history?show=incident"),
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

fn breakdown(noun: &str, groups: &BTreeMap<String, Funnel>, habitual: &[String]) -> Markup {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_key(|(_, funnel)| std::cmp::Reverse((funnel.escalated, funnel.proposed)));
    let title = format!("By {}", noun.to_lowercase());
    let table = html! {
        div.scrolls tabindex="0" role="group" aria-label=(title) {
            table {
                thead { tr {
                    @for column in [noun, "Proposed", "Sent to people", "Edited", "Denied", "Incidents", "Approved unchanged"] {
                        th { (column) }
                    }
                } }
                tbody {
                    @for (name, it) in &groups {
                        tr {
                            th { (inert(name)) @if habitual.contains(name) { " " (badge(Tone::Info, "nearly always approved")) } }
                            @for count in [it.proposed, it.escalated, it.edited, it.denied, it.incidents] { td { (number(count)) } }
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
