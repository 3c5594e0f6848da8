//! Strict JSON in, canonical JSON out.
//!
//! Two parsers that disagree about a repeated key or a huge integer let an approver read one value
//! while an upstream acts on another, so both are refused at the door.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

pub use crate::canonical::{canonical, canonical_value};
use crate::text::excerpt;

/// The largest integer that every JSON reader holds exactly.
pub const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// The deepest nesting that any setting may permit. Stored records wrap such values and must stay
/// under serde_json's own limit of 128.
pub const MAX_DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the JSON is cut off ({0})")]
    CutOff(serde_json::Error),
    #[error(transparent)]
    Invalid(serde_json::Error),
}

/// Reads a value that will be hashed. Whole numbers come out as integers, however they were spelt.
pub fn parse(bytes: &[u8], max_depth: usize) -> Result<Value, JsonError> {
    read(bytes, Reader::new(max_depth, Numbers::Safe))
}

/// Like [`parse`], but keeps 64-bit integers, which upstreams use as ids. Never hash the result.
/// An integer that is wider still comes out as a string of its digits.
pub fn parse_wide(bytes: &[u8], max_depth: usize) -> Result<Value, JsonError> {
    read(&quote_huge_integers(bytes), Reader::new(max_depth, Numbers::Wide))
}

/// Like [`parse_wide`], for an answer that expressions read: `599.0` stays a double.
pub(crate) fn parse_answer(text: &str) -> Result<Value, JsonError> {
    read(&quote_huge_integers(mend_half_characters(text).as_bytes()), Reader::new(MAX_DEPTH, Numbers::AsWritten))
}

/// Like [`parse_wide`], for an answer that goes into a result.
pub(crate) fn parse_result(text: &str) -> Result<Value, JsonError> {
    parse_wide(mend_half_characters(text).as_bytes(), MAX_DEPTH - 2)
}

pub(crate) fn fits_in_a_record(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    depth(value) <= MAX_DEPTH
}

/// A server that cuts a string in the middle of an emoji writes half of a surrogate pair, which no string can hold.
fn mend_half_characters(text: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<regex::Regex> = LazyLock::new(escapes);
    let mend = |escape: &regex::Captures| escape.get(1).map_or(&escape[0], |_| r"\ufffd").to_owned();
    if text.contains(r"\ud") || text.contains(r"\uD") { ESCAPES.replace_all(text, mend) } else { text.into() }
}

/// An escaped backslash, a whole pair, or in the group one half of a pair.
#[expect(clippy::expect_used, reason = "a fixed pattern, which a test uses")]
fn escapes() -> regex::Regex {
    let pattern = r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";
    regex::Regex::new(pattern).expect("the pattern is valid")
}

/// Like [`parse_wide`], for a body that is written out again, and so must hold no number that would change.
pub(crate) fn parse_request(bytes: &[u8]) -> Result<Value, JsonError> {
    if *quote_huge_integers(bytes) != *bytes {
        return Err(JsonError::Invalid(de::Error::custom("an integer does not fit in 64 bits; send it as a string")));
    }
    read(bytes, Reader::new(MAX_DEPTH, Numbers::Wide))
}

fn quote_huge_integers(bytes: &[u8]) -> Cow<'_, [u8]> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(string_or_number);
    let quote = |token: &Captures| match str::from_utf8(&token[0]) {
        Ok(digits) if is_beyond_64_bits(digits) => format!("\"{digits}\"").into_bytes(),
        _ => token[0].to_vec(),
    };
    let has_long_digits = bytes.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 19);
    if has_long_digits { TOKENS.replace_all(bytes, quote) } else { bytes.into() }
}

/// Strings are matched too, so that digits inside one are passed over.
#[expect(clippy::expect_used, reason = "a fixed pattern, which a test uses")]
fn string_or_number() -> Regex {
    Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid")
}

fn is_beyond_64_bits(token: &str) -> bool {
    let is_integer = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    is_integer && token.parse::<i64>().is_err() && token.parse::<u64>().is_err()
}

/// A statement with the tag that says what kind it is, so that no kind can pass for another.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<'a, T> {
    pub v: &'a str,
    #[serde(flatten)]
    pub fields: T,
}

/// The canonical form would round an integer beyond 2^53, so this writes each as a string of its digits.
pub fn quote_wide_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_i128().is_some_and(|it| it.abs() > MAX_SAFE_INTEGER.into()) => {
            *value = number.to_string().into()
        }
        Value::Array(items) => items.iter_mut().for_each(quote_wide_integers),
        Value::Object(fields) => fields.values_mut().for_each(quote_wide_integers),
        _ => {}
    }
}

/// The value's type, as an error message names it.
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// A string, number or boolean as it is written into a URL, a form or a sentence.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => Some(canonical(value)),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A finite number, as an integer when it is one, so that `1.0` and `1` compare equal.
pub fn number(value: f64) -> Option<Value> {
    if value.fract() == 0.0 && value.abs() <= MAX_SAFE_INTEGER as f64 {
        return Some(Value::from(value as i64));
    }
    Number::from_f64(value).map(Value::Number)
}

fn read(bytes: &[u8], reader: Reader) -> Result<Value, JsonError> {
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let value = reader.deserialize(&mut input).and_then(|value| input.end().map(|()| value));
    value.map_err(|error| if error.is_eof() { JsonError::CutOff(error) } else { JsonError::Invalid(error) })
}

#[derive(Clone, Copy)]
struct Reader {
    depth_left: usize,
    max_depth: usize,
    numbers: Numbers,
}

