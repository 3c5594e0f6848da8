//! An MCP server's tools as actions.

use actiond_core::glob;
use actiond_core::manifest::Effect;
use actiond_core::text::{excerpt, is_hidden, suggestion};
use serde_json::{Value, json};

use super::documents::Documents;
use super::draft::{Builder, Draft, Entry, Fixed};
use super::error::{ImportError, Skip};
use super::names::{action_names, brief, in_words, sentence, template};
use super::secrets::Secrecy;
use super::shape::Shape;

const LONGEST_DESCRIPTION: usize = 1000;

pub struct Tools {
    upstream: String,
    tools: Vec<Value>,
    pub entries: Vec<Entry>,
}

impl Tools {
    /// `tools` is the server's own list. Only a tool that `reads` matches is a read, whatever its annotations claim.
    pub fn new(upstream: &str, mut tools: Vec<Value>, reads: &[String]) -> Result<Self, ImportError> {
        let name_of = |tool: &Value| tool["name"].as_str().unwrap_or_default().to_owned();
        tools.retain(|tool| !name_of(tool).is_empty());
        tools.sort_by_key(name_of);
        tools.dedup_by_key(|tool| name_of(tool));
        let ids: Vec<_> = tools.iter().map(name_of).collect();
        let actions = action_names(upstream, &ids.iter().map(|id| (id.as_str(), id.clone())).collect::<Vec<_>>());
        let mut entries: Vec<_> = ids.into_iter().zip(actions).zip(&tools).map(entry).collect();
        for pattern in reads {
            let mut matched = entries.iter_mut().filter(|entry| entry.matches(pattern)).peekable();
            if matched.peek().is_none() {
                let hint = suggestion(pattern, entries.iter().map(|entry| entry.id.as_str()));
                return Err(ImportError::NoMatch { flag: "read", pattern: pattern.clone(), hint });
            }
            matched.for_each(|entry| entry.effect = Effect::Read);
        }
        Ok(Self { upstream: upstream.into(), tools, entries })
    }

    pub fn draft(&self, index: usize, fixed: &Fixed) -> Result<Draft, Skip> {
        let entry = &self.entries[index];
        let tool = &self.tools[index];
        if entry.id.len() > 128 || entry.id.contains(is_hidden) {
            return Err(Skip::Path("the tool's name is too long, or holds control characters"));
        }
        let description = brief(tool["description"].as_str().unwrap_or(&entry.summary), LONGEST_DESCRIPTION);
        let mut builder = Builder::new(entry, description, fixed, Secrecy::default());
        builder.keys["egress"] = json!({ "upstream": self.upstream, "tool": entry.id });
        if entry.effect == Effect::Read {
            builder.keys["egress"]["reads"] = true.into();
        }
        let output = Documents::of_value(tool["outputSchema"].clone());
        builder.drop_secrets_of(&Secrecy::default().in_answer(&Shape::or_anything(&[output.root()])));

        let input = Documents::of_value(tool["inputSchema"].clone());
        let shape = Shape::of(&[input.root()])?;
        let more = add_arguments(&mut builder, &shape)?;
        Ok(builder.finish(more))
    }
}

impl Entry {
    /// By its action's name, with or without the prefix, or by its own id.
    pub(super) fn matches(&self, pattern: &str) -> bool {
        let short = self.action.rsplit('.').next().unwrap_or_default();
        [&self.action, short, &self.id].into_iter().any(|name| glob::matches(pattern, name))
    }
}

fn entry(((id, action), tool): ((String, String), &Value)) -> Entry {
    let title = tool["title"].as_str().or(tool["annotations"]["title"].as_str()).map(sentence);
    Entry {
        request: format!("tool {}", excerpt(&id, 128)),
        summary: title.filter(|title| !title.is_empty()).unwrap_or_else(|| in_words(&id)),
        effect: Effect::Irreversible,
        caution: None,
        action,
        id,
    }
}

/// Gives further keywords for the schema of the parameters.
fn add_arguments(builder: &mut Builder, shape: &Shape) -> Result<Value, Skip> {
    let others = shape.get("additionalProperties");
    if !shape.unions().is_empty() || others.is_object() && shape.fields().is_empty() {
        if builder.fixes_a_field_of(shape) {
            return Err(Skip::Body("--set cannot fix an argument of a union"));
        }
        let reading = builder.add("arguments", shape, true)?;
        builder.keys["egress"]["arguments"] = template(&reading.expression).into();
        return Ok(json!({}));
    }
    let required = shape.required();
    for (name, nodes) in shape.fields() {
        let field = Shape::of(&nodes)?;
        let is_required = required.contains(name);
        let reading = builder.add(name, &field, is_required)?;
        builder.keys["egress"]["arguments"][name] = template(&reading.expression).into();
        let names_the_target = ["path", "url", "uri", "id", "name"].contains(&name) && field.get("type") == "string";
        if names_the_target && is_required && !reading.is_sensitive && builder.keys.get("target").is_none() {
            builder.set_target(template(&reading.expression));
        }
    }
    Ok(json!({}))
}
