//! What clients send, and how it is read.

use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::pause::PauseScope;
use actiond_core::proposal::{Evidence, State};
use actiond_core::standing::StandingWish;
use actiond_core::text::{excerpt, explain_serde};
use actiond_core::units::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Code, Refusal};

mod plans;

pub use self::plans::{ApprovePlan, DenyPlan, PLAN_DEPTH, ProposePlan, ProposeStep};

const LONGEST_LABEL: usize = 255;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Propose {
    pub action: String,
    /// An object that fits the action's schema.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub params: Value,
    /// If given, it must be the target that the parameters lead to.
    pub target: Option<String>,
    /// Why, for the approver.
    pub reason: Option<String>,
    /// The text that led to this, for the approver.
    pub evidence: Option<Vec<Evidence>>,
    /// Groups the proposals of one conversation or job.
    pub session: Option<String>,
    /// The same key always returns the same proposal.
    pub idempotency_key: Option<String>,
    /// With a key, also returns an open proposal with the same intent, as a request with no key does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub match_intent: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The hash of the intent that the person saw.
    pub intent_hash: Digest,
    /// The hash of the facts that the person saw. It is needed once they have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_hash: Option<Digest>,
    pub note: Option<String>,
    /// Replaces all the parameters. Earlier approvals are discarded, and policy judges afresh.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub params: Option<Value>,
    /// Also approves later proposals like this one, where its rule offers that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<StandingWish>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    /// In place of all the parameters.
    #[schemars(with = "Map<String, Value>")]
    pub params: Value,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deny {
    /// The hash of the intent that the person saw. If given, a proposal that has been edited since is not denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent_hash: Option<Digest>,
    /// The same, for the facts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_hash: Option<Digest>,
    /// Reaches the agent.
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    /// `succeeded` or `failed`.
    pub state: State,
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pausing {
    pub scope: PauseScope,
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resuming {
    pub scope: PauseScope,
    /// The `at` of the pause that the person saw. If given, a newer pause is not lifted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MarkIncident {
    /// What went wrong.
    pub note: String,
}

impl Propose {
    /// Those that a model can give.
    pub const KEYS: [&str; 7] = ["action", "params", "target", "reason", "evidence", "session", "idempotency_key"];

    pub fn read(mut body: Value, nesting: usize) -> Result<Self, Refusal> {
        // Clients of other gates send these. Identity and state are the gate's to say.
        let mut has_other_keys = false;
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|key, _| key != "state" && key != "agent_id");
            has_other_keys = fields.keys().any(|key| !Self::KEYS.contains(&key.as_str()) && key != "match_intent");
        }
        let advice = if has_other_keys { "; an action's own parameters go in `params`" } else { "" };
        let mut request: Self = typed(body).map_err(|why| Refusal::new(why.code, format!("{why}{advice}")))?;
        unwrap_params(&mut request.params, nesting)?;
        if request.params.is_null() {
            request.params = Map::new().into();
        }
        check_label("action", Some(&request.action))?;
        check_label("session", request.session.as_deref())?;
        check_label("idempotency_key", request.idempotency_key.as_deref())?;
        Ok(request)
    }
}

/// Some model clients send the whole object as one string.
pub fn unwrap_params(params: &mut Value, nesting: usize) -> Result<(), Refusal> {
    if let Some(text) = params.as_str().filter(|text| text.trim_start().starts_with('{')) {
        *params = parse(text.as_bytes(), nesting - 1)?;
    }
    Ok(())
}

/// As [`parse`], and with the parameters unwrapped, so that their values can be counted.
pub fn parse_proposal(body: &[u8], nesting: usize) -> Result<Value, Refusal> {
    let mut body = parse(body, nesting)?;
    unwrap_all_params(&mut body, nesting)?;
    Ok(body)
}

/// In a proposal, or in each step of a plan.
pub fn unwrap_all_params(body: &mut Value, nesting: usize) -> Result<(), Refusal> {
    let unwrap = |holder: &mut Value| holder.get_mut("params").map_or(Ok(()), |params| unwrap_params(params, nesting));
    unwrap(body)?;
    body.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten().try_for_each(unwrap)
}

pub fn check_label(field: &str, label: Option<&str>) -> Result<(), Refusal> {
    if label.is_some_and(|text| !(1..=LONGEST_LABEL).contains(&text.len()) || text.contains(char::is_control)) {
        return Err(Refusal::new(
            Code::InvalidRequest,
            format!("`{field}` must be 1 to {LONGEST_LABEL} bytes on one line"),
        ));
    }
    Ok(())
}

/// An empty body is an empty object.
pub fn parse(body: &[u8], nesting: usize) -> Result<Value, Refusal> {
    if body.trim_ascii().is_empty() {
        return Ok(Map::new().into());
    }
    json::parse(body, nesting).map_err(|why| Refusal::new(Code::InvalidJson, why.to_string()))
}

pub fn typed<T: DeserializeOwned>(body: Value) -> Result<T, Refusal> {
    if !body.is_object() {
        let detail = format!("the body must be a JSON object, not {}", json::kind(&body));
        return Err(Refusal::new(Code::InvalidRequest, detail));
    }
    serde_path_to_error::deserialize(body).map_err(|error| {
        let why = explain_serde(&error.inner().to_string());
        match error.path().iter().len() {
            0 => Refusal::new(Code::InvalidRequest, why),
            _ => Refusal::new(Code::InvalidRequest, format!("`{}`: {why}", excerpt(&error.path().to_string(), 100))),
        }
    })
}
