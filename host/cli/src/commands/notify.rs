//! `actiond notify`.

use std::process::ExitCode;

use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_server::notify::status::{Retried, RouteList, RouteStatus, Tested};
use serde_json::json;

use crate::client::{Client, Listener};
use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each route, and the notifications that have failed. Exits 1 if a route has a problem
    Status,
    /// Send a test message on a route
    Test { route: String },
    /// Try a route's failed notifications again now
    Retry { route: String },
}

pub async fn run(global: &Global, command: Command) -> anyhow::Result<ExitCode> {
    let client = Client::from_env(global, Listener::Review)?;
    let is_well = match command {
        Command::Status => {
            let list: RouteList = client.get("/v1/notifications").await?;
            if global.json {
                terminal::say_json(&list)
            } else {
                show(&list.routes)
            }
            list.routes.iter().all(|route| route.problem.is_none())
        }
        Command::Test { route } => {
            let tested: Tested = client.post("/v1/notifications/test", &json!({ "route": route })).await?;
            match tested.errors.as_slice() {
                _ if global.json => terminal::say_json(&tested),
                [] => say!("Route {} took the test message.", Inert(&route)),
                errors => errors.iter().for_each(|error| note!("error: {}", Inert(error))),
            }
            tested.errors.is_empty()
        }
        Command::Retry { route } => {
            let answer: Retried = client.post("/v1/notifications/retry", &json!({ "route": route })).await?;
            if global.json {
                terminal::say_json(&answer)
            } else {
                say!("{} notification(s) will be tried again now.", answer.retried)
            }
            true
        }
    };
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show(routes: &[RouteStatus]) {
    if routes.is_empty() {
        return say!("There are no routes. Add a [[notify]] to the settings, then run `actiond reload`.");
    }
    let now = Timestamp::now();
    let mut rows = vec![["ROUTE", "KIND", "WAITING", "FAILED", "LAST SENT", "STATUS"].map(String::from).to_vec()];
    rows.extend(routes.iter().map(|route| {
        let sent = route.last_sent_at.map_or("never".into(), |at| format!("{} ago", Span::roughly(now.since(at))));
        let status = route.problem.clone().unwrap_or_else(|| "ok".into());
        vec![route.name.clone(), route.kind.clone(), route.waiting.to_string(), route.failed.to_string(), sent, status]
    }));
    render::table(&rows);
    for route in routes.iter().filter(|route| !route.failures.is_empty()) {
        say!("\nFailures on {0}; once it is mended, run `actiond notify retry {0}`", Inert(&route.name));
        let rows = route.failures.iter().map(|failure| {
            let next = failure.next_attempt_at.map(|at| format!("next in {}", Span::roughly(at.since(now))));
            vec![
                format!("  {}", failure.event),
                failure.proposal_id.clone().unwrap_or_default(),
                format!("{} attempt(s), {}", failure.attempts, next.as_deref().unwrap_or("given up")),
                failure.recipient.iter().map(|to| format!("{to}: ")).chain([failure.error.clone()]).collect(),
            ]
        });
        render::table(&rows.collect::<Vec<_>>());
    }
}
