//! Logging in with an approver's token, and logging out.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use actiond_core::people::Person;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use http::header::RETRY_AFTER;
use maud::html;
use serde::Deserialize;

use super::form::{Fields, Submission, hidden};
use super::layout;
use super::site::{Site, with_query};
use super::visitor::log_in;
use super::widgets::{Tone, notice};
use crate::Server;
use crate::extract::Query;
use crate::problem::Answer;

#[derive(Deserialize)]
pub(super) struct Onward {
    /// The page that was asked for.
    #[serde(default)]
    pub next: String,
}

pub(super) async fn show(State(server): State<Arc<Server>>, Query(onward): Query<Onward>) -> Response {
    page(&server, &onward.next, None)
}

pub(super) async fn with_token(State(server): State<Arc<Server>>, fields: Fields) -> Answer {
    let name =
        server.gate.snapshot().settings.approver_with_token(fields.text("token").trim()).map(|reviewer| reviewer.name);
    // The token is checked before the limit, so that strangers cannot use the limit to lock people out.
    let Some(name) = name else { return Ok(turn_away(&server, fields.text("next"))) };
    log_in(&server, Person::named(&name), fields.text("next")).await
}

fn turn_away(server: &Server, next: &str) -> Response {
    server.failed_logins.total.fetch_add(1, Ordering::Relaxed);
    match server.failed_logins.tokens.take(Instant::now()) {
        Ok(unlogged) => {
            tracing::warn!(unlogged, "a login with an unknown token was refused");
            let why = "That is not an approver's token. One added while the gate runs needs a reload.";
            page(server, next, Some(why))
        }
        Err(wait) => {
            let why = "That is not an approver's token, and the limit of 10 wrong tokens a minute has been passed \
                (rate_limited). The right token still logs you in.";
            let mut response = page(server, next, Some(why));
            *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
            response
        }
    }
}

pub(super) async fn out(State(server): State<Arc<Server>>, Submission(visitor, _): Submission) -> Answer {
    visitor.log_out(&server).await
}

pub(super) fn page(server: &Server, next: &str, refusal: Option<&str>) -> Response {
    let site = Site::of(server);
    let has_sso = server.gate.snapshot().settings.sso.is_some();
    let content = html! {
        h1 { "Log in" }
        p.quiet { "Review what agents propose, before anything happens." }
        @if let Some(why) = refusal { (notice(Tone::Bad, super::text::inert(why))) }
        @if has_sso {
            a.button.primary href=(site.to(&with_query("/login/sso", [("next", next)]))) { "Continue with single sign-on" }
            p.divider { "or" }
        }
        form method="post" action=(site.to("/login")) {
            (hidden("next", next))
            label.field {
                span { "Approver token" }
                input #token type="password" name="token" autocomplete="current-password" required autofocus[!has_sso];
            }
            button.primary[!has_sso] { "Log in" }
        }
        p.quiet.small { "No token? " code { "actiond approver add NAME" } " makes one." }
    };
    layout::alone(&site, if refusal.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK }, "Log in", content)
}
