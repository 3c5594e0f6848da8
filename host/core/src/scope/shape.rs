//! The fields that a rule lists, as written and once filled in, and how a JSON body is held to them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::error::Mismatch;
use crate::expr::{ExprError, Reader, Types, Vars};
use crate::source::Fault;
use crate::template::Template;

#[derive(Debug)]
pub(super) enum Shape {
    Any,
    Literal(Value),
    Template(Template),
    Map(BTreeMap<String, Shape>),
    List(Vec<Shape>),
}

#[derive(Debug)]
pub(super) enum Bound {
    Any,
    Absent,
    Value(Value),
    Map(BTreeMap<String, Bound>),
    List(Vec<Bound>),
}

impl Shape {
    pub fn parse(written: &Value, path: &[&str], reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let mut inner = |key: &str, value| Self::parse(value, &[path, &[key]].concat(), reader, types);
        Ok(match written {
            Value::String(text) if text == "*" => Self::Any,
            Value::String(text) if text.contains("{{") => Self::Template(reader.template(path, text, types)?),
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, value)| Ok((key.clone(), inner(key, value)?)));
                Self::Map(fields.collect::<Result<_, Fault>>()?)
            }
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(at, item)| inner(&at.to_string(), item));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            literal => Self::Literal(literal.clone()),
        })
    }

    pub fn fill(&self, vars: &Vars) -> Result<Bound, ExprError> {
        Ok(match self {
            Self::Any => Bound::Any,
            Self::Literal(value) => Bound::Value(value.clone()),
            Self::Template(template) => template.fill(vars)?.map_or(Bound::Absent, Bound::Value),
            Self::Map(fields) => {
                let fields = fields.iter().map(|(key, shape)| Ok((key.clone(), shape.fill(vars)?)));
                Bound::Map(fields.collect::<Result<_, ExprError>>()?)
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.fill(vars)).filter(|item| !matches!(item, Ok(Bound::Absent)));
                Bound::List(items.collect::<Result<_, _>>()?)
            }
        })
    }

    fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::Map(fields) => fields.values().any(|field| field.has(test)),
            Self::List(items) => items.iter().any(|item| item.has(test)),
            leaf => test(leaf),
        }
    }

    pub fn has_wildcard(&self) -> bool {
        self.has(&|leaf| matches!(leaf, Self::Any))
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.has(&|leaf| matches!(leaf, Self::Template(template) if template.mentions(variable)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let fields = if let Self::Map(fields) = self { Some(fields) } else { None };
        fields.into_iter().flatten().map(|(key, _)| key.as_str())
    }
}

impl Bound {
    /// Holds a JSON value, or its absence, to this binding.
    pub fn check_json(&self, name: &str, sent: Option<&Value>) -> Result<(), Mismatch> {
        match (self, sent) {
            (Self::Any, _) => Ok(()),
            (bound, None) if bound.may_be_absent() => Ok(()),
            (Self::Value(value), Some(sent)) if value == sent => Ok(()),
            (Self::Map(fields), Some(Value::Object(sent))) => {
                let inner = |key: &str| if name.is_empty() { key.into() } else { format!("{name}.{key}") };
                for (key, bound) in fields.iter() {
                    bound.check_json(&inner(key), sent.get(key))?;
                }
                sent.keys()
                    .find(|key| !fields.contains_key(*key))
                    .map_or(Ok(()), |key| Err(Mismatch::Unlisted(inner(key))))
            }
            (Self::List(items), Some(Value::Array(sent))) if items.len() == sent.len() => {
                let mut pairs = items.iter().zip(sent).enumerate();
                pairs.try_for_each(|(at, (bound, sent))| bound.check_json(&format!("{name}[{at}]"), Some(sent)))
            }
            _ => Err(Mismatch::Field {
                name: if name.is_empty() { "json" } else { name }.into(),
                bound: self.to_json(),
                sent: sent.cloned(),
            }),
        }
    }

    fn may_be_absent(&self) -> bool {
        match self {
            Self::Any | Self::Absent => true,
            Self::Map(fields) => !fields.is_empty() && fields.values().all(Self::may_be_absent),
            Self::Value(_) | Self::List(_) => false,
        }
    }

    /// The value that this binds, with wildcards as `"*"`.
    pub fn to_json(&self) -> Option<Value> {
        Some(match self {
            Self::Absent => return None,
            Self::Any => "*".into(),
            Self::Value(value) => value.clone(),
            Self::Map(fields) => fields.iter().filter_map(|(key, it)| Some((key.clone(), it.to_json()?))).collect(),
            Self::List(items) => items.iter().filter_map(Self::to_json).collect(),
        })
    }
}
