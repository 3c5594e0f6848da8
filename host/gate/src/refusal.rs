//! Why the gate will not do what was asked.

use std::time::Duration;

use actiond_core::params::FieldError;
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::{Code, Refused};
use actiond_store::StoreError;

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    pub detail: String,
    pub errors: Vec<FieldError>,
    pub subject: Option<Box<Subject>>,
    pub retry_after: Option<Duration>,
    /// Where the user can connect their account.
    pub connect_url: Option<Box<str>>,
    /// Why a lookup failed, or an action is unavailable. It goes on record, and is no part of the answer.
    pub(crate) cause: Option<Box<str>>,
}

/// The proposal or plan that a refusal is about, as it now stands.
#[derive(Debug)]
pub struct Subject {
    pub id: String,
    pub is_plan: bool,
    pub state: State,
    pub decided_by: Option<String>,
}

impl Refusal {
    pub fn new(code: Code, detail: impl std::fmt::Display) -> Self {
        Self {
            code,
            detail: detail.to_string(),
            errors: Vec::new(),
            subject: None,
            retry_after: None,
            connect_url: None,
            cause: None,
        }
    }

    pub fn invalid(errors: Vec<FieldError>) -> Self {
        let detail = FieldError::join(&errors);
        Self { errors, ..Self::new(Code::InvalidParams, detail) }
    }

    /// The same whether it does not exist or is someone else's.
    pub fn no_such_proposal() -> Self {
        Self::new(Code::NotFound, "there is no such proposal")
    }

    pub fn no_such_plan() -> Self {
        Self::new(Code::NotFound, "there is no such plan")
    }

    /// Says how the plan now stands, where that is why the request was refused.
    pub(crate) fn about_plan(refused: Refused, plan_id: &str, state: State) -> Self {
        let mut refusal = Self::about_one(refused, plan_id, state);
        refusal.subject.iter_mut().for_each(|subject| subject.is_plan = true);
        refusal
    }

    /// Says how the proposal now stands, where that is why the request was refused.
    pub(crate) fn about(refused: Refused, proposal: &Proposal) -> Self {
        Self::about_one(refused, &proposal.id, proposal.state)
    }

    fn about_one(refused: Refused, id: &str, state: State) -> Self {
        let is_conflict = matches!(
            refused.code(),
            Code::IdempotencyConflict
                | Code::AlreadyDecided
                | Code::IntentChanged
                | Code::FactsChanged
                | Code::WrongState
                | Code::Paused
        );
        let subject =
            Subject { id: id.into(), is_plan: false, state, decided_by: refused.decided_by().map(Into::into) };
        Self { subject: is_conflict.then(|| subject.into()), ..refused.into() }
    }

    /// As much of the detail as goes on record.
    pub(crate) fn brief(&self) -> String {
        let cause = self.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        actiond_core::text::excerpt(&format!("{}{cause}", self.detail), 2000).into()
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// A fault of the gate's own, rather than an answer to the request.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, Code::Unavailable | Code::Internal) && self.cause.is_none()
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::new(Code::Internal, "the gate met an internal error, which its log explains")
    }
}

impl From<Refused> for Refusal {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::InvalidParams(errors) => Self::invalid(errors),
            _ => Self {
                retry_after: refused.retry_after(),
                cause: refused.cause().map(Into::into),
                ..Self::new(refused.code(), &refused)
            },
        }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) | StoreError::Conflict => {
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
