//! What a model is told of the actions. Each answer stays small, however many there are.

use std::collections::BTreeMap;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_core::text::excerpt;
use actiond_gate::Caller;
use serde_json::{Value, json};

use super::plain_schema::plain;

/// Clients cut a tool's description at 2,048 characters.
pub(super) const LONGEST_DESCRIPTION: usize = 2000;
/// What is left of that for the actions.
const ROOM_FOR_ACTIONS: usize = 1700;
/// An action that is asked for by name may take this much, and one of several matches a tenth of it.
pub(super) const ROOM_FOR_SCHEMA: usize = 24_000;

/// The actions with their schemas, if they fit in a tool's description.
pub(super) fn whole(caller: &Caller, snapshot: &Snapshot) -> Option<String> {
    let lines = snapshot.actions_for(caller).map(|action| {
        let manifest = &action.manifest;
        let effect = manifest.effect.as_str();
        format!("- {} ({effect}): {}\n  params: {}", manifest.action, manifest.description, manifest.params.as_json())
    });
    within(lines, ROOM_FOR_ACTIONS).map(|text| if text.is_empty() { "(none)".into() } else { text })
}

/// As much as fits in a tool's description: each action with its first words, or their names, or their families.
pub(super) fn outline(caller: &Caller, snapshot: &Snapshot) -> String {
    let actions = || snapshot.actions_for(caller);
    let described = actions().map(|it| format!("- {}: {}", it.name(), excerpt(&it.manifest.description, 80)));
    let room = ROOM_FOR_ACTIONS - 200;
    within(described, room).or_else(|| within(actions().map(|it| it.name().to_owned()), room)).unwrap_or_else(|| {
        let mut families: BTreeMap<&str, usize> = BTreeMap::new();
        for action in actions() {
            *families.entry(action.name().split('.').next().unwrap_or_default()).or_default() += 1;
        }
        let counts: Vec<_> = families.iter().take(200).map(|(family, count)| format!("{family}: {count}")).collect();
        format!(
            "There are {}, by the start of their names: {}",
            actions().count(),
            excerpt(&counts.join(", "), room - 100)
        )
    })
}

/// It stops reading the lines as soon as they do not fit.
fn within(lines: impl Iterator<Item = String>, mut room: usize) -> Option<String> {
    let fitting = lines.map(|line| {
        room = room.checked_sub(line.encode_utf16().count() + 1)?;
        Some(line)
    });
    fitting.collect::<Option<Vec<_>>>().map(|lines| lines.join("\n"))
}

/// An action with its schema, or with only the schema's top level if that is over `room` bytes.
pub(super) fn entry(action: &Action, room: usize) -> Value {
    let manifest = &action.manifest;
    let description = excerpt(&manifest.description, LONGEST_DESCRIPTION.min(room / 4));
    let mut entry = json!({ "name": manifest.action, "effect": manifest.effect, "description": description });
    let schema = manifest.params.as_json();
    if schema.to_string().len() <= room {
        entry["schema"] = schema.clone();
        return entry;
    }
    let flat = plain(schema);
    let mut depths = (1..=4).rev().map(|depth| to_depth(&flat, depth));
    let shortened = depths.find(|schema| schema.to_string().len() <= room);
    entry["schema"] = shortened.unwrap_or_else(|| json!({ "type": "object", "required": flat["required"] }));
    entry["schema_note"] = if room < ROOM_FOR_SCHEMA {
        "Shortened. Call find_actions with this `action` for more."
    } else {
        "Shortened: inner fields are left out, but are still checked."
    }
    .into();
    entry
}

/// Only names and types, down to `depth` levels of fields.
fn to_depth(schema: &Value, depth: usize) -> Value {
    let mut short = json!({});
    if let Some(kind) = schema.get("type") {
        short["type"] = kind.clone();
    }
    if let Some(items) = schema.get("items") {
        short["items"] = to_depth(items, depth);
    }
    if let Some(fields) = schema["properties"].as_object().filter(|_| depth > 0) {
        short["properties"] = fields.iter().map(|(name, field)| (name.clone(), to_depth(field, depth - 1))).collect();
        if schema["required"].as_array().is_some_and(|names| !names.is_empty()) {
            short["required"] = schema["required"].clone();
        }
    }
    short
}
