//! Values that are stored as strings.

use std::fmt;

use serde::de::{Deserializer, Visitor};

/// Reads a string and parses it, without copying it first.
pub(crate) fn deserialize_parsed<'de, D: Deserializer<'de>, T, E: fmt::Display>(
    input: D,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    struct Parser<F>(F);

    impl<T, E: fmt::Display, F: FnOnce(&str) -> Result<T, E>> Visitor<'_> for Parser<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<Fault: serde::de::Error>(self, text: &str) -> Result<T, Fault> {
            self.0(text).map_err(Fault::custom)
        }
    }

    input.deserialize_str(Parser(parse))
}
