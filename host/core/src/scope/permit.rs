//! A scope written out for the person who approves it, or who installs its action.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One kind of request that may be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Permit {
    /// The name by which later requests refer to this one's answers.
    pub name: Option<String>,
    pub upstream: String,
    pub method: String,
    /// Filled in as far as it can be before the run.
    pub url: String,
    pub writes: bool,
    /// Absent when a list in an earlier answer sets the count.
    pub max_calls: Option<usize>,
    /// Permits in one group share one count.
    pub group: Option<String>,
    /// A condition that is settled only during the run.
    pub when: Option<String>,
    /// `when` in its author's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_if: Option<String>,
    /// A list that is known only during the run; one call is permitted for each item.
    pub for_each: Option<String>,
    pub fields: Vec<PermittedField>,
    /// What the handler is free to choose. Empty when the request is fully bound.
    pub wildcards: Vec<String>,
    /// The rest of what the manifest says of it, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PermittedField {
    /// `query`, `form`, `json`, `multipart`, `body` or `headers`.
    pub part: String,
    /// Empty when the binding covers the whole part.
    pub name: String,
    #[serde(flatten)]
    pub binding: Binding,
    /// The value for people, where it is base64 or holds some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decoded: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "binding", rename_all = "snake_case")]
pub enum Binding {
    /// Exactly this. Bytes are in base64.
    Value { value: Value },
    /// Whatever the handler chooses.
    Any,
    /// Whatever this expression gives during the run.
    Expression { expression: String },
}

impl PermittedField {
    /// Such as `form amount`.
    pub fn label(&self) -> String {
        format!("{} {}", self.part, self.name).trim_end().into()
    }
}

impl Permit {
    /// Only what it permits, which a new version of actiond may describe in other words.
    pub fn without_words(mut self) -> Self {
        self.only_if = None;
        self.notes.clear();
        self.fields.iter_mut().for_each(|field| field.decoded = None);
        self
    }

    /// The request on one line, and what is bound in it indented below. The lines are not yet inert.
    pub fn in_words(&self) -> Vec<String> {
        let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let count = match (self.max_calls, &self.for_each) {
            (_, Some(list)) => format!("once for each of {list}"),
            (Some(1), _) => "once".into(),
            (calls, _) => format!("up to {} times", calls.unwrap_or_default()),
        };
        let group = self.group.as_ref().map(|group| format!(", counted with group {group}")).unwrap_or_default();
        let name = self.name.as_ref().map(|name| format!(", answers kept as {name}")).unwrap_or_default();
        let kind = if self.writes { "write" } else { "read" };
        let mut lines = vec![format!("{} {}  ({kind}, {count}{group}{name})", self.method, self.url)];
        lines.extend(self.when.iter().map(|when| match &self.only_if {
            Some(words) => format!("    only if {} ({})", one_line(words), one_line(when)),
            None => format!("    only if {}", one_line(when)),
        }));
        if self.wildcards.iter().any(|wildcard| wildcard == "path") {
            lines.push("    WILDCARD: the handler chooses each * in the path".into());
        }
        lines.extend(self.fields.iter().map(|field| {
            let binding = match (&field.decoded, &field.binding) {
                (Some(decoded), _) => format!("{decoded} (decoded)"),
                (_, Binding::Value { value }) => value.to_string(),
                (_, Binding::Any) => "WILDCARD: whatever the handler chooses".into(),
                (_, Binding::Expression { expression }) => one_line(expression),
            };
            format!("    {} = {binding}", field.label())
        }));
        lines.extend(self.notes.iter().map(|note| format!("    {}", one_line(note))));
        lines
    }
}
