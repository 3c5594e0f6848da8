//! A TOML file's text, and errors that point into it.

use std::collections::HashMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::json;
use crate::text::Inert;
use crate::toml_advice;

/// Something wrong or suspect in a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Fault {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
    /// For a warning: what it is about fails whenever it runs. A gate still loads it, but `actiond check` fails.
    pub is_sure_to_fail: bool,
}

impl Fault {
    pub fn in_file(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { file: file.to_string(), line: None, message: message.to_string(), is_sure_to_fail: false }
    }

    pub(crate) fn sure_to_fail(self) -> Self {
        Self { message: format!("this is sure to fail: {}", self.message), is_sure_to_fail: true, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", Inert(&self.file), Inert(&self.message)),
            None => write!(f, "{}: {}", Inert(&self.file), Inert(&self.message)),
        }
    }
}

/// A file and line, kept for errors that are found after parsing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl Place {
    pub fn fault(&self, message: impl fmt::Display) -> Fault {
        Fault { line: Some(self.line), ..Fault::in_file(&self.file, message) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A TOML file that parses.
pub struct Source {
    file: String,
    text: String,
    outline: Outline,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(file: impl fmt::Display, text: &str) -> Result<Self, Fault> {
        // Line ends inside multi-line strings must not depend on the editor: they are hashed.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut source = Self { file: file.to_string(), text, outline: Outline::default(), line_starts };
        let root = DeTable::parse(&source.text).map_err(|error| source.toml_fault(&error))?.into_inner();
        source.outline = Outline::of(0, &DeValue::Table(root));
        Ok(source)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        toml::from_str(&self.text).map_err(|error| self.toml_fault(&error))
    }

    /// The whole file as JSON, as it is written.
    pub fn to_json(&self) -> Result<Value, Fault> {
        to_json(toml::Value::Table(self.parse()?)).map_err(|message| Fault::in_file(&self.file, message))
    }

    /// Where the value at `path` stands, or its closest parent that exists. Numbers index lists.
    pub fn place(&self, path: &[&str]) -> Place {
        self.place_of(self.offset(path))
    }

    /// As [`Self::place`], in bytes from the start.
    pub(crate) fn offset(&self, path: &[&str]) -> usize {
        let mut outline = &self.outline;
        for step in path {
            let Some(child) = outline.children.get(*step) else { break };
            outline = child;
        }
        outline.offset
    }

    pub fn fault(&self, path: &[&str], message: impl fmt::Display) -> Fault {
        self.place(path).fault(message)
    }

    fn place_of(&self, offset: usize) -> Place {
        Place { file: self.file.clone(), line: self.line_starts.partition_point(|start| *start <= offset) }
    }

    fn toml_fault(&self, error: &toml::de::Error) -> Fault {
        let place = self.place_of(error.span().map_or(0, |span| span.start));
        let mut earlier = self.text.lines().take(place.line).map(str::trim).collect::<Vec<_>>();
        let line = earlier.pop().unwrap_or_default();
        let table = earlier.into_iter().rev().find_map(toml_advice::header_in);
        place.fault(toml_advice::explain(error.message(), line, table))
    }
}

/// Where each key and list item starts.
#[derive(Default)]
struct Outline {
    offset: usize,
    children: HashMap<String, Outline>,
}

impl Outline {
    fn of(offset: usize, value: &DeValue) -> Self {
        let child = |key: String, value: &Spanned<DeValue>| (key, Self::of(value.span().start, value.get_ref()));
        let children = match value {
            DeValue::Table(fields) => {
                fields.iter().map(|(key, value)| child(key.get_ref().to_string(), value)).collect()
            }
            DeValue::Array(items) => {
                items.iter().enumerate().map(|(index, item)| child(index.to_string(), item)).collect()
            }
            _ => HashMap::new(),
        };
        Self { offset, children }
    }
}

/// A TOML number that JSON cannot hold exactly.
#[derive(Debug, thiserror::Error)]
enum NumberError {
    #[error("{0} is beyond ±{max}; put it in quotes", max = json::MAX_SAFE_INTEGER)]
    TooLarge(i64),
    #[error("{0} is not a JSON number")]
    NotFinite(f64),
}

fn to_json(value: toml::Value) -> Result<Value, NumberError> {
    let limit = json::MAX_SAFE_INTEGER;
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(moment) => moment.to_string().into(),
        toml::Value::Integer(number) if (-limit..=limit).contains(&number) => number.into(),
        toml::Value::Integer(number) => return Err(NumberError::TooLarge(number)),
        toml::Value::Float(number) => json::number(number).ok_or(NumberError::NotFinite(number))?,
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(fields) => {
            fields.into_iter().map(|(key, value)| Ok((key, to_json(value)?))).collect::<Result<_, NumberError>>()?
        }
    })
}
