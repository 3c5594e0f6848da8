//! Slack's Web API, which refuses with a 200.

use actiond_config::notify::{Route, Slack};
use actiond_net::read_body;
use actiond_secrets::{ExposeSecret, SecretError, SecretString, ServerSecrets};
use http::header::CONTENT_TYPE;
use serde_json::Value;

use crate::notify::channel::{Undelivered, http_client};

const LARGEST_ANSWER: usize = 1 << 20;

pub(super) struct Api {
    pub http: reqwest::Client,
    pub base: String,
    token: SecretString,
}

/// The two tokens are easily swapped, so each is held to its prefix.
fn token(text: &str, prefix: &str) -> Option<SecretString> {
    (text.starts_with(prefix) && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.into())
}

fn bot_token(channel: &Slack, secrets: &ServerSecrets) -> Result<SecretString, SecretError> {
    secrets.parse(&channel.bot_secret, "Slack's bot token, which starts `xoxb-`", |text| token(text, "xoxb-"))
}

fn app_token(name: &str, secrets: &ServerSecrets) -> Result<SecretString, SecretError> {
    secrets.parse(name, "Slack's app-level token, which starts `xapp-`", |text| token(text, "xapp-"))
}

pub(in crate::notify) fn check_tokens(channel: &Slack, secrets: &ServerSecrets) -> Result<(), SecretError> {
    bot_token(channel, secrets)?;
    channel.app_secret.iter().try_for_each(|name| app_token(name, secrets).map(drop))
}

impl Api {
    pub fn as_bot(route: &Route, channel: &Slack, secrets: &ServerSecrets) -> Result<Self, Undelivered> {
        Self::new(route, channel, bot_token(channel, secrets)?)
    }

    pub fn as_app(route: &Route, channel: &Slack, secrets: &ServerSecrets) -> Result<Self, Undelivered> {
        Self::new(route, channel, app_token(channel.app_secret.as_deref().unwrap_or_default(), secrets)?)
    }

    fn new(route: &Route, channel: &Slack, token: SecretString) -> Result<Self, Undelivered> {
        Ok(Self { http: http_client(route, channel.base_url())?, base: channel.base_url().into(), token })
    }

    pub async fn call(&self, method: &str, arguments: &Value) -> Result<Value, Undelivered> {
        let answer = self.exchange(method, arguments).await?;
        if answer["ok"] == true {
            return Ok(answer);
        }
        // Only a plain code is repeated, so that no answer can carry a token into the log.
        let is_code = |code: &&str| code.len() <= 64 && code.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        Err(Undelivered::Slack(answer["error"].as_str().filter(is_code).unwrap_or("an unreadable answer").into()))
    }

    async fn exchange(&self, method: &str, arguments: &Value) -> Result<Value, Undelivered> {
        let request = self.http.post(format!("{}/{method}", self.base)).bearer_auth(self.token.expose_secret());
        let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(arguments.to_string());
        let response = request.send().await?;
        if !response.status().is_success() {
            return Err(Undelivered::by_status("Slack", &response));
        }
        let body = read_body(response, LARGEST_ANSWER).await.map_err(Undelivered::NoAnswer)?;
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }
}
