//! A scope written out for the person who approves it, or who installs its action.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Rule;
use super::rule::BodyKind;
use super::shape::Shape;
use crate::action::Action;
use crate::expr::{Vars, is_over_limit, under_one_limit};
use crate::intent::Intent;
use crate::upstream::Upstream;

/// Past this many bytes, or the cost limit, a `for_each` is shown once with its list rather than once for each item.
const LARGEST_LISTING: usize = 256 << 10;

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
    /// A list that is known only during the run; one call is permitted for each item.
    pub for_each: Option<String>,
    pub fields: Vec<PermittedField>,
    /// What the handler is free to choose. Empty when the request is fully bound.
    pub wildcards: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PermittedField {
    /// `query`, `form`, `json`, `body` or `headers`.
    pub part: String,
    /// Empty when the binding covers the whole part.
    pub name: String,
    #[serde(flatten)]
    pub binding: Binding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "binding", rename_all = "snake_case")]
pub enum Binding {
    /// Exactly this.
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
    /// What the action may send, whatever its parameters.
    pub fn of_action(action: &Action) -> Vec<Self> {
        action.manifest.egress.iter().map(|rule| Self::new(rule, &action.upstreams[&rule.upstream], None)).collect()
    }

    /// What the action may send for this intent. Rules that cannot apply to it are left out.
    pub fn of_intent(action: &Action, intent: &Intent, proposal_id: &str) -> Vec<Self> {
        let mut permits = Vec::new();
        // With `responses` unset, whatever reads it fails to evaluate and is shown as written.
        let mut vars = action.manifest.vars(intent, proposal_id);
        for rule in &action.manifest.egress {
            vars.unset("item");
            let when = match rule.when.as_ref().map(|when| (when, when.holds(&vars))) {
                None | Some((_, Ok(true))) => None,
                Some((when, Err(_))) if when.mentions("responses") => Some(when.source().to_owned()),
                Some(_) => continue,
            };
            let permit = |vars: &Vars| Self {
                when: when.clone(),
                ..Self::new(rule, &action.upstreams[&rule.upstream], Some(vars))
            };
            match rule
                .for_each
                .as_ref()
                .filter(|list| !list.mentions("responses"))
                .map(|list| list.eval_keeping_doubles(&vars))
            {
                None => permits.push(permit(&vars)),
                Some(Ok(Some(Value::Array(items)))) => {
                    let whole = Self { max_calls: Some(items.len()), ..permit(&vars) };
                    let start = permits.len();
                    let mut size = 0;
                    under_one_limit(|| {
                        for item in &items {
                            vars.set("item", item);
                            let one = Self { for_each: None, max_calls: Some(1), ..permit(&vars) };
                            size += serde_json::to_string(&one).map_or(0, |text| text.len());
                            if size > LARGEST_LISTING || is_over_limit() {
                                permits.splice(start.., [whole]);
                                break;
                            }
                            permits.push(one);
                        }
                    });
                }
                Some(_) => {}
            }
        }
        permits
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
        lines.extend(self.when.iter().map(|when| format!("    only if {}", one_line(when))));
        if self.wildcards.iter().any(|wildcard| wildcard == "path") {
            lines.push("    WILDCARD: the handler chooses each * in the path".into());
        }
        lines.extend(self.fields.iter().map(|field| {
            let binding = match &field.binding {
                Binding::Value { value } => value.to_string(),
                Binding::Any => "WILDCARD: whatever the handler chooses".into(),
                Binding::Expression { expression } => one_line(expression),
            };
            format!("    {} = {binding}", field.label())
        }));
        lines
    }

    fn new(rule: &Rule, upstream: &Upstream, vars: Option<&Vars>) -> Self {
        let mut fields = Vec::new();
        let body = rule.body.as_ref().map(|(kind, shape)| (kind.key(), shape));
        for (part, shape) in [("query", &rule.query)].into_iter().chain(body).chain([("headers", &rule.headers)]) {
            list_fields(part, String::new(), shape, vars, &mut fields);
        }
        let open = fields.iter().filter(|field| field.binding == Binding::Any).map(PermittedField::label);
        Self {
            name: rule.name.clone(),
            upstream: rule.upstream.clone(),
            method: rule.method.clone(),
            url: format!("{}{}", upstream.base_url(), rule.path.describe(vars)),
            writes: rule.writes,
            max_calls: rule.max_calls,
            group: rule.group.clone(),
            when: rule.when.as_ref().map(|when| when.source().into()),
            for_each: rule.for_each.as_ref().map(|list| list.source().into()),
            wildcards: rule.path.has_wildcard().then(|| "path".into()).into_iter().chain(open).collect(),
            fields,
        }
    }
}

fn list_fields(part: &str, name: String, shape: &Shape, vars: Option<&Vars>, fields: &mut Vec<PermittedField>) {
    let is_json = part == BodyKind::Json.key();
    let binding = match shape {
        Shape::Map(inner) if !(inner.is_empty() && is_json) => {
            return inner.iter().for_each(|(key, shape)| {
                let name = match (name.is_empty(), is_json) {
                    (true, _) => key.clone(),
                    (false, true) => format!("{name}.{key}"),
                    (false, false) => format!("{name}[{key}]"),
                };
                list_fields(part, name, shape, vars, fields);
            });
        }
        Shape::List(items) if !items.is_empty() => {
            let item_name = |at| if is_json { format!("{name}[{at}]") } else { name.clone() };
            return (0..)
                .zip(items)
                .for_each(|(at, item): (usize, _)| list_fields(part, item_name(at), item, vars, fields));
        }
        Shape::Map(_) => Binding::Value { value: serde_json::json!({}) },
        Shape::List(_) => Binding::Value { value: serde_json::json!([]) },
        Shape::Any => Binding::Any,
        Shape::Literal(value) => Binding::Value { value: value.clone() },
        Shape::Template(template) => match vars.filter(|_| !template.mentions("responses")).map(|it| template.fill(it))
        {
            Some(Ok(Some(value))) => Binding::Value { value },
            Some(Ok(None)) => return,
            _ => Binding::Expression { expression: template.to_string() },
        },
    };
    fields.push(PermittedField { part: part.into(), name, binding });
}
