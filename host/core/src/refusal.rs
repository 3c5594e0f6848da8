//! Why the lifecycle will not do what it was asked.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lookup::LookupFailure;
use crate::params::FieldError;
use crate::proposal::State;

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
    FactsChanged,
    LookupFailed,
    WrongState,
    NotConnected,
    Paused,
    RateLimited,
    TooManyPending,
    TooManyQueued,
    Unavailable,
    Internal,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("{}", FieldError::join(.0))]
    InvalidParams(Vec<FieldError>),
    #[error("the limit `queued_per_agent` of {0} is reached; wait for earlier proposals to run")]
    TooManyQueued(usize),
    #[error("the limit `pending_per_agent` of {0} is reached; cancel some, or wait for decisions")]
    TooManyPending(usize),
    #[error("this idempotency key belongs to a different proposal; use a new key for a new intent")]
    IdempotencyConflict,
    #[error("the action `{0}` is unavailable until an operator mends its manifest; nothing was done")]
    ActionUnavailable(String),
    #[error(transparent)]
    LookupFailed(LookupFailure),
    #[error(
        "{user} has not connected their account at `{upstream}`; ask them to open `connect_url`, and then propose again"
    )]
    NotConnected { user: String, upstream: String },
    #[error("the action uses its user's own account at `{0}`, and this agent acts for no user")]
    NoUser(String),
    #[error("it cannot be cancelled, since it has begun to run")]
    HasBegun,
    #[error("it cannot be cancelled, since it has ended as {0}")]
    HasEnded(State),

    #[error("`{0}` is read-only")]
    ReadOnly(String),
    #[error("`{0}` can only confirm or deny what policy asks them about their own agents")]
    OwnOnly(String),
    #[error("the settings no longer let `{0}` decide; log in again")]
    NotAnApprover(String),
    #[error("this is for {} to decide, not `{name}`", wanted.join(", "))]
    NotAsked { name: String, wanted: Vec<String> },
    #[error("the agent acts for you, so someone else must decide")]
    OwnProposal,
    #[error("{by} decided first, and it is now {state}")]
    AlreadyDecided { by: String, state: State },
    #[error("you have already approved this; it waits for someone else")]
    AlreadyApproved { by: String },
    #[error("the proposal is {state}: {why}")]
    WrongState { state: State, why: String },
    #[error("the proposal is not the one that `intent_hash` names; read it again")]
    IntentChanged,
    #[error("the facts have changed since they were shown; read the proposal again, and give its `facts_hash`")]
    FactsChanged,
    #[error("your edit is saved, but its facts are not those that you saw; read them, and then approve")]
    EditHasOtherFacts,
    #[error("{0}")]
    Paused(String),
    #[error("it is now {0}, so it cannot be edited")]
    NotEditable(State),
    #[error("the action changed after it was proposed")]
    ActionChanged,
    /// A slip of the approver's should not end the agent's proposal, so the edit is only refused.
    #[error("policy blocks that edit: {0}")]
    EditBlocked(String),
    #[error("no rule that asks you about this offers a standing approval; approve it without one")]
    NoStandingOffer,
    #[error("a standing approval of this can be for at most {0}")]
    StandingTooWide(String),
    #[error("what a standing approval would cover has changed; read the proposal again")]
    StandingTermsChanged,
    #[error("it is a step of the plan {0}, and is decided or cancelled only with that plan")]
    PartOfPlan(String),
    #[error("the plan is not the one that `plan_hash` names; read it again")]
    PlanChanged,
    #[error("the plan is {0}, so it does not wait for a decision")]
    PlanNotPending(State),
    #[error("`skip` names `{0}`, which is no step of this plan that has yet to run")]
    NotAStep(String),
    #[error("that leaves out every step; deny the plan instead")]
    NothingLeft,
    #[error("`state` must be `succeeded` or `failed`")]
    NotAResolution,
    #[error("say in the note what went wrong")]
    NoNote,
    #[error("the proposal is {0}; only one that has ended can be an incident")]
    NotEnded(State),

    #[error("only the executor that claimed an attempt may report it")]
    NotTheClaimant,
}

impl Refused {
    pub fn code(&self) -> Code {
        use Refused::*;
        match self {
            InvalidParams(_) => Code::InvalidParams,
            TooManyQueued(_) => Code::TooManyQueued,
            TooManyPending(_) => Code::TooManyPending,
            IdempotencyConflict => Code::IdempotencyConflict,
            HasBegun
            | HasEnded(_)
            | WrongState { .. }
            | NotEditable(_)
            | ActionChanged
            | NotEnded(_)
            | PartOfPlan(_)
            | PlanNotPending(_)
            | StandingTermsChanged => Code::WrongState,
            ReadOnly(_)
            | OwnOnly(_)
            | NotAnApprover(_)
            | NotAsked { .. }
            | OwnProposal
            | EditBlocked(_)
            | NoUser(_)
            | NotTheClaimant => Code::Forbidden,
            AlreadyDecided { .. } | AlreadyApproved { .. } => Code::AlreadyDecided,
            IntentChanged | PlanChanged => Code::IntentChanged,
            FactsChanged | EditHasOtherFacts => Code::FactsChanged,
            LookupFailed(failure) if failure.is_transient => Code::Unavailable,
            LookupFailed(_) => Code::LookupFailed,
            ActionUnavailable(_) => Code::Unavailable,
            Paused(_) => Code::Paused,
            NotConnected { .. } => Code::NotConnected,
            NotAResolution | NoNote | NotAStep(_) | NothingLeft | NoStandingOffer | StandingTooWide(_) => {
                Code::InvalidRequest
            }
        }
    }

    /// Says which step of a plan it is about.
    pub(crate) fn at_step(self, position: usize) -> Self {
        match self {
            Self::InvalidParams(mut errors) => {
                errors.iter_mut().for_each(|error| error.field = format!("steps[{position}].{}", error.field));
                Self::InvalidParams(errors)
            }
            Self::LookupFailed(failure) => Self::LookupFailed(LookupFailure {
                message: format!("step {}: {}", position + 1, failure.message),
                ..failure
            }),
            other => other,
        }
    }

    pub fn decided_by(&self) -> Option<&str> {
        if let Self::AlreadyDecided { by, .. } | Self::AlreadyApproved { by } = self { Some(by) } else { None }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::TooManyQueued(_) => Some(Duration::from_secs(1)),
            Self::TooManyPending(_) | Self::ActionUnavailable(_) => Some(Duration::from_secs(60)),
            Self::LookupFailed(failure) if failure.is_transient => {
                Some(Duration::from_secs(failure.retry_after_ms.unwrap_or(0).div_ceil(1000).max(1)))
            }
            _ => None,
        }
    }

    /// For the record, and never for an agent.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::LookupFailed(failure) => Some(&failure.cause),
            Self::ActionUnavailable(_) => Some("its manifest does not load"),
            _ => None,
        }
    }
}
