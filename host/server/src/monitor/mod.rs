//! What machines watch: readiness, Prometheus metrics and the log.

mod exposition;
pub(crate) mod line_queue;
pub(crate) mod meters;
mod metrics;

use std::sync::Arc;

use actiond_gate::{Code, Refusal};
use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::Server;
use crate::authenticate::Approver;
use crate::problem::{Answer, Rejection};

pub(crate) async fn scrape(State(server): State<Arc<Server>>, _: Approver) -> Answer {
    let text = server.metrics().await.into_text().map_err(Refusal::internal)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

/// Whether the gate can take a proposal. It needs no token, so it tells no more than that.
pub(crate) async fn readiness(State(server): State<Arc<Server>>) -> Answer<Json<Value>> {
    if server.stopping.is_cancelled() {
        return Err(Rejection::new(Code::Unavailable, "the gate is stopping"));
    }
    // Once a load balancer holds traffic back, only this write can show that the store is well again.
    if server.meters.is_store_failing() && server.gate.can_write().await {
        server.meters.note_store_recovered();
    }
    if server.meters.is_store_failing() || !server.gate.can_read().await {
        return Err(Rejection::new(Code::Unavailable, "the store is unavailable; the gate's log says why"));
    }
    Ok(Json(json!({ "status": "ready" })))
}
