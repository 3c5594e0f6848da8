//! A rule's body, of whichever kind: how it is written out, and how a handler's is held to it.

use bytes::Bytes;
use serde_json::Value;

use super::bound::Bound;
use super::error::{BindError, Mismatch};
use super::fields::{Fields, Naming, serialise};
use super::multipart::{self, Part};
use super::parts::{self, PartRule};
use super::request::Parsed;
use super::shape::Shape;
use crate::escaping::Syntax;
use crate::expr::{Expr, Reader, Types, Vars, Wanted};
use crate::source::Fault;
use crate::template::Template;
use crate::{binary, json};

#[derive(Debug)]
pub(super) enum Body {
    None,
    Form(Shape),
    Json(Shape),
    Raw(Shape, Syntax),
    Multipart(Vec<PartRule>),
    AnyMultipart,
}

/// A body as the host sends it.
#[derive(Default)]
pub(super) struct Written {
    pub bytes: Bytes,
    /// Only a multipart body has one.
    pub boundary: Option<String>,
}

impl Written {
    fn plain(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), boundary: None }
    }

    fn of_parts(parts: &[Part]) -> Self {
        let (boundary, bytes) = multipart::serialise(parts);
        Self { bytes, boundary: Some(boundary) }
    }
}

impl Body {
    /// `rule` is the whole rule as it is written, at `path`.
    pub fn parse(rule: &Value, path: &[&str], reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let keys: Vec<_> =
            ["form", "json", "body", "multipart"].into_iter().filter(|key| rule.get(key).is_some()).collect();
        let key = match keys[..] {
            [] => return Ok(Self::None),
            [key] => key,
            _ => return Err(reader.source.fault(path, "a rule takes one of `form`, `json`, `multipart` and `body`")),
        };
        let written = &rule[key];
        let path = [path, &[key]].concat();
        Ok(match key {
            "form" => Self::Form(Shape::parse_fields(written, &path, reader, types)?),
            "json" => Self::Json(with_graphql_escaped(Shape::parse(written, &path, reader, types, Wanted::Json)?)),
            "multipart" if written == "*" => Self::AnyMultipart,
            "multipart" => Self::Multipart(PartRule::parse_all(written, &path, reader, types)?),
            _ => {
                let mut headers = rule["headers"].as_object().into_iter().flatten();
                let media_type = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
                let media_type = media_type.and_then(|(_, it)| it.as_str()).filter(|it| !it.starts_with(['{', '*']));
                let shape = Shape::parse(written, &path, reader, types, Wanted::TextOrBytes)?;
                let outline = match &shape {
                    Shape::Template(template) => template.outline(),
                    _ => written.as_str().unwrap_or_default().into(),
                };
                let syntax = Syntax::of(media_type, &outline);
                Self::Raw(shape.escaped_for(syntax), syntax)
            }
        })
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Form(_) => "form",
            Self::Json(_) => "json",
            Self::None | Self::Raw(..) => "body",
            Self::Multipart(_) | Self::AnyMultipart => "multipart",
        }
    }

    /// What the host sends unless the rule lists another.
    pub fn content_type(&self) -> Option<&'static str> {
        match self {
            Self::Form(_) => Some("application/x-www-form-urlencoded"),
            Self::Json(_) => Some("application/json"),
            Self::Multipart(_) | Self::AnyMultipart => Some("multipart/form-data"),
            Self::None | Self::Raw(..) => None,
        }
    }

    pub fn shapes(&self) -> Vec<&Shape> {
        match self {
            Self::None => Vec::new(),
            Self::Form(shape) | Self::Json(shape) | Self::Raw(shape, _) => vec![shape],
            Self::Multipart(parts) => parts.iter().flat_map(PartRule::shapes).collect(),
            Self::AnyMultipart => vec![&Shape::Any],
        }
    }

    pub fn escapes_values(&self) -> bool {
        match self {
            Self::Raw(Shape::Template(template), syntax) => *syntax != Syntax::PlainText && template.outline() != "1",
            Self::Json(Shape::Map(fields)) => {
                matches!(fields.get("query"), Some(Shape::Template(it)) if is_graphql(it))
            }
            _ => false,
        }
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        let parts = if let Self::Multipart(parts) = self { &parts[..] } else { &[] };
        let lists = parts.iter().filter_map(|part| part.for_each.as_ref());
        self.shapes().into_iter().flat_map(Shape::expressions).chain(lists).collect()
    }

    /// For a body that has no wildcard.
    pub fn build(&self, naming: &Naming, vars: &mut Vars) -> Result<Written, BindError> {
        Ok(match self {
            Self::None => Written::default(),
            Self::Form(shape) => Written::plain(serialise(&Fields::new(shape.fill(vars)?, naming)?.pairs())),
            Self::Json(shape) => Written::plain(json_text(shape.fill(vars)?.to_json().as_ref())),
            Self::Raw(shape, _) => Written::plain(raw_bytes(shape.fill_data(vars)?)?),
            Self::Multipart(rules) => {
                let parts = PartRule::fill_all(rules, vars)?;
                Written::of_parts(&parts.iter().map(|part| part.build(None)).collect::<Result<Vec<_>, _>>()?)
            }
            Self::AnyMultipart => return Err(BindError::Wildcard),
        })
    }

    /// The body to send, if the handler's is permitted.
    pub fn check(&self, sent: &Parsed, naming: &Naming, vars: &mut Vars) -> Result<Written, Mismatch> {
        match self {
            Self::None if sent.body.is_empty() => Ok(Written::default()),
            Self::None => Err(Mismatch::UnexpectedBody),
            Self::Form(shape) => {
                let pairs = sent.form()?;
                shape.check_fields(pairs, naming, vars).map(|()| Written::plain(serialise(pairs)))
            }
            Self::Json(shape) => {
                let value = sent.json()?;
                shape.fill(vars)?.check_json("", value).map(|()| Written::plain(json_text(value)))
            }
            Self::Raw(Shape::Any, _) => Ok(Written::plain(sent.body.clone())),
            Self::Raw(shape, syntax) => {
                let bound = raw_bytes(shape.fill_data(vars)?)?;
                let texts = binary::as_text(sent.body).zip(binary::as_text(&bound));
                if bound == sent.body || texts.is_some_and(|(sent, bound)| syntax.reads_alike(sent, bound)) {
                    return Ok(Written::plain(bound));
                }
                let shown = |bytes: &[u8]| Some(binary::in_words(bytes).into());
                Err(Mismatch::Field { name: "body".into(), bound: shown(&bound), sent: shown(sent.body) })
            }
            Self::Multipart(rules) => {
                Ok(Written::of_parts(&parts::check_all(&PartRule::fill_all(rules, vars)?, sent.parts()?)?))
            }
            Self::AnyMultipart => {
                let parts = sent.parts()?.iter().cloned().map(parts::checked);
                Ok(Written::of_parts(&parts.collect::<Result<Vec<_>, _>>()?))
            }
        }
    }
}

/// A GraphQL document is text inside JSON, so a value in it needs escaping twice.
fn with_graphql_escaped(mut body: Shape) -> Shape {
    if let Shape::Map(fields) = &mut body
        && let Some(Shape::Template(query)) = fields.get_mut("query")
        && is_graphql(query)
    {
        *query = query.escaped_for(Syntax::Json);
    }
    body
}

fn is_graphql(query: &Template) -> bool {
    let outline = query.outline();
    let start =
        outline.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    outline.contains('{')
        && ["{", "query", "mutation", "subscription", "fragment"].iter().any(|word| start.starts_with(word))
}

fn json_text(value: Option<&Value>) -> String {
    value.map(Value::to_string).unwrap_or_default()
}

fn raw_bytes(bound: Bound) -> Result<Bytes, BindError> {
    match (&bound, bound.to_json()) {
        (Bound::Bytes(bytes), _) => Ok(bytes.clone()),
        (_, None) => Ok(Bytes::new()),
        (_, Some(value)) => {
            json::scalar_text(&value).map(Bytes::from).ok_or_else(|| BindError::BodyNotText(json::kind(&value)))
        }
    }
}
