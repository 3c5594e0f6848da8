//! What will change, and the rest of what the gate has read of the target.

use actiond_core::facts::{ShownFact, in_order};
use actiond_core::proposal::State;
use actiond_gate::views::ProposalDetail;
use maud::{Markup, html};
use serde_json::Value;

use super::diff;
use crate::inbox::text::{inert, value};
use crate::inbox::widgets::{Tone, badge, distance};

/// Two values of up to this many characters are read more quickly side by side than as a difference.
const SHORT: usize = 48;

/// `controls` go beside the time of the reading.
pub(super) fn cards(detail: &ProposalDetail, controls: Markup) -> Markup {
    let facts = in_order(&detail.proposal.facts);
    let moved: Vec<_> =
        facts.iter().filter_map(|it| Some(row(it, &it.readable_previous()?, &it.readable_value()))).collect();
    let since: Vec<_> =
        facts.iter().filter_map(|it| Some(row(it, &it.readable_left_as()?, &it.readable_value()))).collect();
    let (changing, others): (Vec<&ShownFact>, Vec<_>) = facts.iter().partition(|fact| fact.will_change());
    let state = detail.proposal.state;
    let title = match state {
        State::Succeeded => "What changed",
        _ if state.has_ended() => "What it was to change",
        _ => "What will change",
    };
    html! {
        @if !moved.is_empty() && state != State::Pending {
            section #moved .card {
                h2 { "The target changed after this was proposed" span.quiet { "Policy then judged it afresh" } }
                dl.params { @for row in moved { (row) } }
            }
        } @else if !moved.is_empty() {
            (warning("moved", "The target has changed", "Since it was last shown. Earlier approvals no longer count.", moved))
        }
        @if !since.is_empty() {
            (warning("since", "The target has changed since the action that this undoes", "Undoing would overwrite that change.", since))
        }
        @if !changing.is_empty() {
            section #change .card.change {
                h2 { (title) }
                dl.params {
                    @for fact in changing { (row(fact, &fact.readable_value(), &fact.readable_to().unwrap_or_default())) }
                }
            }
        }
        @if (detail.facts_read_at.is_some() && !(facts.is_empty() && controls.0.is_empty())) || detail.link.is_some() {
            section #facts .card {
                div.split {
                    h2 {
                        @if let Some(at) = detail.facts_read_at {
                            "Facts" span.quiet { "Read by the gate " (distance(at)) " ago" }
                        } @else { "The target" }
                    }
                    div.badges {
                        @if let Some(link) = &detail.link {
                            a.button.slim href=(link) target="_blank" rel="noopener noreferrer" { "See the target" }
                        }
                        (controls)
                    }
                }
                @if !others.is_empty() { dl.params { @for fact in others { (plain(fact)) } } }
            }
        }
    }
}

/// Every fact, with no change shown and no id, so that a page can hold several.
pub(in crate::inbox) fn as_read(detail: &ProposalDetail) -> Markup {
    let facts = in_order(&detail.proposal.facts);
    html! {
        @if let Some(at) = detail.facts_read_at.filter(|_| !facts.is_empty()) {
            section.card {
                h2 { "Facts" span.quiet { "Read by the gate " (distance(at)) " ago" } }
                dl.params { @for fact in facts { (plain(fact)) } }
            }
        }
    }
}

fn warning(id: &str, title: &str, consequence: &str, rows: Vec<Markup>) -> Markup {
    html! {
        section.card.moved id=(id) role="alert" {
            h2 { (title) span.quiet { (consequence) } }
            dl.params { @for row in rows { (row) } }
        }
    }
}

fn fact_value(readable: &Value) -> Markup {
    html! { @if readable.is_null() { em.quiet { "none" } } @else { (value(readable)) } }
}

fn plain(fact: &ShownFact) -> Markup {
    html! {
        div {
            dt { (inert(&fact.label)) }
            dd {
                div.value { (fact_value(&fact.readable_value())) }
                @if fact.to.is_some() && !fact.will_change() { (badge(Tone::Neutral, "stays as it is")) }
                @if fact.unheld { (badge(Tone::Neutral, "free to change")) }
            }
        }
    }
}

pub(in crate::inbox) fn row(fact: &ShownFact, from: &Value, to: &Value) -> Markup {
    let is_short = |value: &Value| match value {
        Value::String(text) => text.chars().count() <= SHORT && !text.contains('\n'),
        other => !other.is_array() && !other.is_object(),
    };
    html! {
        div {
            dt { (inert(&fact.label)) }
            @if is_short(from) && is_short(to) {
                dd.shift { span.was { (fact_value(from)) } " " span.arrow role="img" aria-label="to" { "→" } " " span.now { (fact_value(to)) } }
            } @else {
                dd.diff { (diff::sides(["from", "to"], Some(from).filter(|it| !it.is_null()), Some(to))) }
            }
        }
    }
}
