//! Notifications that are not getting through. People who rely on them would never learn it otherwise.

use std::sync::Arc;

use axum::extract::State;
use maud::{Markup, html};

use super::form::{Submission, hidden};
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, notice};
use crate::Server;
use crate::notify::status::RouteStatus;
use crate::problem::Answer;

pub(super) fn troubles(visitor: &Visitor, routes: &[RouteStatus]) -> Markup {
    html! {
        @for route in routes {
            @let unsent = route.retrying + route.failed;
            @if let Some(why) = route.problem.as_ref().or(route.failures.first().map(|failure| &failure.error)) {
                (notice(Tone::Warn, html! {
                    div.split {
                        p {
                            strong { "Notifications to " (route.name) " are failing: " } (inert(why))
                            @if unsent > 0 { " (" (unsent) " not sent)" }
                        }
                        @if unsent > 0 && !visitor.reviewer.read_only {
                            (visitor.form("/notifications/retry", html! { (hidden("route", &route.name)) button.slim { "Try again" } }))
                        }
                    }
                }))
            }
        }
    }
}

pub(super) async fn retry(State(server): State<Arc<Server>>, Submission(visitor, fields): Submission) -> Answer {
    server.retry_route(&visitor.reviewer, fields.text("route")).await?;
    Ok(visitor.site.redirect("/"))
}
