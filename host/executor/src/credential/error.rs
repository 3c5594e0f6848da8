//! Why there is no credential for a run.

use actiond_core::work::LinkError;
use actiond_secrets::SecretError;
use http::StatusCode;

use crate::decode::BodyError;

/// No variant holds a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CredentialError {
    #[error("the upstream takes a secret for each user, and this agent acts for none")]
    NoUser,
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("secret `{0}` is unusable: it must be one line")]
    NotOneLine(String),
    #[error("secret `{0}` is unusable: it is too long to be scrubbed from answers")]
    TooLong(String),
    #[error("the app's secret must be its RSA private key, in PEM")]
    NotAnRsaKey,
    #[error("the token endpoint gave no answer: {0}")]
    NoAnswer(#[from] BodyError),
    #[error("the token endpoint answered {status}{}", code.map(|code| format!(" ({code})")).unwrap_or_default())]
    Refused { status: StatusCode, code: Option<&'static str> },
    #[error("the token endpoint issued something other than a bearer token")]
    NotBearer,
    #[error("the token endpoint's answer holds no token")]
    NoToken,
    #[error("the user's connection has been ended, replaced or revoked")]
    NotConnected,
    #[error("the user's tokens cannot be opened; every executor needs the same `connection_key` and `token_url`")]
    Unsealed,
    #[error("the user's connection was being refreshed, and that did not finish")]
    RefreshUnfinished,
    #[error(transparent)]
    Gate(#[from] LinkError),
}

impl CredentialError {
    /// Whether the provider has refused the refresh token itself, rather than the client or the moment.
    pub fn ends_a_connection(&self) -> bool {
        let is_final = |code| matches!(code, "invalid_grant" | "bad_refresh_token" | "invalid_refresh_token");
        matches!(self, Self::Refused { code: Some(code), .. } if is_final(*code)) && !self.is_transient()
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::NoAnswer(_) | Self::RefreshUnfinished | Self::Gate(LinkError::Unavailable(_)) => true,
            Self::Secret(error) => error.is_transient(),
            Self::Refused { status, .. } => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            _ => false,
        }
    }
}
