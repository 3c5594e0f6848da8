//! Statements, values and rows, as both databases take and give them.

use std::borrow::Cow;

use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;

use crate::{Result, corrupt};

/// Its parameters are `$1`, `$2` and so on.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub sql: Cow<'static, str>,
    pub values: Vec<Value>,
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::<$crate::sql::Value>::from([$($crate::sql::Value::from($value)),*]) };
}
pub(crate) use values;

macro_rules! statement {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        $crate::sql::Statement { sql: $sql.into(), values: $crate::sql::values![$($value),*] }
    };
}
pub(crate) use statement;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! value_from {
    ($($kind:ty => |$name:ident| $value:expr;)*) => {$(
        impl From<$kind> for Value {
            fn from($name: $kind) -> Self {
                $value
            }
        }
    )*};
}
value_from! {
    i64 => |number| Self::Int(number);
    bool => |flag| Self::Int(flag.into());
    usize => |count| Self::Int(count.try_into().unwrap_or(i64::MAX));
    Timestamp => |time| Self::Int(time.0);
    String => |text| Self::Text(text);
    &String => |text| Self::Text(text.clone());
    &str => |text| Self::Text(text.into());
    Digest => |digest| Self::Text(digest.into());
    Vec<u8> => |bytes| Self::Bytes(bytes);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Row(pub Vec<Value>);

impl Row {
    pub fn int(&self, column: usize) -> Result<i64> {
        self.optional_int(column).ok_or_else(|| corrupt(format_args!("column {column} is not a number")))
    }

    pub fn optional_int(&self, column: usize) -> Option<i64> {
        if let Some(Value::Int(number)) = self.0.get(column) { Some(*number) } else { None }
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        self.optional_text(column).ok_or_else(|| corrupt(format_args!("column {column} is not text")))
    }

    pub fn optional_text(&self, column: usize) -> Option<&str> {
        if let Some(Value::Text(text)) = self.0.get(column) { Some(text) } else { None }
    }

    pub fn optional_bytes(&self, column: usize) -> Option<&[u8]> {
        if let Some(Value::Bytes(bytes)) = self.0.get(column) { Some(bytes) } else { None }
    }
}

/// The first column of the first row, if it is a number.
pub(crate) fn number(rows: &[Row]) -> Option<i64> {
    rows.first()?.optional_int(0)
}
