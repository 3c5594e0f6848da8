//! Turns a plan that an agent sent into steps that are valid and have yet to be decided.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::authority::Rules;
use crate::canary;
use crate::canary::Flag;
use crate::digest::Digest;
use crate::evidence::Evidence;
use crate::keys::SigningKey;
use crate::lifecycle::{Submission, draft};
use crate::masking::Masking;
use crate::people::Caller;
use crate::plan::{OnFailure, Plan, StepOfPlan};
use crate::proposal::Proposal;
use crate::refusal::Refused;
use crate::sensitive::SensitiveValues;
use crate::units::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct PlanSubmission {
    pub title: String,
    /// Each has only an action, parameters and perhaps a target.
    pub steps: Vec<Submission>,
    pub on_failure: OnFailure,
    pub reason: Option<String>,
    pub evidence: Vec<Evidence>,
    pub session: Option<String>,
    pub idempotency_key: Option<String>,
    pub match_intent: bool,
}

pub fn draft_plan(
    caller: &Caller,
    submission: PlanSubmission,
    rules: Rules,
    key: &SigningKey,
    new_id: &mut dyn FnMut() -> String,
) -> Result<(Plan, Vec<Proposal>), Refused> {
    let PlanSubmission {
        mut title,
        steps,
        on_failure,
        mut reason,
        mut evidence,
        session,
        idempotency_key,
        match_intent,
    } = submission;
    let id = new_id();
    let draft_step = |(position, step): (usize, Submission)| {
        let step = Submission { session: session.clone(), ..step };
        draft(new_id(), caller, step, rules, key).map_err(|refused| refused.at_step(position))
    };
    let mut steps = steps.into_iter().enumerate().map(draft_step).collect::<Result<Vec<_>, _>>()?;

    let sensitive: Vec<_> = steps.iter().filter_map(|step| step.sensitive_values(key)).collect();
    let masking = Masking::of(sensitive.iter().flat_map(SensitiveValues::values));
    let quotes = evidence.iter_mut().flat_map(|it| [&mut it.source, &mut it.text]);
    quotes.chain(&mut reason).chain([&mut title]).for_each(|words| *words = masking.text(words));

    let mut flags = canary::flags(reason.as_deref(), &evidence, &Value::Null, &Map::new());
    let in_title: BTreeSet<_> = canary::scan(&title).into_iter().map(|hit| hit.kind).collect();
    flags.extend(in_title.into_iter().map(|kind| Flag { kind: kind.into(), field: "title".into() }));
    let count = steps.len();
    for (position, step) in steps.iter_mut().enumerate() {
        let plan = StepOfPlan {
            id: id.clone(),
            position,
            count,
            title: title.clone(),
            flags: flags.clone(),
            ..StepOfPlan::default()
        };
        step.plan = Some(plan.into());
        step.scan_for_injection();
    }
    // They can be large, so only one step holds them.
    if let Some(first) = steps.first_mut() {
        first.origin.reason = reason;
        first.origin.evidence = evidence;
    }

    let intents: Vec<_> = steps.iter().map(|step| step.intent_hash).collect();
    let request_hash = Digest::of_json(&("actiond.plan-request.1", on_failure, intents));
    let plan = Plan {
        salt: Digest::of_json(&("actiond.plan-salt.1", key.sealing_keys()[0], &id)),
        id,
        agent: caller.agent.clone(),
        user: caller.user.clone(),
        on_failure,
        steps: steps.iter().map(|step| step.id.clone()).collect(),
        idempotency_key,
        match_intent,
        request_hash,
        created_at: Timestamp::default(),
        round: 0,
        hash: request_hash,
        demands: Vec::new(),
        is_released: false,
        is_cancelled: false,
        ended_as: None,
    };
    Ok((plan, steps))
}
