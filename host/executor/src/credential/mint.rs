//! Short-lived tokens, traded for a stored secret.

use std::time::{Duration, Instant};

use actiond_core::percent;
use actiond_core::units::Timestamp;
use actiond_core::upstream::{Auth, Id, Upstream};
use actiond_secrets::{ExposeSecret, SecretString};
use http::header::ACCEPT;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use super::error::CredentialError;
use super::token_endpoint::{TokenEndpoint, answer_to, token_in};

const PATIENCE: Duration = Duration::from_secs(10);
/// Assumed when the issuer does not say.
const USUAL_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);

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
            let endpoint = TokenEndpoint {
                http: client.clone(),
                url: token_url.clone(),
                client_id: client_id.clone(),
                secret: secret.clone(),
                credentials_in_body: *credentials_in_body,
            };
            let mut grant = vec![("grant_type", "client_credentials")];
            grant.extend(scope.as_deref().map(|scope| ("scope", scope)));
            grant.extend(audience.as_deref().map(|audience| ("audience", audience)));
            let issued = endpoint.ask(&grant, PATIENCE).await?;
            (issued.access_token, issued.life)
        }
        Auth::GithubApp { app_id, installation_id, .. } => {
            let installation = percent::encode(&installation_id.to_string());
            let request =
                client.post(format!("{}/app/installations/{installation}/access_tokens", upstream.base_url()));
            let request = request.bearer_auth(app_jwt(app_id, secret)?).header(ACCEPT, "application/vnd.github+json");
            let answer = answer_to(request.json(&json!({})), PATIENCE).await?;
            let expiry: Option<Timestamp> = serde_json::from_value(answer["expires_at"].clone()).ok();
            (
                token_in(&answer["token"]).ok_or(CredentialError::NoToken)?,
                expiry.map(|expiry| expiry.since(Timestamp::now())),
            )
        }
        _ => return Ok(None),
    };
    // A token is renewed early, so that it outlasts a run that starts with it.
    let life = life.unwrap_or(USUAL_LIFE).min(LONGEST_LIFE);
    Ok(Some(Token { value: SecretString::from(value), renew_at: asked_at + life - (life / 2).min(USUAL_LIFE) }))
}

fn app_jwt(app_id: &Id, pem: &SecretString) -> Result<String, CredentialError> {
    // It is backdated against clock drift, and stays inside GitHub's limit of ten minutes.
    let now = Timestamp::now().0 / 1000;
    let claims = json!({ "iss": app_id.to_string(), "iat": now - 60, "exp": now + 480 });
    EncodingKey::from_rsa_pem(pem.expose_secret().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| CredentialError::NotAnRsaKey)
}
