//! The review listener's routes for notifications.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::description::{Routes, named};
use crate::Server;
use crate::authenticate::Approver;
use crate::extract::Strict;
use crate::notify::status::{Retried, RouteList, Tested};
use crate::problem::Answer;

pub(super) fn routes() -> Routes {
    ApiRouter::new()
        .api_route(
            "/v1/notifications",
            get_with(list, named("listRoutes", "List the notification routes, and what has failed on each.")),
        )
        .api_route(
            "/v1/notifications/retry",
            post_with(retry, named("retryRoute", "Try a route's failed notifications again now.")),
        )
        .api_route("/v1/notifications/test", post_with(test, named("testRoute", "Send a test message on a route.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RouteChoice {
    /// The `name` of a `[[notify]]`.
    route: String,
}

async fn list(State(server): State<Arc<Server>>, _: Approver) -> Answer<Json<RouteList>> {
    Ok(Json(server.route_statuses().await?))
}

async fn retry(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Strict(choice): Strict<RouteChoice>,
) -> Answer<Json<Retried>> {
    Ok(Json(server.retry_route(&reviewer, &choice.route).await?))
}

async fn test(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Strict(choice): Strict<RouteChoice>,
) -> Answer<Json<Tested>> {
    Ok(Json(server.test_route(&reviewer, &choice.route).await?))
}
