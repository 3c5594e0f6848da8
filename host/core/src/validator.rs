//! The JSON Schema validator, kept from work that grows faster than the value that it checks.

use std::collections::HashSet;

use jsonschema::{Draft, Keyword, ValidationError, Validator};
use serde_json::Value;

use crate::expr::spend;
use crate::json;

const METER: &str = "x-actiond-meter";
/// An error holds a copy of the value, and a path to it.
const STEPS_PER_VALUE: u64 = 20;
const STEPS_PER_REFERENCE: u64 = 500;

pub(crate) fn build(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    (jsonschema::options().with_draft(Draft::Draft202012).offline())
        .should_validate_formats(true)
        .should_ignore_unknown_formats(true)
        .with_format("byte", |text| crate::binary::from_base64(text).is_some())
        .with_keyword("uniqueItems", |_, wanted, _| Ok(Box::new(UniqueItems(*wanted == true))))
        .with_keyword(METER, |_, _, _| Ok(Box::new(Meter)))
        .build(schema)
}

/// The same schema, which charges the cost limit at each reference. Listing errors tries every branch
/// afresh, so where branches recurse the work doubles at each level of the value.
pub(crate) fn metered(schema: &Value) -> Value {
    match schema {
        Value::Array(items) => items.iter().map(metered).collect(),
        Value::Object(keys) => {
            let refers = schema["$ref"].is_string() || schema["$dynamicRef"].is_string();
            let meter = refers.then(|| (METER.to_owned(), Value::Bool(true)));
            keys.iter().map(|(key, inner)| (key.clone(), metered(inner))).chain(meter).collect()
        }
        other => other.clone(),
    }
}

struct Meter;

impl<'i> Keyword<'i> for Meter {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        spend(STEPS_PER_REFERENCE + steps(value));
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        spend(STEPS_PER_VALUE);
        true
    }
}

fn steps(value: &Value) -> u64 {
    let text = |text: &str| text.len() as u64 / 4;
    STEPS_PER_VALUE
        + match value {
            Value::String(string) => text(string),
            Value::Array(items) => items.iter().map(steps).sum(),
            Value::Object(fields) => fields.iter().map(|(key, field)| text(key) + steps(field)).sum(),
            _ => 0,
        }
}

/// The library's own hashes nested lists so that many collide, and then compares every pair of those.
struct UniqueItems(bool);

impl<'i> Keyword<'i> for UniqueItems {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom("has non-unique elements")) }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let mut seen = HashSet::new();
        !self.0
            || value.as_array().is_none_or(|items| items.iter().all(|item| seen.insert(json::canonical_value(item))))
    }
}
