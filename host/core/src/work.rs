//! All that an executor sees of the gate: claim, heartbeat and report.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::action::Action;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::outcome::{Call, Failure};
use crate::sent::WriteRecord;

/// A link speaks for one executor; the gate knows which.
#[async_trait::async_trait]
pub trait GateLink: Send + Sync {
    /// Spends grants and hands over their work. A caller that drops this call midway loses that
    /// work, unless it asked for no slots.
    async fn claim(&self, claim: Claim) -> Result<Claimed, LinkError>;

    /// Waits a while for work newer than [`Claim::after`], or for `interruption`. `None` says to claim
    /// again. A link that cannot lose an answer may instead fill the claim's slots, in the very
    /// transaction that approves the work; so this call must not be dropped midway.
    async fn wait(&self, claim: Claim, interruption: Interruption<'_>) -> Result<Option<Handed>, LinkError>;

    /// Renews leases, and returns the grant ids of those that still hold.
    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError>;

    /// Safe to repeat.
    async fn report(&self, report: Report) -> Result<(), LinkError>;
}

pub type Interruption<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send)>;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// Worth trying again.
    #[error("the gate is unavailable: {0}")]
    Unavailable(String),
    #[error("the gate refused: {0}")]
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// By action digest.
    pub offers: Arc<BTreeMap<Digest, Offer>>,
    /// The ids of the keys whose grants it can verify.
    pub keys: Vec<String>,
    /// How many runs the executor can start.
    pub slots: usize,
    /// How many runs of one action it takes at once.
    pub per_action: usize,
    /// Its runs in flight, by action digest.
    pub running: BTreeMap<Digest, usize>,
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
    /// Moves on whenever there may be new work.
    pub cursor: u64,
}

pub struct Handed {
    pub work: Vec<Work>,
    /// No later than the start of its leases.
    pub since: Instant,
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
