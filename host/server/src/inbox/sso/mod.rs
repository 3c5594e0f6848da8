//! Logging in through an OpenID Connect provider: the code flow, with PKCE.

mod attempt;
mod identity;
mod provider;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use actiond_config::sso::Sso;
use actiond_core::digest::Digest;
use actiond_gate::{Code, Refusal};
use actiond_secrets::random_key;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use http::HeaderMap;
use openidconnect::core::CoreAuthenticationFlow;
use openidconnect::{CsrfToken, Nonce, PkceCodeChallenge, Scope};
use serde::Deserialize;

use self::attempt::Attempt;
use self::identity::person;
use self::provider::Provider;
use super::login::{self, Onward};
use super::visitor::log_in;
use crate::Server;
use crate::extract::Query;
use crate::inbox::site::Site;
use crate::problem::Answer;
use crate::sign_on_error::SsoError;

/// Each tab that is signing on has one. They are few, so that another site cannot fill the browser with them.
const COOKIES: [&str; 6] = ["sso", "sso2", "sso3", "sso4", "sso5", "sso6"];
/// How long a person may take at the provider.
const TIME_TO_LOG_IN: Duration = Duration::from_mins(10);

#[derive(Deserialize)]
pub(super) struct Callback {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub(super) async fn begin(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Query(Onward { next }): Query<Onward>,
) -> Answer {
    let provider = match Provider::discover(&server, &configured(&server)?).await {
        Ok(provider) => provider,
        Err(why) => return Ok(turn_away(&server, &next, &why)),
    };
    let attempt = Attempt { seed: random_key(), next };
    let state = CsrfToken::new(attempt.derive("state"));
    let nonce = Nonce::new(attempt.derive("nonce"));
    let (url, ..) = (provider.client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce))
        .add_scopes(provider.sso.scopes.iter().cloned().map(Scope::new))
        .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
        .url();
    let mut response = Redirect::to(url.as_str()).into_response();
    let site = Site::of(&server);
    let free = COOKIES.into_iter().find(|name| site.cookie(&headers, name).is_none_or(|it| it.is_empty()));
    site.set_cookie(&mut response, free.unwrap_or(COOKIES[0]), &attempt.to_cookie(), TIME_TO_LOG_IN);
    Ok(response)
}

pub(super) async fn finish(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    Query(back): Query<Callback>,
) -> Answer {
    let sso = configured(&server)?;
    let site = Site::of(&server);
    let mut attempts =
        COOKIES.into_iter().filter_map(|name| Some((name, Attempt::from_cookie(&site.cookie(&headers, name)?)?)));
    let Some((cookie, attempt)) =
        attempts.find(|(_, it)| back.state.as_ref().map(Digest::of) == Some(Digest::of(it.derive("state"))))
    else {
        let why = SsoError::NotBegunHere(site.absolute("/"));
        return Ok(turn_away(&server, "/", &why));
    };
    let identify = async {
        let refused = || SsoError::Refused {
            code: back.error.clone().unwrap_or_default(),
            detail: back.error_description.clone(),
        };
        let code = back.code.clone().ok_or_else(refused)?;
        let claims = Provider::discover(&server, &sso).await?.claims(code, &attempt).await?;
        person(&server.gate.snapshot().settings, &sso, &claims)
    };
    let mut response = match identify.await {
        Ok(person) => log_in(&server, person, &attempt.next).await?,
        Err(why) => turn_away(&server, &attempt.next, &why),
    };
    site.set_cookie(&mut response, cookie, "", Duration::ZERO);
    Ok(response)
}

fn configured(server: &Server) -> Result<Sso, Refusal> {
    server
        .gate
        .snapshot()
        .settings
        .sso
        .clone()
        .ok_or_else(|| Refusal::new(Code::NotFound, "the settings have no [sso]"))
}

fn turn_away(server: &Server, next: &str, why: &SsoError) -> Response {
    server.failed_logins.total.fetch_add(1, Ordering::Relaxed);
    if let Ok(unlogged) = server.failed_logins.sign_ons.take(Instant::now()) {
        tracing::warn!(%why, unlogged, "single sign-on failed");
    }
    login::page(server, next, Some(&format!("Single sign-on failed: {why}.")))
}
