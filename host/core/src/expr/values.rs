//! JSON as the interpreter's values, and what such a value costs to copy or to read.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{Adder, Comparer, Container, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString, CelUInt, Kind,
    Type,
};
use cel::common::value::{Builtin, BuiltinRef, CowVal, Val};
use serde_json::Value;

pub(super) const VALUE_STEPS: u64 = 4;
pub(super) const BYTES_PER_STEP: u64 = 16;
/// A hash table takes room even for one entry.
const MAP_STEPS: u64 = 12;
/// A shorter string is copied as quickly as it is shared.
const LONG_TEXT: usize = 64;

/// In steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weight {
    /// To copy it, which leaves out what is shared.
    pub copy: u64,
    /// To go through all of it.
    pub whole: u64,
}

impl Weight {
    pub fn of(value: &dyn Val) -> Self {
        if let Some(known) = value.as_any().and_then(|any| any.downcast_ref::<Self>()) {
            return *known;
        }
        let flat = |steps| Self { copy: steps, whole: steps };
        let add = |sum: Self, inner: &dyn Val| {
            let inner = Self::of(inner);
            Self { copy: sum.copy.saturating_add(inner.copy), whole: sum.whole.saturating_add(inner.whole) }
        };
        let bytes = |length: usize| flat(VALUE_STEPS + length as u64 / BYTES_PER_STEP);
        let weight = match value.get_type().kind() {
            Kind::String => value.downcast_ref::<CelString>().map(|text| bytes(text.len())),
            Kind::Bytes => value.downcast_ref::<CelBytes>().map(|data| bytes(data.inner().len())),
            Kind::List => (value.downcast_ref::<CelList>())
                .map(|list| list.inner().iter().fold(flat(VALUE_STEPS), |sum, item| add(sum, &**item))),
            Kind::Map => value.downcast_ref::<CelMap>().map(|map| {
                map.inner().iter().fold(flat(MAP_STEPS), |sum, (key, field)| add(add(sum, key.inner()), &**field))
            }),
            Kind::Opaque => {
                value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map(|it| add(flat(VALUE_STEPS), it))
            }
            _ => None,
        };
        weight.unwrap_or(flat(VALUE_STEPS))
    }
}

pub(super) fn from_json(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        // It is an `int` where it fits, since as a `uint` `params.amount + 1` would have no overload.
        Value::Number(number) => match (number.as_i64(), number.as_u64(), number.as_f64()) {
            (Some(int), ..) => Box::new(CelInt::from(int)),
            (_, Some(uint), _) => Box::new(CelUInt::from(uint)),
            (.., Some(double)) => Box::new(CelDouble::from(double)),
            _ => Box::new(CelNull),
        },
        Value::String(text) => from_text(text),
        Value::Array(items) => list(items.iter().map(from_json).collect()),
        Value::Object(fields) => map(fields.iter().map(|(key, field)| (key.as_str(), from_json(field)))),
    }
}

pub(super) fn from_text(text: &str) -> Box<dyn Val> {
    let value = CelString::from(text.to_owned());
    if text.len() < LONG_TEXT { Box::new(value) } else { share(value) }
}

pub(super) fn list(items: Vec<Box<dyn Val>>) -> Box<dyn Val> {
    share(CelList::from(items))
}

pub(super) fn map<'a>(fields: impl Iterator<Item = (&'a str, Box<dyn Val>)>) -> Box<dyn Val> {
    let fields: HashMap<_, _> = fields.map(|(key, field)| (CelMapKey::from(key.to_owned()), field)).collect();
    share(CelMap::from(fields))
}

fn share<T: Val + 'static>(value: T) -> Box<dyn Val> {
    let weight = Weight { copy: VALUE_STEPS, whole: Weight::of(&value).whole };
    Box::new(Shared(Arc::new((value, weight))))
}

/// A list, map or string that behaves as the interpreter's own, but whose copies share one body. The
/// interpreter copies a value whenever it binds it in a loop, or puts it in a list or an optional.
#[derive(Debug)]
struct Shared<T>(Arc<(T, Weight)>);

impl<T> Shared<T> {
    fn value(&self) -> &T {
        &self.0.0
    }
}

impl<T: Val + 'static> Val for Shared<T> {
    fn get_type(&self) -> &Type {
        self.value().get_type()
    }

    fn cel_type() -> &'static Type {
        T::cel_type()
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        self.value().as_adder()
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.value().as_comparer()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.value().as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.value().as_indexer()
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.value().as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.value().as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.value().as_zeroer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.value().equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self(self.0.clone()))
    }

    /// This is how [`Weight::of`] knows a shared value.
    fn as_any(&self) -> Option<&dyn Any> {
        Some(&self.0.1)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.value().as_builtin()
    }

    fn into_builtin<'v>(self: Box<Self>) -> Option<Builtin<'v>>
    where
        Self: 'v,
    {
        self.value().clone_as_boxed().into_builtin()
    }
}

impl<T: Val + 'static> Indexer for Shared<T> {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.value().as_indexer().ok_or_else(ExecutionError::missing_argument_or_target)?.get(index)
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(index).map(CowVal::into_owned)
    }
}
