//! A schema with no `$ref`, union or nullable type, which is all that some model providers accept.
//! It may be looser than the real one, which is still what is enforced.

use actiond_core::params::alternatives;
use serde_json::{Map, Value, json};

/// References may loop, and may fan out.
const DEEPEST: usize = 8;
const MOST_NODES: usize = 2000;
const NOTES: [&str; 2] = ["title", "description"];
const LIMITS: [&str; 11] = [
    "default",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minItems",
    "maxItems",
];

pub(super) fn plain(root: &Value) -> Value {
    let mut schema = Flattener { root, room: MOST_NODES }.flatten(&[root], 0);
    schema["type"] = "object".into();
    schema.as_object_mut().map(|keys| keys.entry("properties").or_insert(json!({})));
    schema
}

struct Flattener<'a> {
    root: &'a Value,
    room: usize,
}

impl<'a> Flattener<'a> {
    /// One schema that admits whatever any of `choices` does.
    fn flatten(&mut self, choices: &[&'a Value], depth: usize) -> Value {
        self.room = self.room.saturating_sub(1);
        let mut forms: Vec<_> = choices.iter().flat_map(|choice| alternatives(choice, self.root)).collect();
        forms.retain(|form| form["type"] != "null");
        let each =
            |keyword: &'static str| forms.iter().filter_map(move |form| form.get(keyword)).filter(|it| !it.is_null());
        let mut plain = Map::new();
        plain.extend(NOTES.iter().filter_map(|key| Some((key.to_string(), each(key).next()?.clone()))));

        let values: Vec<_> = each("enum").flat_map(members).chain(each("const")).filter(|it| !it.is_null()).collect();
        let implied = values.first().filter(|_| values.iter().all(|it| it.is_string())).map(|_| "string");
        let implied = implied.or(each("properties").next().map(|_| "object"));
        let mut kinds: Vec<_> = each("type")
            .flat_map(members)
            .filter_map(Value::as_str)
            .filter(|it| *it != "null")
            .chain(implied)
            .collect();
        kinds.sort_unstable();
        kinds.dedup();
        let [kind] = kinds.as_slice() else { return plain.into() };
        plain.insert("type".into(), (*kind).into());
        let is_listed = |form: &&Value| form.get("enum").or(form.get("const")).is_some();
        let typed: Vec<_> = forms.iter().filter(|form| form.get("type").is_some() || is_listed(form)).collect();
        if !values.is_empty() && typed.iter().all(|form| is_listed(form)) {
            plain.insert("enum".into(), json!(values));
        } else if typed.len() == 1 {
            plain.extend(LIMITS.iter().filter_map(|key| Some((key.to_string(), each(key).next()?.clone()))));
        }
        let deeper = depth < DEEPEST && self.room > 0;
        if *kind == "array" {
            let items: Vec<_> = each("items").collect();
            plain.insert("items".into(), if deeper { self.flatten(&items, depth + 1) } else { json!({}) });
        } else if *kind == "object" && deeper {
            let tables: Vec<_> = each("properties").filter_map(Value::as_object).collect();
            let mut properties = Map::new();
            for name in tables.iter().flat_map(|table| table.keys()) {
                let choices: Vec<_> = tables.iter().filter_map(|table| table.get(name)).collect();
                properties.entry(name).or_insert_with(|| self.flatten(&choices, depth + 1));
            }
            let required = properties.keys().filter(|name| choices.iter().all(|choice| self.requires(choice, name, 0)));
            plain.insert("required".into(), required.cloned().collect());
            plain.insert("properties".into(), properties.into());
        }
        plain.into()
    }

    fn requires(&self, schema: &Value, name: &str, hops: usize) -> bool {
        let inner = |schema: &Value| hops < DEEPEST && self.requires(schema, name, hops + 1);
        let referent = schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        let in_every = |keyword: &str| {
            schema[keyword].as_array().is_some_and(|it| it.iter().all(|it| it["type"] == "null" || inner(it)))
        };
        members(&schema["required"]).iter().any(|required| required == name)
            || referent.is_some_and(inner)
            || schema["allOf"].as_array().is_some_and(|parts| parts.iter().any(inner))
            || in_every("anyOf")
            || in_every("oneOf")
    }
}

fn members(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_that_refers_to_itself_comes_to_an_end() {
        let tree = json!({ "type": "object", "properties": { "a": { "$ref": "#" }, "b": { "$ref": "#" }, "c": { "$ref": "#" } } });
        let text = plain(&tree).to_string();
        assert!(text.contains(r#""c":{"#) && !text.contains("$ref") && text.len() < 200_000);
    }
}
