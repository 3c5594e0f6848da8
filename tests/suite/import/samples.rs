//! Makes up values that fit a manifest's schema.

use fastrand::Rng;

use crate::support::*;

/// Each is tried in turn against a `pattern`.
const TEXTS: [&str; 9] = [
    "sample",
    "7",
    "1.2.3",
    "https://example.com/a",
    "0123456789abcdef0123456789abcdef01234567",
    "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    "c2FtcGxl",
    "refs/heads/main",
    "ssh-rsa AAAA",
];
const FORMATS: [(&str, &str); 8] = [
    ("date", "2026-01-02"),
    ("date-time", "2026-01-02T03:04:05Z"),
    ("email", "someone@example.com"),
    ("uri", "https://example.com/a"),
    ("uuid", "123e4567-e89b-42d3-a456-426614174000"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("byte", "c2FtcGxl"),
];

/// Parameters that the schema accepts, with many of the optional ones. `None` if no try gave any.
pub fn parameters(schema: &Value, random: &mut Rng) -> Option<Value> {
    let validator = jsonschema::options().should_validate_formats(true).build(schema).unwrap();
    (0..200)
        .map(|tries| sample(schema, schema, if tries < 100 { 0 } else { 2 }, random))
        .find(|it| validator.is_valid(it))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn sample(schema: &Value, root: &Value, depth: usize, random: &mut Rng) -> Value {
    if let Some(target) = schema["$ref"].as_str() {
        return sample(root.pointer(&target[1..]).unwrap(), root, depth, random);
    }
    if let Some(choice) = random.choice(list(&schema["enum"]).iter().filter(|it| !it.is_null()).collect::<Vec<_>>()) {
        return choice.clone();
    }
    for keyword in ["oneOf", "anyOf"] {
        if let Some(branch) = random.choice(list(&schema[keyword])) {
            return sample(&joined(schema, keyword, branch, root), root, depth, random);
        }
    }
    let kinds = [&schema["type"]].into_iter().chain(list(&schema["type"]).iter().rev());
    match kinds.filter_map(Value::as_str).find(|kind| *kind != "null") {
        Some("object") => table(schema, root, depth, random),
        Some("array") => {
            let count = schema["minItems"].as_u64().unwrap_or(0).max(random.u64(1..=2));
            (0..count).map(|_| sample(&schema["items"], root, depth + 1, random)).collect()
        }
        Some("boolean") => random.bool().into(),
        Some("integer" | "number") => (schema["minimum"].as_i64().unwrap_or(0).max(0) + 1).into(),
        _ => text(schema, random).into(),
    }
}

/// The schema with one branch of its union in the union's place.
fn joined(schema: &Value, keyword: &str, branch: &Value, root: &Value) -> Value {
    let branch = branch["$ref"].as_str().map_or(branch, |target| root.pointer(&target[1..]).unwrap());
    let mut joined = schema.clone();
    joined.as_object_mut().unwrap().remove(keyword);
    for (key, value) in branch.as_object().unwrap() {
        match (&mut joined[key], value) {
            (Value::Object(own), Value::Object(more)) => own.extend(more.clone()),
            (Value::Array(own), Value::Array(more)) if key == "required" => own.extend(more.clone()),
            (own, _) => *own = value.clone(),
        }
    }
    joined
}

fn table(schema: &Value, root: &Value, depth: usize, random: &mut Rng) -> Value {
    let mut table = json!({});
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if list(&schema["required"]).contains(&json!(name)) || random.usize(..4) > depth {
            table[name] = sample(field, root, depth + 1, random);
        }
    }
    for name in list(&schema["required"]).iter().filter_map(Value::as_str) {
        table.as_object_mut().unwrap().entry(name).or_insert("sample".into());
    }
    if schema["additionalProperties"].is_object() {
        table["other"] = sample(&schema["additionalProperties"], root, depth + 1, random);
    }
    table
}

fn text(schema: &Value, random: &mut Rng) -> String {
    if let Some(pattern) = schema["pattern"].as_str().and_then(|pattern| regex::Regex::new(pattern).ok()) {
        return TEXTS.into_iter().find(|text| pattern.is_match(text)).unwrap_or_default().into();
    }
    let format = if schema["contentEncoding"] == "base64" { &json!("byte") } else { &schema["format"] };
    let usual =
        || format!("{:x<1$}", format!("v{}", random.u16(..)), schema["minLength"].as_u64().unwrap_or(0) as usize);
    FORMATS.iter().find(|(name, _)| format == name).map_or_else(usual, |(_, text)| text.to_string())
}
