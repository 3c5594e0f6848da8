//! What an importer offers, and the manifest that it builds for each offer.

use std::collections::{BTreeMap, BTreeSet};

use actiond_core::manifest::{BUILTIN_REQUEST, Effect};
use actiond_core::params::ParamSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::error::{ImportError, Skip};
use super::names::{brief, select};
use super::schema::Converter;
use super::secrets::Secrecy;
use super::shape::Shape;
use super::toml_text;

/// An operation or tool, as `--list` shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub action: String,
    /// As the description spells it.
    pub id: String,
    /// Such as `GET /pets/{id}`.
    pub request: String,
    pub summary: String,
    pub effect: Effect,
    /// Why it is imported only when it is named exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caution: Option<&'static str>,
}

/// A manifest that has not been loaded yet.
#[derive(Debug, Default)]
pub struct Draft {
    pub text: String,
    /// What the operator should know of it.
    pub notes: Vec<String>,
    /// The parameters that `--set` has fixed.
    pub fixed: BTreeSet<String>,
}

/// The values that the operator has given parameters, as text.
#[derive(Clone, Debug, Default)]
pub struct Fixed(pub(super) BTreeMap<String, String>);

impl Fixed {
    pub fn parse(assignments: &[String]) -> Result<Self, ImportError> {
        let parse = |assignment: &String| match assignment.split_once('=') {
            Some((name, value)) => Ok((name.trim().to_owned(), value.to_owned())),
            None => Err(ImportError::NotAnAssignment(assignment.clone())),
        };
        assignments.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// How expressions read a parameter.
#[derive(Clone)]
pub(super) struct Reading {
    /// It gives an optional if the parameter may be absent.
    pub expression: String,
    /// It gives an optional in any case.
    pub optional: String,
    pub is_required: bool,
    pub is_sensitive: bool,
}

/// Gathers one action's parameters, and writes its manifest.
pub(super) struct Builder<'a> {
    fixed: &'a Fixed,
    pub secrecy: Secrecy,
    converter: Converter,
    /// The manifest's keys, with one table for its lookup and one for its egress rule.
    pub keys: Value,
    pub facts: Vec<(String, Value)>,
    pub notes: Vec<String>,
    pub properties: Map<String, Value>,
    required: Vec<String>,
    sensitive: BTreeSet<String>,
    used: BTreeSet<String>,
}

impl<'a> Builder<'a> {
    pub fn new(entry: &Entry, description: String, fixed: &'a Fixed, secrecy: Secrecy) -> Self {
        let keys = json!({
            "action": entry.action,
            "description": description,
            "effect": entry.effect,
            "component": BUILTIN_REQUEST,
            "summary": entry.summary,
        });
        Self {
            fixed,
            secrecy,
            keys,
            converter: Converter::default(),
            facts: Vec::new(),
            notes: Vec::new(),
            properties: Map::new(),
            required: Vec::new(),
            sensitive: BTreeSet::new(),
            used: BTreeSet::new(),
        }
    }

