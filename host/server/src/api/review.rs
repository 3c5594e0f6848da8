//! The review listener's JSON routes.

use std::sync::Arc;

use actiond_core::audit::Checkpoint;
use actiond_core::policy::Explanation;
use actiond_gate::queries::Filter;
use actiond_gate::requests::{Approve, Deny, MarkIncident, Pausing, Preview, Resolve, Resuming, check_label};
use actiond_gate::stats::{Period, Stats};
use actiond_gate::views::{ActionStatusList, PauseList, ProposalDetail, ProposalPage, Reloaded, Revealed};
use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, post_with};
use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::description::{Routes, document, named};
use super::listing::{page_size, read_states};
use crate::Server;
use crate::authenticate::{Approver, ApproverOrUser};
use crate::extract::{Id, Query, Strict};
use crate::problem::Answer;

pub(crate) fn routes() -> Routes {
    ApiRouter::new()
        .api_route(
            "/v1/proposals",
            get_with(list, |it| {
                it.with(named("listProposals", "List proposals.")).response::<200, Json<ProposalPage>>()
            }),
        )
        .api_route("/v1/proposals/{id}", get_with(show, named("showProposal", "Read a proposal.")))
        .api_route(
            "/v1/proposals/{id}/approve",
            post_with(
                approve,
                named("approve", "Approve, or edit and approve. It stays pending if more people must approve."),
            ),
        )
        .api_route(
            "/v1/proposals/{id}/preview",
            post_with(preview, named("preview", "See what an edit would permit. Nothing changes.")),
        )
        .api_route(
            "/v1/proposals/{id}/reveal",
            post_with(
                reveal,
                named("reveal", "Read a proposal's sensitive parameters and facts. This goes on record."),
            ),
        )
        .api_route(
            "/v1/proposals/{id}/refresh",
            post_with(refresh, named("refresh", "Read a pending proposal's facts again.")),
        )
        .api_route(
            "/v1/proposals/{id}/undo",
            post_with(undo, named("undo", "Propose to take back one that has succeeded. Gives the new proposal.")),
        )
        .api_route("/v1/proposals/{id}/deny", post_with(deny, named("deny", "Deny a pending proposal.")))
        .api_route("/v1/proposals/{id}/resolve", post_with(resolve, named("resolve", "Settle an unknown outcome.")))
        .api_route(
            "/v1/proposals/{id}/explanation",
            get_with(explain, named("explain", "Say what each rule makes of a proposal now.")),
        )
        .api_route(
            "/v1/proposals/{id}/incident",
            post_with(mark_incident, named("markIncident", "Say that an ended proposal did harm.")),
        )
        .api_route(
            "/v1/proposals/{id}/incident",
            delete_with(clear_incident, named("clearIncident", "Take the incident mark off.")),
        )
        .api_route("/v1/pauses", get_with(pauses, named("listPauses", "List what is paused.")))
        .api_route(
            "/v1/pause",
            post_with(pause, named("pause", "Stop an agent, a user, an action or everything from running.")),
        )
        .api_route("/v1/resume", post_with(resume, named("resume", "Lift a pause.")))
        .api_route("/v1/stats", get_with(stats, named("stats", "Count what became of proposals.")))
        .api_route(
            "/v1/actions",
            get_with(actions, named("listActions", "List the actions, and whether each can run.")),
        )
        .api_route("/v1/reload", post_with(reload, named("reload", "Read settings, policy and handlers again.")))
        .api_route(
            "/v1/audit/checkpoint",
            get_with(checkpoint, named("checkpoint", "Sign where the audit chain now ends.")),
        )
        .merge(super::notifications::routes())
        .merge(super::plans::for_reviewers())
        .merge(super::standing::routes())
}

pub fn openapi() -> Value {
    document(routes, "actiond review API", "http://127.0.0.1:8788")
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
    /// Cuts short or empties each value of more than about 1 kB, such as large `params` or a `result`.
    #[serde(default)]
    brief: bool,
}

