//! The gate's listeners. Each has its own tokens, and accepts no other's.

use std::sync::Arc;

use actiond_gate::Code;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum::{Json, Router};

use crate::api::{agent, executor, review};
use crate::authenticate::{Agent, Approver};
use crate::problem::Rejection;
use crate::{Server, inbox, mcp, monitor};

impl Server {
    pub fn agent_routes(self: &Arc<Self>) -> Router {
        let routes = Router::from(agent::routes())
            .route("/openapi.json", get(async |_: Agent| Json(agent::openapi())))
            .route("/mcp", any(mcp::serve).layer(from_fn_with_state(self.clone(), mcp::allow_pages)));
        self.finish(routes, "this is `agent_listen`, and approvers use `review_listen`")
    }

    pub fn review_routes(self: &Arc<Self>) -> Router {
        let routes = Router::from(review::routes())
            .route("/openapi.json", get(async |_: Approver| Json(review::openapi())))
            .route("/metrics", get(monitor::scrape))
            .merge(inbox::routes());
        inbox::for_browsers(self, self.finish(routes, "this is `review_listen`, and agents use `agent_listen`"))
    }

    pub fn executor_routes(self: &Arc<Self>) -> Router {
        self.finish(executor::routes(), "this is `executor_listen`, which serves only executors")
    }

    /// `which` is for someone who has come to the wrong port.
    fn finish(self: &Arc<Self>, routes: Router<Arc<Self>>, which: &'static str) -> Router {
        routes
            .route("/healthz", get(async || Json(serde_json::json!({ "status": "ok" }))))
            .route("/readyz", get(monitor::readiness))
            .fallback(async move || {
                Rejection::new(Code::NotFound, format!("there is no such route, and /openapi.json lists them; {which}"))
            })
            .method_not_allowed_fallback(async move || {
                Rejection::new(Code::MethodNotAllowed, format!("this route takes another method; {which}"))
            })
            .with_state(self.clone())
    }
}
