//! The parameters, with those that most need a look first.

use actiond_config::Snapshot;
use actiond_core::canary;
use actiond_core::proposal::{Proposal, State};
use actiond_gate::views::ProposalDetail;
use maud::{Markup, html};
use serde_json::Value;

use crate::inbox::text::{inert, value};
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{self, Tone, badge};

/// Why a parameter matters. The first comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Suspicious,
    ReadByRule,
    /// The summary leaves it out, so nobody has seen it yet.
    Unsummarised,
    Summarised,
}

pub(in crate::inbox) fn card(
    visitor: &Visitor,
    proposal: &Proposal,
    detail: &ProposalDetail,
    snapshot: &Snapshot,
) -> Markup {
    if proposal.is_pruned() {
        let why = if proposal.state == State::Blocked {
            "Too large to keep, or removed by retention."
        } else {
            "Removed by retention."
        };
        return widgets::card("Parameters", html! { p.quiet { (why) } });
    }
    let params = &proposal.intent.params;
    let Some(fields) = params.as_object().filter(|fields| !fields.is_empty()) else {
        return widgets::card("Parameters", html! { (value(params)) (reveal_button(visitor, proposal)) });
    };
    let action = snapshot.action_of(proposal);
    let rules = proposal
        .escalations
        .iter()
        .filter(|_| !visitor.reviewer.own_only)
        .filter_map(|escalation| escalation.rule.as_deref());
    let conditions: Vec<_> = rules.filter_map(|rule| snapshot.policy.condition_of(rule)).collect();
    let summary = action.map(|action| action.manifest.summary.to_string()).unwrap_or_default();
    let weigh = |name: &str, field: &Value| match field {
        _ if is_suspicious(field) => Weight::Suspicious,
        _ if conditions.iter().any(|condition| reads(condition, name)) => Weight::ReadByRule,
        _ if reads(&summary, name) || *field == *proposal.intent.target => Weight::Summarised,
        _ => Weight::Unsummarised,
    };
    let readable = fields.iter().map(|(name, field)| (name, detail.decoded_params.get(name).unwrap_or(field)));
    let mut fields: Vec<_> = readable.map(|(name, field)| (weigh(name, field), name, field)).collect();
    fields.sort_by_key(|(weight, ..)| *weight);
    let help = |name: &str| action?.manifest.params.as_json()["properties"][name]["description"].as_str();
    let content = html! {
        dl.params {
            @for (weight, name, field) in fields {
                div {
                    dt { code { (inert(name)) } }
                    dd {
                        div.value { (value(field)) }
                        @if detail.decoded_params.contains_key(name) { (badge(Tone::Neutral, "decoded from base64")) }
                        @if weight == Weight::Suspicious { (badge(Tone::Bad, "suspicious text")) }
                        @if weight == Weight::ReadByRule { (badge(Tone::Info, "read by the rule")) }
                        @if let Some(help) = help(name) { p.quiet.small { (inert(help)) } }
                    }
                }
            }
        }
        (reveal_button(visitor, proposal))
    };
    widgets::card("Parameters", content)
}

fn reveal_button(visitor: &Visitor, proposal: &Proposal) -> Markup {
    html! {
        @if proposal.has_sealed_values() && visitor.reviewer.check_may_deny(proposal).is_ok() {
            (visitor.form(&format!("/proposals/{}/reveal", proposal.id), html! { button.slim { "Reveal sensitive values" } }))
        }
    }
}

fn is_suspicious(value: &Value) -> bool {
    match value {
        Value::String(text) => !canary::scan(text).is_empty(),
        Value::Array(items) => items.iter().any(is_suspicious),
        Value::Object(fields) => fields.values().any(is_suspicious),
        _ => false,
    }
}

/// Whether an expression's source names the parameter. It only orders a list, so a miss is harmless.
fn reads(source: &str, name: &str) -> bool {
    source.split("params").skip(1).any(|rest| {
        let rest = rest.trim_start_matches(['.', '?', '[', '\'', '"']).strip_prefix(name);
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    })
}
