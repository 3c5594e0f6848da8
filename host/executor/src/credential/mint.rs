//! Short-lived tokens, traded for a stored secret.

use std::time::{Duration, Instant};

use actiond_config::client;
use actiond_config::secrets::Secret;
use actiond_core::percent;
use actiond_core::units::{Size, Timestamp};
use actiond_core::upstream::{Auth, Id, Upstream};
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{Unavailable, basic};
use crate::decode;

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
    pub value: Secret,
    pub renew_at: Instant,
}

/// `None` for the kinds that send their secret as it is.
pub(super) async fn token(
    upstream: &Upstream,
    secret: &Secret,
    client: &reqwest::Client,
) -> Result<Option<Token>, Unavailable> {
    let asked_at = Instant::now();
    let (value, life) = match &upstream.auth {
        Auth::Oauth2 { token_url, client_id, scope, audience, credentials_in_body, .. } => {
            let mut request = client.post(token_url.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let mut form = vec![("grant_type", "client_credentials")];
            form.extend(scope.as_deref().map(|scope| ("scope", scope)));
            form.extend(audience.as_deref().map(|audience| ("audience", audience)));
            if *credentials_in_body {
                form.extend([("client_id", client_id.as_str()), ("client_secret", secret.expose())]);
            } else {
                // RFC 6749, 2.3.1: both are form-encoded before base64.
                request = request
                    .header(AUTHORIZATION, basic(&percent::encode(client_id), &percent::encode(secret.expose())));
            }
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
            let mut answer = exchange(request.header(ACCEPT, "application/json").body(form)).await?;
            if answer["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
                return Err(Unavailable::lasting("the token endpoint issued something other than a bearer token"));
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
    let value = value.ok_or_else(|| Unavailable::lasting("the token endpoint's answer holds no token"))?;
    // Renewed early, so that it outlasts a run that starts with it.
    let life = life.unwrap_or(USUAL_LIFE).min(LONGEST_LIFE);
    Ok(Some(Token { value: Secret::new(value.into()), renew_at: asked_at + life - (life / 2).min(USUAL_LIFE) }))
}

async fn exchange(request: reqwest::RequestBuilder) -> Result<Value, Unavailable> {
    let unreachable = |why| Unavailable { why: format!("the token endpoint gave no answer: {why}"), may_pass: true };
    let response = request.timeout(PATIENCE).send().await.map_err(client::explain).map_err(unreachable)?;
    let status = response.status();
    let body = decode::body(response, Size::kib(64)).await.map_err(unreachable)?;
    let answer = serde_json::from_slice(&body).ok().filter(Value::is_object).unwrap_or_default();
    if status.is_success() {
        return Ok(answer);
    }
    let code = OAUTH_ERRORS.iter().find(|code| answer["error"] == **code).map(|code| format!(" ({code})"));
    let why = format!("the token endpoint answered {status}{}", code.unwrap_or_default());
    Err(Unavailable { why, may_pass: status.is_server_error() || status == 429 })
}

fn app_jwt(app_id: &Id, pem: &Secret) -> Result<String, Unavailable> {
    let unusable = || Unavailable::lasting("the app's secret must be its RSA private key, in PEM");
    let key = match PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        _ => return Err(unusable()),
    };
    let key = key.map_err(|_| unusable())?;
    // Backdated against clock drift, and inside GitHub's limit of ten minutes.
    let now = Timestamp::now().0 / 1000;
    let claims = json!({ "iss": app_id.to_string(), "iat": now - 60, "exp": now + 480 });
    let signed = [json!({ "alg": "RS256", "typ": "JWT" }), claims]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    let random = aws_lc_rs::rand::SystemRandom::new();
    key.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).map_err(|_| unusable())?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
