//! Rewrites a description's schemas as one that a manifest can hold: with no defaults, no read-only
//! fields, and no reference that leaves it.

use std::collections::HashMap;

use actiond_core::params::ParamSchema;
use serde_json::{Map, Value, json};

use super::documents::Node;
use super::error::Skip;
use super::names::{brief, snake_case};
use super::shape::Shape;

const MOST_SCHEMAS: usize = 20_000;
const DEEPEST: usize = 48;
/// Deeper than this a schema stays under `$defs`, since TOML limits nesting.
const DEEPEST_INLINED: usize = 10;
/// Deeper fields lose their descriptions, which are most of a large schema's size.
const DEEPEST_DESCRIBED: usize = 2;
const LONGEST_DESCRIPTION: usize = 240;
const BOUNDS: [&str; 5] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
const COUNTS: [&str; 6] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const FORMATS: [&str; 10] = ["date", "date-time", "email", "uri", "uuid", "ipv4", "ipv6", "byte", "int32", "password"];
/// Parameters hold no integer beyond this.
const LARGEST_NUMBER: f64 = 9_007_199_254_740_991.0;
const DEFINITIONS: &str = "#/$defs/";

/// The schemas of one action.
#[derive(Default)]
pub(super) struct Converter {
    /// Each object or union, by its shape and whether it is closed.
    names: HashMap<(Vec<usize>, bool), String>,
    definitions: HashMap<String, Definition>,
    count: usize,
}

struct Definition {
    schema: Value,
    uses: usize,
}

/// Where a schema stands.
#[derive(Clone, Copy)]
struct Position {
    depth: usize,
    /// A branch of a union shares its value with other schemas, so it cannot refuse fields that it does not name.
    is_branch: bool,
}

impl Converter {
    /// The schema of one parameter.
    pub fn convert(&mut self, shape: &Shape) -> Result<Value, Skip> {
        self.schema(shape, Position { depth: 0, is_branch: false })
    }

    /// Puts each definition that is used once in its place, and the others under `$defs`.
    pub fn finish(mut self, mut root: Value) -> Value {
        let mut shared = Vec::new();
        self.inline(&mut root, 0, &mut shared);
        let mut definitions = Map::new();
        while let Some((name, mut schema)) = shared.pop() {
            self.inline(&mut schema, 0, &mut shared);
            definitions.insert(name, schema);
        }
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        root
    }

    fn inline(&mut self, schema: &mut Value, depth: usize, shared: &mut Vec<(String, Value)>) {
        let name = schema["$ref"].as_str().and_then(|it| it.strip_prefix(DEFINITIONS)).map(String::from);
        if let Some((name, mut definition)) = name.and_then(|name| self.definitions.remove_entry(&name)) {
            if definition.uses > 1 || depth > DEEPEST_INLINED {
                return shared.push((name, definition.schema));
            }
            if let Some(description) = schema.get("description") {
                definition.schema["description"] = description.clone();
            }
            *schema = definition.schema;
        }
        match schema {
            Value::Object(keys) => keys.values_mut().for_each(|inner| self.inline(inner, depth + 1, shared)),
            Value::Array(items) => items.iter_mut().for_each(|inner| self.inline(inner, depth + 1, shared)),
            _ => {}
        }
    }

    fn schema(&mut self, shape: &Shape, position: Position) -> Result<Value, Skip> {
        // A list of choices is copied wherever it is referred to.
        let choices =
            shape.get("enum").as_array().into_iter().flatten().chain([shape.get("const"), shape.get("pattern")]);
        self.count += 1 + choices.map(|it| 16 + it.as_str().map_or(0, str::len)).sum::<usize>() / 100;
        if self.count > MOST_SCHEMAS || position.depth > DEEPEST {
            return Err(Skip::TooLarge);
        }
        let mut schema = if shape.holds_schemas() { self.reference(shape, position)? } else { plain_keywords(shape) };
        if let Some(text) = shape.get("description").as_str().filter(|_| position.depth <= DEEPEST_DESCRIBED) {
            schema["description"] = brief(text, LONGEST_DESCRIPTION).into();
        }
        Ok(schema)
    }

    fn reference(&mut self, shape: &Shape, position: Position) -> Result<Value, Skip> {
        let key = (shape.identity(), position.is_branch);
        if let Some(name) = self.names.get(&key) {
            self.definitions.entry(name.clone()).and_modify(|definition| definition.uses += 1);
            return Ok(json!({ "$ref": format!("{DEFINITIONS}{name}") }));
        }
        let mut name = format!("{:.80}", snake_case(shape.name().unwrap_or("schema")));
        if name.is_empty() || self.definitions.contains_key(&name) {
            name = format!("{name}-{}", self.names.len());
        }
        self.names.insert(key, name.clone());
        self.definitions.insert(name.clone(), Definition { schema: Value::Null, uses: 1 });
        let schema = self.nested(shape, position)?;
        self.definitions.entry(name.clone()).and_modify(|definition| definition.schema = schema);
        Ok(json!({ "$ref": format!("{DEFINITIONS}{name}") }))
    }

