//! What the channels share: how an attempt ends, and the HTTP client.

use std::time::Duration;

use actiond_config::notify::Route;
use actiond_gate::Refusal;
use actiond_net::{NetError, client_builder};
use actiond_secrets::SecretError;
use http::StatusCode;
use http::header::RETRY_AFTER;

/// For one attempt, from start to end.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(super) enum Sent {
    Delivered,
    /// A Slack card, and where it is.
    Card(String),
    /// Events have overtaken it.
    Needless,
}

/// Each message gives the cause and the remedy, and never a secret or a URL.
#[derive(Debug, thiserror::Error)]
pub enum Undelivered {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Client(#[from] NetError),
    #[error(transparent)]
    Gate(#[from] Refusal),
    #[error("cannot connect: {0}")]
    CannotConnect(NetError),
    #[error("no answer came: {0}")]
    NoAnswer(NetError),
    #[error("no answer came within {}s; it may have arrived", PATIENCE.as_secs())]
    Timeout,
    #[error("{who} answered {status}{}", if status.is_redirection() { "; redirects are not followed" } else { "" })]
    Status { who: &'static str, status: StatusCode, retry_after: Option<Duration> },
    #[error("the receiver answered {}", StatusCode::GONE)]
    Gone,
    /// Holds the `error` of an answer with `ok: false`.
    #[error("Slack refused with `{0}`{advice}", advice = slack_advice(.0))]
    Slack(String),
    #[error("no connection to Slack: {0}")]
    SlackSocket(String),
    #[error(transparent)]
    MailNotComposed(#[from] lettre::error::Error),
    #[error("the token endpoint's answer holds no `access_token`")]
    NoMailToken,
    #[error("the mail server refused the sign-in with {0}; check `username` and `secret`")]
    MailSignIn(u16),
    #[error("mail was not sent: {0}; for a server with no STARTTLS, use `smtps://`, or `plaintext`")]
    MailUnsupported(String),
    #[error("mail was not accepted: {0}")]
    MailRefused(String),
}

fn slack_advice(code: &str) -> &'static str {
    match code {
        "not_in_channel" => "; invite the app to the channel",
        "channel_not_found" | "is_archived" => "; check `channel`, and invite the app if it is private",
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" => {
            "; store a working token with `actiond secret set`"
        }
        "missing_scope" => "; the bot token needs `chat:write`, and the app-level token `connections:write`",
        _ => "",
    }
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() { Self::CannotConnect(error.into()) } else { Self::NoAnswer(error.into()) }
    }
}

impl Undelivered {
    pub(super) fn by_status(who: &'static str, response: &reqwest::Response) -> Self {
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
        Self::Status { who, status: response.status(), retry_after }
    }

    /// For how long the receiver wants nothing at all.
    pub(super) fn retry_after(&self) -> Duration {
        if let Self::Status { retry_after: Some(wait), .. } = self { *wait } else { Duration::ZERO }
    }
}

pub(super) fn http_client(route: &Route, url: &str) -> Result<reqwest::Client, NetError> {
    let uses_tls = url.starts_with("https") || route.proxy.as_ref().is_some_and(|proxy| proxy.scheme() == "https");
    let mut builder = client_builder(uses_tls, route.ca_file.as_deref())?;
    if let Some(proxy) = &route.proxy {
        builder = builder.proxy(reqwest::Proxy::all(proxy.as_str())?);
    }
    builder.build().map_err(NetError::from)
}
