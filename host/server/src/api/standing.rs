//! The review listener's routes for standing approvals.

use std::sync::Arc;

use actiond_gate::requests::check_label;
use actiond_gate::views::{StandingPage, StandingView};
use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with};
use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::description::{Routes, named};
use super::listing::page_size;
use crate::Server;
use crate::authenticate::ApproverOrUser;
use crate::extract::{Id, Query};
use crate::problem::Answer;

pub(super) fn routes() -> Routes {
    ApiRouter::new()
        .api_route("/v1/standing", get_with(list, named("listStanding", "List standing approvals, newest first.")))
        .api_route("/v1/standing/{id}", get_with(show, named("showStanding", "Read a standing approval.")))
        .api_route("/v1/standing/{id}", delete_with(end, named("endStanding", "End a standing approval.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StandingListing {
    /// Also lists those that have ended.
    #[serde(default)]
    all: bool,
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is 50, and the most 200.
    limit: Option<usize>,
}

async fn list(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Query(StandingListing { all, after, limit }): Query<StandingListing>,
) -> Answer<Json<StandingPage>> {
    check_label("after", after.as_deref())?;
    Ok(Json(server.gate.standing_approvals(&reviewer, all, after, page_size(limit)).await?))
}

async fn show(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
) -> Answer<Json<StandingView>> {
    Ok(Json(server.gate.standing_approval(&reviewer, &id).await?))
}

async fn end(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
) -> Answer<Json<StandingView>> {
    Ok(Json(server.gate.end_standing(reviewer, id).await?))
}
