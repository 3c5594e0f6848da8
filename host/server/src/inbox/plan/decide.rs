//! What the buttons on a plan's page do.

use std::sync::Arc;

use actiond_core::proposal::{Review, ReviewKind, State as PlanState};
use actiond_gate::requests::{ApprovePlan, DenyPlan};
use actiond_gate::{Code, Refusal, WholePlan};
use axum::extract::State;

use super::SKIP;
use super::page::page;
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::{Fields, Submission};
use crate::inbox::proposal::page::RefusedDecision;
use crate::inbox::visitor::Visitor;
use crate::problem::Answer;

pub(in crate::inbox) async fn approve(
    State(server): State<Arc<Server>>,
    Id(id): Id,
    Submission(visitor, fields): Submission,
) -> Answer {
    let skip: Vec<_> = fields.names().filter_map(|name| name.strip_prefix(SKIP)).map(String::from).collect();
    let request = ApprovePlan { plan_hash: fields.parse("plan_hash")?, note: fields.note(), skip: Some(skip.clone()) };
    let outcome = server.gate.approve_plan(visitor.reviewer.clone(), id.clone(), request).await;
    let is_recorded = |whole: &WholePlan| {
        let is_left_out = |id: &String| whole.steps.iter().any(|step| step.id == *id && step.left_out_by().is_some());
        whole.state() != PlanState::Denied
            && skip.iter().all(is_left_out)
            && has_reviewed(whole, &visitor, ReviewKind::Approve, &fields)
    };
    conclude(&server, &visitor, &id, &fields, outcome.err(), is_recorded).await
}

pub(in crate::inbox) async fn deny(
    State(server): State<Arc<Server>>,
    Id(id): Id,
    Submission(visitor, fields): Submission,
) -> Answer {
    let request = DenyPlan { plan_hash: Some(fields.parse("plan_hash")?), note: fields.note() };
    let outcome = server.gate.deny_plan(visitor.reviewer.clone(), id.clone(), request).await;
    conclude(&server, &visitor, &id, &fields, outcome.err(), |whole| {
        has_reviewed(whole, &visitor, ReviewKind::Deny, &fields)
    })
    .await
}

/// The last step that counts has been on every ballot, so its reviews are the plan's present ones.
fn has_reviewed(whole: &WholePlan, visitor: &Visitor, verdict: ReviewKind, fields: &Fields) -> bool {
    let last = whole.steps.iter().rfind(|step| step.left_out_by().is_none());
    let is_theirs = |review: &Review| {
        review.verdict == verdict && review.by == visitor.reviewer.name && review.note == fields.note()
    };
    last.is_some_and(|step| step.current_reviews().iter().any(is_theirs))
}

/// A second tap on a slow link is refused because the first was recorded, which to the person is success. Someone who
/// lost a race is shown the plan as it now stands, and keeps what they typed and ticked.
async fn conclude(
    server: &Server,
    visitor: &Visitor,
    id: &str,
    fields: &Fields,
    refusal: Option<Refusal>,
    is_recorded: impl FnOnce(&WholePlan) -> bool,
) -> Answer {
    let done = Ok(visitor.site.redirect(&format!("/plans/{id}")));
    let Some(refusal) = refusal else { return done };
    if refusal.is_fault() {
        return Err(refusal.into());
    }
    if matches!(refusal.code, Code::AlreadyDecided | Code::IntentChanged)
        && is_recorded(&server.gate.glance_at_plan(id).await?)
    {
        return done;
    }
    page(server, visitor, id, Some(RefusedDecision { refusal, note: fields.text("note") }), fields).await
}
