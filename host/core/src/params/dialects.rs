//! Rewrites what OpenAPI and older drafts say in their own words as JSON Schema 2020-12 says it.

use std::convert::Infallible;

use serde_json::{Map, Value, json};

use super::keywords::walk;

type Keys = Map<String, Value>;

fn rewrite(schema: &mut Value, steps: &[fn(&mut Keys)]) {
    let Ok(()) = walk(schema, &mut Vec::new(), &mut |keys, _| {
        steps.iter().for_each(|step| step(keys));
        Ok::<_, Infallible>(())
    });
}

pub(super) fn modernise(schema: &mut Value) {
    rewrite(schema, &[older_draft, exclusive_bounds, example, nullable]);
}

/// The schema with the range that `format = "int32"` stands for, which only the validator needs to see.
pub(super) fn with_ranges(schema: &Value) -> Value {
    let mut schema = schema.clone();
    rewrite(
        &mut schema,
        &[|keys| {
            if keys.get("format").is_some_and(|format| format == "int32") {
                keys.entry("minimum").or_insert(i32::MIN.into());
                keys.entry("maximum").or_insert(i32::MAX.into());
            }
        }],
    );
    schema
}

fn older_draft(keys: &mut Keys) {
    if keys.get("$schema").and_then(Value::as_str).is_some_and(|draft| !draft.contains("2020-12")) {
        keys.remove("$schema");
    }
    if keys.get("items").is_some_and(Value::is_array) {
        rename(keys, "items", "prefixItems");
        rename(keys, "additionalItems", "items");
    }
    if let Some(Value::Object(dependencies)) = keys.remove("dependencies") {
        for (name, dependency) in dependencies {
            let keyword = if dependency.is_array() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(named) = keys.entry(keyword).or_insert(json!({})) {
                named.insert(name, dependency);
            }
        }
    }
}

fn rename(keys: &mut Keys, old: &str, new: &str) {
    if let Some(value) = keys.remove(old) {
        keys.insert(new.into(), value);
    }
}

fn exclusive_bounds(keys: &mut Keys) {
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if keys.get(exclusive).is_some_and(Value::is_boolean) && keys.remove(exclusive) == Some(true.into()) {
            rename(keys, bound, exclusive);
        }
    }
}

fn example(keys: &mut Keys) {
    if let Some(example) = keys.remove("example") {
        keys.entry("examples").or_insert(json!([example]));
    }
}

fn nullable(keys: &mut Keys) {
    // Swagger 2.0 has only the extension.
    if ![keys.remove("nullable"), keys.remove("x-nullable")].contains(&Some(true.into())) {
        return;
    }
    if ["$ref", "allOf", "anyOf", "oneOf", "const", "not"].iter().any(|keyword| keys.contains_key(*keyword)) {
        let stays_outside = |keyword: &String| ["title", "description", "default", "$defs"].contains(&keyword.as_str());
        let (outside, inside): (Keys, Keys) = std::mem::take(keys).into_iter().partition(|(it, _)| stays_outside(it));
        *keys = outside;
        keys.insert("anyOf".into(), json!([inside, { "type": "null" }]));
        return;
    }
    if let Some(kind) = keys.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = keys.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}
