//! Moments, lengths of time and sizes, as people write them in files.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::parsed::{ParseError, deserialize_parsed};

/// Milliseconds since the Unix epoch; RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Reads the system clock. The rules in this crate never do: they are handed the time.
    pub fn now() -> Self {
        Self(Utc::now().timestamp_millis())
    }

    /// How long after `earlier` this is; zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    /// The start (UTC) of a day that is written as `2026-01-31`.
    pub fn of_date(text: &str) -> Option<Self> {
        let date = chrono::NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|_| text.len() == 10)?;
        Some(Self(date.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_millis()))
    }

    pub fn date_time(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }

    fn rfc_3339(self) -> String {
        self.date_time().to_rfc3339_opts(SecondsFormat::Millis, true)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.rfc_3339())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&self.rfc_3339())
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // The strict reading is much the faster.
        let parse = |text: &str| DateTime::parse_from_rfc3339(text).or_else(|_| text.parse());
        deserialize_parsed(input, parse).map(|time| Self(time.timestamp_millis()))
    }
}

/// A positive length of time: `"30s"`, `"5m"`, `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    const MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// The largest whole unit, for a glance: `3h`.
    pub fn roughly(span: Duration) -> String {
        match span.as_secs() {
            seconds @ ..120 => format!("{seconds}s"),
            seconds @ ..7200 => format!("{}m", seconds / 60),
            seconds @ ..172_800 => format!("{}h", seconds / 3600),
            seconds => format!("{}d", seconds / 86_400),
        }
    }
}

impl std::str::FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // humantime reads a capital M as months, which nobody who types "5M" means.
        let months = text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M");
        match humantime::parse_duration(text.trim()) {
            Ok(span) if !months && span >= Duration::from_millis(1) && span <= Self::MAX => Ok(Self(span)),
            _ => Err(ParseError::Span(text.into())),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A positive number of bytes: `"128MiB"`, `"256KiB"`, or a bare count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl Size {
    pub const fn kib(count: usize) -> Self {
        Self(count << 10)
    }

    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }
}

impl std::str::FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale: usize = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" => 1000,
            "kib" => 1 << 10,
            "mb" => 1_000_000,
            "mib" => 1 << 20,
            "gb" => 1_000_000_000,
            "gib" => 1 << 30,
            _ => 0,
        };
        match count.parse().ok().and_then(|count| scale.checked_mul(count)) {
            Some(bytes @ 1..) => Ok(Self(bytes)),
            _ => Err(ParseError::Size(text.into())),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.trailing_zeros() {
            20.. => write!(f, "{}MiB", self.0 >> 20),
            10.. => write!(f, "{}KiB", self.0 >> 10),
            _ => write!(f, "{}B", self.0),
        }
    }
}

macro_rules! written_as_text {
    ($name:ident) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let value = Value::deserialize(input)?;
                let text = crate::json::scalar_text(&value).unwrap_or_else(|| value.to_string());
                text.parse().map_err(D::Error::custom)
            }
        }
    };
}
written_as_text!(Span);
written_as_text!(Size);

macro_rules! described_as {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}
described_as!(Timestamp, { "type": "string", "format": "date-time" });
described_as!(Span, { "type": "string", "examples": ["30s", "5m", "24h"] });
described_as!(Size, { "type": ["string", "integer"], "examples": ["256KiB", "128MiB"] });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_or_refused_never_guessed() {
        assert_eq!("1h 30m".parse(), Ok(Span::seconds(5400)));
        assert_eq!("128 MiB".parse(), Ok(Size::mib(128)));
        for text in ["30", "0s", "5M", "-1s", "", "999999years"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
        for text in ["1.5MiB", "0", "MiB", "12 parsecs", "99999999999999999GiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
