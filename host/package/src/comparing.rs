//! Puts what a case expects and what was sent into one form, so that they can be compared.

use std::collections::BTreeMap;

use actiond_core::scope::{Admitted, multipart};
use actiond_core::{binary, json};
use serde_json::{Map, Value, json};

/// Fields as they are on the wire: text, with a list for a repeated name and `key[sub]` for a table.
pub fn fields_as_text(fields: &Map<String, Value>) -> Value {
    fn add(name: String, value: &Value, pairs: &mut Vec<(String, String)>) {
        match value {
            Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
                items.iter().enumerate().for_each(|(at, item)| add(format!("{name}[{at}]"), item, pairs));
            }
            Value::Array(items) => items.iter().for_each(|item| add(name.clone(), item, pairs)),
            Value::Object(inner) => inner.iter().for_each(|(key, it)| add(format!("{name}[{key}]"), it, pairs)),
            scalar => pairs.push((name, json::scalar_text(scalar).unwrap_or_default())),
        }
    }
    let mut pairs = Vec::new();
    for (name, value) in fields.iter() {
        add(name.clone(), value, &mut pairs);
    }
    group(pairs)
}

pub fn decode_fields(encoded: &[u8]) -> Value {
    group(form_urlencoded::parse(encoded).into_owned().collect())
}

fn group(pairs: Vec<(String, String)>) -> Value {
    let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, value) in pairs {
        groups.entry(name).or_default().push(value);
    }
    groups.into_iter().map(|(name, all)| (name, if let [one] = &all[..] { json!(one) } else { json!(all) })).collect()
}

/// TOML cannot write a null, so a member that is null counts as absent.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// The lines that differ, under a heading; nothing if the two are equal.
pub fn difference(heading: &str, expected: &Value, actual: &Value) -> Option<String> {
    let wanted = format!("{expected:#}\n");
    let found = format!("{actual:#}\n");
    let diff = similar::TextDiff::from_lines(&wanted, &found);
    let lines = diff.iter_all_changes().map(|change| format!("{} {change}", change.tag()));
    (expected != actual).then(|| format!("{heading} (- expected, + actual)\n{}", lines.collect::<String>().trim_end()))
}

/// The parts that were sent, each with only the keys that `expected` gives it. Binary content is under `base64`.
pub fn sent_parts(sent: &Admitted, expected: &Map<String, Value>) -> Value {
    let content_type = sent.headers.iter().find(|(name, _)| name == "content-type").map_or("", |(_, value)| value);
    let mut by_name: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for part in multipart::parse(content_type, sent.body.clone()).unwrap_or_default() {
        let same_name = by_name.entry(part.name.clone()).or_default();
        let wanted = expected.get(&part.name).map(|it| it.get(same_name.len()).unwrap_or(it));
        let content = binary::in_words(&part.content);
        let base64 = binary::to_base64(&part.content);
        let all = json!({ "content": content, "base64": base64, "filename": part.filename, "type": part.media_type });
        same_name.push(match wanted.and_then(Value::as_object) {
            Some(keys) => keys.keys().map(|key| (key.clone(), all[key].clone())).collect(),
            None => content.into(),
        });
    }
    let is_list = |name: &str, parts: &[Value]| parts.len() > 1 || expected.get(name).is_some_and(Value::is_array);
    let entry = |(name, mut parts): (String, Vec<Value>)| {
        let value = if is_list(&name, &parts) { parts.into() } else { parts.remove(0) };
        (name, value)
    };
    by_name.into_iter().map(entry).collect()
}
