//! All that an executor sees of the gate: claim, heartbeat and report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::Action;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::outcome::{Call, Failure};
use crate::room::Room;
use crate::sent::WriteRecord;

/// What an executor tells the gate of its runs. A link speaks for one executor; the gate knows which.
#[async_trait::async_trait]
pub trait GateLink: Send + Sync {
    /// Renews leases, and returns the grant ids of those that still hold.
    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError>;

    /// Safe to repeat.
    async fn report(&self, report: Report) -> Result<(), LinkError>;
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// Worth trying again.
    #[error("the gate is unavailable: {0}")]
    Unavailable(String),
    #[error("the gate refused: {0}")]
    Refused(String),
}

/// By action digest.
pub type Offers = Arc<BTreeMap<Digest, Offer>>;

/// How an executor in another process asks for work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub offers: Offers,
    /// The ids of the keys whose grants it can verify.
    pub keys: Vec<String>,
    #[serde(flatten)]
    pub room: Room,
    /// The last [`Claimed::cursor`]. With it, a claim for no slots waits a while for newer work.
    pub after: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub readiness: Readiness,
    /// Whether, with this executor's settings, the action's writes can safely be sent again.
    pub repeatable: bool,
    /// The accounts that its settings name for the action.
    #[serde(default)]
    pub accounts: Option<Digest>,
}

impl Offer {
    /// False if the executor's settings name other accounts than the gate's do. Either may name none.
    pub fn is_for(&self, action: &Action) -> bool {
        self.accounts.zip(action.accounts).is_none_or(|(offered, wanted)| offered == wanted)
    }
}

/// Ordered from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "status", content = "reason", rename_all = "snake_case")]
pub enum Readiness {
    Ready,
    Compiling,
    Refused(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Claimed {
    pub work: Vec<Work>,
    /// Work that is newer than this may not have been seen.
    pub cursor: u64,
    /// No work was left for want of room, so the end of a run is no reason to claim again.
    #[serde(default)]
    pub took_all: bool,
}

/// Work for the executor in the gate's own process, which need not ask for it.
pub struct Handed {
    pub work: Work,
    /// No later than the start of its lease.
    pub since: Instant,
    /// The gate counts the run against the executor's limits until this is dropped.
    pub seat: Box<dyn Send>,
}

/// One attempt. The executor trusts none of it until the grant verifies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub lease: Lease,
    /// How long the lease lasts, from the claim and from each renewal.
    pub lease_ms: u64,
    pub grant: String,
    pub intent: Intent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub proposal_id: String,
    pub grant_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub lease: Lease,
    pub run: Run,
}

/// What happened in one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub ending: Result<Value, Failure>,
    pub component: Option<Digest>,
    pub calls: Vec<Call>,
    /// One for each write among `calls`.
    #[serde(default)]
    pub write_records: Vec<WriteRecord>,
    /// Every write that the scope permits was sent.
    pub exhausted: bool,
    pub logs: String,
    /// The longest `Retry-After` that an upstream gave.
    pub retry_after_ms: Option<u64>,
}

impl Run {
    /// For an attempt that ended before the handler started.
    pub fn never_started(failure: Failure) -> Self {
        Self {
            ending: Err(failure),
            component: None,
            calls: Vec::new(),
            write_records: Vec::new(),
            exhausted: false,
            logs: String::new(),
            retry_after_ms: None,
        }
    }
}
