//! The requests that an approval, or an action, permits.

use actiond_core::scope::{Binding, Permit};
use maud::{Markup, html};

use super::text::{inert, value};
use super::widgets::{Tone, badge, names, notice};

pub(super) fn list(permits: &[Permit]) -> Markup {
    html! {
        @if permits.is_empty() { p.quiet { "No request at all." } }
        @for permit in permits { (request(permit)) }
    }
}

pub(super) fn request_line(method: &str, url: &str, writes: bool) -> Markup {
    html! { span.method.writes[writes] { (method) } code.url { (inert(url)) } }
}

fn request(permit: &Permit) -> Markup {
    let count = match permit.max_calls {
        Some(1) => "once".into(),
        Some(calls) => format!("up to {calls} times"),
        None => "for each item".into(),
    };
    html! {
        div.request {
            div.line {
                (request_line(&permit.method, &permit.url, permit.writes))
                span.quiet.small { (if permit.writes { "writes, " } else { "reads, " }) (count) }
            }
            @if !permit.wildcards.is_empty() {
                (notice(Tone::Warn, html! {
                    strong { "Not bound: " } "the handler is free to choose " (names(&permit.wildcards, ", ")) "."
                }))
            }
            @if let Some(words) = &permit.only_if { p { strong { "Only if " } (inert(words)) } }
            dl.fields {
                @for field in &permit.fields {
                    dt { span.quiet { (field.part) } " " (inert(&field.name)) }
                    dd {
                        @match &field.binding {
                            Binding::Value { value: bound } => {
                                (value(field.decoded.as_ref().unwrap_or(bound)))
                                @if field.decoded.is_some() { " " (badge(Tone::Neutral, "decoded")) }
                            },
                            Binding::Any => (badge(Tone::Warn, "anything")),
                            Binding::Expression { expression } => code.expression { (inert(expression)) },
                        }
                    }
                }
                @let conditions = [
                    ("only if", &permit.when),
                    ("for each of", &permit.for_each),
                    ("shares a count with", &permit.group),
                    ("answer is kept as", &permit.name),
                ];
                @for (label, condition) in conditions {
                    @if let Some(condition) = condition { dt.quiet { (label) } dd { code.expression { (inert(condition)) } } }
                }
            }
            @for note in &permit.notes { p.quiet.small { (inert(note)) } }
        }
    }
}
