//! Asking a provider for tokens.

use std::time::Duration;

use actiond_core::percent;
use actiond_core::units::Size;
use actiond_secrets::{ExposeSecret, SecretString};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;
use url::Url;

use super::error::CredentialError;
use super::outgoing::basic;
use crate::decode::{self, BodyError};

/// Those of RFC 6749, 5.2, then GitHub's and Slack's. Nothing else of a refusal is repeated, since it could echo
/// the secret.
const OAUTH_ERRORS: [&str; 10] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
    "bad_verification_code",
    "incorrect_client_credentials",
    "bad_refresh_token",
    "invalid_refresh_token",
];

/// An OAuth client, at its provider.
#[derive(Clone)]
pub(super) struct TokenEndpoint {
    pub http: reqwest::Client,
    pub url: Url,
    pub client_id: String,
    pub secret: SecretString,
    pub credentials_in_body: bool,
}

pub(super) struct Issued {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub life: Option<Duration>,
}

impl TokenEndpoint {
    pub async fn ask(&self, grant: &[(&str, &str)], patience: Duration) -> Result<Issued, CredentialError> {
        let mut request = self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = grant.to_vec();
        if self.credentials_in_body {
            form.extend([("client_id", self.client_id.as_str()), ("client_secret", self.secret.expose_secret())]);
        } else {
            // RFC 6749, 2.3.1: both are form-encoded before base64.
            let [id, secret] = [&self.client_id, self.secret.expose_secret()].map(percent::encode);
            request = request.header(AUTHORIZATION, basic(&id, &secret));
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let answer = answer_to(request.header(ACCEPT, "application/json").body(form), patience).await?;
        if answer["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return Err(CredentialError::NotBearer);
        }
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        Ok(Issued {
            access_token: token_in(&answer["access_token"]).ok_or(CredentialError::NoToken)?,
            refresh_token: token_in(&answer["refresh_token"]),
            life: seconds.map(Duration::from_secs),
        })
    }
}

pub(super) fn token_in(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
        .map(Into::into)
}

pub(super) async fn answer_to(request: reqwest::RequestBuilder, patience: Duration) -> Result<Value, CredentialError> {
    let response = request.timeout(patience).send().await.map_err(|error| BodyError::Network(error.into()))?;
    let status = response.status();
    let body = decode::body(response, Size::kib(64)).await?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let code = OAUTH_ERRORS.into_iter().find(|code| answer["error"] == *code);
    // GitHub and Slack refuse with 200.
    if status.is_success() && code.is_none() { Ok(answer) } else { Err(CredentialError::Refused { status, code }) }
}
