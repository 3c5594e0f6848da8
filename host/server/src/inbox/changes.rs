//! What an open page polls, to learn that it is out of date.

use std::sync::Arc;

use actiond_core::digest::Digest;
use actiond_gate::Refusal;
use axum::extract::State;

use super::visitor::AnyVisitor;
use crate::Server;
use crate::problem::Answer;

pub(super) async fn show(AnyVisitor(visitor): AnyVisitor, State(server): State<Arc<Server>>) -> Answer<String> {
    // A user is not told when other people's agents act, so their page is simply fetched again each time.
    if visitor.reviewer.own_only {
        return Ok(format!("{} 0", server.gate.now().0));
    }
    Ok(format!("{} {}", server.gate.revision().await?, health(&server).await?))
}

/// It differs whenever an action, a pause or a notification route does. Not all of that reaches the audit chain.
async fn health(server: &Server) -> Result<Digest, Refusal> {
    let routes = server.route_statuses().await?.routes;
    let troubles: Vec<_> = routes.iter().map(|it| (&it.problem, it.retrying, it.failed, it.failures.len())).collect();
    let snapshot = server.gate.snapshot();
    let actions: Vec<_> =
        snapshot.catalog.actions.values().map(|action| (action.digest, server.gate.readiness(action))).collect();
    let refused = snapshot.catalog.refused.len();
    Ok(Digest::of_json(&serde_json::json!([troubles, actions, refused, server.gate.pauses().await?])))
}
