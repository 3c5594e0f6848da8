//! Other people's text, shown whole and with nothing in it that can hide or act.

use std::ops::Range;

use actiond_core::canary;
use actiond_core::text::is_hidden;
use maud::{Markup, html};
use serde_json::Value;

/// Unicode's tag characters mirror ASCII and draw nothing, so a model reads what a person cannot.
const TAGS: Range<u32> = 0xe0020..0xe007f;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Hidden,
    Tag,
}

fn kind(c: char) -> Kind {
    match c {
        '\n' | '\t' => Kind::Plain,
        c if TAGS.contains(&(c as u32)) => Kind::Tag,
        c if is_hidden(c) => Kind::Hidden,
        _ => Kind::Plain,
    }
}

/// Isolated, so that right-to-left text cannot reorder the gate's own words around it.
pub(super) fn inert(text: &str) -> Markup {
    html! { bdi { (spelt_out(text)) } }
}

/// Like [`inert`], with whatever looks like an attempt to instruct the agent marked.
pub(super) fn marked(text: &str) -> Markup {
    let mut hits = canary::scan(text);
    hits.sort_by_key(|hit| hit.range.start);
    let mut pieces = Vec::new();
    let mut at = 0;
    for hit in hits {
        let start = hit.range.start.max(at);
        if let (Some(before), Some(within)) = (text.get(at..start), text.get(start..hit.range.end)) {
            pieces.push(html! { (spelt_out(before)) mark { (spelt_out(within)) } });
            at = hit.range.end;
        }
    }
    html! { bdi { @for piece in pieces { (piece) } (spelt_out(&text[at..])) } }
}

pub(super) fn spelt_out(mut text: &str) -> Markup {
    let runs = std::iter::from_fn(|| {
        let first = kind(text.chars().next()?);
        let (run, rest) = text.split_at(text.find(|c| kind(c) != first).unwrap_or(text.len()));
        text = rest;
        Some((first, run))
    });
    html! {
        @for (kind, run) in runs {
            @match kind {
                Kind::Plain => (run),
                Kind::Hidden => span.unseen title="Invisible characters" {
                    (run.chars().map(|c| format!("U+{:04X}", c as u32)).collect::<Vec<_>>().join(" "))
                },
                Kind::Tag => span.unseen title="Text written in invisible characters" {
                    "invisible: " (run.chars().map(|c| char::from(c as u8)).collect::<String>())
                },
            }
        }
    }
}

/// Any JSON value. Numbers and the like are styled apart from text that spells the same.
pub(super) fn value(value: &Value) -> Markup {
    html! {
        @match value {
            Value::String(text) if text.trim().is_empty() => span.literal { (inert(&json_text(value))) },
            Value::String(text) => span.string { (marked(text)) },
            Value::Array(items) if !items.is_empty() => ol.items { @for item in items { li { (self::value(item)) } } },
            Value::Object(fields) if !fields.is_empty() => dl.nested.flat[fields.values().all(|it| !it.is_object() && !it.is_array())] {
                @for (name, field) in fields { dt { (inert(name)) } dd { (self::value(field)) } }
            },
            other => span.literal { (other.to_string()) },
        }
    }
}

/// JSON that survives a form unchanged, since all that is invisible in it is escaped.
pub(super) fn json_text(value: &Value) -> String {
    let mut text = String::new();
    for c in format!("{value:#}").chars() {
        match kind(c) {
            Kind::Plain => text.push(c),
            _ => text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_hidden(text: &str) -> bool {
        text.chars().any(|c| kind(c) != Kind::Plain)
    }

    #[test]
    fn markup_is_escaped_and_invisible_characters_are_named() {
        let page = inert("<b>\u{202e}é\u{e0068}\u{e0069}\n").into_string();
        assert!(page.contains("&lt;b&gt;") && page.contains(">U+202E<") && page.contains(">invisible: hi<"), "{page}");
        assert!(!has_hidden(&page));
    }

    #[test]
    fn json_for_a_form_reads_back_the_same() {
        let value = serde_json::json!({ "a": "\r\n\0\u{202e}\u{e0068}" });
        assert!(!has_hidden(&json_text(&value)));
        assert_eq!(serde_json::from_str::<Value>(&json_text(&value)).unwrap(), value);
    }
}
