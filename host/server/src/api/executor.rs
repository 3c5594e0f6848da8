//! The executor listener: claim, heartbeat, report and the answers to lookups, for executors in other processes.

use std::sync::Arc;

use actiond_core::connection::{ConnectionAnswer, ConnectionRequest};
use actiond_core::glob;
use actiond_core::lookup::LookupAnswer;
use actiond_core::work::{Claim, Claimed, Lease, Report};
use axum::extract::{DefaultBodyLimit, FromRequestParts, State};
use axum::routing::post;
use axum::{Json, Router};
use http::request::Parts;

use crate::Server;
use crate::authenticate::{bearer, unknown_token};
use crate::problem::{Answer, Rejection};

/// A report holds a result, logs and the start of each call's body.
const LARGEST_BODY: usize = 64 << 20;

pub(crate) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/v1/claim", post(claim))
        .route("/v1/heartbeat", post(heartbeat))
        .route("/v1/report", post(report))
        .route("/v1/lookup", post(answer_lookup))
        .route("/v1/connection", post(connection))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

struct Executor {
    name: String,
    actions: Option<Vec<String>>,
}

impl FromRequestParts<Arc<Server>> for Executor {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let snapshot = server.gate.snapshot();
        let (name, known) =
            snapshot.settings.executor_with_token(bearer(&parts.headers)?).ok_or_else(|| unknown_token("executor"))?;
        Ok(Self { name: name.clone(), actions: known.actions.clone() })
    }
}

async fn claim(
    State(server): State<Arc<Server>>,
    executor: Executor,
    Json(mut claim): Json<Claim>,
) -> Answer<Json<Claimed>> {
    let snapshot = server.gate.snapshot();
    let permitted =
        snapshot.catalog.actions.values().filter(|it| glob::any_or_unset(executor.actions.as_deref(), it.name()));
    claim.offers = Arc::new(
        permitted.filter_map(|action| Some((action.digest, claim.offers.get(&action.digest)?.clone()))).collect(),
    );
    Ok(Json(server.gate.offer(executor.name, claim).await?))
}

async fn heartbeat(
    State(server): State<Arc<Server>>,
    executor: Executor,
    Json(held): Json<Vec<Lease>>,
) -> Answer<Json<Vec<String>>> {
    Ok(Json(server.gate.heartbeat(executor.name, held).await?))
}

async fn report(State(server): State<Arc<Server>>, executor: Executor, Json(report): Json<Report>) -> Answer<Json<()>> {
    Ok(Json(server.gate.report(executor.name, report).await?))
}

async fn answer_lookup(
    State(server): State<Arc<Server>>,
    executor: Executor,
    Json(answer): Json<LookupAnswer>,
) -> Answer<Json<()>> {
    Ok(Json(server.gate.answer_lookup(&executor.name, answer).await?))
}

async fn connection(
    State(server): State<Arc<Server>>,
    executor: Executor,
    Json(request): Json<ConnectionRequest>,
) -> Answer<Json<ConnectionAnswer>> {
    Ok(Json(server.gate.serve_connection(executor.actions.as_deref(), request).await?))
}
