//! The tools that an agent is offered.

use std::collections::HashMap;
use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_config::settings::ToolStyle;
use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::Effect;
use actiond_core::text::excerpt;
use actiond_gate::Caller;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::catalog::{self, LONGEST_DESCRIPTION};
use super::plain_schema::plain;

pub(super) const PROPOSE: &str = "propose_action";
pub(super) const CHECK: &str = "check_proposal";
pub(super) const FIND: &str = "find_actions";
/// The longest name that model providers take.
const LONGEST_NAME: usize = 64;

const PROPOSING: &str = "This only proposes: policy runs it, blocks it, or holds it for a person. If the state \
    is `pending`, nothing has happened yet; say so, and follow it with check_proposal rather than proposing again.";

pub(super) fn list(caller: &Caller, snapshot: &Snapshot) -> Vec<Tool> {
    let is_generic = snapshot.settings.mcp.tools == ToolStyle::Generic;
    let whole = catalog::whole(caller, snapshot);
    let mut tools = match snapshot.settings.mcp.tools {
        ToolStyle::Generic => vec![generic(&whole.clone().unwrap_or_else(|| {
            format!(
                "{}\nCall {FIND} for an action's name and the schema of its params.",
                catalog::outline(caller, snapshot)
            )
        }))],
        ToolStyle::Typed => named(caller, snapshot).into_iter().map(|(name, action)| typed(name, action)).collect(),
    };
    let schema = json!({
        "proposal_id": { "type": "string", "description": "A proposal's id, or a plan's." },
        "wait_seconds": { "type": "number", "description": "How long to wait for it to end: 0 to 25. The default is 25." },
        "result_offset": { "type": "integer", "description": "To read on in a long result: its `next_offset`." },
    });
    let description = "Get a proposal's state, waiting a little for it to end. A person may take minutes or hours; \
        it is fine to stop and check later.";
    tools.push(tool(CHECK.into(), description.into(), schema, &["proposal_id"], Effect::Read));
    tools.extend((is_generic && whole.is_none()).then(finder));
    tools
}

fn finder() -> Tool {
    let schema = json!({
        "query": { "type": "string", "description": "A few words on what to do, such as `close an issue`." },
        "action": { "type": "string", "description": "In place of `query`: an action's name, for its whole schema." },
    });
    let description =
        format!("Find the actions that {PROPOSE} takes, each with the schema of its params. It does nothing else.");
    tool(FIND.into(), description, schema, &[], Effect::Read)
}

/// Each action with its tool's name, which holds only letters, digits, `_` and `-`.
pub(super) fn named<'a>(caller: &Caller, snapshot: &'a Snapshot) -> Vec<(String, &'a Arc<Action>)> {
    let spell = |action: &str| action.replace('.', "_");
    let mut counts: HashMap<String, usize> = HashMap::new();
    for action in snapshot.catalog.actions.keys() {
        *counts.entry(spell(action)).or_default() += 1;
    }
    let name = |action: &Action| {
        let name = spell(action.name());
        if counts[&name] > 1 || name.len() > LONGEST_NAME || name == CHECK {
            format!("{name:.55}_{:.8}", Digest::of(action.name()).to_string())
        } else {
            name
        }
    };
    snapshot.actions_for(caller).map(|action| (name(action), action)).collect()
}

fn generic(actions: &str) -> Tool {
    let mut schema = proposing(
        json!({ "type": "object", "additionalProperties": true, "description": "Must fit the action's schema." }),
    );
    // There is no `enum`, because a client that has cached this must still be able to name an action added since.
    schema["action"] =
        json!({ "type": "string", "description": "An action's name. An empty one lists the current actions." });
    schema["steps"] = json!({
        "type": "array",
        "description": "In place of `action` and `params`: up to 50 actions that are decided together and run in order.",
        "items": {
            "type": "object",
            "properties": { "action": { "type": "string" }, "params": { "type": "object", "additionalProperties": true } },
            "required": ["action", "params"],
        },
    });
    schema["title"] =
        json!({ "type": "string", "description": "Needed with `steps`: what they are for, in a few words." });
    schema["on_failure"] =
        json!({ "type": "string", "enum": ["stop", "continue"], "description": "With `steps`. The default is stop." });
    let description = format!("Propose an action, or a plan of several. {PROPOSING}\n\nActions:\n{actions}");
    tool(PROPOSE.into(), description, schema, &[], Effect::Irreversible)
}

fn typed(name: String, action: &Action) -> Tool {
    let manifest = &action.manifest;
    let description =
        format!("{}\n\n{PROPOSING}", excerpt(&manifest.description, LONGEST_DESCRIPTION - PROPOSING.len() - 3));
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