#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    /// Only those that the canonical form keeps exact.
    Safe,
    Wide,
    /// Wide, and a whole double is not made an integer.
    AsWritten,
}

impl Reader {
    fn new(max_depth: usize, numbers: Numbers) -> Self {
        Self { depth_left: max_depth, max_depth, numbers }
    }

    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        match self.depth_left.checked_sub(1) {
            Some(depth_left) => Ok(Self { depth_left, ..self }),
            None => Err(E::custom(format_args!("the JSON passes the nesting limit of {}", self.max_depth))),
        }
    }
}

fn too_large<E: de::Error>(number: impl fmt::Display) -> E {
    E::custom(format_args!("{number} is beyond ±{MAX_SAFE_INTEGER} and would be rounded; send it as a string"))
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        let fits = self.numbers != Numbers::Safe || value.unsigned_abs() <= MAX_SAFE_INTEGER as u64;
        if fits { Ok(value.into()) } else { Err(too_large(value)) }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        let fits = self.numbers != Numbers::Safe || value <= MAX_SAFE_INTEGER as u64;
        if fits { Ok(value.into()) } else { Err(too_large(value)) }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let fits = self.numbers != Numbers::Safe || value.abs() <= MAX_SAFE_INTEGER as f64;
        let number =
            if self.numbers == Numbers::AsWritten { Number::from_f64(value).map(Value::Number) } else { number(value) };
        number.filter(|_| fits).ok_or_else(|| too_large(format_args!("{value:e}")))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut fields = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            // serde_json gives such a key a meaning of its own whenever the value is read again,
            // which would smuggle in a second, unchecked document.
            if key.starts_with("$serde_json::") {
                return Err(de::Error::custom("keys that start with `$serde_json::` are reserved"));
            }
            if fields.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key `{}` is repeated", excerpt(&key, 80))));
            }
            fields.insert(key, input.next_value_seed(inner)?);
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_digit_of_an_upstreams_id_is_lost() {
        let text = r#"[1234567890123456789, -123456789012345678901234, "a \" 123456789012345678901234", 0.12345678901234567890123, 7]"#;
        let mut value = parse_wide(text.as_bytes(), 9).unwrap();
        assert_eq!(value[0], 1234567890123456789_u64);
        quote_wide_integers(&mut value);
        assert_eq!(
            canonical(&value),
            r#"["1234567890123456789","-123456789012345678901234","a \" 123456789012345678901234",0.12345678901234568,7]"#
        );
    }

    fn refusal(text: &str) -> String {
        parse(text.as_bytes(), 4).unwrap_err().to_string()
    }

    #[test]
    fn ambiguous_json_is_refused_by_name() {
        assert!(refusal(r#"{"a":1,"\u0061":2}"#).contains("`a` is repeated"));
        for number in ["9007199254740992", "-9007199254740992", "9007199254740993.0", "1e21"] {
            assert!(refusal(number).contains("send it as a string"), "{number}");
        }
        assert!(refusal("[[[[[1]]]]]").contains("nesting limit of 4"));
        assert!(refusal(r#"{"a":"#).contains("cut off"));
        assert!(refusal(r#"{"$serde_json::private::RawValue":"1"}"#).contains("reserved"));
        assert!(refusal("1 2").contains("trailing"));
        assert!(parse(br#""\ud800""#, 4).is_err());
        assert_eq!(parse(b"[[[[9007199254740991]]]]", 4).unwrap(), json!([[[[MAX_SAFE_INTEGER]]]]));
        assert_eq!(parse_wide(b"9007199254740993", 4).unwrap(), json!(9007199254740993_u64));
    }

    #[test]
    fn spellings_of_one_value_share_canonical_bytes() {
        let value = parse("\u{feff}{\"\u{ff5e}\":1.0, \"😀\":-0,\r\n\"a\":75e2,\"b\":1e-7}\n".as_bytes(), 4);
        assert_eq!(canonical(&value.unwrap()), "{\"a\":7500,\"b\":1e-7,\"😀\":0,\"\u{ff5e}\":1}");
    }

    pub(crate) fn random_text(rng: &mut fastrand::Rng) -> String {
        const PIECES: [&str; 22] = [
            "a", "Z", "7", "*", "**", "/", ".", "..", "%", "%2F", "&", "=", "+", " ", "?", "#", "\"", "\\", "é", "😀",
            "{{", "\n",
        ];
        (0..rng.usize(0..5)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
    }

    pub(crate) fn random_value(rng: &mut fastrand::Rng, depth: usize) -> Value {
        match rng.u8(0..if depth == 0 { 5 } else { 7 }) {
            0 => Value::Null,
            1 => rng.bool().into(),
            2 => rng.i64(-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).into(),
            3 => number(rng.f64() * 1e6).unwrap(),
            4 => random_text(rng).into(),
            5 => (0..rng.usize(0..4)).map(|_| random_value(rng, depth - 1)).collect(),
            _ => (0..rng.usize(0..4)).map(|_| (random_text(rng), random_value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn canonical_bytes_read_back_and_damage_never_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = random_value(&mut rng, 3);
            let mut bytes = canonical(&value).into_bytes();
            assert_eq!(parse(&bytes, 3).unwrap(), value);
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            if let Ok(damaged) = parse(&bytes, 3) {
                assert_eq!(parse(canonical(&damaged).as_bytes(), 3).unwrap(), damaged);
            }
        }
    }
}
