//! The values that an expression can name.

use std::collections::BTreeMap;
use std::time::Duration;

use cel::common::types::{CelDuration, CelNull};
use cel::common::value::Val;
use serde_json::{Map, Value};

use super::functions;
use super::values::{self, from_json, from_text};
use crate::units::Timestamp;

/// What each byte of an upstream's answer adds to the limit of an expression that reads answers.
const STEPS_PER_ANSWER_BYTE: u64 = 8;

pub struct Vars {
    pub(super) context: cel::Context<'static, 'static>,
    /// The lists of `responses`.
    answers: BTreeMap<String, Vec<Box<dyn Val>>>,
    kept_bytes: usize,
    /// Of `response`.
    latest_bytes: usize,
    /// No error may then quote a value.
    pub(crate) holds_sensitive_values: bool,
}

impl Default for Vars {
    fn default() -> Self {
        Self {
            context: functions::root().new_inner_scope(),
            answers: BTreeMap::new(),
            kept_bytes: 0,
            latest_bytes: 0,
            holds_sensitive_values: false,
        }
    }
}

impl Vars {
    pub fn set(&mut self, name: &str, value: &Value) {
        self.context.add_variable_as_val(name, from_json(value));
    }

    pub fn set_text(&mut self, name: &str, text: Option<&str>) {
        self.context.add_variable_as_val(name, text.map_or_else(|| Box::new(CelNull) as Box<dyn Val>, from_text));
    }

    /// Sets a table of values, some of them lengths of time.
    pub fn set_table(&mut self, name: &str, fields: &[(&str, Value)], spans: &[(&str, Duration)]) {
        let span = |span| -> Box<dyn Val> {
            Box::new(CelDuration::from(chrono::Duration::from_std(span).unwrap_or(chrono::Duration::MAX)))
        };
        let fields = fields.iter().map(|(key, field)| (*key, from_json(field)));
        let spans = spans.iter().map(|(key, length)| (*key, span(*length)));
        self.context.add_variable_as_val(name, values::map(fields.chain(spans)));
    }

    pub fn set_time(&mut self, name: &str, time: Timestamp) {
        self.context.add_variable_from_value(name, cel::Value::Timestamp(time.date_time().fixed_offset()));
    }

    pub(crate) fn unset(&mut self, name: &str) {
        let (cel::Context::Root { variables, .. } | cel::Context::Child { variables, .. }) = &mut self.context;
        variables.remove(name);
    }

    /// Sets `responses`, with an empty list for each name.
    pub(crate) fn expect_responses(&mut self, names: impl Iterator<Item = String>) {
        self.answers = names.map(|name| (name, Vec::new())).collect();
        self.set_responses();
    }

    /// Adds an answer of so many bytes to `responses.NAME`. The earlier ones are not copied.
    pub(crate) fn keep_response(&mut self, name: &str, response: &Value, bytes: usize) {
        self.answers.entry(name.into()).or_default().push(from_json(response));
        self.kept_bytes += bytes;
        self.set_responses();
    }

    pub(crate) fn set_response(&mut self, response: &Value, bytes: usize) {
        self.set("response", response);
        self.latest_bytes = bytes;
    }

    /// Sets `pages`, which holds so many further bytes of answers.
    pub(crate) fn set_pages(&mut self, pages: &Value, bytes: usize) {
        self.set("pages", pages);
        self.kept_bytes += bytes;
    }

    /// Sets `lookups`, which holds so many bytes of answers.
    pub(crate) fn set_lookups(&mut self, answers: &Map<String, Value>, bytes: usize) {
        self.set_map("lookups", answers);
        self.kept_bytes = bytes;
    }

    pub(crate) fn set_facts(&mut self, facts: &Map<String, Value>) {
        self.set_map("facts", facts);
    }

    fn set_map(&mut self, name: &str, fields: &Map<String, Value>) {
        let fields = fields.iter().map(|(key, field)| (key.as_str(), from_json(field)));
        self.context.add_variable_as_val(name, values::map(fields));
    }

    fn set_responses(&mut self) {
        let lists = self.answers.iter().map(|(name, answers)| (name.as_str(), values::list(answers.clone())));
        self.context.add_variable_as_val("responses", values::map(lists));
    }

    pub(super) fn steps_for_answers(&self) -> u64 {
        (self.kept_bytes + self.latest_bytes) as u64 * STEPS_PER_ANSWER_BYTE
    }
}
