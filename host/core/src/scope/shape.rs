//! The fields that a rule lists, as they are written.

use std::collections::BTreeMap;

use serde_json::Value;

use super::bound::Bound;
use super::error::{BindError, Mismatch};
use super::fields::{Fields, Naming};
use crate::escaping::Syntax;
use crate::expr::{Data, Expr, ExprError, Reader, Types, Vars, Wanted};
use crate::json;
use crate::source::Fault;
use crate::template::Template;

#[derive(Debug)]
pub(super) enum Shape {
    Any,
    Literal(Value),
    Template(Template),
    Map(BTreeMap<String, Shape>),
    List(Vec<Shape>),
}

impl Shape {
    /// For a query, a form or headers.
    pub fn parse_fields(written: &Value, path: &[&str], reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        match Self::parse(written, path, reader, types, Wanted::Table)? {
            Self::Literal(_) | Self::List(_) => Err(reader
                .source
                .fault(path, format!("`{}` must be a table of fields, or \"*\"", path[path.len() - 1]))),
            shape => Ok(shape),
        }
    }

    /// `wanted` is for a shape that is one expression.
    pub fn parse(
        written: &Value,
        path: &[&str],
        reader: &mut Reader,
        types: &Types,
        wanted: Wanted,
    ) -> Result<Self, Fault> {
        let mut inner = |key: &str, value| Self::parse(value, &[path, &[key]].concat(), reader, types, Wanted::Json);
        Ok(match written {
            Value::String(text) if text == "*" => Self::Any,
            Value::String(text) if text.contains("{{") => Self::Template(reader.template(path, text, types, wanted)?),
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, value)| Ok((key.clone(), inner(key, value)?)));
                Self::Map(fields.collect::<Result<_, Fault>>()?)
            }
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(at, item)| inner(&at.to_string(), item));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            literal => Self::Literal(literal.clone()),
        })
    }

    pub fn fill(&self, vars: &Vars) -> Result<Bound, ExprError> {
        Ok(match self {
            Self::Any => Bound::Any,
            Self::Literal(value) => Bound::Value(value.clone()),
            Self::Template(template) => template.fill(vars)?.map_or(Bound::Absent, Bound::Value),
            Self::Map(fields) => {
                let fields = fields.iter().map(|(key, shape)| Ok((key.clone(), shape.fill(vars)?)));
                Bound::Map(fields.collect::<Result<_, ExprError>>()?)
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.fill(vars)).filter(|item| !matches!(item, Ok(Bound::Absent)));
                Bound::List(items.collect::<Result<_, _>>()?)
            }
        })
    }

    /// As [`Self::fill`], where a lone expression may also give bytes.
    pub fn fill_data(&self, vars: &Vars) -> Result<Bound, ExprError> {
        let Self::Template(template) = self else { return self.fill(vars) };
        Ok(match template.fill_data(vars)? {
            Some(Data::Bytes(bytes)) => Bound::Bytes(bytes.into()),
            Some(Data::Json(value)) => Bound::Value(value),
            None => Bound::Absent,
        })
    }

    pub fn escaped_for(self, syntax: Syntax) -> Self {
        if let Self::Template(template) = &self { Self::Template(template.escaped_for(syntax)) } else { self }
    }

    pub fn check_fields(&self, sent: &[(String, String)], naming: &Naming, vars: &Vars) -> Result<(), Mismatch> {
        if matches!(self, Self::Any) { Ok(()) } else { Fields::new(self.fill(vars)?, naming)?.check(sent) }
    }

    /// Evaluates whatever can be evaluated before the run, for its errors.
    pub fn check_known(&self, vars: &Vars, is_unknown: &dyn Fn(&Expr) -> bool) -> Result<(), BindError> {
        for expr in self.expressions().into_iter().filter(|expr| !is_unknown(expr)) {
            expr.eval_data(vars)?;
        }
        Ok(())
    }

    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Map(fields) => fields.values().flat_map(Self::leaves).collect(),
            Self::List(items) => items.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    pub fn has_wildcard(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Any))
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        let templates =
            self.leaves().into_iter().filter_map(|leaf| if let Self::Template(it) = leaf { Some(it) } else { None });
        templates.flat_map(Template::expressions).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let fields = if let Self::Map(fields) = self { Some(fields) } else { None };
        fields.into_iter().flatten().map(|(key, _)| key.as_str())
    }
}

/// The items of a `for_each`. With no list there is one entry, which is `None`.
pub(super) fn items_of(list: Option<&Expr>, most: usize, vars: &Vars) -> Result<Vec<Option<Value>>, BindError> {
    let Some(list) = list else { return Ok(vec![None]) };
    match list.eval_keeping_doubles(vars)? {
        Some(Value::Array(items)) if items.len() > most => {
            Err(BindError::TooManyItems { expression: list.source().into(), count: items.len(), most })
        }
        Some(Value::Array(items)) => Ok(items.into_iter().map(Some).collect()),
        None => Ok(Vec::new()),
        Some(other) => Err(BindError::NotAList(json::kind(&other))),
    }
}
