//! How each route is doing, and what an operator can do about it.

use actiond_config::notify::Route;
use actiond_core::text::suggestion;
use actiond_core::units::Timestamp;
use actiond_store::outbox::Notice;
use actiond_store::{Reader, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::check_route;
use crate::{Code, Gate, Refusal, Reviewer};

/// Of each kind, for each route.
const FAILURES_SHOWN: usize = 10;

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

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retried {
    /// How many notifications are due again.
    pub retried: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tested {
    /// Empty if the test message was accepted.
    pub errors: Vec<String>,
}

impl Gate {
    pub(crate) async fn route_statuses(&self) -> Result<RouteList, Refusal> {
        let (settings, secrets) = (self.snapshot().settings.clone(), self.secrets.clone());
        if settings.notify.is_empty() {
            return Ok(RouteList { routes: Vec::new() });
        }
        let sockets = self.socket_faults.0.lock().clone();
        let now = self.store.now();
        let routes = self.store.read(move |reader| {
            let socket = |route: &Route| sockets.get(&route.name).map(|why| format!("the buttons do not work: {why}"));
            let of = |route| {
                status(route, check_route(route, &secrets).err().map(|why| why.to_string()), socket(route), now, reader)
            };
            settings.notify.iter().map(of).collect()
        });
        Ok(RouteList { routes: routes.await? })
    }

    pub(crate) async fn retry_route(&self, reviewer: &Reviewer, name: &str) -> Result<Retried, Refusal> {
        let route = self.route_for(reviewer, name)?;
        Ok(Retried { retried: self.store.write(move |tx| tx.retry_notices(&route.name)).await? })
    }

    /// Sends a message now, past the outbox.
    pub(crate) async fn test_route(&self, reviewer: &Reviewer, name: &str) -> Result<Tested, Refusal> {
        let route = self.route_for(reviewer, name)?;
        let test = async |recipient: String| {
            let whom = if recipient.is_empty() { String::new() } else { format!("{recipient}: ") };
            let facts = json!({ "actor": reviewer.actor(), "state": null, "scope": null });
            let notice = Notice { recipient, facts, ..super::gather::notice(&route, "test", Timestamp::now()) };
            self.attempt(&route, &notice).await.err().map(|failure| format!("{whom}{failure}"))
        };
        let errors = futures_util::future::join_all(route.recipients().into_iter().map(test)).await;
        Ok(Tested { errors: errors.into_iter().flatten().collect() })
    }

    fn route_for(&self, reviewer: &Reviewer, name: &str) -> Result<Route, Refusal> {
        reviewer.check_may_act()?;
        let routes = &self.snapshot().settings.notify;
        routes.iter().find(|route| route.name == name).cloned().ok_or_else(|| {
            let hint = suggestion(name, routes.iter().map(|route| route.name.as_str()));
            Refusal::new(Code::NotFound, format!("no [[notify]] has that name{hint}"))
        })
    }
}

fn status(
    route: &Route,
    fault: Option<String>,
    socket_fault: Option<String>,
    now: Timestamp,
    reader: &mut Reader,
) -> Result<RouteStatus, StoreError> {
    let (backlog, mut failures) = (reader.route_backlog(&route.name, now)?, Vec::new());
    for given_up in [false, true] {
        let notices = reader.troubled_notices(&route.name, given_up, FAILURES_SHOWN)?;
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
    Ok(RouteStatus {
        name: route.name.clone(),
        kind: route.kind().into(),
        problem: fault.or_else(|| failures.first().map(|failure| failure.error.clone())).or(socket_fault),
        waiting: backlog.waiting,
        retrying: backlog.retrying,
        failed: backlog.failed,
        oldest_waiting_at: backlog.oldest_waiting,
        last_sent_at: backlog.last_sent,
        failures,
    })
}
