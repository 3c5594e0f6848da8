//! The difference between two values, word by word.

use std::collections::BTreeSet;
use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::inbox::text::{inert, json_text, spelt_out};

/// After this the difference is still right, but marks more than it must.
const PATIENCE: Duration = Duration::from_millis(50);

pub(super) fn table(before: &Value, after: &Value) -> Markup {
    let names: BTreeSet<_> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    html! {
        dl.params {
            @for name in names.into_iter().filter(|name| before.get(name) != after.get(name)) {
                div { dt { code { (inert(name)) } } dd.diff { (sides(["was", "now"], before.get(name), after.get(name))) } }
            }
        }
    }
}

pub(super) fn sides([earlier, later]: [&str; 2], before: Option<&Value>, after: Option<&Value>) -> Markup {
    let both_text = [before, after].into_iter().flatten().all(Value::is_string);
    let show = |value: Option<&Value>| match value {
        Some(Value::String(text)) if both_text => text.clone(),
        Some(value) => json_text(value),
        None => String::new(),
    };
    let old = show(before);
    let new = show(after);
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(&old, &new);
    let side = |own: ChangeTag| {
        html! {
            @for piece in diff.iter_all_changes() {
                @match piece.tag() {
                    ChangeTag::Equal => (spelt_out(piece.value())),
                    tag if tag != own => {},
                    ChangeTag::Delete => del { (spelt_out(piece.value())) },
                    ChangeTag::Insert => ins { (spelt_out(piece.value())) },
                }
            }
        }
    };
    html! {
        @if before.is_some() { div.before { span.sign { (earlier) } bdi { (side(ChangeTag::Delete)) } } }
        div.after { span.sign { (later) } @if after.is_some() { bdi { (side(ChangeTag::Insert)) } } @else { em { "left out" } } }
    }
}
