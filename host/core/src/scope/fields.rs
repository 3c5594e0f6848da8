//! Flat fields: those of a query, a form or a header block.

use std::collections::BTreeMap;

use serde_json::Value;

use super::error::{BindError, Mismatch};
use super::shape::Bound;
use crate::json;
use crate::percent::encode;

pub(super) type Pairs = Vec<(String, String)>;

/// A key is written out again for each value below it, so a small input can have very long names.
const MOST_NAME_BYTES: usize = 8 << 20;

/// For each listed name, the values that it must have in order; `None` where any will do.
pub(super) struct Fields(BTreeMap<String, Vec<Option<String>>>);

impl Fields {
    /// A map becomes `key[sub]`, a list repeats its key, and `null` is absent.
    pub fn new(bound: &Bound) -> Result<Self, BindError> {
        match bound {
            Bound::Absent | Bound::Map(_) | Bound::Value(Value::Object(_)) => {
                let mut room = MOST_NAME_BYTES;
                flatten("", bound, &mut room).map(Self)
            }
            _ => Err(BindError::NotATable),
        }
    }

    pub fn lists(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn lower_case(self) -> Self {
        Self(self.0.into_iter().map(|(name, values)| (name.to_ascii_lowercase(), values)).collect())
    }

    pub fn check(&self, sent: &[(String, String)]) -> Result<(), Mismatch> {
        let mut by_name: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, value) in sent.iter() {
            by_name.entry(name).or_default().push(value);
        }
        for (name, bound) in &self.0 {
            let sent = by_name.remove(name.as_str()).unwrap_or_default();
            let equal = sent.len() == bound.len()
                && bound.iter().zip(&sent).all(|(bound, sent)| bound.as_deref().is_none_or(|bound| bound == *sent));
            if equal || (sent.is_empty() && *bound == [None]) {
                continue;
            }
            if bound.len() == 1 && sent.len() > 1 {
                return Err(Mismatch::Repeated(name.clone()));
            }
            let bound: Vec<_> = bound.iter().map(|value| value.as_deref().unwrap_or("*")).collect();
            return Err(Mismatch::Field { name: name.clone(), bound: shown(&bound), sent: shown(&sent) });
        }
        by_name.keys().next().map_or(Ok(()), |name| Err(Mismatch::Unlisted(name.to_string())))
    }

    /// The fields that are bound to a value.
    pub fn pairs(&self) -> Pairs {
        let named = self.0.iter().flat_map(|(name, values)| values.iter().flatten().map(move |value| (name, value)));
        named.map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

fn shown(values: &[&str]) -> Option<Value> {
    match values {
        [] => None,
        [one] => Some(one.parse::<i64>().ok().filter(|n| n.to_string() == *one).map_or((*one).into(), Into::into)),
        many => Some(many.into()),
    }
}

type Flat = BTreeMap<String, Vec<Option<String>>>;

fn flatten(name: &str, bound: &Bound, room: &mut usize) -> Result<Flat, BindError> {
    *room = room.checked_sub(name.len()).ok_or(BindError::NamesTooLong(MOST_NAME_BYTES))?;
    let only = |values| Ok(Flat::from_iter((!name.is_empty()).then(|| (name.to_owned(), values))));
    let literal = |value: &Value| Bound::Value(value.clone());
    let mut flat = Flat::new();
    match bound {
        Bound::Any => return only(vec![None]),
        Bound::Absent | Bound::Value(Value::Null) => return only(Vec::new()),
        Bound::Value(Value::Object(fields)) => {
            return flatten(
                name,
                &Bound::Map(fields.iter().map(|(key, it)| (key.clone(), literal(it))).collect()),
                room,
            );
        }
        Bound::Value(Value::Array(items)) => {
            return flatten(name, &Bound::List(items.iter().map(literal).collect()), room);
        }
        Bound::Value(scalar) => return only(vec![json::scalar_text(scalar)]),
        Bound::List(items) => {
            for item in items {
                flatten(name, item, room)?
                    .into_iter()
                    .for_each(|(key, values)| flat.entry(key).or_default().extend(values));
            }
        }
        Bound::Map(fields) => {
            for (key, field) in fields {
                // A key from the parameters must not pass itself off as a field listed elsewhere.
                for (key, values) in
                    flatten(&if name.is_empty() { key.clone() } else { format!("{name}[{key}]") }, field, room)?
                {
                    if flat.insert(key.clone(), values).is_some() {
                        return Err(BindError::BoundTwice(key));
                    }
                }
            }
        }
    }
    Ok(flat)
}

pub(super) fn serialise(pairs: &[(String, String)]) -> String {
    pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&")
}
