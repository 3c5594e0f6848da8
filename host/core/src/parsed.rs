//! Values that are stored as strings.

use std::fmt;

use serde::de::{Deserializer, Visitor};

use crate::text::excerpt;

/// Text that does not spell the kind of value that was asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("expected a SHA-256 hash: 64 hex digits")]
    Digest,
    #[error("expected `everything`, `agent:NAME`, `user:NAME` or `action:NAME`, with one exact name")]
    PauseScope,
    #[error("`{0}` is not a length of time; write one such as \"30s\", \"5m\" or \"24h\"")]
    Span(String),
    #[error("`{0}` is not a size; write one such as \"256KiB\" or \"128MiB\"")]
    Size(String),
    #[error("there is no state `{}`{hint}", excerpt(name, 40))]
    State { name: String, hint: String },
}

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
