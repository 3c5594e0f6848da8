//! Tells the language of a body, and the place in it that the author's text has reached.

use super::spot::Spot;
use crate::json;

/// The language of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Syntax {
    /// It has no structure that a value could alter.
    PlainText,
    /// HTML too.
    Xml,
    /// GraphQL too, whose strings are the same.
    Json,
    Form,
    Csv,
    Yaml,
    Multipart,
    /// Made of lines, and otherwise unknown.
    Other,
}

impl Syntax {
    /// Without a media type it goes by `outline`, which is the body with `1` for each value.
    pub fn of(media_type: Option<&str>, outline: &str) -> Self {
        let Some(media_type) = media_type.map(str::to_ascii_lowercase) else {
            return match outline.trim_start().chars().next() {
                Some('<') => Self::Xml,
                Some('{') => Self::Json,
                // A line of text can start with a bracket too, as in `[alert] disk full`.
                Some('[') if outline.contains('"') || outline.trim_end().ends_with(']') => Self::Json,
                _ => Self::PlainText,
            };
        };
        let known = [
            ("multipart/", Self::Multipart),
            ("xml", Self::Xml),
            ("html", Self::Xml),
            ("json", Self::Json),
            ("graphql", Self::Json),
            ("urlencoded", Self::Form),
            ("csv", Self::Csv),
            ("yaml", Self::Yaml),
            ("markdown", Self::PlainText),
            ("text/plain", Self::PlainText),
        ];
        known.into_iter().find(|(word, _)| media_type.contains(word)).map_or(Self::Other, |(_, syntax)| syntax)
    }

    /// `before` is all the author's text up to the value, and `after` the text that follows it at once.
    pub fn spot(self, before: &str, after: Option<&str>) -> Spot {
        let line = before.rsplit('\n').next().unwrap_or_default();
        match self {
            Self::PlainText => Spot::Anywhere,
            Self::Xml => spot_in_xml(before),
            Self::Json => spot_in_json(before),
            Self::Form => Spot::FormValue,
            Self::Csv if before.matches('"').count() % 2 == 1 => Spot::CsvQuoted,
            Self::Csv => {
                let starts_field = line.is_empty() || line.ends_with([',', ';']);
                let ends_field = after.is_some_and(|text| text.is_empty() || text.starts_with([',', ';', '\r', '\n']));
                if starts_field && ends_field { Spot::CsvField } else { Spot::PartOfCsvField }
            }
            Self::Yaml if is_in_string(line) => Spot::JsonString,
            Self::Yaml if is_in_single_quotes(line) && starts_a_yaml_value(line) => Spot::Quoted,
            Self::Yaml => Spot::YamlBare,
            _ if is_in_string(line) || is_in_single_quotes(line) => Spot::Quoted,
            // What follows a blank line is the content of a message or a part, which may have lines of its own.
            _ if before.ends_with("\n\n") || before.ends_with("\n\r\n") => Spot::PartContent,
            _ => Spot::Line,
        }
    }

    /// Whether a handler's body says what the manifest's does, although it may escape other characters.
    pub fn reads_alike(self, sent: &str, bound: &str) -> bool {
        match self {
            Self::Xml => plainest_xml(sent) == plainest_xml(bound),
            Self::Json => {
                let parse = |text: &str| json::parse_request(text.as_bytes()).ok();
                parse(sent).is_some_and(|sent| Some(sent) == parse(bound))
            }
            Self::Form => {
                url::form_urlencoded::parse(sent.as_bytes()).eq(url::form_urlencoded::parse(bound.as_bytes()))
            }
            _ => false,
        }
    }
}

fn is_in_string(text: &str) -> bool {
    text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1
}

fn is_in_single_quotes(line: &str) -> bool {
    line.matches('\'').count() % 2 == 1
}

/// Whether the line's first apostrophe opens a value, and is not just part of a word.
fn starts_a_yaml_value(line: &str) -> bool {
    line.split('\'')
        .next()
        .is_some_and(|start| start.trim().is_empty() || start.trim_end().ends_with([':', '-', '[', ',']))
}

/// Passes over each closed piece of `text`, and gives the spot of the one that is still open. A piece is
/// what opens it, what closes it, and its spot.
fn open_piece(text: &mut &str, pieces: &[(&str, &str, Spot)]) -> Option<Spot> {
    let (open, close, spot) = pieces.iter().find(|(open, ..)| text.starts_with(open))?;
    let Some((_, rest)) = text[open.len()..].split_once(close) else { return Some(*spot) };
    *text = rest;
    None
}

fn spot_in_xml(mut text: &str) -> Spot {
    const IN_TEXT: [(&str, &str, Spot); 2] = [("<![CDATA[", "]]>", Spot::Cdata), ("<!--", "-->", Spot::XmlText)];
    const IN_TAG: [(&str, &str, Spot); 2] = [("\"", "\"", Spot::XmlAttribute), ("'", "'", Spot::XmlAttribute)];
    let mut is_in_tag = false;
    while let Some(first) = text.chars().next() {
        let length = text.len();
        if let Some(spot) = open_piece(&mut text, if is_in_tag { &IN_TAG } else { &IN_TEXT }) {
            return spot;
        }
        if text.len() == length {
            is_in_tag = first == '<' || (is_in_tag && first != '>');
            text = &text[first.len_utf8()..];
        }
    }
    if is_in_tag { Spot::XmlName } else { Spot::XmlText }
}

/// GraphQL adds block strings and comments.
fn spot_in_json(text: &str) -> Spot {
    const PIECES: [(&str, &str, Spot); 3] =
        [("\"\"\"", "\"\"\"", Spot::BlockString), ("\"", "\"", Spot::JsonString), ("#", "\n", Spot::Line)];
    let unescaped = text.replace("\\\\", "x").replace("\\\"", "x");
    let mut text = unescaped.as_str();
    while let Some(start) = text.find(['"', '#']) {
        text = &text[start..];
        if let Some(spot) = open_piece(&mut text, &PIECES) {
            return spot;
        }
    }
    Spot::JsonValue
}

fn plainest_xml(text: &str) -> String {
    let spellings =
        [("&gt;", ">"), ("&quot;", "\""), ("&#34;", "\""), ("&apos;", "'"), ("&#39;", "'"), ("&#x27;", "'")];
    spellings.into_iter().fold(text.into(), |text: String, (entity, plain)| text.replace(entity, plain))
}
