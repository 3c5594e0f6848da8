//! Short-lived tokens, traded for a stored secret.

use std::time::{Duration, Instant};

use actiond_core::percent;
use actiond_core::units::{Size, Timestamp};
use actiond_core::upstream::{Auth, Id, Upstream};
use actiond_secrets::{ExposeSecret, SecretString};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::error::CredentialError;
use super::outgoing::basic;
use crate::decode::{self, BodyError};

const PATIENCE: Duration = Duration::from_secs(10);
/// Assumed when the issuer does not say.
const USUAL_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);
/// RFC 6749, 5.2. Nothing else of a refusal is repeated, since it could echo the secret.
const OAUTH_ERRORS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub(super) struct Token {
    pub value: SecretString,
    pub renew_at: Instant,
}

/// `None` for the kinds that send their secret as it is.
pub(super) async fn token(
    upstream: &Upstream,
    auth: &Auth,
    secret: &SecretString,
    client: &reqwest::Client,
) -> Result<Option<Token>, CredentialError> {
    let asked_at = Instant::now();
    let (value, life) = match auth {
        Auth::Oauth2 { token_url, client_id, scope, audience, credentials_in_body, .. } => {
            let mut request = client.post(token_url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let mut form = vec![("grant_type", "client_credentials")];
            form.extend(scope.as_deref().map(|scope| ("scope", scope)));
            form.extend(audience.as_deref().map(|audience| ("audience", audience)));
            if *credentials_in_body {
                form.extend([("client_id", client_id.as_str()), ("client_secret", secret.expose_secret())]);
            } else {
                // RFC 6749, 2.3.1: both are form-encoded before base64.
                request = request.header(
                    AUTHORIZATION,
                    basic(&percent::encode(client_id), &percent::encode(secret.expose_secret())),
                );
            }
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
            let mut answer = exchange(request.header(ACCEPT, "application/json").body(form)).await?;
            if answer["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
                return Err(CredentialError::NotBearer);
            }
            let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
            (answer["access_token"].take(), seconds.map(Duration::from_secs))
        }
        Auth::GithubApp { app_id, installation_id, .. } => {
            let installation = percent::encode(&installation_id.to_string());
            let request =
                client.post(format!("{}/app/installations/{installation}/access_tokens", upstream.base_url()));
            let request = request.bearer_auth(app_jwt(app_id, secret)?).header(ACCEPT, "application/vnd.github+json");
            let mut answer = exchange(request.json(&json!({}))).await?;
            let expiry: Option<Timestamp> = serde_json::from_value(answer["expires_at"].take()).ok();
            (answer["token"].take(), expiry.map(|expiry| expiry.since(Timestamp::now())))
        }
        _ => return Ok(None),
    };
    let value = value.as_str().filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
    let value = value.ok_or(CredentialError::NoToken)?;
    // A token is renewed early, so that it outlasts a run that starts with it.
    let life = life.unwrap_or(USUAL_LIFE).min(LONGEST_LIFE);
    Ok(Some(Token { value: SecretString::from(value), renew_at: asked_at + life - (life / 2).min(USUAL_LIFE) }))
}

async fn exchange(request: reqwest::RequestBuilder) -> Result<Value, CredentialError> {
    let response = request.timeout(PATIENCE).send().await.map_err(|error| BodyError::Network(error.into()))?;
    let status = response.status();
    let body = decode::body(response, Size::kib(64)).await?;
    let answer = serde_json::from_slice(&body).ok().filter(Value::is_object).unwrap_or_default();
    if status.is_success() {
        return Ok(answer);
    }
    Err(CredentialError::Refused { status, code: OAUTH_ERRORS.into_iter().find(|code| answer["error"] == *code) })
}

fn app_jwt(app_id: &Id, pem: &SecretString) -> Result<String, CredentialError> {
    // It is backdated against clock drift, and stays inside GitHub's limit of ten minutes.
    let now = Timestamp::now().0 / 1000;
    let claims = json!({ "iss": app_id.to_string(), "iat": now - 60, "exp": now + 480 });
    EncodingKey::from_rsa_pem(pem.expose_secret().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| CredentialError::NotAnRsaKey)
}