async fn list(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Query(listing): Query<Listing>,
) -> Answer {
    let Listing { state, agent, action, after, newest_first, limit, brief } = listing;
    for (key, label) in [("agent", &agent), ("action", &action), ("after", &after)] {
        check_label(key, label.as_deref())?;
    }
    let states = read_states(state.as_deref())?;
    let limit = page_size(limit);
    let page = server
        .gate
        .list(&reviewer, Filter { states, agent, action, user: None, after, newest_first, limit }, brief)
        .await?;
    Ok(([(CONTENT_TYPE, "application/json")], page).into_response())
}

async fn show(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail_for(&reviewer, server.gate.find_for(&reviewer, &id).await?)))
}

async fn approve(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
    Strict(body): Strict<Approve>,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail_for(&reviewer, server.gate.approve(reviewer.clone(), id, body).await?)))
}

async fn preview(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
    Strict(body): Strict<Preview>,
) -> Answer<Json<ProposalDetail>> {
    let proposal = server.gate.find(&id).await?;
    Ok(Json(server.gate.detail(server.gate.preview_edit(reviewer, proposal, body.params).await?)))
}

async fn refresh(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail(server.gate.refresh(reviewer, id).await?)))
}

async fn undo(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail(server.gate.undo(reviewer, id).await?)))
}

async fn deny(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
    Strict(body): Strict<Deny>,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail_for(&reviewer, server.gate.deny(reviewer.clone(), id, body).await?)))
}

async fn resolve(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
    Strict(body): Strict<Resolve>,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail(server.gate.resolve(reviewer, id, body).await?)))
}

async fn reveal(
    State(server): State<Arc<Server>>,
    ApproverOrUser(reviewer): ApproverOrUser,
    Id(id): Id,
) -> Answer<Json<Revealed>> {
    Ok(Json(server.gate.reveal(reviewer, id).await?))
}

async fn explain(State(server): State<Arc<Server>>, _: Approver, Id(id): Id) -> Answer<Json<Explanation>> {
    Ok(Json(server.gate.explain(&id).await?))
}

async fn pauses(State(server): State<Arc<Server>>, _: Approver) -> Answer<Json<PauseList>> {
    Ok(Json(PauseList { pauses: server.gate.pauses().await? }))
}

async fn pause(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Strict(body): Strict<Pausing>,
) -> Answer<Json<PauseList>> {
    Ok(Json(PauseList { pauses: server.gate.pause(reviewer, body.scope, body.note).await? }))
}

async fn resume(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Strict(body): Strict<Resuming>,
) -> Answer<Json<PauseList>> {
    Ok(Json(PauseList { pauses: server.gate.resume(reviewer, body).await? }))
}

async fn mark_incident(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
    Strict(body): Strict<MarkIncident>,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail(server.gate.mark_incident(reviewer, id, Some(body.note)).await?)))
}

async fn clear_incident(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Id(id): Id,
) -> Answer<Json<ProposalDetail>> {
    Ok(Json(server.gate.detail(server.gate.mark_incident(reviewer, id, None).await?)))
}

async fn stats(State(server): State<Arc<Server>>, _: Approver, Query(period): Query<Period>) -> Answer<Json<Stats>> {
    Ok(Json(server.gate.stats(period).await?))
}

async fn actions(State(server): State<Arc<Server>>, _: Approver) -> Json<ActionStatusList> {
    Json(server.gate.action_statuses())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reloading {
    /// Reports what would change, and changes nothing.
    #[serde(default)]
    dry_run: bool,
}

async fn reload(
    State(server): State<Arc<Server>>,
    Approver(reviewer): Approver,
    Query(how): Query<Reloading>,
) -> Answer<Json<Reloaded>> {
    reviewer.check_may_act()?;
    Ok(Json(server.gate.reload(reviewer.actor(), how.dry_run).await?))
}

async fn checkpoint(State(server): State<Arc<Server>>, _: Approver) -> Answer<Json<Checkpoint>> {
    Ok(Json(server.gate.checkpoint().await?))
}
