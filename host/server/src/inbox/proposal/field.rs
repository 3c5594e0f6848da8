//! One parameter in the edit form, written as a person would write it.

use actiond_core::canary::hides_text;
use actiond_core::manifest::Manifest;
use actiond_core::params::FieldError;
use actiond_core::{json, money};
use maud::{Markup, html};
use serde_json::Value;

use crate::inbox::form::Fields;
use crate::inbox::text::{inert, json_text};

pub(super) struct Field<'a> {
    /// Its position, since a browser may not send back a parameter's name as it was given.
    pub key: String,
    pub name: &'a str,
    pub original: Option<&'a Value>,
    schema: &'a Value,
    spelling: Spelling,
    /// A new value would have to pass through the preview page in the open, so the form leaves it as it is.
    is_sensitive: bool,
}

enum Spelling {
    Text,
    /// A form has one kind of line break, so the carriage returns are put back afterwards.
    TextWithCrlf,
    /// A list of texts, one on each line.
    Lines,
    Money {
        currency: String,
        decimals: usize,
    },
    Json,
}

/// Whether a form would show and return this as it is.
fn is_typable(text: &str) -> bool {
    !hides_text(text) && !text.contains('\r')
}

pub(super) fn is_line(item: &Value) -> bool {
    item.as_str().is_some_and(|it| is_typable(it) && !it.is_empty() && !it.contains('\n') && it.trim() == it)
}

