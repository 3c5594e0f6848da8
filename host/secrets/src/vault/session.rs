//! Talking to one Vault as one identity: logging in, renewing the token, and reading.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actiond_config::secret_sources::VaultSecret;
use actiond_core::percent;
use actiond_net::{NetError, client_builder, read_body};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::Wanted;
use super::error::{VaultError, is_passing};
use crate::error::{Problem, SecretError};
use crate::text;

pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 2 << 20;
/// Vault's own longest lease is 32 days.
const LONGEST_RENEWAL_WAIT: Duration = Duration::from_hours(24);
const SOONEST_RENEWAL: Duration = Duration::from_millis(500);

pub(super) struct Session {
    wanted: Wanted,
    http: OnceLock<reqwest::Client>,
    token: tokio::sync::Mutex<Option<Token>>,
}

#[derive(Clone)]
pub(super) struct Token {
    value: SecretString,
    pub renew_at: Instant,
}

impl Token {
    /// `answer` is to a login or a renewal. A token that cannot be renewed has no lease in it.
    fn new(value: SecretString, answer: &Value) -> Self {
        let lease = answer["auth"]["lease_duration"].as_u64().filter(|seconds| *seconds > 0);
        let wait = lease.map_or(LONGEST_RENEWAL_WAIT, |seconds| Duration::from_secs(seconds) / 2);
        Self { value, renew_at: Instant::now() + wait.clamp(SOONEST_RENEWAL, LONGEST_RENEWAL_WAIT) }
    }
}

impl Session {
    pub fn new(wanted: Wanted) -> Arc<Self> {
        Arc::new(Self { wanted, http: OnceLock::new(), token: Default::default() })
    }

    /// Also says when the token is next to be renewed.
    pub async fn read(&self, secret: &VaultSecret) -> Result<(SecretString, Instant), VaultError> {
        let (mount, name) = secret.place();
        let path = format!("{mount}/data/{name}");
        let mut token = self.token(None).await?;
        let (mut status, mut answer) = self.call(Method::GET, &path, Some(&token.value), None).await?;
        // A pod's token may have been revoked, and it can have another.
        if status == StatusCode::FORBIDDEN && self.wanted.token.is_none() {
            token = self.token(Some(&token)).await?;
            (status, answer) = self.call(Method::GET, &path, Some(&token.value), None).await?;
        }
        if !status.is_success() {
            return Err(VaultError::Status { status });
        }
        let field = answer["data"]["data"][&secret.field].as_str();
        let value = field.and_then(|field| text::read(Ok(field.as_bytes()), None).ok());
        Ok((value.ok_or_else(|| VaultError::NoField(secret.field.clone()))?, token.renew_at))
    }

    async fn token(&self, refused: Option<&Token>) -> Result<Token, VaultError> {
        let mut kept = self.token.lock().await;
        let given = self.wanted.token.as_ref().map(|token| token.read()).transpose();
        let given = given.map_err(|why| VaultError::Token(why.to_string()))?;
        let is_usable = |token: &&Token| {
            let is_same = |other: &SecretString| other.expose_secret() == token.value.expose_secret();
            Instant::now() < token.renew_at
                && given.iter().all(is_same)
                && !refused.is_some_and(|it| is_same(&it.value))
        };
        if let Some(token) = kept.as_ref().filter(is_usable) {
            return Ok(token.clone());
        }
        let token = match given {
            Some(given) => self.renew(given).await?,
            None => self.log_in().await?,
        };
        Ok(kept.insert(token).clone())
    }

    /// A refusal is no fault, since many tokens cannot be renewed. The read that follows shows whether it works.
    async fn renew(&self, token: SecretString) -> Result<Token, VaultError> {
        let (status, answer) = self.call(Method::POST, "auth/token/renew-self", Some(&token), Some(json!({}))).await?;
        if is_passing(status) { Err(VaultError::Status { status }) } else { Ok(Token::new(token, &answer)) }
    }

    async fn log_in(&self) -> Result<Token, VaultError> {
        let vault = &self.wanted.secret;
        let file = vault.service_account_file().unwrap_or("".as_ref());
        let unreadable = |problem: Problem| {
            VaultError::Token(SecretError::new("service account token", file.display(), problem).to_string())
        };
        let body =
            json!({ "role": vault.kubernetes_role, "jwt": text::of_file(file).map_err(unreadable)?.expose_secret() });
        let path =
            format!("auth/{}/login", vault.kubernetes_mount.as_deref().unwrap_or("kubernetes").trim_matches('/'));
        let (status, answer) = self.call(Method::POST, &path, None, Some(body)).await?;
        let token = answer["auth"]["client_token"].as_str().filter(|_| status.is_success());
        Ok(Token::new(token.ok_or(VaultError::LoginRefused(status))?.into(), &answer))
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        token: Option<&SecretString>,
        body: Option<Value>,
    ) -> Result<(StatusCode, Value), NetError> {
        let vault = &self.wanted.secret;
        let url =
            format!("{}/v1/{}", vault.url.as_str().trim_end_matches('/'), percent::encode(path).replace("%2F", "/"));
        let mut request = self.client()?.request(method, url).timeout(PATIENCE).header("x-vault-request", "true");
        if let Some(token) = token {
            request = request.header("x-vault-token", token.expose_secret());
        }
        if let Some(namespace) = &vault.namespace {
            request = request.header("x-vault-namespace", namespace);
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let response = request.send().await?;
        Ok((response.status(), serde_json::from_slice(&read_body(response, LARGEST_ANSWER).await?).unwrap_or_default()))
    }

    fn client(&self) -> Result<&reqwest::Client, NetError> {
        if let Some(client) = self.http.get() {
            return Ok(client);
        }
        let vault = &self.wanted.secret;
        let builder = client_builder(vault.url.scheme() == "https", vault.ca_file.as_deref())?;
        let client = builder.pool_idle_timeout(Duration::from_secs(4)).build()?;
        Ok(self.http.get_or_init(|| client))
    }
}
