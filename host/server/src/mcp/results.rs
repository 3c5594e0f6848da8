//! Tool results. Some clients show a model only the text and some only the structured content, so each says it all.

use actiond_core::proposal::State;
use actiond_core::text::excerpt;
use actiond_gate::Refusal;
use actiond_gate::views::{PlanView, ProposalView};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::tools::CHECK;
use crate::problem::Problem;

/// A result is sent twice, and common clients drop an answer of over 25,000 tokens.
const LARGEST_RESULT: usize = 24_000;
const RESULT_PART: usize = 16_000;
/// For each other value that an agent or an upstream can make large.
const LARGEST_VALUE: usize = 2000;

/// What helps a model to correct its call.
pub(super) struct Help {
    pub text: String,
    pub actions: Vec<Value>,
}

/// `offset` asks for the part of the result's JSON that starts at that byte.
pub(super) fn proposal(view: &ProposalView, offset: Option<usize>, help: Option<Help>) -> CallToolResult {
    let id = &view.proposal_id;
    let mut data = json!(view);
    let mut next = (!view.state.has_ended()).then(|| format!("Call {CHECK} with proposal_id {id} to follow it."));
    let result = view.result.as_ref().map(Value::to_string).filter(|it| it.len() > LARGEST_RESULT || offset.is_some());
    if let Some(result) = &result {
        let start = result.floor_char_boundary(offset.unwrap_or(0));
        let end = result.floor_char_boundary(start + RESULT_PART);
        let next_offset = (end < result.len()).then_some(end);
        data["result"] = Value::Null;
        data["result_part"] =
            json!({ "text": &result[start..end], "offset": start, "next_offset": next_offset, "total": result.len() });
        next = next_offset.map(|end| {
            format!(
                "The result is too long for one answer, so `result_part.text` holds a part of its JSON. To read on, \
                call {CHECK} with proposal_id {id} and result_offset {end}."
            )
        });
    }
    shorten_large_values(&mut data);
    let failed = view.state.has_ended() && view.state != State::Succeeded;
    let text = data["message"].as_str().unwrap_or_default().to_owned();
    build(text, next.map(|text| Help { text, actions: Vec::new() }).or(help), data, failed)
}

/// The steps share the room of one result. Any step can be read in full by its own id.
pub(super) fn plan(view: &PlanView, help: Option<Help>) -> CallToolResult {
    let head = &view.head;
    let share = LARGEST_RESULT / view.steps.len().max(1) / 3;
    let step = |step: &ProposalView| {
        let (proposal_id, action) = (&step.proposal_id, excerpt(&step.intent.action, share));
        let mut brief = json!({ "proposal_id": proposal_id, "action": action, "state": step.state, "message": excerpt(&step.message, share) });
        match &step.result {
            Some(result) if result.to_string().len() > share => brief["shortened"] = json!(["result"]),
            result => brief["result"] = json!(result),
        }
        brief
    };
    let steps: Vec<_> = view.steps.iter().map(step).collect();
    let next = if !head.state.has_ended() {
        Some(format!("Call {CHECK} with proposal_id {} to follow the plan.", head.plan_id))
    } else {
        steps
            .iter()
            .any(|step| step.get("shortened").is_some())
            .then(|| format!("Call {CHECK} with a step's proposal_id for its result."))
    };
    let text = excerpt(&head.message, LARGEST_VALUE).into_owned();
    let mut data = json!(head);
    data["message"] = text.as_str().into();
    data["steps"] = steps.into();
    build(
        text,
        next.map(|text| Help { text, actions: Vec::new() }).or(help),
        data,
        head.state.has_ended() && head.state != State::Succeeded,
    )
}

/// An answer that fits is left as it is.
fn shorten_large_values(data: &mut Value) {
    if data.to_string().len() <= LARGEST_RESULT + 2 * LARGEST_VALUE {
        return;
    }
    let mut shortened = Vec::new();
    for (key, value) in data.as_object_mut().into_iter().flatten() {
        if key.starts_with("result") || value.to_string().len() <= LARGEST_VALUE {
            continue;
        }
        *value = value.as_str().map_or(Value::Null, |text| excerpt(text, LARGEST_VALUE / 2).into());
        shortened.push(key.clone());
    }
    if !shortened.is_empty() {
        data["shortened"] = shortened.into();
    }
}

pub(super) fn refusal(refusal: Refusal, help: Option<Help>) -> CallToolResult {
    // After a fault the proposal may have been stored, and the detail says whether that is so.
    let opening = if refusal.is_fault() { "This call met a fault" } else { "This call was refused, and did nothing" };
    build(format!("{opening}: {}", refusal.detail), help, json!(Problem::from(refusal)), true)
}

pub(super) fn actions(help: Help) -> CallToolResult {
    build(String::new(), Some(help), json!({ "actions": [] }), false)
}

fn build(mut text: String, help: Option<Help>, mut data: Value, is_error: bool) -> CallToolResult {
    if let Some(help) = help {
        text = format!("{text}\n{}", help.text).trim_start().into();
        data["help"] = help.text.into();
        if !help.actions.is_empty() {
            data["actions"] = help.actions.into();
        }
    }
    // This adds the data as text too.
    let mut result = if is_error { CallToolResult::structured_error(data) } else { CallToolResult::structured(data) };
    result.content.insert(0, ContentBlock::text(text));
    result
}
