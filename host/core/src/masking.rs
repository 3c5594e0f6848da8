//! Takes sensitive values out of other text, such as an agent's reason or an upstream's answer.
//!
//! The agent chooses the values, so they are sought as plain text: a pattern made of them could be of any size.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::sensitive::MASK;
use crate::{binary, percent};

/// A shorter value would be found inside ordinary words, so it counts only as a whole text.
const SHORTEST_PART: usize = 4;
/// A shorter run of base64 would match by chance.
const SHORTEST_BASE64: usize = 6;
/// Each value takes several passes over every text. With more than this, every text is masked whole.
const MOST_VALUES: usize = 100;

#[derive(Default)]
pub struct Masking {
    values: BTreeSet<String>,
    spellings: BTreeSet<String>,
}

impl Masking {
    pub fn of<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        let values = texts(values.collect());
        let sought = values.iter().take(MOST_VALUES).filter(|value| value.len() >= SHORTEST_PART);
        Self { spellings: sought.flat_map(|value| spellings(value)).collect(), values }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn text(&self, text: &str) -> String {
        if self.is_empty() || text.is_empty() {
            return text.into();
        }
        if self.values.len() > MOST_VALUES || self.values.contains(text) {
            return MASK.into();
        }
        let mut is_hidden = vec![false; text.len()];
        for spelling in self.spellings.iter().filter(|spelling| spelling.len() <= text.len()) {
            text.match_indices(spelling).for_each(|(at, _)| is_hidden[at..at + spelling.len()].fill(true));
        }
        let mut masked = String::new();
        for (at, character) in text.char_indices() {
            if !is_hidden[at] {
                masked.push(character);
            } else if at == 0 || !is_hidden[at - 1] {
                masked.push_str(MASK);
            }
        }
        masked
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => *text = self.text(text),
            Value::Number(number) if self.values.contains(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.value(field));
                *fields = std::mem::take(fields).into_iter().map(|(key, field)| (self.text(&key), field)).collect();
            }
            _ => {}
        }
    }
}

/// Every string and number in these values.
fn texts(mut open: Vec<&Value>) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) if !text.is_empty() => _ = texts.insert(text.clone()),
            Value::Number(number) => _ = texts.insert(number.to_string()),
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.values()),
            _ => {}
        }
    }
    texts
}

/// As it is, and as JSON, a URL, XML and base64 write it. A value that is base64 may also come back decoded.
fn spellings(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let in_ascii = json.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let xml = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut spellings = vec![
        value.into(),
        json.into(),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        in_ascii.collect(),
        percent::encode(value),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        xml.replace('"', "&quot;").replace('\'', "&#39;"),
        xml,
    ];
    let decoded = binary::from_base64(value).and_then(|bytes| String::from_utf8(bytes).ok());
    spellings.extend(decoded.map(|text| text.trim().to_owned()).filter(|text| text.len() >= SHORTEST_PART));
    spellings.extend(binary::within_base64(value.as_bytes()).filter(|run| run.len() >= SHORTEST_BASE64));
    spellings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masking(value: Value) -> Masking {
        Masking::of([&value].into_iter())
    }

    #[test]
    fn each_spelling_is_masked_and_a_mask_is_never_searched() {
        let password = masking(json!(["p&ss w/örd", "VE9QU0VDUkVU", "123"]));
        for spelling in ["p&ss w/örd", "p&ss w/\\u00f6rd", "p%26ss+w%2F%C3%B6rd", "p&amp;ss w/örd", "TOPSECRET"] {
            assert_eq!(password.text(&format!("<{spelling}> 123")), "<[sensitive]> 123");
        }
        assert_eq!(password.text("123"), MASK);
        assert!(password.text(&binary::to_base64("me:p&ss w/örd".as_bytes())).contains(MASK));
        assert_eq!(masking(json!(["[sen", "ive]", "abcd", "cdef"])).text("[sen abcdef"), "[sensitive] [sensitive]");
        assert_eq!(masking((0..101).collect()).text("anything"), MASK);
    }
}
