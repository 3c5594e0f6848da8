//! Logging in through an OpenID Connect provider: the code flow, with PKCE.

mod error;
mod identity;
mod provider;

use std::sync::Arc;
use std::time::Duration;

use actiond_config::sso::Sso;
use actiond_core::digest::Digest;
use actiond_secrets::random_key;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;
use openidconnect::core::CoreAuthenticationFlow;
use openidconnect::{CsrfToken, Nonce, PkceCodeChallenge, PkceCodeVerifier, Scope};
use serde::Deserialize;
use serde_json::json;

use self::error::SsoError;
use self::identity::person;
pub(super) use self::identity::reviewer;
pub(crate) use self::provider::Discovery;
use self::provider::Provider;
use super::login::{self, Onward};
use super::{Answer, Site};
use crate::http::extract::Query;
use crate::{Code, Gate, Refusal};

const COOKIE: &str = "sso";
/// How long a person may take at the provider.
const TIME_TO_LOG_IN: Duration = Duration::from_mins(10);

/// One try at logging in. It lives in a cookie, so that strangers cannot make the gate store anything.
struct Attempt {
    seed: String,
    next: String,
}

impl Attempt {
    fn from_cookie(cookie: &str) -> Option<Self> {
        let (seed, next) = cookie.split_once('.')?;
        Some(Self { seed: seed.into(), next: String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).ok()?).ok()? })
    }

    fn to_cookie(&self) -> String {
        format!("{}.{}", self.seed, BASE64_URL_SAFE_NO_PAD.encode(&self.next))
    }

    /// The state, the nonce or the PKCE verifier. None reveals another.
    fn derive(&self, purpose: &str) -> String {
        Digest::of_json(&json!(["actiond.sso.1", purpose, self.seed])).to_string()
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }
}

#[derive(Deserialize)]
pub(super) struct Callback {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

pub(super) async fn begin(State(gate): State<Arc<Gate>>, Query(Onward { next }): Query<Onward>) -> Answer {
    let provider = match Provider::discover(&gate, &configured(&gate)?).await {
        Ok(provider) => provider,
        Err(why) => return Ok(turn_away(&gate, &next, &why)),
    };
    let attempt = Attempt { seed: random_key(), next };
    let (state, nonce) = (CsrfToken::new(attempt.derive("state")), Nonce::new(attempt.derive("nonce")));
    let (url, ..) = (provider.client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce))
        .add_scopes(provider.sso.scopes.iter().cloned().map(Scope::new))
        .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
        .url();
    let mut response = Redirect::to(url.as_str()).into_response();
    Site::of(&gate).set_cookie(&mut response, COOKIE, &attempt.to_cookie(), TIME_TO_LOG_IN);
    Ok(response)
}

pub(super) async fn finish(State(gate): State<Arc<Gate>>, headers: HeaderMap, Query(back): Query<Callback>) -> Answer {
    let (sso, site) = (configured(&gate)?, Site::of(&gate));
    let attempt = site.cookie(&headers, COOKIE).and_then(|cookie| Attempt::from_cookie(&cookie));
    let Some(attempt) =
        attempt.filter(|it| back.state.as_ref().map(Digest::of) == Some(Digest::of(it.derive("state"))))
    else {
        let why = SsoError::NotBegunHere(site.absolute("/"));
        return Ok(turn_away(&gate, "/", &why));
    };
    let identify = async {
        let refused = || SsoError::Refused(back.error.clone().unwrap_or_default());
        let code = back.code.clone().ok_or_else(refused)?;
        let claims = Provider::discover(&gate, &sso).await?.claims(code, &attempt).await?;
        person(&gate.snapshot().settings, &sso, &claims)
    };
    let mut response = match identify.await {
        Ok(person) => person.log_in(&gate, &attempt.next).await?,
        Err(why) => turn_away(&gate, &attempt.next, &why),
    };
    site.set_cookie(&mut response, COOKIE, "", Duration::ZERO);
    Ok(response)
}

fn configured(gate: &Gate) -> Result<Sso, Refusal> {
    gate.snapshot().settings.sso.clone().ok_or_else(|| Refusal::new(Code::NotFound, "the settings have no [sso]"))
}

fn turn_away(gate: &Gate, next: &str, why: &SsoError) -> Response {
    tracing::warn!(%why, "single sign-on failed");
    login::page(gate, next, Some(&format!("Single sign-on failed: {why}.")))
}