    pub fn is_fixed(&self, name: &str) -> bool {
        self.fixed.0.contains_key(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.properties.contains_key(name) || self.used.contains(name)
    }

    /// `name`, or else the first of its variants that no parameter has.
    pub fn free_name(&self, name: &str, suffix: &str) -> String {
        let mut name = name.to_owned();
        while self.has(&name) {
            name = format!("{name}_{suffix}");
        }
        name
    }

    /// Offers a parameter to agents, unless the operator has fixed it.
    pub fn add(&mut self, name: &str, shape: &Shape, is_required: bool) -> Result<Reading, Skip> {
        self.add_renamed(name, name, shape, is_required)
    }

    /// For a parameter whose `own` name another has taken. A value that is fixed under either name holds.
    pub fn add_renamed(&mut self, own: &str, name: &str, shape: &Shape, is_required: bool) -> Result<Reading, Skip> {
        let fixed_as = if self.is_fixed(name) { name } else { own };
        if let Some(value) = self.fixed_value(fixed_as, shape)? {
            self.keys["settings"][name] = value;
            self.used.extend([fixed_as.into(), name.into()]);
            let read = |is_optional| format!("settings{}", select(name, is_optional));
            let is_sensitive = self.secrecy.is_secret(name, shape);
            return Ok(Reading { expression: read(false), optional: read(true), is_required: true, is_sensitive });
        }
        let schema = self.converter.convert(shape)?;
        let sensitive = self.secrecy.in_parameter(name, shape);
        let reading = Reading { is_sensitive: !sensitive.is_empty(), ..self.add_schema(name, schema, is_required) };
        self.sensitive.extend(sensitive);
        Ok(reading)
    }

    /// For a parameter whose schema is the importer's own.
    pub fn add_schema(&mut self, name: &str, schema: Value, is_required: bool) -> Reading {
        self.properties.insert(name.into(), schema);
        self.required.extend(is_required.then(|| name.to_owned()));
        let read = |is_optional| format!("params{}", select(name, is_optional));
        Reading { expression: read(!is_required), optional: read(true), is_required, is_sensitive: false }
    }

    pub fn describe(&mut self, name: &str, description: Option<&str>) {
        if let Some((schema, description)) = self.properties.get_mut(name).zip(description) {
            schema["description"] = brief(description, 240).into();
        }
    }

    /// Holds the fields of a table that is one parameter to the values that the operator has fixed.
    pub fn fix_fields(&mut self, name: &str, shape: &Shape) -> Result<(), Skip> {
        let mut held = json!({});
        let mut required = Vec::new();
        for (field, nodes) in shape.possible_fields() {
            if let Some(value) = self.fixed_value(field, &Shape::of(&nodes)?)? {
                held["properties"][field] = json!({ "const": value });
                // A field that repeats another parameter need not be sent.
                required.extend(self.used.insert(field.into()).then_some(field));
            }
        }
        if !required.is_empty() {
            held["required"] = json!(required);
            self.required.extend((!self.required.iter().any(|it| it == name)).then(|| name.to_owned()));
        }
        if let Some(schema) = self.properties.get_mut(name).filter(|_| held.get("properties").is_some()) {
            *schema = json!({ "allOf": [schema.take(), held] });
        }
        Ok(())
    }

    pub fn fixes_a_field_of(&self, shape: &Shape) -> bool {
        shape.possible_fields().keys().any(|name| self.is_fixed(name))
    }

    fn fixed_value(&self, name: &str, shape: &Shape) -> Result<Option<Value>, Skip> {
        let Some(text) = self.fixed.0.get(name) else { return Ok(None) };
        let mut converter = Converter::default();
        let schema = json!({ "properties": { "value": converter.convert(shape)? } });
        let schema =
            ParamSchema::new(converter.finish(schema)).map_err(|(_, why)| Skip::DoesNotLoad(why.to_string()))?;
        let fits = |value: &Value| schema.normalise(json!({ "value": value }), &Default::default()).is_ok();
        let as_json = serde_json::from_str(text).ok().filter(|value: &Value| !value.is_null());
        let value = [Value::from(text.as_str())].into_iter().chain(as_json).find(fits);
        value.map(Some).ok_or_else(|| Skip::FixedValue(name.into()))
    }

    /// `more` holds further keywords for the schema of the parameters.
    pub fn finish(mut self, mut more: Value) -> Draft {
        more["type"] = "object".into();
        if more.get("additionalProperties").is_none() {
            more["additionalProperties"] = false.into();
        }
        if !self.required.is_empty() {
            more["required"] = json!(self.required);
        }
        if !self.properties.is_empty() {
            more["properties"] = self.properties.into();
        }
        self.keys["params"] = self.converter.finish(more);
        if !self.sensitive.is_empty() {
            self.keys["sensitive"] = json!(self.sensitive);
        }
        Draft { text: toml_text::manifest(&self.keys, &self.facts), notes: self.notes, fixed: self.used }
    }

    /// Names the target, and ends the summary with it.
    pub fn set_target(&mut self, target: String) {
        self.keys["summary"] =
            format!("{}: {{{{ target }}}}", self.keys["summary"].as_str().unwrap_or_default()).into();
        self.keys["target"] = target.into();
    }

    pub fn drop_secrets_of(&mut self, answers: &[Vec<&str>]) {
        let names: BTreeSet<_> = answers.iter().filter_map(|path| path.last()).collect();
        if !names.is_empty() {
            self.keys["drop_from_result"] = json!(names);
        }
    }
}
