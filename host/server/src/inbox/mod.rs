//! The inbox: pages on the review listener, rendered here and embedded in the binary. Only a POST
//! from one of its own forms changes anything.

mod actions;
mod agents;
mod assets;
mod changes;
mod charts;
mod connections;
mod filters;
mod form;
mod insights;
mod layout;
mod lists;
mod login;
mod notifications;
mod pauses;
mod permits;
mod plan;
mod proposal;
mod rows;
mod site;
mod sso;
mod standing;
mod text;
mod visitor;
mod widgets;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use http::header::{ACCEPT, CONTENT_TYPE, REFERER};
use http::{HeaderValue, Method, StatusCode, Uri};

use self::site::Site;
use crate::Server;
use crate::problem::Problem;

const SAFETY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(lists::queue))
        .route("/history", get(lists::history))
        .route("/proposals/{id}", get(proposal::page::show))
        .route("/proposals/{id}/approve", post(proposal::decide::approve))
        .route("/proposals/{id}/deny", post(proposal::decide::deny))
        .route("/proposals/{id}/refresh", post(proposal::decide::refresh))
        .route("/proposals/{id}/undo", post(proposal::decide::undo))
        .route("/proposals/{id}/resolve", post(proposal::decide::resolve))
        .route("/proposals/{id}/incident", post(proposal::decide::incident))
        .route("/proposals/{id}/reveal", post(proposal::reveal::show))
        .route("/proposals/{id}/edit", get(proposal::edit::start).post(proposal::edit::preview))
        .route("/plans/{id}", get(plan::page::show))
        .route("/plans/{id}/approve", post(plan::decide::approve))
        .route("/plans/{id}/deny", post(plan::decide::deny))
        .route("/standing", get(standing::list))
        .route("/standing/{id}", get(standing::show))
        .route("/standing/{id}/end", post(standing::end))
        .route(connections::PATH, get(connections::page::show))
        .route("/connections/{upstream}/connect", post(connections::flow::begin))
        .route("/connections/{upstream}/callback", get(connections::flow::finish))
        .route("/connections/{upstream}/end", post(connections::flow::end))
        .route("/actions", get(actions::show))
        .route("/agents", get(agents::show))
        .route("/pause", post(pauses::pause))
        .route("/resume", post(pauses::resume))
        .route("/notifications/retry", post(notifications::retry))
        .route("/insights", get(insights::show))
        .route("/changes", get(changes::show))
        .route("/login", get(login::show).post(login::with_token))
        .route("/login/sso", get(sso::begin))
        .route("/login/callback", get(sso::finish))
        .route("/logout", post(login::out))
        .route("/assets/{name}", get(assets::serve))
}

/// Wraps all the review listener's routes, since the sub-path must go before one is chosen.
pub(crate) fn for_browsers(server: &Arc<Server>, routes: Router) -> Router {
    Router::new().fallback_service(routes).layer(from_fn_with_state(server.clone(), render_errors_as_pages))
}

async fn render_errors_as_pages(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Response {
    let site = Site::of(&server);
    // Some proxies take the sub-path off, and some leave it on.
    if let Some(uri) = site.without_base(request.uri()) {
        *request.uri_mut() = uri;
    }
    let method = request.method().clone();
    let uri = request.uri().clone();
    let accepts = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let wants_page = accepts.contains("text/html") && !["/v1/", "/metrics"].iter().any(|it| uri.path().starts_with(it));
    let back = place_of_form(&uri, request.headers().get(REFERER).and_then(|it| it.to_str().ok()).unwrap_or_default());
    let mut response = next.run(request).await;
    if wants_page && response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/problem+json") {
        response = match response.status() {
            StatusCode::UNAUTHORIZED if method == Method::GET => site
                .redirect(&site::with_query("/login", [("next", uri.path_and_query().map_or("/", |it| it.as_str()))])),
            status => {
                let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
                let detail = serde_json::from_slice::<Problem>(&body).map(|it| it.detail).unwrap_or_default();
                layout::trouble(&site, status, &detail, back.as_deref().filter(|_| method == Method::POST))
            }
        };
    }
    for (name, value) in SAFETY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The page from which a form about a proposal or a plan was sent.
fn place_of_form(uri: &Uri, referer: &str) -> Option<String> {
    if let Some(rest) = uri.path().strip_prefix("/plans/") {
        return Some(format!("/plans/{}", uuid::Uuid::try_parse(rest.split('/').next()?).ok()?));
    }
    let id = uuid::Uuid::try_parse(uri.path().strip_prefix("/proposals/")?.split('/').next()?).ok()?;
    let editor = format!("/proposals/{id}/edit");
    Some(if referer.ends_with(&editor) { editor } else { format!("/proposals/{id}") })
}
