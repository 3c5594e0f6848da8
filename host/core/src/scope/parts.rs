//! The parts that a rule's `multipart` lists, and how a body is held to them.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use serde_json::{Value, json};

use super::bound::Bound;
use super::error::{BindError, Mismatch};
use super::multipart::{Part, is_quotable};
use super::path::climbs;
use super::shape::{Shape, items_of};
use crate::expr::{Expr, Reader, Types, Vars, Wanted};
use crate::source::Fault;
use crate::text::suggestion;
use crate::{binary, json};

const KEYS: [&str; 4] = ["content", "filename", "type", "for_each"];
const MOST_PARTS: usize = 1000;

#[derive(Debug)]
pub(super) struct PartRule {
    pub name: String,
    pub content: Shape,
    pub filename: Option<Shape>,
    pub media_type: Option<Shape>,
    /// One part for each item, which its other keys call `part`.
    pub for_each: Option<Expr>,
    /// It is written as a value and not as a table, so a list of plain values is a part for each.
    is_field: bool,
}

/// A part with its values filled in.
pub(super) struct BoundPart {
    name: String,
    content: Bound,
    filename: Bound,
    media_type: Bound,
}

impl PartRule {
    /// They keep the order in which they are written, since some servers need a file to come last.
    pub fn parse_all(written: &Value, path: &[&str], reader: &mut Reader, types: &Types) -> Result<Vec<Self>, Fault> {
        let source = reader.source;
        let table =
            written.as_object().ok_or_else(|| source.fault(path, "`multipart` must be a table of parts, or \"*\""))?;
        let mut names: Vec<_> = table.keys().map(String::as_str).collect();
        names.sort_by_key(|name| source.offset(&[path, &[name]].concat()));
        let mut rules = Vec::new();
        for name in names {
            let path = [path, &[name]].concat();
            if !is_quotable(name) {
                return Err(source.fault(&path, "a part's name cannot be empty, or hold a quote or a backslash"));
            }
            match &table[name] {
                Value::Array(several) => {
                    for (at, one) in several.iter().enumerate() {
                        rules.push(Self::parse(name, one, &[&path[..], &[&at.to_string()]].concat(), reader, types)?);
                    }
                }
                one => rules.push(Self::parse(name, one, &path, reader, types)?),
            }
        }
        Ok(rules)
    }

    fn parse(name: &str, written: &Value, path: &[&str], reader: &mut Reader, types: &Types) -> Result<Self, Fault> {
        let source = reader.source;
        let name = name.to_owned();
        let Some(keys) = written.as_object() else {
            let content = Shape::parse(written, path, reader, types, Wanted::Anything)?;
            return Ok(Self { name, content, filename: None, media_type: None, for_each: None, is_field: true });
        };
        let at = |key| [path, &[key]].concat();
        if let Some(key) = keys.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let why = format!("unknown key `{key}`{} (valid: {})", suggestion(key, KEYS), KEYS.join(", "));
            return Err(source.fault(&at(key), why));
        }
        if let Some(key) = KEYS[1..].iter().find(|key| keys.get(**key).is_some_and(|value| !value.is_string())) {
            return Err(source.fault(&at(key), format!("`{key}` must be text")));
        }
        let list = written["for_each"].as_str();
        let for_each = list.map(|list| reader.expression(&at("for_each"), list, types, Wanted::List)).transpose()?;
        let types = if for_each.is_some() { types.clone().with("part", json!({})) } else { types.clone() };
        let mut shape =
            |key, wanted| keys.get(key).map(|it| Shape::parse(it, &at(key), reader, &types, wanted)).transpose();
        Ok(Self {
            name,
            content: shape("content", Wanted::Anything)?.ok_or_else(|| source.fault(path, "missing key `content`"))?,
            filename: shape("filename", Wanted::Text)?,
            media_type: shape("type", Wanted::Text)?,
            for_each,
            is_field: false,
        })
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        [&self.content].into_iter().chain(&self.filename).chain(&self.media_type)
    }

    /// One entry for each part that it stands for: its item, or `None` if it has no list.
    pub fn items(&self, vars: &Vars) -> Result<Vec<Option<Value>>, BindError> {
        items_of(self.for_each.as_ref(), MOST_PARTS, vars)
    }

    pub fn fill_all(rules: &[Self], vars: &mut Vars) -> Result<Vec<BoundPart>, BindError> {
        let mut parts = Vec::new();
        for rule in rules {
            for item in rule.items(vars)? {
                if let Some(item) = &item {
                    vars.set("part", item);
                }
                rule.fill(vars, &mut parts)?;
            }
        }
        Ok(parts)
    }

    fn fill(&self, vars: &Vars, parts: &mut Vec<BoundPart>) -> Result<(), BindError> {
        let contents = match self.content.fill_data(vars)? {
            Bound::Absent | Bound::Value(Value::Null) => Vec::new(),
            Bound::Value(Value::Array(items))
                if self.is_field && items.iter().all(|it| json::scalar_text(it).is_some()) =>
            {
                items.into_iter().map(Bound::Value).collect()
            }
            one => vec![one],
        };
        let fill = |shape: &Option<Shape>| shape.as_ref().map_or(Ok(Bound::Absent), |shape| shape.fill(vars));
        for content in contents {
            let name = self.name.clone();
            parts.push(BoundPart {
                name,
                content,
                filename: fill(&self.filename)?,
                media_type: fill(&self.media_type)?,
            });
        }
        Ok(())
    }
}

