//! An action's parameters: their JSON Schema, and the one normal form that everyone sees.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expr::within_limit;
use crate::text::{excerpt, suggestion};
use crate::{json, validator};

const MOST_FAULTS: usize = 10;

#[derive(Debug)]
pub struct ParamSchema {
    schema: Value,
    validator: Validator,
    /// For listing errors. It is built when a proposal first has one.
    metered: OnceLock<Option<Validator>>,
}

/// One thing wrong with a proposal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldError {
    /// Such as `params.amount`.
    pub field: String,
    pub message: String,
}

impl FieldError {
    pub fn new(field: &str, message: impl std::fmt::Display) -> Self {
        Self { field: field.into(), message: message.to_string() }
    }

    pub fn join(errors: &[Self]) -> String {
        errors.iter().map(|error| format!("{}: {}", error.field, error.message)).collect::<Vec<_>>().join("; ")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("this is not a usable JSON Schema: {0}")]
    Unusable(Box<ValidationError<'static>>),
    #[error("a `$ref` must point inside this schema, starting with `#`")]
    OutsideReference,
    #[error("unknown JSON Schema keyword `{keyword}`{hint}")]
    UnknownKeyword { keyword: String, hint: String },
}

impl ParamSchema {
    /// An error comes with the path to it within the schema.
    pub fn new(schema: Value) -> Result<Self, (Vec<String>, SchemaError)> {
        keywords::check(&schema, &mut Vec::new())?;
        let validator = validator::build(&schema).map_err(|error| {
            let path = error.instance_path().as_str().split('/').skip(1).map(String::from).collect();
            (path, SchemaError::Unusable(Box::new(error)))
        })?;
        Ok(Self { schema, validator, metered: OnceLock::new() })
    }

    /// The parameters as expressions see them: whatever may be a `number` is a double, even if it is whole.
    pub(crate) fn with_doubles(&self, params: &Value) -> Value {
        let mut params = params.clone();
        make_doubles(&[self.as_json()], self.as_json(), &mut params);
        params
    }

    pub fn as_json(&self) -> &Value {
        &self.schema
    }

    /// Drops `null` from optional fields that do not allow it, applies defaults, then validates.
    pub fn normalise(&self, mut params: Value) -> Result<Value, Vec<FieldError>> {
        if !params.is_object() {
            return Err(vec![FieldError::new("params", format!("must be an object, not {}", json::kind(&params)))]);
        }
        self.tidy(&self.schema, &mut params);
        if self.validator.is_valid(&params) {
            return Ok(params);
        }
        let metered = self.metered.get_or_init(|| validator::build(&validator::metered(&self.schema)).ok());
        let errors = || metered.as_ref().unwrap_or(&self.validator).iter_errors(&params);
        let faults = within_limit(|| errors().take(MOST_FAULTS).map(|error| self.explain(&error)).collect::<Vec<_>>());
        let why = "do not fit the action's schema, and finding where passed the cost limit; try a smaller part";
        Err(faults.filter(|faults| !faults.is_empty()).unwrap_or_else(|| vec![FieldError::new("params", why)]))
    }

    fn tidy(&self, schema: &Value, value: &mut Value) {
        let (Some(Value::Object(properties)), Value::Object(fields)) = (schema.get("properties"), value) else {
            return;
        };
        let required = schema.get("required").and_then(Value::as_array);
        for (name, property) in properties {
            let optional = !required.is_some_and(|names| names.iter().any(|required| required == name));
            if optional && fields.get(name).is_some_and(Value::is_null) && !allows_null(property, &self.schema, 0) {
                fields.remove(name);
            }
            if let Some(default) = property.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
            if let Some(field) = fields.get_mut(name) {
                self.tidy(property, field);
            }
        }
    }

