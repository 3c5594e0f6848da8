//! Why a secret cannot be had. No error holds a secret.

use std::io;
use std::sync::Arc;

use crate::vault::VaultError;

#[derive(Debug, thiserror::Error)]
#[error("secret `{name}` in {place} {problem}")]
pub struct SecretError {
    name: String,
    place: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    /// Holds what follows `actiond secret set`, for a secret that it can write.
    #[error("is missing{}", advice(.0.as_deref()))]
    Missing(Option<String>),
    #[error("is empty{}", advice(.0.as_deref()))]
    Empty(Option<String>),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is not text")]
    NotText,
    #[error("is the gate's signing key; use a secret of its own")]
    SigningKey,
    #[error("belongs to the other role; use a secret of its own")]
    OfAnotherRole,
    #[error("must be {0}")]
    WrongForm(&'static str),
    #[error("cannot be had: {0}")]
    Vault(Arc<VaultError>),
}

fn advice(arguments: Option<&str>) -> String {
    arguments.map(|arguments| format!("; run `actiond secret set {arguments}`")).unwrap_or_default()
}

impl SecretError {
    pub(crate) fn new(name: &str, place: impl ToString, problem: Problem) -> Self {
        Self { name: name.into(), place: place.to_string(), problem }
    }

    /// Whether it may pass with nobody doing anything.
    pub fn is_transient(&self) -> bool {
        matches!(&self.problem, Problem::Vault(error) if error.is_outage())
    }
}
