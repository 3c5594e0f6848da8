//! Why the gate will not do what was asked.

use std::time::Duration;

use actiond_core::params::FieldError;
use actiond_core::proposal::{Proposal, State};
use actiond_store::StoreError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stable. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidJson,
    InvalidRequest,
    InvalidParams,
    InvalidConfiguration,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    TooLarge,
    IdempotencyConflict,
    AlreadyDecided,
    IntentChanged,
    WrongState,
    Paused,
    RateLimited,
    TooManyPending,
    TooManyQueued,
    Unavailable,
    Internal,
}

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    pub detail: String,
    pub errors: Vec<FieldError>,
    pub subject: Option<Box<Subject>>,
    pub retry_after: Option<Duration>,
}

/// The proposal that a refusal is about, as it now stands.
#[derive(Debug)]
pub struct Subject {
    pub proposal_id: String,
    pub state: State,
    pub decided_by: Option<String>,
}

impl Refusal {
    pub fn new(code: Code, detail: impl std::fmt::Display) -> Self {
        Self { code, detail: detail.to_string(), errors: Vec::new(), subject: None, retry_after: None }
    }

    pub fn invalid(errors: Vec<FieldError>) -> Self {
        let detail = FieldError::join(&errors);
        Self { errors, ..Self::new(Code::InvalidParams, detail) }
    }

    /// The same whether it does not exist or is someone else's.
    pub fn no_such_proposal() -> Self {
        Self::new(Code::NotFound, "there is no such proposal")
    }

    pub fn about(self, proposal: &Proposal, decided_by: Option<&str>) -> Self {
        let subject =
            Subject { proposal_id: proposal.id.clone(), state: proposal.state, decided_by: decided_by.map(Into::into) };
        Self { subject: Some(subject.into()), ..self }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// A fault of the gate's own, after which nothing of the transaction may be kept.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, Code::Unavailable | Code::Internal)
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::new(Code::Internal, "the gate met an internal error, which its log explains")
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) => {
                Self::new(Code::Unavailable, format!("{error}; try again shortly")).retry_after(Duration::from_secs(1))
            }
            StoreError::InDoubt(_) => {
                let advice = "look before acting on this, or repeat the request with the same idempotency key";
                Self::new(Code::Unavailable, format!("{error}; {advice}")).retry_after(Duration::from_secs(1))
            }
            _ => Self::internal(error),
        }
    }
}