    fn explain(&self, error: &ValidationError) -> FieldError {
        let mut field = format!("params{}", error.instance_path().as_str().replace('/', "."));
        let shown = excerpt(&error.instance().to_string(), 80).into_owned();
        let message = match error.kind() {
            ValidationErrorKind::Required { property } => {
                field = format!("{field}.{}", property.as_str().unwrap_or_default());
                "is required".into()
            }
            ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                field = format!("{field}.{}", unexpected[0]);
                let path = error.schema_path().as_str().replace("/additionalProperties", "/properties");
                let known = self.schema.pointer(&path).and_then(Value::as_object).into_iter().flatten();
                format!("is not a parameter{}", suggestion(&unexpected[0], known.map(|(name, _)| name.as_str())))
            }
            ValidationErrorKind::OneOfNotValid { context } | ValidationErrorKind::AnyOf { context } => {
                let firsts: Vec<_> = context.iter().filter_map(|errors| Some(self.explain(errors.first()?))).collect();
                format!("fits none of the permitted forms ({})", FieldError::join(&firsts).replace("; ", "; or "))
            }
            ValidationErrorKind::OneOfMultipleValid { .. } => {
                let forms = self.schema.pointer(error.schema_path().as_str()).unwrap_or(&Value::Null);
                format!("must fit exactly one of {forms}, but fits several")
            }
            ValidationErrorKind::Enum { options } => format!("{shown} is not one of {options}"),
            _ => error.masked_with(shown).to_string(),
        };
        FieldError { field: excerpt(&field, 200).into(), message: excerpt(&message, 600).into() }
    }
}

/// Bounds the walk through `$ref`s, which may form a loop.
const MOST_HOPS: usize = 8;

fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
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

fn branches<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn allows_null(schema: &Value, root: &Value, hops: usize) -> bool {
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

fn make_doubles(schemas: &[&Value], root: &Value, value: &mut Value) {
    if !(value.is_number() || value.is_array() || value.is_object()) {
        return;
    }
    let mut schemas: Vec<_> = schemas.iter().flat_map(|schema| alternatives(schema, root)).collect();
    // Branches that lead to one `$ref` would otherwise double the list at each level of the value.
    schemas.sort_unstable_by_key(|schema| std::ptr::from_ref(*schema));
    schemas.dedup_by_key(|schema| std::ptr::from_ref(*schema));
    let is_number = |schema: &&Value| {
        schema["type"] == "number"
            || branches(schema, "enum").iter().any(Value::is_f64)
            || branches(schema, "type").iter().any(|kind| kind == "number")
    };
    match value {
        Value::Number(number) if schemas.iter().any(is_number) => *value = number.as_f64().into(),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let inner: Vec<_> = schemas
                    .iter()
                    .filter_map(|schema| branches(schema, "prefixItems").get(index).or(schema.get("items")))
                    .collect();
                make_doubles(&inner, root, item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let inner: Vec<_> = schemas.iter().flat_map(|schema| field_schemas(schema, name)).collect();
                make_doubles(&inner, root, field);
            }
        }
        _ => {}
    }
}

fn field_schemas<'a>(schema: &'a Value, name: &str) -> Vec<&'a Value> {
    if let Some(named) = schema["properties"].get(name) {
        return vec![named];
    }
    let patterns = schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.values());
    patterns.chain(schema.get("additionalProperties")).chain(schema.get("unevaluatedProperties")).collect()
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

/// JSON Schema ignores a keyword that it does not know, so `maximun` would lift a limit in silence.
mod keywords {
    use serde_json::Value;

    use super::SchemaError;
    use crate::text::suggestion;

    const NAMED_SCHEMAS: &str = "properties patternProperties dependentSchemas $defs definitions";
    const SCHEMAS: &str = "allOf anyOf oneOf prefixItems items contains not if then else additionalProperties \
        propertyNames unevaluatedItems unevaluatedProperties contentSchema";
    const PLAIN: &str = "type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
        minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties \
        required dependentRequired format title description default deprecated readOnly writeOnly examples \
        contentEncoding contentMediaType $schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment";

