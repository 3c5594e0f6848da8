//! An operation's parameters, and how each is written into a request.

use std::collections::BTreeMap;

use serde_json::Value;

use super::operation::Operation;
use crate::import::documents::Node;
use crate::import::draft::Reading;
use crate::import::error::Skip;
use crate::import::names::{quoted, select, snake_case, template};
use crate::import::shape::Shape;

const MOST_PARAMETERS: usize = 1000;
const MOST_FIELDS: usize = 200;

/// With these an agent could turn the request into another, or speak for someone else.
const OVERRIDES: [&str; 7] =
    ["method_override", "x_http_method", "x_forwarded", "x_original", "x_rewrite", "impersonate", "x_real_ip"];
pub(super) const OVERRIDES_THE_REQUEST: &str = "with which a caller could make this another request";

pub(super) fn is_override(name: &str) -> bool {
    name.eq_ignore_ascii_case("_method") || OVERRIDES.iter().any(|it| snake_case(name).contains(it))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Path,
    Query,
    Header,
    Cookie,
    /// Only Swagger 2.0 has these two.
    Form,
    Body,
}

#[derive(Clone, Copy)]
pub(super) struct Parameter<'a> {
    pub name: &'a str,
    pub location: Location,
    pub node: Node<'a>,
}

/// The operation's own, and those of its path that it does not replace. They are in the order of [`Location`].
pub(super) fn declared<'a>(operation: &Operation<'a>) -> Result<Vec<Parameter<'a>>, Skip> {
    let mut parameters = BTreeMap::new();
    for node in operation.item.get("parameters").items().chain(operation.node.get("parameters").items()) {
        let node = node.resolved()?;
        let location = match node.text("in") {
            Some("path") => Location::Path,
            Some("query") => Location::Query,
            Some("header") => Location::Header,
            Some("formData") => Location::Form,
            Some("body") => Location::Body,
            _ => Location::Cookie,
        };
        let name = node.text("name").unwrap_or_default();
        let key = if location == Location::Header { name.to_ascii_lowercase() } else { name.to_owned() };
        parameters.insert((location, key), Parameter { name, location, node });
        if parameters.len() > MOST_PARAMETERS {
            return Err(Skip::TooLarge);
        }
    }
    Ok(parameters.into_values().collect())
}

impl<'a> Parameter<'a> {
    pub fn is_required(&self) -> bool {
        self.location == Location::Path || self.node.is_set("required")
    }

    /// In Swagger 2.0 a parameter is its own schema.
    pub fn shape(&self) -> Result<Shape<'a>, Skip> {
        Shape::of(&[if self.node.has("schema") { self.node.get("schema") } else { self.node }])
    }

    pub fn style(&self) -> Style {
        let is_query = matches!(self.location, Location::Query | Location::Form);
        Style::of(self.node, !self.node.has("schema"), is_query)
    }
}

/// How a list or a table is spread over flat fields.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Joined(&'static str),
    /// A field for each item, or for each of a table's keys.
    Exploded,
    Brackets,
}

impl Style {
    /// `node` is a parameter, or an entry of a form's `encoding`.
    pub fn of(node: Node, is_swagger: bool, can_repeat: bool) -> Self {
        let explodes = node.value["explode"].as_bool();
        match node.text("collectionFormat").or(node.text("style")) {
            Some("deepObject") if can_repeat => Self::Brackets,
            Some("multi") if can_repeat => Self::Exploded,
            _ if can_repeat && explodes == Some(true) => Self::Exploded,
            Some("ssv" | "spaceDelimited") => Self::Joined(" "),
            Some("pipes" | "pipeDelimited") => Self::Joined("|"),
            Some("tsv") => Self::Joined("\t"),
            _ if can_repeat && !is_swagger && explodes.is_none() => Self::Exploded,
            _ => Self::Joined(","),
        }
    }

    /// Why a value of this shape cannot be written so, if it cannot.
    pub fn fault(self, shape: &Shape) -> Option<&'static str> {
        let is_table = shape.possible_types() == ["object"].into();
        let has_tables = shape.may_be("array") && shape.items().may_be("object");
        match self {
            Self::Joined(_) if is_table || has_tables => Some("which is a table joined into one text"),
            Self::Exploded if is_table && !(1..=MOST_FIELDS).contains(&shape.fields().len()) => {
                Some("whose own keys would be the request's fields")
            }
            _ => None,
        }
    }
}

/// An expression for a value that goes into one text, such as a segment or a header.
pub(super) fn as_text(reading: &Reading, shape: &Shape, separator: &str) -> String {
    let separator = quoted(separator);
    match shape.possible_types() {
        types if !types.contains("array") => reading.expression.clone(),
        types if types.len() == 1 => format!("joined({}, {separator})", reading.expression),
        _ => format!("joined({}.optMap(it, [it].flatten()), {separator})", reading.optional),
    }
}

/// The fields of a query or a form.
#[derive(Default)]
pub(super) struct FlatFields {
    pub fields: serde_json::Map<String, Value>,
    /// Those that are lists, written with brackets.
    bracketed_lists: Vec<String>,
    has_brackets: bool,
    has_repeats: bool,
}

impl FlatFields {
    pub fn add(&mut self, name: &str, reading: &Reading, shape: &Shape, style: Style) {
        match style {
            Style::Joined(separator) => self.insert(name, &as_text(reading, shape, separator)),
            Style::Exploded if shape.possible_types() == ["object"].into() => {
                for key in shape.fields().into_keys() {
                    self.insert(key, &format!("{}{}", reading.optional, select(key, true)));
                }
            }
            Style::Exploded => {
                self.has_repeats |= shape.may_be("array");
                self.insert(name, &reading.expression);
            }
            Style::Brackets => {
                self.has_brackets = true;
                self.bracketed_lists.extend((shape.possible_types() == ["array"].into()).then(|| name.to_owned()));
                self.insert(name, &reading.expression);
            }
        }
    }

    fn insert(&mut self, name: &str, expression: &str) {
        self.fields.entry(name).or_insert(template(expression).into());
    }

    /// A rule has one way to write lists. If its query and form need both, the bracketed ones are named `name[]`.
    pub fn write_into(rule: &mut Value, query: Self, form: Self) {
        let has_repeats = query.has_repeats || form.has_repeats;
        if (query.has_brackets || form.has_brackets) && !has_repeats {
            rule["lists"] = "brackets".into();
        }
        for (key, mut flat) in [("query", query), ("form", form)] {
            for name in flat.bracketed_lists.iter().filter(|name| has_repeats && !name.ends_with("[]")) {
                if let Some(value) = flat.fields.remove(name) {
                    flat.fields.insert(format!("{name}[]"), value);
                }
            }
            if !flat.fields.is_empty() {
                rule[key] = flat.fields.into();
            }
        }
    }
}
