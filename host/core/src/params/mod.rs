//! An action's parameters: their JSON Schema, and the one normal form that everyone sees.

mod dialects;
mod error;
mod keywords;
mod references;
#[cfg(test)]
mod tests;
mod tidy;

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::error::SchemaError;
pub use self::references::alternatives;
use self::references::branches;
use crate::expr::within_limit;
use crate::sensitive::{MASK, SensitiveParams};
use crate::text::{excerpt, suggestion};
use crate::{binary, json, validator};

const MOST_FAULTS: usize = 10;

#[derive(Debug)]
pub struct ParamSchema {
    schema: Value,
    validator: Validator,
    /// For listing errors. It is built when a proposal first has one.
    metered: OnceLock<Option<Validator>>,
    /// Each with its path within the schema.
    pub(crate) warnings: Vec<(Vec<String>, String)>,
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

impl ParamSchema {
    /// An error comes with the path to it within the schema.
    pub fn new(mut schema: Value) -> Result<Self, (Vec<String>, SchemaError)> {
        let warnings = keywords::check(&mut schema)?;
        dialects::modernise(&mut schema);
        let validator = validator::build(&dialects::with_ranges(&schema)).map_err(|error| {
            let path = error.instance_path().as_str().split('/').skip(1).map(String::from).collect();
            (path, SchemaError::Unusable(Box::new(error)))
        })?;
        Ok(Self { schema, validator, metered: OnceLock::new(), warnings })
    }

    /// The parameters as expressions see them: whatever may be a `number` is a double, even if it is whole.
    pub(crate) fn with_doubles(&self, params: &Value) -> Value {
        let mut params = params.clone();
        each_leaf(&[&self.schema], &self.schema, &mut params, &make_double);
        params
    }

    pub fn as_json(&self) -> &Value {
        &self.schema
    }

    /// Drops `null` from optional fields that do not allow it, applies defaults, then validates.
    pub fn normalise(&self, mut params: Value, sensitive: &SensitiveParams) -> Result<Value, Vec<FieldError>> {
        if !params.is_object() {
            return Err(vec![FieldError::new("params", format!("must be an object, not {}", json::kind(&params)))]);
        }
        tidy::tidy(&self.schema, &mut params);
        if self.validator.is_valid(&params) {
            return Ok(params);
        }
        let metered = self
            .metered
            .get_or_init(|| validator::build(&validator::metered(&dialects::with_ranges(&self.schema))).ok());
        let errors = || metered.as_ref().unwrap_or(&self.validator).iter_errors(&params);
        let faults = within_limit(|| {
            errors().take(MOST_FAULTS).map(|error| self.explain(&error, sensitive)).collect::<Vec<_>>()
        });
        let why = "do not fit the action's schema, and finding where passed the cost limit; try a smaller part";
        Err(faults.filter(|faults| !faults.is_empty()).unwrap_or_else(|| vec![FieldError::new("params", why)]))
    }

    /// Why no proposal that relies on some part of the schema can be valid, each with the path to that part.
    pub(crate) fn contradictions(&self) -> Vec<(Vec<String>, String)> {
        let mut found = Vec::new();
        let is_closed = self.schema["additionalProperties"] == false && self.schema.get("patternProperties").is_none();
        for name in branches(&self.schema, "required").iter().filter_map(Value::as_str) {
            if is_closed && self.schema["properties"].get(name).is_none() {
                found.push((
                    vec!["required".into()],
                    format!("`{name}` is required, but is not among the `properties`"),
                ));
            }
        }
        let mut defaults = Value::Object(Default::default());
        tidy::tidy(&self.schema, &mut defaults);
        if defaults.as_object().is_none_or(serde_json::Map::is_empty) {
            return found;
        }
        for error in self.validator.iter_errors(&defaults) {
            if let Some(name) = error.instance_path().as_str().split('/').nth(1) {
                let path = ["properties", name, "default"].map(String::from).into();
                found.push((path, format!("the default of `{name}` does not fit its own schema: {error}")));
            }
        }
        found
    }

    /// Puts what each base64 string stands for in its place, wherever the schema says that it is one.
    pub(crate) fn decode_base64(&self, params: &mut Value) {
        let is_base64 = |schema: &&Value| {
            schema["format"] == "byte" || schema["contentEncoding"].as_str().is_some_and(|it| it.starts_with("base64"))
        };
        each_leaf(&[&self.schema], &self.schema, params, &|schemas, leaf| {
            if schemas.iter().any(is_base64) {
                decode_in_place(leaf);
            }
        });
    }

    fn explain(&self, error: &ValidationError, sensitive: &SensitiveParams) -> FieldError {
        let mut field = format!("params{}", error.instance_path().as_str().replace('/', "."));
        // A step that is a number may be the place of an item in a list, or the name of a field.
        let steps =
            error.instance_path().as_str().split('/').skip(1).map(|it| it.replace("~1", "/").replace("~0", "~"));
        let steps: Vec<_> = steps.collect();
        let names: Vec<_> = steps.iter().filter(|step| step.parse::<usize>().is_err()).collect();
        let shown = if sensitive.touches(&steps) || sensitive.touches(&names) {
            MASK.into()
        } else {
            excerpt(&error.instance().to_string(), 80).into_owned()
        };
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
                let firsts: Vec<_> =
                    context.iter().filter_map(|errors| Some(self.explain(errors.first()?, sensitive))).collect();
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

pub(crate) fn decode_in_place(value: &mut Value) {
    if let Some(bytes) = value.as_str().and_then(binary::from_base64) {
        *value = binary::in_words(&bytes).into();
    }
}

fn make_double(schemas: &[&Value], leaf: &mut Value) {
    let is_number = |schema: &&Value| {
        schema["type"] == "number"
            || branches(schema, "enum").iter().any(Value::is_f64)
            || branches(schema, "type").iter().any(|kind| kind == "number")
    };
    if leaf.is_number() && schemas.iter().any(is_number) {
        *leaf = leaf.as_f64().into();
    }
}

/// Calls `visit` with each string, number and boolean, and the schemas that may apply to it.
fn each_leaf(schemas: &[&Value], root: &Value, value: &mut Value, visit: &dyn Fn(&[&Value], &mut Value)) {
    if schemas.is_empty() {
        return;
    }
    let mut schemas: Vec<_> = schemas.iter().flat_map(|schema| alternatives(schema, root)).collect();
    // Branches that lead to one `$ref` would otherwise double the list at each level of the value.
    schemas.sort_unstable_by_key(|schema| std::ptr::from_ref(*schema));
    schemas.dedup_by_key(|schema| std::ptr::from_ref(*schema));
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let inner: Vec<_> = schemas
                    .iter()
                    .filter_map(|schema| branches(schema, "prefixItems").get(index).or(schema.get("items")))
                    .collect();
                each_leaf(&inner, root, item, visit);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let inner: Vec<_> = schemas.iter().flat_map(|schema| field_schemas(schema, name)).collect();
                each_leaf(&inner, root, field, visit);
            }
        }
        leaf => visit(&schemas, leaf),
    }
}

fn field_schemas<'a>(schema: &'a Value, name: &str) -> Vec<&'a Value> {
    if let Some(named) = schema["properties"].get(name) {
        return vec![named];
    }
    let patterns = schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.values());
    patterns.chain(schema.get("additionalProperties")).chain(schema.get("unevaluatedProperties")).collect()
}
