//! A configuration as it goes on record: named parts, such as `rule.small-refunds`, and their digest.

use std::collections::BTreeMap;

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::source::{Fault, Source};
use serde_json::{Value, json};
use url::{Position, Url};

/// Settings whose entries are each a part.
const TABLES_BY_NAME: [&str; 5] = ["agents", "approvers", "executors", "secrets", "upstreams"];
const ACTION: &str = "action.";

#[derive(Clone, Debug, Default)]
pub struct Configuration {
    parts: BTreeMap<String, Value>,
}

impl Configuration {
    pub fn parts(&self) -> &BTreeMap<String, Value> {
        &self.parts
    }

    pub fn digest(&self) -> Digest {
        Digest::of_json(&("actiond.configuration.1", &self.parts))
    }

    /// Adds the settings, or a policy file.
    pub(crate) fn add_file(&mut self, source: &Source) -> Result<(), Fault> {
        let Value::Object(tables) = source.parse()? else { return Ok(()) };
        for (table, mut value) in tables {
            json::quote_wide_integers(&mut value);
            conceal(&mut value, matches!(table.as_str(), "notify" | "advisor"));
            match value {
                Value::Array(entries) => {
                    for entry in entries {
                        self.add(format!("{table}.{}", entry["name"].as_str().unwrap_or_default()), entry);
                    }
                }
                Value::Object(entries) if TABLES_BY_NAME.contains(&table.as_str()) => {
                    for (name, entry) in entries {
                        self.add(format!("{table}.{name}"), entry);
                    }
                }
                value => self.add(table, value),
            }
        }
        Ok(())
    }

    /// The same, with these actions in place of any that it had.
    pub(crate) fn with_actions<'a>(&self, actions: impl Iterator<Item = &'a Action>) -> Self {
        let mut parts = self.parts.clone();
        parts.retain(|name, _| !name.starts_with(ACTION));
        for action in actions {
            let description = Digest::of(&action.manifest.description);
            let part =
                json!({ "digest": action.digest, "effect": action.manifest.effect, "description_sha256": description });
            parts.insert(format!("{ACTION}{}", action.name()), part);
        }
        Self { parts }
    }

    /// Several policy files may each have a `[breaker]`.
    fn add(&mut self, name: String, value: Value) {
        let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}#{number}")));
        let name = names.find(|name| !self.parts.contains_key(name)).unwrap_or(name.clone());
        self.parts.insert(name, value);
    }
}

/// The record is exported, so it gets only enough of a token's hash or a secret address to show a change.
fn conceal(value: &mut Value, paths_are_secret: bool) {
    match value {
        Value::Object(fields) => {
            if let Some(Value::String(hash)) = fields.remove("token_sha256") {
                fields.insert("token".into(), fingerprint(&hash).into());
            }
            for (key, field) in fields {
                match field.as_str().and_then(|text| Url::parse(text).ok()) {
                    // Some services take the key itself as the user's name.
                    _ if key == "username" => *field = fingerprint(&field.to_string()).into(),
                    Some(url) if url.has_host() && key != "reason" => {
                        *field = concealed_url(url, paths_are_secret).into()
                    }
                    _ => conceal(field, paths_are_secret),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| conceal(item, paths_are_secret)),
        _ => {}
    }
}

fn concealed_url(mut url: Url, path_is_secret: bool) -> String {
    _ = url.set_password(None);
    _ = url.set_username("");
    let cut = if path_is_secret { Position::BeforePath } else { Position::AfterPath };
    match &url[cut..] {
        "" | "/" => url.to_string(),
        secret => format!("{}/… ({})", url[..cut].trim_end_matches('/'), fingerprint(secret)),
    }
}

fn fingerprint(text: &str) -> String {
    Digest::of(text).to_string().chars().take(8).collect()
}
