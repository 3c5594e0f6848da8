//! A rule's fields once their values are filled in, and how a JSON body is held to them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

use super::error::Mismatch;

#[derive(Debug)]
pub(super) enum Bound {
    Any,
    Absent,
    Value(Value),
    Bytes(Bytes),
    Map(BTreeMap<String, Bound>),
    List(Vec<Bound>),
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
            Self::Value(_) | Self::Bytes(_) | Self::List(_) => false,
        }
    }

    /// The value that this binds, with wildcards as `"*"`.
    pub fn to_json(&self) -> Option<Value> {
        Some(match self {
            Self::Absent => return None,
            Self::Any => "*".into(),
            Self::Value(value) => value.clone(),
            Self::Bytes(bytes) => crate::binary::in_words(bytes).into(),
            Self::Map(fields) => fields.iter().filter_map(|(key, it)| Some((key.clone(), it.to_json()?))).collect(),
            Self::List(items) => items.iter().filter_map(Self::to_json).collect(),
        })
    }
}
