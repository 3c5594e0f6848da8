//! The tools that an agent is offered.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_config::settings::ToolStyle;
use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::Effect;
use actiond_gate::Caller;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::plain_schema::plain;

pub(super) const PROPOSE: &str = "propose_action";
pub(super) const CHECK: &str = "check_proposal";
/// The longest name that model providers take.
const LONGEST_NAME: usize = 64;

const PROPOSING: &str = "This only proposes: policy runs it, blocks it, or holds it for a person. If the state \
    is `pending`, nothing has happened yet; say so, and follow it with check_proposal rather than proposing again.";

pub(super) fn list(caller: &Caller, snapshot: &Snapshot) -> Vec<Tool> {
    let mut tools = match snapshot.settings.mcp.tools {
        ToolStyle::Generic => vec![generic(caller, snapshot)],
        ToolStyle::Typed => named(caller, snapshot).into_iter().map(|(name, action)| typed(name, action)).collect(),
    };
    let schema = json!({
        "proposal_id": { "type": "string" },
        "wait_seconds": { "type": "number", "description": "How long to wait for it to end: 0 to 25. The default is 25." },
    });
    let description = "Get a proposal's state, waiting a little for it to end. A person may take minutes or hours; \
        it is fine to stop and check later.";
    tools.push(tool(CHECK.into(), description.into(), schema, &["proposal_id"], Effect::Read));
    tools
}

/// Each action with its tool's name, which holds only letters, digits, `_` and `-`.
pub(super) fn named<'a>(caller: &Caller, snapshot: &'a Snapshot) -> Vec<(String, &'a Arc<Action>)> {
    let spell = |action: &str| action.replace('.', "_");
    let name = |action: &Action| {
        let name = spell(action.name());
        let shared = snapshot.catalog.actions.keys().filter(|other| spell(other) == name).count() > 1;
        if shared || name.len() > LONGEST_NAME || name == CHECK {
            format!("{name:.55}_{:.8}", Digest::of(action.name()).to_string())
        } else {
            name
        }
    };
    snapshot.actions_for(caller).map(|action| (name(action), action)).collect()
}

/// The actions and their schemas, for a model to read.
pub(super) fn catalog<'a>(actions: impl IntoIterator<Item = &'a Arc<Action>>) -> String {
    let describe = |action: &Arc<Action>| {
        let manifest = &action.manifest;
        let name = &manifest.action;
        let effect = manifest.effect.as_str();
        let schema = manifest.params.as_json();
        format!("- {name} ({effect}): {}\n  params: {schema}", manifest.description)
    };
    let lines: Vec<_> = actions.into_iter().map(describe).collect();
    if lines.is_empty() { "(none)".into() } else { lines.join("\n") }
}

fn generic(caller: &Caller, snapshot: &Snapshot) -> Tool {
    let mut schema = proposing(
        json!({ "type": "object", "additionalProperties": true, "description": "Must fit the action's schema." }),
    );
    // There is no `enum`, because a client that has cached this must still be able to name an action added since.
    schema["action"] =
        json!({ "type": "string", "description": "An action's name. An empty one lists the current actions." });
    let description = format!("Propose an action. {PROPOSING}\n\nActions:\n{}", catalog(snapshot.actions_for(caller)));
    tool(PROPOSE.into(), description, schema, &["action"], Effect::Irreversible)
}

fn typed(name: String, action: &Action) -> Tool {
    let manifest = &action.manifest;
    let description = format!("{}\n\n{PROPOSING}", manifest.description);
    tool(name, description, proposing(plain(manifest.params.as_json())), &["params"], manifest.effect)
}

fn proposing(params: Value) -> Value {
    let text = |description| json!({ "type": "string", "description": description });
    json!({
        "params": params,
        "reason": text("Why, for the person who may have to approve it."),
        "evidence": {
            "type": "array",
            "description": "The text that led to this, quoted exactly.",
            "items": {
                "type": "object",
                "properties": { "source": text("Such as a ticket's id."), "text": { "type": "string" } },
                "required": ["source", "text"],
            },
        },
        "idempotency_key": text("Names this one act, such as `refund-ticket-12`. With the same key it never runs twice."),
        "session": text("Names this conversation or job."),
    })
}

fn tool(name: String, description: String, properties: Value, required: &[&str], effect: Effect) -> Tool {
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    let schema: serde_json::Map<_, _> = schema.into_iter().map(|(key, value)| (key.into(), value)).collect();
    let hints = ToolAnnotations::new().read_only(effect == Effect::Read).destructive(effect == Effect::Irreversible);
    Tool::new(name, description, schema).with_annotations(hints)
}
