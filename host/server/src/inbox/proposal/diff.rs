//! The difference between two values, word by word.

use std::collections::BTreeSet;
use std::time::Duration;

use actiond_core::manifest::Manifest;
use actiond_core::money;
use maud::{Markup, html};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::field::is_line;
use crate::inbox::text::{inert, json_text, spelt_out};

/// After this the difference is still right, but marks more than it must.
const PATIENCE: Duration = Duration::from_millis(50);

/// How many bytes of unchanged text stay in view beside a change.
const CONTEXT: usize = 120;

/// `manifest` says which parameters are money.
pub(super) fn table(before: &Value, after: &Value, manifest: Option<&Manifest>) -> Markup {
    let names: BTreeSet<_> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    let as_money =
        |name: &str, params: &Value| money::format(params[name].as_i64()?, &manifest?.currency_of(name, params)?);
    let difference = |name: &str| match as_money(name, before).zip(as_money(name, after)) {
        Some((was, now)) => sides(["was", "now"], Some(&was.into()), Some(&now.into())),
        None => sides(["was", "now"], before.get(name), after.get(name)),
    };
    html! {
        dl.params {
            @for name in names.into_iter().filter(|name| before.get(name) != after.get(name)) {
                div { dt { code { (inert(name)) } } dd.diff { (difference(name)) } }
            }
        }
    }
}

pub(super) fn sides([earlier, later]: [&str; 2], before: Option<&Value>, after: Option<&Value>) -> Markup {
    let both = |test: fn(&Value) -> bool| [before, after].into_iter().flatten().all(test);
    let are_lines = both(|it| it.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(is_line)));
    let show = |value: Option<&Value>| match value {
        Some(Value::String(text)) if both(Value::is_string) => text.clone(),
        Some(Value::Array(items)) if are_lines => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        Some(value) => json_text(value),
        None => String::new(),
    };
    let old = show(before);
    let new = show(after);
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(&old, &new);
    let mut runs: Vec<(ChangeTag, String)> = Vec::new();
    for piece in diff.iter_all_changes() {
        match runs.last_mut().filter(|(tag, _)| *tag == piece.tag()) {
            Some((_, run)) => run.push_str(piece.value()),
            None => runs.push((piece.tag(), piece.value().into())),
        }
    }
    let side = |own: ChangeTag| {
        html! {
            @for (tag, run) in &runs {
                @match *tag {
                    ChangeTag::Equal => (folded(run)),
                    tag if tag != own => {},
                    ChangeTag::Delete => del { (spelt_out(run)) },
                    ChangeTag::Insert => ins { (spelt_out(run)) },
                }
            }
        }
    };
    html! {
        @if before.is_some() { div.before { span.sign { (earlier) } bdi { (side(ChangeTag::Delete)) } } }
        div.after { span.sign { (later) } @if after.is_some() { bdi { (side(ChangeTag::Insert)) } } @else { em { "left out" } } }
    }
}

/// Unchanged text, whose middle opens on request if it is long.
fn folded(text: &str) -> Markup {
    let start = text.floor_char_boundary(CONTEXT);
    let end = text.floor_char_boundary(text.len().saturating_sub(CONTEXT));
    if end < start + 2 * CONTEXT {
        return spelt_out(text);
    }
    html! {
        (spelt_out(&text[..start]))
        details.unchanged { summary { (text[start..end].chars().count()) " unchanged characters" } (spelt_out(&text[start..end])) }
        (spelt_out(&text[end..]))
    }
}