impl BoundPart {
    /// A wildcard takes what the handler sent.
    pub fn build(&self, sent: Option<&Part>) -> Result<Part, BindError> {
        let text = |bound: &Bound, sent: Option<&String>| match bound {
            Bound::Any => Ok(sent.cloned()),
            Bound::Absent | Bound::Value(Value::Null) => Ok(None),
            other => other.to_json().as_ref().and_then(json::scalar_text).map(Some).ok_or(BindError::PartHeader),
        };
        let filename = text(&self.filename, sent.and_then(|part| part.filename.as_ref()))?;
        let media_type = text(&self.media_type, sent.and_then(|part| part.media_type.as_ref()))?;
        let usual_type = match &self.content {
            _ if self.is_json() => Some("application/json"),
            Bound::Bytes(_) => Some("application/octet-stream"),
            _ => filename.as_ref().map(|_| "application/octet-stream"),
        };
        let content = match (&self.content, sent) {
            (Bound::Bytes(bytes), _) => bytes.clone(),
            (Bound::Any, Some(sent)) => sent.content.clone(),
            (bound, _) => {
                let value =
                    sent.filter(|_| self.is_json()).and_then(sent_json).or_else(|| bound.to_json()).unwrap_or_default();
                json::scalar_text(&value).unwrap_or_else(|| value.to_string()).into()
            }
        };
        checked(Part {
            name: self.name.clone(),
            filename,
            media_type: media_type.or(usual_type.map(Into::into)),
            content,
        })
    }

    fn is_json(&self) -> bool {
        matches!(self.content, Bound::Map(_) | Bound::List(_) | Bound::Value(Value::Object(_) | Value::Array(_)))
    }

    fn check(&self, sent: &Part) -> Result<Part, Mismatch> {
        let built = self.build(Some(sent))?;
        let differs = |key: &str, bound: Option<&str>, sent: Option<&str>| Mismatch::Field {
            name: format!("{}{key}", self.name),
            bound: bound.map(Into::into),
            sent: sent.map(Into::into),
        };
        if built.filename != sent.filename {
            return Err(differs(".filename", built.filename.as_deref(), sent.filename.as_deref()));
        }
        // Libraries put a type of their own on a part, which counts only where the rule names one.
        if matches!(self.media_type, Bound::Value(_))
            && sent.media_type.is_some()
            && built.media_type != sent.media_type
        {
            return Err(differs(".type", built.media_type.as_deref(), sent.media_type.as_deref()));
        }
        if self.is_json() {
            let value = sent_json(sent).unwrap_or_else(|| binary::in_words(&sent.content).into());
            self.content.check_json(&self.name, Some(&value))?;
        } else if built.content != sent.content {
            return Err(differs("", Some(&binary::in_words(&built.content)), Some(&binary::in_words(&sent.content))));
        }
        Ok(built)
    }
}

fn sent_json(part: &Part) -> Option<Value> {
    json::parse_request(&part.content).ok()
}

/// Refuses a part whose head some server could read otherwise than it is meant.
pub(super) fn checked(part: Part) -> Result<Part, BindError> {
    let is_sound = is_quotable(&part.name)
        && part.filename.as_deref().is_none_or(|name| is_quotable(name) && !climbs(name))
        && part.media_type.as_deref().is_none_or(|it| it.is_ascii() && it.parse::<mime::Mime>().is_ok());
    if is_sound { Ok(part) } else { Err(BindError::PartHeader) }
}

/// The parts to send, in the rule's order, if those that the handler sent are permitted.
pub(super) fn check_all(bound: &[BoundPart], sent: &[Part]) -> Result<Vec<Part>, Mismatch> {
    let mut by_name: BTreeMap<&str, VecDeque<&Part>> = BTreeMap::new();
    for part in sent {
        by_name.entry(&part.name).or_default().push_back(part);
    }
    let mut parts = Vec::new();
    for part in bound {
        match by_name.get_mut(part.name.as_str()).and_then(VecDeque::pop_front) {
            Some(sent) => parts.push(part.check(sent)?),
            None if matches!(part.content, Bound::Any) => {}
            None => {
                let content: Bytes = part.build(None)?.content;
                let bound = Some(binary::in_words(&content).into());
                return Err(Mismatch::Field { name: part.name.clone(), bound, sent: None });
            }
        }
    }
    match by_name.into_values().flatten().next() {
        Some(extra) if bound.iter().any(|part| part.name == extra.name) => Err(Mismatch::Repeated(extra.name.clone())),
        Some(extra) => Err(Mismatch::Unlisted(extra.name.clone())),
        None => Ok(parts),
    }
}
