//! How a rule finds the next page of a list.
//!
//! A link that an upstream gives is never followed. Only a cursor is taken from it, into the field that the rule binds.

use serde_json::{Value, json};

use super::error::BindError;
use super::response::{next_link, response_type};
use super::rule_file::PagesFile;
use super::shape::Shape;
use crate::expr::{Expr, Reader, Types, Vars, Wanted};
use crate::source::Fault;

#[derive(Debug)]
pub(super) struct Pages {
    pub max: usize,
    next: Next,
    items: Option<Expr>,
}

#[derive(Debug)]
enum Next {
    Cursor(Expr),
    /// The cursor is this field of the URL that the expression gives, or else the `Link` header.
    Link {
        url: Option<Expr>,
        field: String,
    },
}

/// What follows a page.
#[derive(Debug, PartialEq)]
pub(super) enum Following {
    Nothing,
    Page(Value),
    /// There is a link, but no cursor in it.
    OutOfReach,
}

/// `pages` within the rule that reads them.
pub(super) fn type_while_reading() -> Value {
    let properties = json!({ "count": { "type": "integer" }, "cursor": {} });
    json!({ "type": "object", "properties": properties, "required": ["count"], "additionalProperties": false })
}

/// `pages` in later rules, and in `result`.
pub(crate) fn type_once_read() -> Value {
    let kinds = [("count", "integer"), ("items", "array"), ("more", "boolean")];
    Types::table(kinds.map(|(name, kind)| (name, json!({ "type": kind }))))
}

impl Pages {
    /// `query` is the rule's own.
    pub fn parse(
        file: &PagesFile,
        query: &Shape,
        path: &[&str],
        reader: &mut Reader,
        types: &Types,
    ) -> Result<Self, Fault> {
        let source = reader.source;
        let types = types.clone().with("response", response_type());
        let mut expression = |key, text: &Option<String>, wanted| {
            text.as_ref().map(|text| reader.expression(&[path, &[key]].concat(), text, &types, wanted)).transpose()
        };
        let items = expression("items", &file.items, Wanted::List)?;
        let next = match (expression("next", &file.next, Wanted::Json)?, expression("link", &file.link, Wanted::Json)?)
        {
            (Some(_), Some(_)) => return Err(source.fault(path, "`pages` takes one of `next` and `link`")),
            (Some(cursor), None) => Next::Cursor(cursor),
            (None, url) => {
                let fields = if let Shape::Map(fields) = query { Some(fields) } else { None };
                let is_cursor = |shape: &Shape| shape.expressions().iter().any(|expr| expr.mentions("pages"));
                let names: Vec<_> = fields.into_iter().flatten().filter(|(_, shape)| is_cursor(shape)).collect();
                let [(field, _)] = names[..] else {
                    let why = "to follow links, bind one field of `query` to the cursor, as in \
                        `query.page = \"{{ pages.?cursor }}\"`; or give `next`";
                    return Err(source.fault(path, why));
                };
                Next::Link { url, field: field.clone() }
            }
        };
        Ok(Self { max: file.max, next, items })
    }

    /// The items of the page that is `response` in `vars`. A body that is no list is one item.
    pub fn items(&self, body: Value, vars: &Vars) -> Result<Vec<Value>, BindError> {
        let Some(list) = &self.items else {
            return Ok(match body {
                Value::Array(items) => items,
                Value::Null => Vec::new(),
                other => vec![other],
            });
        };
        match list.eval_keeping_doubles(vars)? {
            Some(Value::Array(items)) => Ok(items),
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(other) => Err(BindError::NotAList(crate::json::kind(&other))),
        }
    }

    /// `headers` are those of the page that is `response` in `vars`.
    pub fn following(&self, headers: &[(String, String)], vars: &Vars) -> Result<Following, BindError> {
        let is_something = |value: &Value| !(value.is_null() || *value == "" || *value == false);
        let (url, field) = match &self.next {
            Next::Cursor(cursor) => {
                return Ok(cursor.eval(vars)?.filter(is_something).map_or(Following::Nothing, Following::Page));
            }
            Next::Link { url: Some(url), field } => (url.eval(vars)?.filter(is_something), field),
            Next::Link { url: None, field } => (next_link(headers).map(Value::from), field),
        };
        let Some(url) = url else { return Ok(Following::Nothing) };
        let query = url.as_str().and_then(|url| url.split('#').next()?.split_once('?')).map_or("", |(_, query)| query);
        let cursor = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == field);
        Ok(cursor.map_or(Following::OutOfReach, |(_, cursor)| Following::Page(cursor.into())))
    }
}
