//! Reads YAML as JSON, within budgets that stop a small file from growing without end.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

const MOST_NODES: usize = 4_000_000;

pub(super) fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The country `NO` and the setting `on` are text.
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map(|Json(value)| value)
}

/// `Value`'s own reader refuses an integer of over 64 bits, which real descriptions give as a `maximum`.
#[derive(Default)]
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default()).map(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $given:ty as $kept:ty),*) => {
        $(fn $visit<E: Error>(self, value: $given) -> Result<Value, E> {
            Ok((value as $kept).into())
        })*
    };
}

impl<'de> Visitor<'de> for Json {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON has")
    }

    scalars!(visit_bool: bool as bool, visit_str: &str as &str, visit_f64: f64 as f64);
    scalars!(visit_i64: i64 as i64, visit_u64: u64 as u64, visit_i128: i128 as f64, visit_u128: u128 as f64);

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Self(item)) = input.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Self(field))) = input.next_entry()? {
            fields.insert(key, field);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn it_takes_what_real_descriptions_hold() {
        let text = "200: {maximum: 18446744073709552000, enum: [NO, on, ~, true], on: 2026-01-02}";
        let expected = json!({ "200": { "maximum": 18446744073709552000.0, "enum": ["NO", "on", null, true], "on": "2026-01-02" } });
        assert_eq!(super::parse(text).unwrap(), expected);
    }

    #[test]
    fn aliases_that_multiply_are_refused() {
        let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{}, ", at - 1).repeat(10));
        assert!(super::parse(&format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>())).is_err());
    }
}
