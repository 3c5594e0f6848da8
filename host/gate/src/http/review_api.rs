//! The review listener's JSON routes.

use std::sync::Arc;

use actiond_core::policy::Explanation;
use actiond_store::Filter;
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Id, Query, Strict};
use crate::requests::{Approve, Deny, MarkIncident, Pausing, Preview, Resolve, Resuming, check_label};
use crate::stats::{Period, Stats};
use crate::views::{ActionStatusList, PauseList, ProposalDetail, ProposalPage, Reloaded};
use crate::{Code, Gate, Refusal, Reviewer};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;

type Answer<T> = Result<Json<T>, Refusal>;

pub(super) fn routes() -> Router<Arc<Gate>> {
    Router::new()
        .route("/v1/proposals", get(list))
        .route("/v1/proposals/{id}", get(show))
        .route("/v1/proposals/{id}/approve", post(approve))
        .route("/v1/proposals/{id}/preview", post(preview))
        .route("/v1/proposals/{id}/deny", post(deny))
        .route("/v1/proposals/{id}/resolve", post(resolve))
        .route("/v1/proposals/{id}/explanation", get(explain))
        .route("/v1/pauses", get(pauses))
        .route("/v1/pause", post(pause))
        .route("/v1/resume", post(resume))
        .route("/v1/proposals/{id}/incident", post(mark_incident).delete(clear_incident))
        .route("/v1/stats", get(stats))
        .route("/v1/actions", get(actions))
        .route("/v1/reload", post(reload))
        .merge(super::notify_api::routes())
        .merge(crate::monitor::routes())
        .route("/openapi.json", get(async |_: Reviewer| Json(super::openapi::review())))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    /// One state, or several with commas between. The default is all.
    state: Option<String>,
    agent: Option<String>,
    action: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is oldest first.
    #[serde(default)]
    newest_first: bool,
    /// The default is 50, and the most 200.
    limit: Option<usize>,
}

async fn list(State(gate): State<Arc<Gate>>, _: Reviewer, Query(listing): Query<Listing>) -> Answer<ProposalPage> {
    let Listing { state, agent, action, after, newest_first, limit } = listing;
    [("agent", &agent), ("action", &action), ("after", &after)]
        .iter()
        .try_for_each(|(key, it)| check_label(key, it.as_deref()))?;
    let states: Result<_, _> = state.iter().flat_map(|states| states.split(',')).map(str::parse).collect();
    let states = states.map_err(|why| Refusal::new(Code::InvalidRequest, why))?;
    let limit = limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE);
    let filter = Filter { states, agent, action, after, newest_first, limit: limit + 1 };
    let mut proposals = gate.store.read(move |reader| reader.proposals(&filter)).await?;
    let next = (proposals.len() > limit).then(|| proposals[limit - 1].id.clone());
    proposals.truncate(limit);
    Ok(Json(ProposalPage { proposals: proposals.into_iter().map(|proposal| gate.detail(proposal)).collect(), next }))
}

async fn show(State(gate): State<Arc<Gate>>, _: Reviewer, Id(id): Id) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.find(&id).await?)))
}

async fn approve(
    State(gate): State<Arc<Gate>>,
    reviewer: Reviewer,
    Id(id): Id,
    Strict(body): Strict<Approve>,
) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.approve(reviewer, id, body).await?)))
}

async fn preview(
    State(gate): State<Arc<Gate>>,
    _: Reviewer,
    Id(id): Id,
    Strict(body): Strict<Preview>,
) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.preview_edit(gate.find(&id).await?, body.params).await?)))
}

async fn deny(
    State(gate): State<Arc<Gate>>,
    reviewer: Reviewer,
    Id(id): Id,
    Strict(body): Strict<Deny>,
) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.deny(reviewer, id, body).await?)))
}

async fn resolve(
    State(gate): State<Arc<Gate>>,
    reviewer: Reviewer,
    Id(id): Id,
    Strict(body): Strict<Resolve>,
) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.resolve(reviewer, id, body).await?)))
}

async fn explain(State(gate): State<Arc<Gate>>, _: Reviewer, Id(id): Id) -> Answer<Explanation> {
    gate.explain(&id).await.map(Json)
}

async fn pauses(State(gate): State<Arc<Gate>>, _: Reviewer) -> Answer<PauseList> {
    Ok(Json(PauseList { pauses: gate.pauses().await? }))
}

async fn pause(State(gate): State<Arc<Gate>>, reviewer: Reviewer, Strict(body): Strict<Pausing>) -> Answer<PauseList> {
    Ok(Json(PauseList { pauses: gate.pause(reviewer, body.scope, body.note).await? }))
}

async fn resume(
    State(gate): State<Arc<Gate>>,
    reviewer: Reviewer,
    Strict(body): Strict<Resuming>,
) -> Answer<PauseList> {
    Ok(Json(PauseList { pauses: gate.resume(reviewer, body.scope).await? }))
}

async fn mark_incident(
    State(gate): State<Arc<Gate>>,
    reviewer: Reviewer,
    Id(id): Id,
    Strict(body): Strict<MarkIncident>,
) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.mark_incident(reviewer, id, Some(body.note)).await?)))
}

async fn clear_incident(State(gate): State<Arc<Gate>>, reviewer: Reviewer, Id(id): Id) -> Answer<ProposalDetail> {
    Ok(Json(gate.detail(gate.mark_incident(reviewer, id, None).await?)))
}

async fn stats(State(gate): State<Arc<Gate>>, _: Reviewer, Query(period): Query<Period>) -> Answer<Stats> {
    gate.stats(period).await.map(Json)
}

async fn actions(State(gate): State<Arc<Gate>>, _: Reviewer) -> Json<ActionStatusList> {
    Json(ActionStatusList::of(&gate.snapshot().catalog, |action| gate.executors.readiness(action.digest)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reloading {
    /// Reports what would change, and changes nothing.
    #[serde(default)]
    dry_run: bool,
}

async fn reload(State(gate): State<Arc<Gate>>, reviewer: Reviewer, Query(how): Query<Reloading>) -> Answer<Reloaded> {
    reviewer.check_may_act()?;
    gate.reload(reviewer.actor(), how.dry_run).await.map(Json)
}
