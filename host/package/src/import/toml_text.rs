//! Writes a manifest as TOML that is laid out for people.

use std::fmt::Write;

use serde_json::Value;
use toml_edit::{Array, InlineTable, Key};

const LEADING_KEYS: [&str; 19] = [
    "action",
    "description",
    "effect",
    "component",
    "target",
    "summary",
    "name",
    "label",
    "upstream",
    "tool",
    "method",
    "path",
    "type",
    "required",
    "when",
    "value",
    "to",
    "headers",
    "query",
];

/// `facts` keep their order, since each can read those before it.
pub(super) fn manifest(keys: &Value, facts: &[(String, Value)]) -> String {
    let sections = ["settings", "params", "lookup", "egress"];
    let mut text = String::from("# Imported. You can edit it: importing again keeps your changes.\n");
    for (key, value) in in_order(keys).into_iter().filter(|(key, _)| !sections.contains(&key.as_str())) {
        _ = writeln!(text, "{key} = {}", inline(value));
    }
    section(&mut text, "[settings]", &keys["settings"]);
    section(&mut text, "[params]", &keys["params"]);
    section(&mut text, "[[lookup]]", &keys["lookup"]);
    for (name, fact) in facts {
        section(&mut text, &format!("[facts.{}]", Key::new(name)), fact);
    }
    section(&mut text, "[[egress]]", &keys["egress"]);
    text
}

/// A table inside it gets a line for each of its keys.
fn section(text: &mut String, heading: &str, table: &Value) {
    if table.is_null() {
        return;
    }
    _ = writeln!(text, "\n{heading}");
    for (key, value) in in_order(table) {
        match value.as_object().filter(|inner| !inner.is_empty()) {
            Some(inner) => {
                let mut fields: Vec<_> = inner.iter().collect();
                // Some servers need the files of a multipart body to come last.
                fields.sort_by_key(|(_, field)| key == "multipart" && field.get("filename").is_some());
                for (name, field) in fields {
                    _ = writeln!(text, "{}.{} = {}", Key::new(key), Key::new(name), inline(field));
                }
            }
            None => _ = writeln!(text, "{} = {}", Key::new(key), inline(value)),
        }
    }
}

fn in_order(table: &Value) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = table.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(key, _)| LEADING_KEYS.iter().position(|it| it == key).unwrap_or(usize::MAX));
    entries
}

/// TOML has no null, and the importer writes none.
pub(super) fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => Array::new().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect::<Array>().into(),
        Value::Object(_) => {
            in_order(value).into_iter().map(|(key, it)| (key, inline(it))).collect::<InlineTable>().into()
        }
    }
}