impl<'a> Field<'a> {
    pub fn new(position: usize, name: &'a str, manifest: &'a Manifest, params: &'a Value) -> Self {
        let root = manifest.params.as_json();
        let resolved = |schema: &'a Value| {
            schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?)).unwrap_or(schema)
        };
        let schema = resolved(&root["properties"][name]);
        let original = params.get(name);
        let money = manifest
            .currency_of(name, params)
            .and_then(|currency| Some(Spelling::Money { decimals: money::decimals(&currency)?, currency }));
        let lists_text = resolved(&schema["items"])["type"] == "string";
        let spelling = match (original, money) {
            (Some(amount), Some(money)) if amount.is_i64() => money,
            (Some(Value::String(text)), _) if is_typable(text) => Spelling::Text,
            (Some(Value::String(text)), _) if text.split("\r\n").all(|it| is_typable(it) && !it.contains('\n')) => {
                Spelling::TextWithCrlf
            }
            (Some(Value::Array(items)), _) if items.iter().all(is_line) && (lists_text || !items.is_empty()) => {
                Spelling::Lines
            }
            (None, _) if schema["type"] == "string" || schema["enum"][0].is_string() => Spelling::Text,
            (None, _) if lists_text => Spelling::Lines,
            _ => Spelling::Json,
        };
        let is_sensitive = manifest.sensitive.touches(&[name]);
        Self { key: format!("field-{position}"), name, original, schema, spelling, is_sensitive }
    }

    fn spell(&self, value: &Value) -> String {
        match (&self.spelling, value) {
            (Spelling::Text, Value::String(text)) => text.clone(),
            (Spelling::TextWithCrlf, Value::String(text)) => text.replace("\r\n", "\n"),
            (Spelling::Lines, Value::Array(items)) => {
                items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
            }
            (Spelling::Money { decimals, .. }, _) => {
                value.as_i64().map(|amount| money::plain(amount, *decimals)).unwrap_or_default()
            }
            _ => json_text(value),
        }
    }

    fn original_text(&self) -> String {
        self.original.map(|original| self.spell(original)).unwrap_or_default()
    }

    pub fn text(&self, typed: &Fields) -> String {
        typed.get(&self.key).filter(|_| !self.is_sensitive).map_or_else(|| self.original_text(), String::from)
    }

    /// A field that was left alone keeps its exact value, and one that was emptied is left out.
    pub fn read(&self, typed: &Fields, nesting: usize) -> Result<Option<Value>, FieldError> {
        let text = self.text(typed);
        if text == self.original_text() {
            return Ok(self.original.cloned());
        }
        if text.is_empty() {
            return Ok(None);
        }
        let refusal = |why: String| FieldError::new(&format!("params.{}", self.name), why);
        Ok(Some(match &self.spelling {
            Spelling::Text => text.into(),
            Spelling::TextWithCrlf => text.replace('\n', "\r\n").into(),
            Spelling::Lines => text.lines().map(str::trim).filter(|line| !line.is_empty()).collect(),
            Spelling::Money { decimals, .. } => money::parse(&text, *decimals)
                .ok_or_else(|| refusal(format!("write an amount such as {}", money::plain(123_450, *decimals))))?
                .into(),
            // Whoever types 120.00 into a field of cents does not mean 120 of them.
            Spelling::Json if self.schema["type"] == "integer" && text.contains(['.', ',']) => {
                return Err(refusal("write a whole number, with no point or comma".into()));
            }
            Spelling::Json => json::parse(text.as_bytes(), nesting)
                .map_err(|why| refusal(format!("write {} ({why})", self.kind())))?,
        }))
    }

    /// An amount is typed in its old currency, and would be off a hundredfold in one that has other decimals.
    pub fn check_scale(&self, manifest: &Manifest, edited: &Value) -> Result<(), FieldError> {
        let Spelling::Money { decimals, .. } = self.spelling else { return Ok(()) };
        match manifest.currency_of(self.name, edited).map(|currency| money::decimals(&currency)) {
            Some(other) if other == Some(decimals) => Ok(()),
            _ => Err(FieldError::new(
                &format!("params.{}", self.name),
                "the new currency may have other decimals; keep the currency, or deny this and ask for a new proposal",
            )),
        }
    }

    fn kind(&self) -> String {
        match (&self.spelling, self.schema["type"].as_str()) {
            (Spelling::Text | Spelling::TextWithCrlf, _) => "text".into(),
            (Spelling::Lines, _) => "one on each line".into(),
            (Spelling::Money { currency, .. }, _) => format!("in {currency}"),
            (_, Some("integer")) => "a whole number".into(),
            (_, Some("number")) => "a number".into(),
            (_, Some("boolean")) => "true or false".into(),
            _ => "JSON".into(),
        }
    }

    pub fn owns(&self, error: &FieldError) -> bool {
        let rest = error.field.strip_prefix("params.").and_then(|field| field.strip_prefix(self.name));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// The schema's errors are written for a program, and speak of patterns and minor units.
    fn in_words(&self, error: &FieldError) -> String {
        if let Some((value, _pattern)) = error.message.split_once(" does not match \"") {
            return format!("{value} is not written in the way that this field needs");
        }
        let bound = |key: &str| Some(&self.schema[key]).filter(|_| error.message.contains(&format!("the {key} of")));
        match (&self.spelling, bound("minimum"), bound("maximum")) {
            (Spelling::Money { .. }, Some(least), _) => format!("the least is {}", self.spell(least)),
            (Spelling::Money { .. }, _, Some(most)) => format!("the most is {}", self.spell(most)),
            _ => error.message.clone(),
        }
    }

    pub fn control(&self, typed: &Fields, errors: &[FieldError]) -> Markup {
        let text = self.text(typed);
        let error = errors.iter().find(|error| self.owns(error));
        let invalid = error.map(|_| "true");
        let options: Vec<_> = self.schema["enum"].as_array().into_iter().flatten().map(|it| self.spell(it)).collect();
        let is_money = matches!(self.spelling, Spelling::Money { .. });
        // A phone's keypad has no minus sign.
        let is_count = self.schema["type"] == "integer" && self.schema["minimum"].as_f64().is_some_and(|it| it >= 0.0);
        let keypad = (is_count && !is_money).then_some("numeric");
        let lines: usize = text.split('\n').map(|line| 1 + line.len() / 80).sum();
        // The description of an amount speaks of minor units, which are not what is typed here.
        let help = self.schema["description"].as_str().filter(|_| !is_money);
        html! {
            label.field {
                span { code { (inert(self.name)) } " " span.quiet { (self.kind()) } }
                @if self.is_sensitive {
                    span.quiet.small { "This is sensitive, and stays as it is." }
                } @else if !options.is_empty() && (text.is_empty() || options.contains(&text)) {
                    select name=(self.key) aria-invalid=[invalid] {
                        option value="" { "(left out)" }
                        @for option in &options { option value=(option) selected[*option == text] { (option) } }
                    }
                } @else {
                    // A browser drops one line break from the start, so it is given one to drop.
                    textarea.mono name=(self.key) rows=(lines.min(24)) dir="auto" spellcheck="false" inputmode=[keypad] aria-invalid=[invalid] { "\n" (text) }
                }
                @if let Some(error) = error { span.error { (inert(&self.in_words(error))) } }
                @if let Some(help) = help { span.quiet.small { (inert(help)) } }
            }
        }
    }
}
