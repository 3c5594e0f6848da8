//! The routes for plans, on both listeners.

use std::sync::Arc;

use actiond_core::proposal::State as PlanState;
use actiond_gate::requests::{self, ApprovePlan, DenyPlan, PLAN_DEPTH, ProposePlan};
use actiond_gate::views::{PlanDetail, PlanPage, PlanView, ProposalView};
use actiond_gate::{Caller, ProposedPlan, Refusal};
use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::{Request, State};
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::LOCATION;
use schemars::JsonSchema;
use serde::Deserialize;

use super::description::{Routes, named};
use super::listing::{page_size, read_states};
use super::proposing::{Wait, idempotency_key, key_parameter, merge_key};
use crate::Server;
use crate::authenticate::{Agent, ApproverOrUser};
use crate::extract::{Id, Query, Strict, read_body};
use crate::problem::Answer;
use crate::request_span;

pub(super) fn for_agents() -> Routes {
    ApiRouter::new()
        .api_route("/v1/plans", post_with(propose, describe_proposing))
        .api_route("/v1/plans/{id}", get_with(check, named("checkPlan", "Read one of this agent's plans.")))
        .api_route(
            "/v1/plans/{id}/cancel",
            post_with(cancel, named("cancelPlan", "Withdraw the steps that have not begun.")),
        )
}

pub(super) fn for_reviewers() -> Routes {
    let approving = named("approvePlan", "Approve a plan. It stays pending if more people must approve.");
    ApiRouter::new()
        .api_route("/v1/plans", get_with(list, named("listPlans", "List plans, newest first.")))
        .api_route("/v1/plans/{id}", get_with(show, named("showPlan", "Read a plan.")))
        .api_route("/v1/plans/{id}/approve", post_with(approve, approving))
        .api_route("/v1/plans/{id}/deny", post_with(deny, named("denyPlan", "Deny the steps that have yet to run.")))
}

/// The handler reads its own body, and its status depends on the state.
fn describe_proposing(operation: TransformOperation) -> TransformOperation {
    key_parameter(operation, "The same key always returns the same plan.")
        .with(named("proposePlan", "Propose several actions, to be decided together and run in order."))
        .input::<Json<ProposePlan>>()
        .response_with::<200, Json<PlanView>, _>(|it| it.description("It has ended; `state` says how."))
        .response_with::<202, Json<PlanView>, _>(|it| it.description("It has not ended yet."))
        .response_with::<403, Json<PlanView>, _>(|it| it.description("A step is blocked, and none has run."))
}

async fn propose(
    State(server): State<Arc<Server>>,
    Agent(mut caller): Agent,
    Query(wait): Query<Wait>,
    request: Request,
) -> Answer {
    let patience = wait.patience()?;
    let mut span = request_span::of_post("/v1/plans", request.headers(), &mut caller);
    let proposed = Box::pin(submit(&server, caller.clone(), request))
        .await
        .inspect_err(|it| request_span::note_refusal(&mut span, it))?;
    let plan = server.gate.follow_plan(&caller, proposed, patience).await;
    let has_run = |step: &ProposalView| step.state == PlanState::Succeeded || step.writes.may_have_happened();
    let status = match plan.head.state {
        PlanState::Blocked if !plan.steps.iter().any(has_run) => StatusCode::FORBIDDEN,
        state if state.has_ended() => StatusCode::OK,
        _ => StatusCode::ACCEPTED,
    };
    request_span::note_status(span.set("actiond.plan.id", &plan.head.plan_id), status);
    Ok((status, [(LOCATION, format!("/v1/plans/{}", plan.head.plan_id))], Json(plan)).into_response())
}

async fn submit(server: &Arc<Server>, caller: Caller, request: Request) -> Result<ProposedPlan, Refusal> {
    server.gate.admit(&caller)?;
    let key = idempotency_key(&request)?;
    let nesting = server.gate.snapshot().settings.limits.nesting;
    let body = read_body(request, server).await?;
    let parse = move |body: &[u8]| {
        let mut body = requests::parse(body, nesting + PLAN_DEPTH)?;
        requests::unwrap_all_params(&mut body, nesting).map(|()| body)
    };
    let mut request = ProposePlan::read(server.gate.parse_from(&caller, body, parse).await??, nesting)?;
    merge_key(key, &mut request.idempotency_key)?;
    server.gate.propose_plan(caller, request).await
}

async fn check(
    State(server): State<Arc<Server>>,
    Agent(caller): Agent,
    Id(id): Id,
    Query(wait): Query<Wait>,
) -> Answer<Json<PlanView>> {
    Ok(Json(server.gate.watch_plan(&caller, &id, wait.patience()?).await?))
}

async fn cancel(State(server): State<Arc<Server>>, Agent(caller): Agent, Id(id): Id) -> Answer<Json<PlanView>> {
    server.gate.admit(&caller)?;
    Ok(Json(server.gate.cancel_plan(caller, id).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanListing {
    /// One state, or several with commas between. The default is all.
    state: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is 50, and the most 200.
    limit: Option<usize>,
}

async fn list(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Query(PlanListing { state, after, limit }): Query<PlanListing>,
) -> Answer<Json<PlanPage>> {
    requests::check_label("after", after.as_deref())?;
    Ok(Json(server.gate.plans(&reviewer, &read_states(state.as_deref())?, after, page_size(limit)).await?))
}

async fn show(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
) -> Answer<Json<PlanDetail>> {
    Ok(Json(server.gate.plan_detail(Some(&reviewer), server.gate.find_plan_for(&reviewer, &id).await?)))
}

async fn approve(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
    Strict(body): Strict<ApprovePlan>,
) -> Answer<Json<PlanDetail>> {
    Ok(Json(server.gate.plan_detail(Some(&reviewer), server.gate.approve_plan(reviewer.clone(), id, body).await?)))
}

async fn deny(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
    Strict(body): Strict<DenyPlan>,
) -> Answer<Json<PlanDetail>> {
    Ok(Json(server.gate.plan_detail(Some(&reviewer), server.gate.deny_plan(reviewer.clone(), id, body).await?)))
}
