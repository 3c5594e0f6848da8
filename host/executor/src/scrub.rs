//! Removes a credential from what an upstream sends back, in its raw, base64, percent, JSON, XML and
//! UTF-16 spellings. An upstream that transforms it in some other way is not caught.

use std::borrow::Cow;
use std::fmt::Write;

use actiond_core::binary::within_base64;
use bytes::Bytes;
use regex::bytes::{NoExpand, Regex, RegexBuilder};

const REDACTED: &str = "[redacted]";
/// A shorter run of base64 would match by chance.
const SHORTEST_BASE64: usize = 6;

#[derive(Default)]
pub(crate) struct Scrubber {
    pattern: Option<Regex>,
    lower_case: Vec<String>,
}

impl Scrubber {
    /// `None` if a secret is too long.
    pub fn new(secrets: &[&str]) -> Option<Self> {
        let mut secrets = secrets.to_vec();
        // The first alternative that matches wins, so one that contains another goes first.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let spellings: Vec<_> = secrets.iter().flat_map(|secret| spellings(secret)).collect();
        let build = || RegexBuilder::new(&spellings.join("|")).unicode(false).size_limit(64 << 20).build();
        // The error is dropped, since it would quote the pattern, and so the secret.
        let pattern = (!secrets.is_empty()).then(build).transpose().ok()?;
        Some(Self { pattern, lower_case: secrets.iter().map(|secret| secret.to_ascii_lowercase()).collect() })
    }

    pub fn scrub(&self, bytes: Bytes) -> Bytes {
        match self.pattern.as_ref().map(|pattern| pattern.replace_all(&bytes, NoExpand(REDACTED.as_bytes()))) {
            Some(Cow::Owned(scrubbed)) => scrubbed.into(),
            _ => bytes,
        }
    }

    /// Header names arrive in lower case.
    pub fn is_in_name(&self, name: &str) -> bool {
        self.lower_case.iter().any(|secret| name.contains(secret))
            || self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(name.as_bytes()))
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let mut spellings = vec![secret.chars().map(|c| any_spelling(&[c])).collect()];
    for in_order in [u16::to_le_bytes, u16::to_be_bytes] {
        spellings.push(secret.encode_utf16().flat_map(in_order).map(|byte| format!(r"\x{byte:02x}")).collect());
    }
    for core in within_base64(secret.as_bytes()) {
        let either_alphabet = |c| match c {
            '+' => any_spelling(&['+', '-']),
            '/' => any_spelling(&['/', '_']),
            c => any_spelling(&[c]),
        };
        spellings.extend((core.len() >= SHORTEST_BASE64).then(|| core.chars().map(either_alphabet).collect()));
    }
    spellings
}

/// A pattern for any of `choices`, raw or escaped. Encoders differ in which characters they escape,
/// so each character varies on its own.
fn any_spelling(choices: &[char]) -> String {
    let mut spellings = Vec::new();
    for &c in choices {
        let mut raw = String::new();
        let mut percent = String::new();
        let mut unicode = String::new();
        for byte in c.to_string().bytes() {
            _ = write!(raw, r"\x{byte:02x}");
            _ = write!(percent, "%(?:25)?(?i:{byte:02x})");
        }
        c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(unicode, r"\\+u(?i:{unit:04x})"));
        spellings.extend([percent, unicode]);
        spellings.extend(match c {
            '/' | '"' | '\\' => Some(format!(r"\\+{raw}")),
            '\n' => Some(r"\\+n".into()),
            '\r' => Some(r"\\+r".into()),
            '\t' => Some(r"\\+t".into()),
            ' ' => Some(r"\+".into()),
            _ => None,
        });
        if matches!(c, '&' | '<' | '>' | '"' | '\'') {
            spellings.push("&#?[0-9A-Za-z]{2,4};".into());
        }
        spellings.push(raw);
    }
    format!("(?:{})", spellings.join("|"))
}

#[cfg(test)]
mod tests {
    use actiond_core::percent;
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};

    use super::*;

    #[test]
    fn every_spelling_of_a_random_secret_is_removed() {
        let mut rng = fastrand::Rng::with_seed(6);
        let letters: Vec<char> = "abXY09_-+/=%\"\\ ?>é😀".chars().collect();
        for _ in 0..25 {
            let secret: String = (0..rng.usize(12..24)).map(|_| letters[rng.usize(..letters.len())]).collect();
            let scrubber = Scrubber::new(&[&secret]).unwrap();
            let scrub = |text: &str| String::from_utf8(scrubber.scrub(text.to_owned().into()).into()).unwrap();
            let json = serde_json::to_string(&secret).unwrap();
            let json = &json[1..json.len() - 1];
            let escaped: String = secret.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
            let form: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            for spelling in [&secret, json, &json.replace('/', "\\/"), &escaped, &form, &percent::encode(&secret)] {
                assert_eq!(scrub(&format!("<{spelling}>")), "<[redacted]>", "{secret} as {spelling}");
            }
            for (engine, before) in [(STANDARD, ""), (STANDARD, "u"), (URL_SAFE, "u:"), (URL_SAFE, "abc")] {
                let encoded = engine.encode(format!("{before}{secret}!"));
                for text in [&encoded, &percent::encode(&encoded)] {
                    assert!(scrub(text).contains("[redacted]"), "{secret} as {text}");
                }
            }
            assert_eq!(scrub("an innocent answer"), "an innocent answer");
        }
    }

    #[test]
    fn a_token_of_several_kilobytes_can_be_scrubbed() {
        let mut rng = fastrand::Rng::with_seed(7);
        let token: String = (0..4000).map(|_| rng.alphanumeric()).collect();
        assert_eq!(Scrubber::new(&[&token]).unwrap().scrub(token.into()), "[redacted]");
    }
}
