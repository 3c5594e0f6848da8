//! Why Vault gave no secret. Its own words are left out, since they can quote a token.

use actiond_net::NetError;
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum VaultError {
    #[error("Vault cannot be reached: {0}")]
    Unreachable(#[from] NetError),
    #[error("Vault has yet to answer")]
    NoAnswerYet,
    #[error("no thread can be started to ask Vault")]
    NoThread,
    /// Says why the token that Vault is asked with cannot be read.
    #[error("{0}")]
    Token(String),
    #[error("Vault answered {0} to the login; check `kubernetes_role`, and the service account that it is bound to")]
    LoginRefused(StatusCode),
    #[error("Vault answered {status}{}", advice(*status))]
    Status { status: StatusCode },
    #[error("it has no field `{0}` that holds text")]
    NoField(String),
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        403 => "; the token has expired, or its policy does not let it read `MOUNT/data/NAME`",
        404 => "; write `path` as `vault kv get` takes it, without `data/`, for an engine of version 2",
        503 => "; it may be sealed",
        300..400 => "; redirects are not followed, so name the active node or its load balancer",
        _ => "",
    }
}

impl VaultError {
    /// Whether Vault has said nothing about the secret or the right to read it.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoAnswerYet => true,
            Self::LoginRefused(status) | Self::Status { status } => is_passing(*status),
            Self::NoThread | Self::Token(_) | Self::NoField(_) => false,
        }
    }
}

/// A standby answers 412 while it catches up.
pub(super) fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || status.is_redirection() || matches!(status.as_u16(), 408 | 412 | 429)
}
