//! How each route is doing, and what an operator can do about it.

use actiond_config::notify::Route;
use actiond_core::text::suggestion;
use actiond_core::units::Timestamp;
use actiond_gate::outbox::{Notice, RouteState};
use actiond_gate::{Code, Refusal, Reviewer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::check_route;
use crate::Server;

/// Of each kind, for each route.
const FAILURES_SHOWN: usize = 10;

/// The notification routes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RouteList {
    pub routes: Vec<RouteStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RouteStatus {
    pub name: String,
    /// `slack`, `email` or `webhook`.
    pub kind: String,
    /// What is wrong with it now, if anything.
    pub problem: Option<String>,
    /// Not sent yet.
    pub waiting: i64,
    /// Those of `waiting` that have failed before.
    pub retrying: i64,
    /// Given up on, and kept for a week.
    pub failed: i64,
    pub oldest_waiting_at: Option<Timestamp>,
    pub last_sent_at: Option<Timestamp>,
    /// The newest of those that are retrying or have failed.
    pub failures: Vec<FailedNotice>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailedNotice {
    pub id: String,
    pub event: String,
    pub proposal_id: Option<String>,
    /// For email.
    pub recipient: Option<String>,
    pub attempts: i64,
    pub error: String,
    /// Absent once it has been given up on.
    pub next_attempt_at: Option<Timestamp>,
}

/// The failed notifications are due again.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retried {
    /// How many notifications are due again.
    pub retried: usize,
}

/// A test message was tried.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tested {
    /// Empty if the test message was accepted.
    pub errors: Vec<String>,
}

impl Server {
    pub(crate) async fn route_statuses(&self) -> Result<RouteList, Refusal> {
        let mut routes = Vec::new();
        for route in &self.gate.snapshot().settings.notify {
            let state = self.gate.route_state(route.name.clone(), FAILURES_SHOWN).await?;
            let fault = check_route(route, &self.secrets).err().map(|why| why.to_string());
            let socket_fault =
                self.socket_faults.lock().get(&route.name).map(|why| format!("the buttons do not work: {why}"));
            routes.push(status(route, state, fault, socket_fault));
        }
        Ok(RouteList { routes })
    }

    pub(crate) async fn retry_route(&self, reviewer: &Reviewer, name: &str) -> Result<Retried, Refusal> {
        let route = self.route_for(reviewer, name)?;
        Ok(Retried { retried: self.gate.retry_notices(reviewer, route.name).await? })
    }

    /// Sends a message now, past the outbox.
    pub(crate) async fn test_route(&self, reviewer: &Reviewer, name: &str) -> Result<Tested, Refusal> {
        let route = self.route_for(reviewer, name)?;
        let test = async |recipient: String| {
            let whom = if recipient.is_empty() { String::new() } else { format!("{recipient}: ") };
            let facts = json!({ "actor": reviewer.actor().to_string(), "state": null, "scope": null });
            let notice = Notice { recipient, facts, ..actiond_gate::outbox::notice(&route, "test", Timestamp::now()) };
            self.attempt(&route, &notice).await.err().map(|failure| format!("{whom}{failure}"))
        };
        let errors = futures_util::future::join_all(route.recipients().into_iter().map(test)).await;
        Ok(Tested { errors: errors.into_iter().flatten().collect() })
    }

    fn route_for(&self, reviewer: &Reviewer, name: &str) -> Result<Route, Refusal> {
        reviewer.check_may_act()?;
        let routes = &self.gate.snapshot().settings.notify;
        routes.iter().find(|route| route.name == name).cloned().ok_or_else(|| {
            let hint = suggestion(name, routes.iter().map(|route| route.name.as_str()));
            Refusal::new(Code::NotFound, format!("no [[notify]] has that name{hint}"))
        })
    }
}

fn status(route: &Route, state: RouteState, fault: Option<String>, socket_fault: Option<String>) -> RouteStatus {
    let backlog = state.backlog;
    let mut failures = Vec::new();
    for (notices, given_up) in [(state.retrying, false), (state.given_up, true)] {
        failures.extend(notices.into_iter().map(|notice| FailedNotice {
            id: notice.id,
            event: notice.topic,
            proposal_id: notice.proposal_id,
            recipient: Some(notice.recipient).filter(|recipient| !recipient.is_empty()),
            attempts: notice.attempts,
            error: notice.error.unwrap_or_default(),
            next_attempt_at: (!given_up).then_some(notice.due_at),
        }));
    }
    RouteStatus {
        name: route.name.clone(),
        kind: route.kind().into(),
        problem: fault.or_else(|| failures.first().map(|failure| failure.error.clone())).or(socket_fault),
        waiting: backlog.waiting,
        retrying: backlog.retrying,
        failed: backlog.failed,
        oldest_waiting_at: backlog.oldest_waiting,
        last_sent_at: backlog.last_sent,
        failures,
    }
}
