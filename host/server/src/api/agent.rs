//! The agent listener's routes.

use std::sync::Arc;

use actiond_core::proposal::State as ProposalState;
use actiond_gate::requests::{self, Propose};
use actiond_gate::views::{ActionList, ActionView, OwnProposalPage, ProposalView};
use actiond_gate::{Caller, Proposed, Refusal};
use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::{Request, State};
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::{CONTENT_TYPE, LOCATION};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::description::{Routes, document, named};
use super::listing::{page_size, read_states};
use super::proposing::{Wait, idempotency_key, key_parameter, merge_key};
use crate::Server;
use crate::authenticate::Agent;
use crate::extract::{Id, Query, read_body};
use crate::problem::Answer;
use crate::request_span;

const USUAL_MATCHES: usize = 10;

pub(crate) fn routes() -> Routes {
    ApiRouter::new()
        .api_route("/v1/proposals", post_with(propose, describe_proposing))
        .api_route(
            "/v1/proposals",
            get_with(list, named("listProposals", "List this agent's proposals, newest first.")),
        )
        .api_route("/v1/proposals/{id}", get_with(check, named("checkProposal", "Read one of this agent's proposals.")))
        .api_route(
            "/v1/proposals/{id}/cancel",
            post_with(cancel, named("cancel", "Withdraw a proposal that has not run.")),
        )
        .api_route(
            "/v1/actions",
            get_with(actions, |it| {
                it.with(named("listActions", "List or search the actions that this agent may propose."))
                    .response::<200, Json<ActionList>>()
            }),
        )
        .merge(super::plans::for_agents())
        .route("/.well-known/oauth-protected-resource", get(crate::oauth::metadata))
        .route("/.well-known/oauth-protected-resource/{*path}", get(crate::oauth::metadata))
}

pub fn openapi() -> Value {
    document(routes, "actiond agent API", "http://127.0.0.1:8787")
}

/// The handler reads its own body, and its status depends on the state.
fn describe_proposing(operation: TransformOperation) -> TransformOperation {
    key_parameter(operation, "The same key always returns the same proposal.")
        .with(named("propose", "Propose an action. Nothing runs unless policy or people allow it."))
        .input::<Json<Propose>>()
        .response_with::<200, Json<ProposalView>, _>(|it| it.description("It has ended; `state` says how."))
        .response_with::<202, Json<ProposalView>, _>(|it| it.description("It has not ended yet."))
        .response_with::<403, Json<ProposalView>, _>(|it| it.description("It is blocked."))
}

async fn propose(
    State(server): State<Arc<Server>>,
    Agent(mut caller): Agent,
    Query(wait): Query<Wait>,
    request: Request,
) -> Answer {
    let patience = wait.patience()?;
    let mut span = request_span::of_post("/v1/proposals", request.headers(), &mut caller);
    // It is boxed, so that thousands of waits do not each keep the room that proposing took.
    let following = server.gate.follow(
        Box::pin(submit(&server, caller, request)).await.inspect_err(|it| request_span::note_refusal(&mut span, it))?,
        patience,
    );
    let proposal = following.await;
    let status = match proposal.state {
        ProposalState::Blocked => StatusCode::FORBIDDEN,
        state if state.has_ended() => StatusCode::OK,
        _ => StatusCode::ACCEPTED,
    };
    request_span::note_status(span.set("actiond.proposal.id", &proposal.proposal_id), status);
    Ok((status, [(LOCATION, format!("/v1/proposals/{}", proposal.proposal_id))], Json(proposal)).into_response())
}

async fn submit(server: &Arc<Server>, caller: Caller, request: Request) -> Result<Proposed, Refusal> {
    server.gate.admit(&caller)?;
    let key = idempotency_key(&request)?;
    let nesting = server.gate.snapshot().settings.limits.nesting;
    let body = read_body(request, server).await?;
    let body = server.gate.parse_from(&caller, body, move |body| requests::parse_proposal(body, nesting)).await??;
    let mut request = Propose::read(body, nesting)?;
    merge_key(key, &mut request.idempotency_key)?;
    server.gate.propose(caller, request).await
}

async fn check(
    State(server): State<Arc<Server>>,
    Agent(caller): Agent,
    Id(id): Id,
    Query(wait): Query<Wait>,
) -> Answer<Json<ProposalView>> {
    Ok(Json(server.gate.watch(&caller, &id, wait.patience()?).await?))
}

async fn cancel(State(server): State<Arc<Server>>, Agent(caller): Agent, Id(id): Id) -> Answer<Json<ProposalView>> {
    // A refused cancel is written down, so it is rationed like a proposal.
    server.gate.admit(&caller)?;
    Ok(Json(ProposalView::of(&*server.gate.cancel(caller, id).await?)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OwnListing {
    /// One state, or several with commas between. The default is all.
    state: Option<String>,
    session: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is 50, and the most 200.
    limit: Option<usize>,
}

async fn list(
    State(server): State<Arc<Server>>,
    Agent(caller): Agent,
    Query(OwnListing { state, session, after, limit }): Query<OwnListing>,
) -> Answer<Json<OwnProposalPage>> {
    requests::check_label("session", session.as_deref())?;
    requests::check_label("after", after.as_deref())?;
    let states = read_states(state.as_deref())?;
    Ok(Json(server.gate.own_proposals(&caller, states, session, after, page_size(limit)).await?))
}

/// Other keys are passed over, as they were before there were any.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ActionSearch {
    /// A few words, or an action's name. The best matches come first.
    q: Option<String>,
    /// With `q`, the default is 10. Without it, the default is every action.
    limit: Option<usize>,
}

async fn actions(
    State(server): State<Arc<Server>>,
    Agent(caller): Agent,
    Query(ActionSearch { q, limit }): Query<ActionSearch>,
) -> Answer {
    server.gate.admit_poll(&caller)?;
    let snapshot = server.gate.snapshot();
    let found: Vec<_> = match q.filter(|words| !words.trim().is_empty()) {
        Some(words) => snapshot.search(&caller, &words).take(limit.unwrap_or(USUAL_MATCHES)).cloned().collect(),
        None => snapshot.actions_for(&caller).take(limit.unwrap_or(usize::MAX)).cloned().collect(),
    };
    let is_large = found.len() > USUAL_MATCHES;
    let write =
        move || serde_json::to_vec(&ActionList { actions: found.iter().map(|it| ActionView::of(it)).collect() });
    Ok(([(CONTENT_TYPE, "application/json")], server.gate.write_for(&caller, is_large, write).await?).into_response())
}
