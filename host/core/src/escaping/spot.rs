//! How a value is written at each kind of place in a body.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{json, percent};

/// Where in a body a value stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spot {
    Anywhere,
    XmlText,
    XmlAttribute,
    /// Inside a tag, and outside quotes.
    XmlName,
    Cdata,
    JsonString,
    /// GraphQL's, between three quotes.
    BlockString,
    JsonValue,
    FormValue,
    CsvField,
    CsvQuoted,
    PartOfCsvField,
    YamlBare,
    Line,
    Quoted,
    PartContent,
}

/// The value cannot be written there so that it stays one value.
#[derive(Debug, thiserror::Error)]
#[error("the value cannot stand at its place in the body, since {0}")]
pub(crate) struct Unsafe(&'static str);

impl Spot {
    pub const ALL: [Self; 16] = [
        Self::Anywhere,
        Self::XmlText,
        Self::XmlAttribute,
        Self::XmlName,
        Self::Cdata,
        Self::JsonString,
        Self::BlockString,
        Self::JsonValue,
        Self::FormValue,
        Self::CsvField,
        Self::CsvQuoted,
        Self::PartOfCsvField,
        Self::YamlBare,
        Self::Line,
        Self::Quoted,
        Self::PartContent,
    ];

    /// An expression with one of these in its own text writes structure, and not just a value.
    pub fn markup(self) -> &'static [char] {
        match self {
            Self::Anywhere | Self::Cdata | Self::BlockString | Self::PartContent => &[],
            Self::XmlName => &['"', '\'', '=', ' '],
            Self::XmlText => &['<'],
            Self::XmlAttribute | Self::JsonString | Self::CsvQuoted | Self::Quoted => &['"'],
            Self::JsonValue => &['"', ',', '{', '['],
            Self::FormValue => &['&', '='],
            Self::CsvField | Self::PartOfCsvField => &[',', ';', '\n'],
            Self::YamlBare | Self::Line => &['\n'],
        }
    }

    /// An author who puts one of these into a value, with `replace`, is escaping it by hand.
    pub fn escapes(self) -> &'static [&'static str] {
        match self {
            Self::XmlText | Self::XmlAttribute => &["&"],
            Self::Cdata => &["CDATA"],
            Self::JsonString | Self::BlockString => &["\\"],
            Self::FormValue => &["%", "+"],
            Self::CsvQuoted => &["\"\""],
            Self::Quoted => &["''", "\\"],
            _ => &[],
        }
    }

    /// With `by_hand`, escapes that the text already holds are kept, and only what the author missed is escaped.
    pub fn escape(self, text: &str, by_hand: bool) -> Result<String, Unsafe> {
        let unless = |is_unsafe: bool, why| if is_unsafe { Err(Unsafe(why)) } else { Ok(text.to_owned()) };
        let has_control = text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'));
        match self {
            Self::XmlText | Self::XmlAttribute | Self::Cdata if text.contains(is_barred_from_xml) => {
                Err(Unsafe("XML cannot hold a control character"))
            }
            Self::XmlText | Self::XmlAttribute | Self::JsonString | Self::FormValue | Self::CsvQuoted if by_hand => {
                Ok(self.escape_the_rest(text))
            }
            Self::Anywhere => Ok(text.into()),
            Self::XmlName => {
                let is_name = text.chars().all(|c| c.is_alphanumeric() || "_.-:".contains(c));
                unless(!is_name || text.is_empty(), "it is not a plain name, and the manifest puts no quotes round it")
            }
            Self::Cdata if by_hand => Ok(self.escape_all(&text.replace("]]><![CDATA[", ""))),
            Self::BlockString => {
                let text = if by_hand { text.replace("\\\"\"\"", "\"\"\"") } else { text.into() };
                unless(text.ends_with(['"', '\\']), "it ends with a quote or a backslash")?;
                Ok(text.replace("\"\"\"", "\\\"\"\""))
            }
            Self::XmlText | Self::XmlAttribute | Self::Cdata | Self::JsonString | Self::FormValue | Self::CsvQuoted => {
                Ok(self.escape_all(text))
            }
            Self::JsonValue => {
                let is_word = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
                let is_one_value = is_word || json::parse_wide(text.as_bytes(), json::MAX_DEPTH).is_ok();
                unless(!is_one_value, "it is not one JSON value, and the manifest puts no quotes round it")
            }
            Self::CsvField if text.contains([',', ';', '"', '\r', '\n']) => {
                Ok(format!("\"{}\"", text.replace('"', "\"\"")))
            }
            Self::CsvField => Ok(text.into()),
            Self::PartOfCsvField => {
                unless(text.contains([',', ';', '"', '\r', '\n']), "it holds a separator or a quote")
            }
            Self::YamlBare => {
                let has_syntax = text.starts_with(|c: char| c.is_ascii_punctuation() && !"./_+$(".contains(c))
                    && text.parse::<f64>().is_err();
                let is_unsafe = has_control || has_syntax || text.ends_with(':') || text.contains([',', ']', '}']);
                unless(is_unsafe || text.contains(": ") || text.contains(" #"), "YAML needs quotes round it")
            }
            Self::Line => unless(has_control, "it holds a line break or another control character"),
            Self::Quoted => {
                let unescaped =
                    if by_hand { text.replace("''", "").replace("\\\\", "").replace("\\\"", "") } else { text.into() };
                unless(
                    has_control || unescaped.contains(['"', '\'', '\\']),
                    "it holds a quote, a backslash or a line break",
                )
            }
            Self::PartContent => {
                unless(text.starts_with("--") || text.contains("\n--"), "a line of it starts with `--`")
            }
        }
    }

    fn escape_all(self, text: &str) -> String {
        let xml = || text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;");
        match self {
            Self::XmlText => xml(),
            Self::XmlAttribute => {
                xml().replace('"', "&quot;").replace('\'', "&#39;").replace('\n', "&#10;").replace('\t', "&#9;")
            }
            // The text beside the value may supply the rest of a `]]>`.
            Self::Cdata => {
                let split_if = |is_needed| if is_needed { "]]><![CDATA[" } else { "" };
                let start = split_if(text.starts_with('>') || text.starts_with("]>"));
                format!("{start}{}{}", text.replace("]]>", "]]]]><![CDATA[>"), split_if(text.ends_with(']')))
            }
            Self::JsonString => {
                let quoted = serde_json::Value::from(text).to_string();
                quoted[1..quoted.len() - 1].into()
            }
            Self::FormValue => percent::encode(text),
            _ => text.replace('"', "\"\""),
        }
    }

    fn escape_the_rest(self, text: &str) -> String {
        static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(escapes_or_characters);
        let [xml, json, form, csv] = &*PATTERNS;
        let pattern = match self {
            Self::JsonString => json,
            Self::FormValue => form,
            Self::CsvQuoted => csv,
            _ => xml,
        };
        let replace =
            |found: &Captures| found.get(1).map_or_else(|| self.escape_all(&found[0]), |it| it.as_str().into());
        Cow::into_owned(pattern.replace_all(text, replace))
    }
}

/// In each, the group is an escape that is there already.
#[expect(clippy::expect_used, reason = "fixed patterns, which a test uses")]
fn escapes_or_characters() -> [Regex; 4] {
    [
        r#"(&#?[0-9A-Za-z]+;)|[&<"']"#,
        r#"(\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})|["\\\x00-\x1f]"#,
        r"(%[0-9A-Fa-f]{2}|\+)|[^0-9A-Za-z._~-]",
        r#"("")|""#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
}

fn is_barred_from_xml(c: char) -> bool {
    (c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}')
}
