//! An upstream's answer, as expressions and agents read it.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::message::Answer;
use crate::expr::Types;
use crate::text::excerpt;
use crate::{binary, json};

/// How much of an upstream's words is given as its reason.
const LONGEST_REASON: usize = 500;
/// A header with one of these in its name locates or pages a resource.
const OF_PLACE_OR_PAGE: [&str; 12] = [
    "location",
    "link",
    "etag",
    "content-range",
    "page",
    "paging",
    "pagination",
    "total",
    "cursor",
    "continuation",
    "hasmore",
    "has-more",
];

pub(crate) fn response_type() -> Value {
    let text = || json!({ "type": ["string", "null"] });
    let status = json!({ "type": "integer" });
    Types::table([
        ("status", status),
        ("headers", json!({})),
        ("json", json!({})),
        ("text", text()),
        ("base64", text()),
    ])
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn media_type(&self) -> Option<mime::Mime> {
        self.header("content-type")?.parse().ok()
    }

    /// The body in the charset that it declares, or else in UTF-8. `None` if that would lose anything.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let media_type = self.media_type();
        let charset = media_type.as_ref().and_then(|media_type| media_type.get_param(mime::CHARSET));
        let text = match charset.and_then(|label| Encoding::for_label(label.as_str().as_bytes())) {
            Some(declared) if declared != UTF_8 => {
                let (text, _, has_errors) = declared.decode(&self.body);
                (!has_errors).then_some(text)?
            }
            _ => str::from_utf8(&self.body).ok()?.into(),
        };
        (!text.contains('\0')).then_some(text)
    }

    /// The start of what the upstream said. `hide` takes out of the whole text what must not be repeated.
    pub fn reason(&self, hide: impl Fn(&str) -> String) -> String {
        let Some(text) = self.text() else { return format!("{} bytes that are not text", self.body.len()) };
        // In a long answer, such as GraphQL's, the data could crowd out the errors.
        let errors = (text.len() > LONGEST_REASON).then(|| self.errors()).flatten();
        excerpt(hide(&errors.map_or(text, Into::into)).trim(), LONGEST_REASON).into()
    }

    /// As [`Self::reason`], with none of the data that may stand beside the errors.
    pub fn reason_without_data(&self, hide: impl Fn(&str) -> String) -> String {
        self.errors().map_or("it gave no reason".into(), |errors| excerpt(&hide(&errors), LONGEST_REASON).into())
    }

    fn errors(&self) -> Option<String> {
        let whole = json::parse_answer(&self.text()?).ok()?;
        let keys = ["errors", "error", "message", "detail"];
        keys.into_iter().find_map(|key| whole.get(key).filter(|it| !it.is_null())).map(Value::to_string)
    }

    /// As `response`. Without its body, whatever reads that fails to evaluate.
    pub(super) fn for_expressions(&self, with_body: bool) -> Value {
        let mut response = json!({ "status": self.status, "headers": self.header_table(|_| true) });
        if !with_body {
            return response;
        }
        for key in ["json", "text", "base64"] {
            response[key] = Value::Null;
        }
        match self.text() {
            Some(text) => {
                response["json"] = json::parse_answer(&text).unwrap_or_default();
                response["text"] = text.into();
            }
            None => response["base64"] = binary::to_base64(&self.body).into(),
        }
        response
    }

    /// What an agent gets unless the manifest has a `result`.
    pub(super) fn for_agents(&self) -> Value {
        let headers = self.header_table(|name| OF_PLACE_OR_PAGE.iter().any(|word| name.contains(word)));
        let mut result = json!({ "status": self.status, "headers": headers });
        match self.text() {
            Some(text) => result["body"] = self.json_for_agents(&text).unwrap_or_else(|| text.into()),
            None => {
                result["body"] = binary::to_base64(&self.body).into();
                result["encoding"] = "base64".into();
                result["content_type"] = self.header("content-type").into();
            }
        }
        result
    }

    /// Some APIs send JSON under another type. A file, or text such as `1.10`, must not be respelt as JSON.
    fn json_for_agents(&self, text: &str) -> Option<Value> {
        let is_file = self.header("content-disposition").is_some_and(|it| it.contains("filename"));
        let is_declared = self.header("content-type").is_none_or(|it| it.contains("json"));
        let value = json::parse_result(text).ok()?;
        (is_declared || (!is_file && (value.is_object() || value.is_array()))).then_some(value)
    }

    fn header_table(&self, is_wanted: impl Fn(&str) -> bool) -> Map<String, Value> {
        let mut table = Map::new();
        for (name, value) in self.headers.iter().filter(|(name, _)| is_wanted(name)) {
            let earlier = table.get(name).and_then(Value::as_str).filter(|_| name == "link");
            table.insert(name.clone(), earlier.map_or(value.clone(), |earlier| format!("{earlier}, {value}")).into());
        }
        table
    }
}

/// The URL that a `Link` header calls `next`.
pub(super) fn next_link(headers: &[(String, String)]) -> Option<&str> {
    static NEXT: LazyLock<Regex> = LazyLock::new(link_to_next);
    let mut links = headers.iter().filter(|(name, _)| name == "link");
    links.find_map(|(_, value)| Some(NEXT.captures(value)?.get(1)?.as_str()))
}

#[expect(clippy::expect_used, reason = "a fixed pattern, which a test uses")]
fn link_to_next() -> Regex {
    Regex::new(r#"(?i)<([^>]*)>[^<]*;\s*rel\s*=\s*(?:next\b|"(?:[^"]* )?next[ "])"#).expect("the pattern is valid")
}
