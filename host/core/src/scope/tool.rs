//! Rules that call an MCP tool. Such a rule is a POST of `{"name": …, "arguments": …}` to the upstream's URL,
//! which the executor carries as one `tools/call`.

use serde_json::{Value, json};

use super::body::Body;
use super::message::Answer;
use super::shape::Shape;
use crate::expr::{Reader, Types};
use crate::json;
use crate::source::Fault;

const KEYS_OF_HTTP: [&str; 11] =
    ["method", "path", "query", "headers", "form", "json", "multipart", "body", "lists", "statuses", "accepted_when"];

/// `rule` is the whole rule as it is written, at `path`.
pub(super) fn read_body(
    tool: &str,
    rule: &Value,
    path: &[&str],
    reader: &mut Reader,
    types: &Types,
) -> Result<Body, Fault> {
    if let Some(key) = KEYS_OF_HTTP.into_iter().find(|key| rule.get(key).is_some()) {
        return Err(reader
            .source
            .fault(&[path, &[key]].concat(), format!("a rule with a `tool` takes `arguments`, and no `{key}`")));
    }
    let path = [path, &["arguments"]].concat();
    let arguments = Shape::parse_fields(rule.get("arguments").unwrap_or(&json!({})), &path, reader, types)?;
    Ok(Body::Json(Shape::Map([("name".into(), Shape::Literal(tool.into())), ("arguments".into(), arguments)].into())))
}

impl Answer {
    /// For a tool's result: whether the tool says that it failed. One that cannot be read says nothing better.
    pub fn is_tool_error(&self) -> bool {
        let result = self.text().and_then(|text| json::parse_answer(&text).ok());
        result.is_none_or(|result| !matches!(result["isError"], Value::Null | Value::Bool(false)))
    }
}
