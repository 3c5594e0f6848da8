//! The RFC 8785 form of JSON, which is what is hashed and signed.
//!
//! A proposal needs it a dozen times, and the published crates allocate for every token that they write.
//! A test holds this to one of them.

use serde::Serialize;
use serde_json::{Map, Value};

#[expect(clippy::expect_used, reason = "it is given only values with string keys")]
pub fn canonical(value: &impl Serialize) -> String {
    canonical_value(&serde_json::to_value(value).expect("it is JSON"))
}

/// Like [`canonical`], without copying the value first.
pub fn canonical_value(value: &Value) -> String {
    written(|text| write(value, text))
}

pub(crate) fn canonical_object(fields: &Map<String, Value>) -> String {
    written(|text| write_object(fields, text))
}

#[expect(clippy::expect_used, reason = "only text is written, and only to memory")]
fn written(write: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>) -> String {
    let mut text = Vec::with_capacity(512);
    write(&mut text).ok().and_then(|()| String::from_utf8(text).ok()).expect("JSON has a canonical form")
}

fn write(value: &Value, text: &mut Vec<u8>) -> serde_json::Result<()> {
    match value {
        Value::Number(number) => text.extend(ryu_js::Buffer::new().format(number.as_f64().unwrap_or_default()).bytes()),
        Value::Array(items) => {
            text.push(b'[');
            for (at, item) in items.iter().enumerate() {
                text.extend((at > 0).then_some(b','));
                write(item, text)?;
            }
            text.push(b']');
        }
        Value::Object(fields) => write_object(fields, text)?,
        Value::Null | Value::Bool(_) | Value::String(_) => serde_json::to_writer(text, value)?,
    }
    Ok(())
}

fn write_object(fields: &Map<String, Value>, text: &mut Vec<u8>) -> serde_json::Result<()> {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by(|(one, _), (other, _)| one.encode_utf16().cmp(other.encode_utf16()));
    text.push(b'{');
    for (at, (name, field)) in fields.into_iter().enumerate() {
        text.extend((at > 0).then_some(b','));
        serde_json::to_writer(&mut *text, name)?;
        text.push(b':');
        write(field, text)?;
    }
    text.push(b'}');
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::tests::{random_text, random_value};

    #[test]
    fn an_independent_canonicaliser_writes_the_same_bytes() {
        let mut rng = fastrand::Rng::with_seed(8785);
        for _ in 0..2000 {
            let numbers = json!([f64::from_bits(rng.u64(..)), rng.i64(..), rng.u64(..), rng.i32(..), -0.0, 1e21]);
            let characters = [rng.char(..), rng.char(..'\u{a0}'), rng.char('\u{e000}'..'\u{10000}')].map(String::from);
            let keyed: Value = characters.iter().map(|it| (it.clone(), json!(it))).collect();
            let value = json!({ random_text(&mut rng): random_value(&mut rng, 3), "numbers": numbers, "keyed": keyed });
            assert_eq!(canonical(&value), serde_json_canonicalizer::to_string(&value).unwrap());
        }
    }
}
