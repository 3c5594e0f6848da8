//! How much there is in a piece of JSON.

use std::ops::Add;

use serde_json::Value;

/// Less than either takes well under a millisecond to handle.
const MANY_BYTES: usize = 16 << 10;
const MANY_VALUES: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    pub bytes: usize,
    pub values: usize,
}

impl Weight {
    pub fn of(value: &Value) -> Self {
        let one = Self { bytes: 0, values: 1 };
        match value {
            Value::String(text) => one + Self::of_bytes(text.len()),
            Value::Array(items) => items.iter().map(Self::of).fold(one, Add::add),
            Value::Object(fields) => {
                fields.iter().fold(one, |sum, (key, it)| sum + Self::of_bytes(key.len()) + Self::of(it))
            }
            _ => one,
        }
    }

    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes, values: 0 }
    }

    pub fn is_large(self) -> bool {
        self.bytes > MANY_BYTES || self.values > MANY_VALUES
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, values: self.values + other.values }
    }
}