    fn nested(&mut self, shape: &Shape, position: Position) -> Result<Value, Skip> {
        let mut schema = plain_keywords(shape);
        let inside = Position { depth: position.depth + 1, is_branch: false };
        if shape.get("items").is_object() {
            schema["items"] = self.schema(&Shape::of(&shape.each("items"))?, inside)?;
        }
        let mut required = shape.required();
        let fields = shape.fields();
        for (name, nodes) in &fields {
            let field = Shape::of(nodes)?;
            if field.is_set("readOnly") {
                required.remove(name);
            } else {
                schema["properties"][*name] = self.schema(&field, inside)?;
            }
        }
        let unions = shape.unions();
        let names_all = !fields.is_empty() && required.iter().all(|name| fields.contains_key(name));
        let takes_others =
            shape.is_set("x-kubernetes-preserve-unknown-fields") || !shape.get("patternProperties").is_null();
        match shape.get("additionalProperties") {
            Value::Object(_) => {
                schema["additionalProperties"] =
                    self.schema(&Shape::of(&shape.each("additionalProperties"))?, inside)?;
            }
            Value::Bool(open) => schema["additionalProperties"] = (*open || takes_others).into(),
            _ if names_all && unions.is_empty() && !position.is_branch && !takes_others => {
                schema["additionalProperties"] = false.into();
            }
            _ => {}
        }
        set_required(&mut schema, required);
        self.add_unions(&mut schema, shape, unions, Position { is_branch: true, ..inside })?;
        Ok(schema)
    }

    fn add_unions(
        &mut self,
        schema: &mut Value,
        shape: &Shape,
        unions: Vec<(&str, Vec<Node>)>,
        position: Position,
    ) -> Result<(), Skip> {
        let mut further = Vec::new();
        for (keyword, branches) in unions {
            // A discriminator picks the branch, so several may fit.
            let keyword = if shape.get("discriminator").is_null() { keyword } else { "anyOf" };
            let branches = branches.iter().map(|branch| self.schema(&Shape::of(&[*branch])?, position));
            let branches: Value = branches.collect::<Result<_, _>>()?;
            if schema.get(keyword).is_none() {
                schema[keyword] = branches;
            } else {
                further.push(json!({ keyword: branches }));
            }
        }
        if !further.is_empty() {
            schema["allOf"] = further.into();
        }
        Ok(())
    }
}

fn set_required<'a>(schema: &mut Value, names: impl IntoIterator<Item = &'a str>) {
    let names: Vec<_> = names.into_iter().collect();
    if let Some(keys) = schema.as_object_mut() {
        keys.remove("required");
        keys.extend((!names.is_empty()).then(|| ("required".to_owned(), json!(names))));
    }
}

/// The keywords that hold no other schema. One that is malformed is left out, and the upstream still checks it.
fn plain_keywords(shape: &Shape) -> Value {
    let mut schema = json!({});
    match Vec::from_iter(shape.types()).as_slice() {
        [] => {}
        [one] => schema["type"] = json!(one),
        several => schema["type"] = json!(several),
    }
    if shape.is_set("nullable") || shape.is_set("x-nullable") {
        schema["nullable"] = true.into();
    }
    add_choices(&mut schema, shape);
    set_required(&mut schema, shape.required());
    for keyword in BOUNDS {
        let is_usable = |number: f64| number.abs() <= LARGEST_NUMBER && (keyword != "multipleOf" || number > 0.0);
        let bound = shape.get(keyword);
        if bound.as_f64().is_some_and(is_usable) || (keyword.starts_with("exclusive") && *bound == true) {
            schema[keyword] = bound.clone();
        }
    }
    for keyword in COUNTS {
        if let Some(count) = shape.get(keyword).as_u64().filter(|count| u32::try_from(*count).is_ok()) {
            schema[keyword] = count.into();
        }
    }
    if shape.is_set("uniqueItems") {
        schema["uniqueItems"] = true.into();
    }
    if let Some(format) = shape.get("format").as_str().filter(|format| FORMATS.contains(format)) {
        schema["format"] = format.into();
    }
    if shape.is_file() || shape.get("contentEncoding") == "base64" {
        schema["contentEncoding"] = "base64".into();
    }
    let compiles = |pattern: &&str| ParamSchema::new(json!({ "pattern": pattern })).is_ok();
    if let Some(pattern) = shape.get("pattern").as_str().filter(compiles) {
        schema["pattern"] = pattern.into();
    }
    schema
}

fn add_choices(schema: &mut Value, shape: &Shape) {
    let only = Some(shape.get("const")).filter(|it| !it.is_null()).map(std::slice::from_ref);
    let Some(listed) = only.or(shape.get("enum").as_array().map(Vec::as_slice)) else { return };
    // TOML has no null.
    let choices: Vec<_> = listed.iter().filter(|choice| !choice.is_null()).collect();
    let is_plain =
        |it: &&Value| it.is_string() || it.is_boolean() || it.as_f64().is_some_and(|n| n.abs() <= LARGEST_NUMBER);
    if choices.is_empty() || !choices.iter().all(is_plain) || shape.may_be("array") {
        return;
    }
    if choices.len() < listed.len() {
        schema["nullable"] = true.into();
    }
    // YAML reads the bare choices of a string as numbers or booleans.
    let as_text = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), String::from);
    schema["enum"] =
        if schema["type"] == "string" { choices.into_iter().map(as_text).collect() } else { json!(choices) };
}
