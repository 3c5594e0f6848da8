//! What clients send about plans.

use actiond_core::digest::Digest;
use actiond_core::lifecycle::{PlanSubmission, Submission};
use actiond_core::plan::MOST_STEPS;
use actiond_core::plan::OnFailure;
use actiond_core::proposal::Evidence;
use actiond_core::weight::Weight;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{check_label, typed, unwrap_all_params};
use crate::{Code, Refusal};

/// A step's parameters lie this much deeper in a body than a proposal's do.
pub const PLAN_DEPTH: usize = 2;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposePlan {
    /// What the steps are for, on one line of at most 255 bytes.
    pub title: String,
    /// From 1 to 50, in the order in which they are to run.
    pub steps: Vec<ProposeStep>,
    pub on_failure: Option<OnFailure>,
    /// Why, for the approver.
    pub reason: Option<String>,
    /// The text that led to this, for the approver.
    pub evidence: Option<Vec<Evidence>>,
    /// Groups the proposals of one conversation or job.
    pub session: Option<String>,
    /// The same key always returns the same plan.
    pub idempotency_key: Option<String>,
    /// With a key, also returns an open plan with the same intent, as a request with no key does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub match_intent: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `action` and `params`")]
pub struct ProposeStep {
    pub action: String,
    /// An object that fits the action's schema.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub params: Value,
    /// If given, it must be the target that the parameters lead to.
    pub target: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovePlan {
    /// The hash of the plan that the person saw.
    pub plan_hash: Digest,
    pub note: Option<String>,
    /// The ids of steps to leave out for good. Earlier approvals then stop counting.
    pub skip: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DenyPlan {
    /// If given, a plan that has changed since is not denied.
    pub plan_hash: Option<Digest>,
    /// Reaches the agent.
    pub note: Option<String>,
}

impl ProposePlan {
    pub const KEYS: [&str; 7] = ["title", "steps", "on_failure", "reason", "evidence", "session", "idempotency_key"];

    pub fn read(mut body: Value, nesting: usize) -> Result<Self, Refusal> {
        unwrap_all_params(&mut body, nesting)?;
        let mut request: Self = typed(body)?;
        if !(1..=MOST_STEPS).contains(&request.steps.len()) {
            let detail = format!("a plan has 1 to {MOST_STEPS} `steps`, and this has {}", request.steps.len());
            return Err(Refusal::new(Code::InvalidRequest, detail));
        }
        for (at, step) in request.steps.iter_mut().enumerate() {
            check_label(&format!("steps[{at}].action"), Some(&step.action))?;
            if step.params.is_null() {
                step.params = Map::new().into();
            }
        }
        check_label("title", Some(request.title.trim()))?;
        check_label("title", Some(&request.title))?;
        check_label("session", request.session.as_deref())?;
        check_label("idempotency_key", request.idempotency_key.as_deref())?;
        Ok(request)
    }

    pub(crate) fn weight(&self) -> Weight {
        let evidence = self.evidence.iter().flatten().flat_map(|it| [&it.source, &it.text]);
        let texts = evidence.chain(&self.reason).chain(self.steps.iter().flat_map(|step| &step.target));
        let weights = self
            .steps
            .iter()
            .map(|step| Weight::of(&step.params))
            .chain(texts.map(|text| Weight::of_bytes(text.len())));
        weights.fold(Weight::of_bytes(0), |sum, weight| sum + weight)
    }
}

impl From<ProposePlan> for PlanSubmission {
    fn from(request: ProposePlan) -> Self {
        let ProposePlan { title, steps, on_failure, reason, evidence, session, idempotency_key, match_intent } =
            request;
        let step =
            |ProposeStep { action, params, target }| Submission { action, params, target, ..Submission::default() };
        Self {
            title,
            steps: steps.into_iter().map(step).collect(),
            on_failure: on_failure.unwrap_or_default(),
            reason,
            evidence: evidence.unwrap_or_default(),
            session,
            idempotency_key,
            match_intent,
        }
    }
}
