//! Follows a schema's `$ref`s and combinators.

use serde_json::Value;

/// Bounds the walk through `$ref`s, which may form a loop.
const MOST_HOPS: usize = 8;

pub(super) fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let target = schema.get("$ref").or(schema.get("$dynamicRef"))?.as_str()?.strip_prefix('#')?;
    root.pointer(target).or_else(|| anchored(root, target))
}

fn anchored<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    match schema {
        _ if schema["$anchor"] == name || schema["$dynamicAnchor"] == name => Some(schema),
        Value::Object(inner) => inner.values().find_map(|inner| anchored(inner, name)),
        Value::Array(inner) => inner.iter().find_map(|inner| anchored(inner, name)),
        _ => None,
    }
}

pub(super) fn branches<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(super) fn allows_null(schema: &Value, root: &Value, hops: usize) -> bool {
    let allows = |schema: &Value| hops < MOST_HOPS && allows_null(schema, root, hops + 1);
    let one_allows = |keyword| schema.get(keyword).is_none() || branches(schema, keyword).iter().any(allows);
    *schema != false
        && schema.get("type").is_none_or(|kind| kind == "null" || branches(schema, "type").contains(&"null".into()))
        && (schema.get("enum").is_none() || branches(schema, "enum").contains(&Value::Null))
        && schema.get("const").is_none_or(Value::is_null)
        && schema.get("not").is_none_or(|not| !allows(not))
        && referent(schema, root).is_none_or(allows)
        && branches(schema, "allOf").iter().all(allows)
        && one_allows("anyOf")
        && one_allows("oneOf")
}

/// `schema` first, then every schema that it reaches in place through `$ref`s and combinators.
pub fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let mut found = vec![schema];
    let mut next = 0;
    while let Some(&schema) = found.get(next) {
        let lists = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| branches(schema, keyword));
        for inner in lists.chain(referent(schema, root)).chain(schema.get("then")).chain(schema.get("else")) {
            if !found.iter().any(|seen| std::ptr::eq(*seen, inner)) {
                found.push(inner);
            }
        }
        next += 1;
    }
    found
}
