//! Flat fields: those of a query, a form or a header block.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::bound::Bound;
use super::error::{BindError, Mismatch};
use crate::json;
use crate::percent::encode;

pub(super) type Pairs = Vec<(String, String)>;

/// A key is written out again for each value below it, so a small input can have very long names.
const MOST_NAME_BYTES: usize = 8 << 20;

/// How a list of plain values is written. A list of tables or lists is always numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lists {
    /// `tag=a&tag=b`
    #[default]
    Repeated,
    /// `tag[]=a&tag[]=b`
    Brackets,
    /// `tag[0]=a&tag[1]=b`
    Numbered,
}

/// How a rule turns nested values into names.
#[derive(Clone, Debug, Default)]
pub(super) struct Naming {
    pub lists: Lists,
    /// The names with brackets that the manifest itself spells out, such as `created[gte]` in its schema.
    pub spelt_out: Arc<BTreeSet<String>>,
}

pub(super) fn names_with_brackets(manifest: &Value) -> BTreeSet<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(name_with_brackets);
    NAME.find_iter(&manifest.to_string()).map(|name| name.as_str().into()).collect()
}

#[expect(clippy::expect_used, reason = "a fixed pattern, which a test uses")]
fn name_with_brackets() -> Regex {
    Regex::new(r"(?-u)[\w.$-]+(?:\[[\w.$-]*\])+").expect("the pattern is valid")
}

/// For each listed name, the values that it must have in order; `None` where any will do.
pub(super) struct Fields(BTreeMap<String, Vec<Option<String>>>);

impl Fields {
    /// A table becomes `key[sub]`. `null`, an empty list and an empty table are absent.
    pub fn new(bound: Bound, naming: &Naming) -> Result<Self, BindError> {
        let mut flat = Flattener { fields: BTreeMap::new(), room: MOST_NAME_BYTES, lists: naming.lists };
        match spread(bound, naming)? {
            Bound::Absent => {}
            Bound::Map(fields) => fields.into_iter().try_for_each(|(name, field)| flat.add(name, field))?,
            _ => return Err(BindError::NotATable),
        }
        Ok(Self(flat.fields))
    }

    pub fn lists(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn lower_case(self) -> Self {
        Self(self.0.into_iter().map(|(name, values)| (name.to_ascii_lowercase(), values)).collect())
    }

    /// Takes a field out, and gives its first value.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)?.into_iter().next()?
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
        in_order(named.map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

/// Some servers take items in the order in which they come, so `[2]` must precede `[10]`.
fn in_order(mut pairs: Pairs) -> Pairs {
    let pad = |step: &str| match step.strip_suffix(']').and_then(|number| number.parse::<u32>().ok()) {
        Some(number) => format!("[{number:010}]"),
        None => format!("[{step}"),
    };
    pairs.sort_by_cached_key(|(name, _)| name.split('[').map(pad).collect::<String>());
    pairs
}

fn shown(values: &[&str]) -> Option<Value> {
    match values {
        [] => None,
        [one] => Some(one.parse::<i64>().ok().filter(|n| n.to_string() == *one).map_or((*one).into(), Into::into)),
        many => Some(many.into()),
    }
}

/// Opens up the tables and lists that expressions gave, and refuses those that flat fields could not tell from others.
fn spread(bound: Bound, naming: &Naming) -> Result<Bound, BindError> {
    Ok(match bound {
        Bound::Value(Value::Null) => Bound::Absent,
        Bound::Value(Value::Object(fields)) => {
            let is_ambiguous =
                |key: &&String| key.is_empty() || (key.contains(['[', ']']) && !naming.spelt_out.contains(*key));
            if let Some(key) = fields.keys().find(is_ambiguous) {
                return Err(BindError::AmbiguousKey(key.clone()));
            }
            spread(Bound::Map(fields.into_iter().map(|(key, field)| (key, Bound::Value(field))).collect()), naming)?
        }
        Bound::Value(Value::Array(items)) => {
            let items: Vec<_> =
                items.into_iter().map(|item| spread(Bound::Value(item), naming)).collect::<Result<_, _>>()?;
            if items.iter().any(is_nothing) {
                return Err(BindError::EmptyItem);
            }
            Bound::List(items)
        }
        Bound::Map(fields) => Bound::Map(
            fields.into_iter().map(|(key, it)| Ok((key, spread(it, naming)?))).collect::<Result<_, BindError>>()?,
        ),
        Bound::List(written) => {
            let mut items = Vec::new();
            for item in written {
                // A list from an expression joins the list that it stands in.
                let joins = matches!(item, Bound::Value(Value::Array(_)));
                match spread(item, naming)? {
                    Bound::List(inner) if joins => items.extend(inner),
                    item if is_nothing(&item) => {}
                    item => items.push(item),
                }
            }
            Bound::List(items)
        }
        other => other,
    })
}

fn is_nothing(bound: &Bound) -> bool {
    match bound {
        Bound::Absent => true,
        Bound::List(items) => items.is_empty(),
        Bound::Map(fields) => fields.values().all(is_nothing),
        _ => false,
    }
}

struct Flattener {
    fields: BTreeMap<String, Vec<Option<String>>>,
    room: usize,
    lists: Lists,
}

impl Flattener {
    fn add(&mut self, name: String, bound: Bound) -> Result<(), BindError> {
        let is_plain = |item: &Bound| matches!(item, Bound::Value(_) | Bound::Any);
        let text = |item: &Bound| if let Bound::Value(value) = item { json::scalar_text(value) } else { None };
        let count = if let Bound::List(items) = &bound { items.len().max(1) } else { 1 };
        self.room = self.room.checked_sub(name.len() * count).ok_or(BindError::NamesTooLong(MOST_NAME_BYTES))?;
        match bound {
            Bound::Map(fields) => {
                fields.into_iter().try_for_each(|(key, field)| self.add(format!("{name}[{key}]"), field))
            }
            Bound::List(items) if self.lists == Lists::Numbered || !items.iter().all(is_plain) => {
                let name = name.strip_suffix("[]").unwrap_or(&name);
                items.into_iter().enumerate().try_for_each(|(at, item)| self.add(format!("{name}[{at}]"), item))
            }
            Bound::List(items) => {
                let needs_brackets = self.lists == Lists::Brackets && !name.ends_with("[]");
                self.insert(if needs_brackets { name + "[]" } else { name }, items.iter().map(text).collect())
            }
            Bound::Absent => self.insert(name, Vec::new()),
            plain => self.insert(name, vec![text(&plain)]),
        }
    }

    /// A key from the parameters must not pass itself off as a field that is listed elsewhere.
    fn insert(&mut self, name: String, values: Vec<Option<String>>) -> Result<(), BindError> {
        if self.fields.contains_key(&name) {
            return Err(BindError::BoundTwice(name));
        }
        self.fields.insert(name, values);
        Ok(())
    }
}

pub(super) fn serialise(pairs: &[(String, String)]) -> String {
    pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&")
}
