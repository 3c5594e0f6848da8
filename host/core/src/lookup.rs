//! What passes between the gate and an executor when an action's facts are looked up.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::digest::Digest;
use crate::intent::Intent;
use crate::outcome::{ErrorCode, Failure};
use crate::sensitive::SensitiveValues;
use crate::units::{Span, Timestamp};
use crate::weight::Weight;

/// The executor trusts none of it until the grant verifies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LookupWork {
    pub id: String,
    pub grant: String,
    pub intent: Intent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitive: Option<SensitiveValues>,
    /// How long the gate waits for the answer.
    pub within_ms: u64,
    /// The `traceparent` of what it is a part of, if that is being traced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

/// The facts by name, with nothing masked.
pub type LookupOutcome = Result<Map<String, Value>, LookupFailure>;

#[derive(Clone, Serialize, Deserialize)]
pub struct LookupAnswer {
    pub id: String,
    pub outcome: LookupOutcome,
}

/// What the lookups for one intent came to.
#[derive(Clone)]
pub struct Reading {
    pub intent_hash: Digest,
    pub at: Timestamp,
    pub outcome: LookupOutcome,
}

impl Reading {
    pub fn is_large(&self) -> bool {
        self.outcome.iter().flat_map(Map::values).map(Weight::of).fold(Weight::default(), Add::add).is_large()
    }
}

impl std::fmt::Debug for Reading {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "a reading for {}", self.intent_hash)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct LookupFailure {
    /// Whether asking again could go better.
    pub is_transient: bool,
    /// The agent reads this, so it holds none of the upstream's text.
    pub message: String,
    /// For operators.
    pub cause: String,
    pub retry_after_ms: Option<u64>,
    /// What the answers hold caused it, so it tells the agent something of them.
    #[serde(default)]
    pub depends_on_values: bool,
}

impl LookupFailure {
    pub fn refused(message: impl Into<String>, cause: impl ToString) -> Self {
        Self {
            is_transient: false,
            message: message.into(),
            cause: cause.to_string(),
            retry_after_ms: None,
            depends_on_values: false,
        }
    }

    pub fn of_values(message: impl Into<String>, cause: impl ToString) -> Self {
        Self { depends_on_values: true, ..Self::refused(message, cause) }
    }

    pub fn unanswered(message: impl Into<String>, cause: impl ToString) -> Self {
        Self { is_transient: true, ..Self::refused(message, cause) }
    }

    pub fn timed_out(limit: Duration, cause: &str) -> Self {
        Self::unanswered(format!("the target was not read within the `lookup` limit of {}", Span(limit)), cause)
    }
}

/// For the second reading, just before a run.
impl From<LookupFailure> for Failure {
    fn from(failure: LookupFailure) -> Self {
        let code = if failure.is_transient { ErrorCode::Transient } else { ErrorCode::LookupFailed };
        Self::new(code, failure.message).because(failure.cause)
    }
}