    pub(super) fn check(schema: &Value, path: &mut Vec<String>) -> Result<(), (Vec<String>, SchemaError)> {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let among = |list: &str| list.split(' ').any(|known| known == keyword);
            path.push(keyword.clone());
            let inner: Vec<(String, &Value)> = match value {
                Value::Object(named) if among(NAMED_SCHEMAS) => named.iter().map(|(k, v)| (k.clone(), v)).collect(),
                Value::Array(list) if among(SCHEMAS) => (0..).map(|at: usize| at.to_string()).zip(list).collect(),
                _ if among(SCHEMAS) => check(value, path).map(|()| Vec::new())?,
                Value::String(target) if keyword == "$ref" && !target.starts_with('#') => {
                    return Err((path.clone(), SchemaError::OutsideReference));
                }
                _ if among(PLAIN) || among(NAMED_SCHEMAS) || keyword.starts_with("x-") => Vec::new(),
                _ => {
                    let hint = suggestion(keyword, [NAMED_SCHEMAS, SCHEMAS, PLAIN].iter().flat_map(|l| l.split(' ')));
                    return Err((path.clone(), SchemaError::UnknownKeyword { keyword: keyword.clone(), hint }));
                }
            };
            for (name, schema) in inner {
                path.push(name);
                check(schema, path)?;
                path.pop();
            }
            path.pop();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalise(params: Value) -> Result<Value, String> {
        let schema = ParamSchema::new(json!({
            "required": ["id"],
            "additionalProperties": false,
            "properties": {
                "id": { "type": "string" },
                "amount": { "type": "integer", "default": 250 },
                "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
                "address": { "properties": { "postcode": { "type": "string" } } },
            },
        }));
        schema.unwrap().normalise(params).map_err(|errors| FieldError::join(&errors))
    }

    #[test]
    fn whatever_may_be_a_number_is_a_double_however_its_schema_says_so() {
        let schema = json!({
        "type": "object",
        "$defs": { "money": { "$anchor": "money", "type": "number" } },
        "properties": {
        "anchored": { "$ref": "#money" }, "listed": { "enum": [599, 599.5] }, "either": { "anyOf": [{ "type": "string" }, { "$ref": "#/$defs/money" }] },
        "lines": { "items": { "additionalProperties": { "type": ["number", "null"] } } }, "count": { "type": "integer" },
        },
        });
        let params = json!({ "anchored": 599, "listed": 599, "either": 599, "lines": [{ "a": 599 }], "count": 599 });
        let expected =
            json!({ "anchored": 599.0, "listed": 599.0, "either": 599.0, "lines": [{ "a": 599.0 }], "count": 599 });
        assert_eq!(ParamSchema::new(schema).unwrap().with_doubles(&params), expected);
    }

    #[test]
    fn unique_items_are_told_apart_however_they_nest() {
        let schema = ParamSchema::new(json!({ "properties": { "list": { "uniqueItems": true } } })).unwrap();
        let nesting = |n: u32| (0..15).map(|bit| if n >> bit & 1 == 1 { json!([[]]) } else { json!([]) }).collect();
        let mut list: Vec<Value> = (0..30_000).map(nesting).collect();
        assert!(schema.normalise(json!({ "list": list })).is_ok());
        list.push(nesting(7));
        let errors = schema.normalise(json!({ "list": list })).unwrap_err();
        assert_eq!(FieldError::join(&errors), "params.list: has non-unique elements");
    }

    #[test]
    fn a_schema_whose_branches_recurse_takes_a_deep_value() {
        let branch =
            |op| json!({ "required": ["op"], "properties": { "arg": { "$ref": "#" }, "op": { "const": op } } });
        let leaf = json!({ "required": ["n"], "properties": { "n": { "type": "number" } } });
        let schema = ParamSchema::new(json!({ "oneOf": [branch("not"), branch("abs"), leaf] })).unwrap();
        let nested =
            |levels, n: Value| (0..levels).fold(json!({ "n": n }), |arg, _| json!({ "op": "abs", "arg": arg }));
        assert_eq!(schema.with_doubles(&nested(30, json!(1))), nested(30, json!(1.0)));
        assert!(schema.normalise(nested(30, json!(1))).is_ok());
        let fault = |levels| FieldError::join(&schema.normalise(nested(levels, json!("one"))).unwrap_err());
        assert!(fault(1).contains("params.arg.n"));
        assert!(fault(30).contains("cost limit"));
    }

    #[test]
    fn unset_fields_are_dropped_and_defaults_applied() {
        let given = json!({ "id": "00420", "amount": null, "note": null, "address": { "postcode": null } });
        assert_eq!(normalise(given), Ok(json!({ "id": "00420", "amount": 250, "note": null, "address": {} })));
    }

    #[test]
    fn values_are_never_coerced_and_errors_name_the_field() {
        assert!(normalise(json!({ "id": "a", "amount": "250" })).unwrap_err().starts_with("params.amount: "));
        assert!(normalise(json!({ "id": null })).unwrap_err().starts_with("params.id: "));
        assert_eq!(normalise(json!({})), Err("params.id: is required".into()));
        assert!(normalise(json!({ "id": "a", "ammount": 1 })).unwrap_err().contains("did you mean `amount`"));
    }

    #[test]
    fn a_misspelt_keyword_or_remote_reference_is_refused() {
        let (path, why) = ParamSchema::new(json!({ "properties": { "a": { "maximun": 5 } } })).unwrap_err();
        assert_eq!(path, ["properties", "a", "maximun"]);
        assert!(why.to_string().contains("did you mean `maximum`"));
        assert!(ParamSchema::new(json!({ "$ref": "https://example.test/a.json" })).is_err());
    }
}
