//! All that an executor sees of the gate: claim, heartbeat, report, the answers to errands, and sealed tokens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::action::Action;
use crate::connection::{ConnectionAnswer, ConnectionRequest};
use crate::digest::Digest;
use crate::errand::Errand;
use crate::facts::FactValues;
use crate::intent::Intent;
use crate::lookup::LookupAnswer;
use crate::masking::Masking;
use crate::outcome::{Call, Failure, Remarks};
use crate::room::Room;
use crate::sensitive::SensitiveValues;
use crate::sent::WriteRecord;
use crate::undo::UndoOffer;

/// What an executor tells the gate of its runs. A link speaks for one executor; the gate knows which.
#[async_trait::async_trait]
pub trait GateLink: Send + Sync {
    /// Renews leases, and returns the grant ids of those that still hold.
    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError>;

    /// Safe to repeat.
    async fn report(&self, report: Report) -> Result<(), LinkError>;

    async fn answer_lookup(&self, answer: LookupAnswer) -> Result<(), LinkError>;

    async fn connection(&self, request: ConnectionRequest) -> Result<ConnectionAnswer, LinkError>;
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
    /// Lookups have room of their own, so that no agent waits for an answer behind other agents' runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookups: Option<Room>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub readiness: Readiness,
    /// Whether, with this executor's settings, the action's writes can safely be sent again.
    pub repeatable: bool,
    /// The accounts that its settings name for the action.
    #[serde(default)]
    pub accounts: Option<Digest>,
    /// Whether it can make idempotency keys of 36 characters. An executor of 0.1 cannot.
    #[serde(default)]
    pub short_keys: bool,
}

/// What an executor can do for one action, in its own word.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub can_repeat: bool,
    pub has_short_keys: bool,
}

impl Abilities {
    pub const ALL: Self = Self { can_repeat: true, has_short_keys: true };
}

impl Offer {
    pub fn abilities(&self) -> Abilities {
        Abilities { can_repeat: self.repeatable, has_short_keys: self.short_keys }
    }

    /// False if the executor's settings name other accounts than the gate's do. Either may name none.
    /// An executor of 0.1 escapes no value in a body, so it could send another than the one that was approved.
    pub fn is_for(&self, action: &Action) -> bool {
        self.accounts.zip(action.accounts).is_none_or(|(offered, wanted)| offered == wanted)
            && (self.short_keys || !action.manifest.egress.iter().any(|rule| rule.escapes_values()))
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Errand>,
    /// Work that is newer than this may not have been seen.
    pub cursor: u64,
    /// No work was left for want of room, so the end of a run is no reason to claim again.
    #[serde(default)]
    pub took_all: bool,
}

/// What an executor is given to do.
pub enum Task {
    Run(Box<Handed>),
    Errand(Errand),
}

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
    /// The intent's `sensitive_hash` covers them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitive: Option<SensitiveValues>,
    /// False from a gate of 0.1, which retries on the belief that every executor has the long idempotency keys.
    #[serde(default)]
    pub short_keys: bool,
    /// The grant's `facts_hash` covers the held ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<FactValues>,
    /// The `traceparent` of the request that proposed it, if that is being traced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// Policy has allowed it on facts that were read a moment ago. This never leaves the gate's process.
    #[serde(skip)]
    pub has_fresh_facts: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub proposal_id: String,
    pub grant_id: String,
    /// In a heartbeat: the executor has read the facts again, they hold, and it is about to write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub facts_hold: bool,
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
    #[serde(default)]
    pub remarks: Remarks,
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
    /// The facts as it last read them, if they had changed or another attempt may need them. None is masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<UndoOffer>,
}

impl Run {
    /// An upstream or a handler may repeat a sensitive parameter anywhere in what it says.
    pub fn mask(&mut self, masking: &Masking) {
        let failure = match &mut self.ending {
            Ok(result) => {
                masking.value(result);
                Vec::new()
            }
            Err(Failure { message, detail, .. }) => [message].into_iter().chain(detail).collect(),
        };
        let of_calls = self
            .calls
            .iter_mut()
            .flat_map(|call| call.location.iter_mut().chain(&mut call.error).chain(&mut call.answer));
        for text in failure.into_iter().chain(of_calls).chain([&mut self.logs]) {
            *text = masking.text(text);
        }
    }

    /// For an attempt that ended before the handler started.
    pub fn never_started(failure: Failure) -> Self {
        Self {
            ending: Err(failure),
            remarks: Remarks::default(),
            component: None,
            calls: Vec::new(),
            write_records: Vec::new(),
            exhausted: false,
            logs: String::new(),
            retry_after_ms: None,
            facts: None,
            undo: None,
        }
    }
}
