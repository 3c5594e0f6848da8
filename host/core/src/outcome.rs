//! What the host saw of each attempt: its calls, what became of its writes, and how it failed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::grant::GrantError;
use crate::sent::WriteRecord;
use crate::units::Timestamp;

/// Attempts at one proposal, the first included.
pub const MAX_ATTEMPTS: u32 = 3;

/// Ordered by precedence: when one call was sent on several attempts, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteStatus {
    Refused,
    InDoubt,
    Accepted,
}

impl WriteStatus {
    pub fn of_status(status: u16) -> Self {
        match status {
            200..300 => Self::Accepted,
            // These two redirects say that the request was not acted on, and must be sent elsewhere.
            307 | 308 | 400..500 => Self::Refused,
            _ => Self::InDoubt,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::InDoubt => "in doubt",
            Self::Accepted => "accepted",
        }
    }
}

/// A request that the scope admitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub upstream: String,
    pub method: String,
    /// Without the credential.
    pub url: String,
    /// The start of the body, as people can read it.
    pub body: String,
    /// It is salted if the proposal has sensitive parameters.
    pub body_sha256: Digest,
    /// The idempotency key.
    pub key: String,
    /// Absent if no answer came.
    pub status: Option<u16>,
    /// Absent for a read.
    pub write: Option<WriteStatus>,
    /// Where a redirect pointed. It is never followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The start of the answer's body, if the manifest has `keep_answers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// Why no answer came.
    pub error: Option<String>,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    Invalid,
    Rejected,
    Transient,
    Unknown,
    NothingWritten,
    ScopeViolation,
    Timeout,
    MemoryLimit,
    Trap,
    CredentialUnavailable,
    HandlerUnavailable,
    BadResult,
    ActionChanged,
    GrantInvalid,
    GrantExpired,
    ApprovalExpired,
    Interrupted,
    PartlyDone,
    LookupFailed,
    FactsChanged,
    NotConnected,
}

impl std::fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub code: ErrorCode,
    pub message: String,
    /// The cause and remedy, for operators. Agents never see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None }
    }

    pub fn because(self, detail: impl std::fmt::Display) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }
}

impl From<GrantError> for Failure {
    fn from(error: GrantError) -> Self {
        let code = match error {
            GrantError::Expired => ErrorCode::GrantExpired,
            GrantError::ActionChanged => ErrorCode::ActionChanged,
            _ => ErrorCode::GrantInvalid,
        };
        Self::new(code, error.to_string())
    }
}

/// What the host has to say of a run that ended well.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remarks {
    /// Why the result is missing or incomplete.
    pub on_result: Option<String>,
    /// What an upstream has accepted and has yet to do.
    pub unfinished: Option<String>,
    /// Why it cannot be undone, although its action has an undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_undo: Option<String>,
}

impl Remarks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One run of the handler, under one grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub grant_id: String,
    pub executor: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The component that the executor reports having run.
    pub component: Option<Digest>,
    /// Whether the scope permitted any write.
    pub could_write: bool,
    /// Whether its writes could safely be sent again.
    pub repeatable: bool,
    /// Whether its idempotency keys had 36 characters. Those of 0.1 had more.
    #[serde(default)]
    pub short_keys: bool,
    /// The gate's signature that its facts were found to hold, so that it went on to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_held: Option<String>,
    /// The executor never reported, so what it sent is not known.
    pub lost: bool,
    /// Every write that the scope permits was sent.
    pub exhausted: bool,
    pub calls: Vec<Call>,
    #[serde(default)]
    pub write_records: Vec<WriteRecord>,
    /// The handler's standard output and error. Untrusted.
    pub logs: String,
    pub error: Option<Failure>,
}

impl Attempt {
    /// Whether it stopped before its handler ran, because a held fact had changed.
    pub fn met_new_facts(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.code == ErrorCode::FactsChanged)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Writes {
    pub accepted: usize,
    pub refused: usize,
    pub in_doubt: usize,
}

impl Writes {
    /// Counts distinct calls over all attempts.
    pub fn of(attempts: &[Attempt]) -> Self {
        let mut writes = Self::of_calls(attempts.iter().flat_map(|attempt| &attempt.calls));
        let covered = attempts.iter().any(|attempt| {
            let sent = Self::of_calls(&attempt.calls);
            attempt.exhausted && sent.accepted > 0 && sent.refused + sent.in_doubt == 0
        });
        if !covered && attempts.iter().any(|attempt| attempt.lost && attempt.could_write) {
            writes.in_doubt = writes.in_doubt.max(1);
        }
        writes
    }

    pub fn of_calls<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Self {
        let mut distinct = BTreeMap::new();
        for (call, status) in calls.into_iter().filter_map(|call| Some((call, call.write?))) {
            let best = distinct.entry((&call.key, &call.url, call.body_sha256)).or_insert(status);
            *best = status.max(*best);
        }
        let count = |wanted| distinct.values().filter(|status| **status == wanted).count();
        Self {
            accepted: count(WriteStatus::Accepted),
            refused: count(WriteStatus::Refused),
            in_doubt: count(WriteStatus::InDoubt),
        }
    }

    pub fn may_have_happened(self) -> bool {
        self.accepted + self.in_doubt > 0
    }
}

/// The refused writes that nothing made good. That takes the same call being accepted, or a later
/// write of the same rule and item, or of another rule in its group.
pub(crate) fn refusals_that_stand(attempts: &[Attempt]) -> impl Iterator<Item = (&Call, &WriteRecord)> {
    let writes = attempts.iter().flat_map(|attempt| {
        attempt.write_records.iter().filter_map(|record| Some((attempt.calls.get(record.call)?, record)))
    });
    let writes: Vec<_> = writes.enumerate().collect();
    let accepted: Vec<_> =
        writes.iter().filter(|(_, (call, _))| call.write == Some(WriteStatus::Accepted)).copied().collect();
    let stands = move |order: usize, refused: &WriteRecord| {
        !accepted.iter().any(|(other_order, (_, other))| {
            other.sent == refused.sent || (*other_order > order && other.stands_in_for(refused))
        })
    };
    writes
        .into_iter()
        .filter(move |(order, (call, record))| call.write == Some(WriteStatus::Refused) && stands(*order, record))
        .map(|(_, write)| write)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::WriteStatus::{Accepted, InDoubt, Refused};
    use super::*;

    pub fn attempt(writes: &[(&str, WriteStatus)]) -> Attempt {
        let call = |(body, status): &(&str, WriteStatus)| Call {
            upstream: "api".into(),
            method: "POST".into(),
            url: "https://api.test/a".into(),
            body: body.to_string(),
            body_sha256: Digest::of(body),
            key: "k".into(),
            status: None,
            location: None,
            answer: None,
            write: Some(*status),
            error: None,
            duration_ms: 0,
        };
        Attempt {
            facts_held: None,
            grant_id: "g".into(),
            executor: "e".into(),
            started_at: Timestamp(0),
            ended_at: None,
            component: None,
            could_write: true,
            repeatable: false,
            short_keys: true,
            lost: false,
            exhausted: false,
            calls: writes.iter().map(call).collect(),
            write_records: Vec::new(),
            logs: String::new(),
            error: None,
        }
    }

    fn writes(accepted: usize, refused: usize, in_doubt: usize) -> Writes {
        Writes { accepted, refused, in_doubt }
    }

    #[test]
    fn only_a_2xx_to_the_same_call_clears_doubt() {
        let after = |second| Writes::of(&[attempt(&[("a", InDoubt)]), attempt(&[second])]);
        assert_eq!(after(("a", Accepted)), writes(1, 0, 0));
        assert_eq!(after(("a", Refused)), writes(0, 0, 1));
        assert_eq!(after(("b", Accepted)), writes(1, 0, 1));
    }

    #[test]
    fn a_lost_attempt_stays_in_doubt_until_every_permitted_write_is_accepted() {
        let lost = Attempt { lost: true, ..attempt(&[]) };
        let then = |status, exhausted| Writes::of(&[lost.clone(), Attempt { exhausted, ..attempt(&[("a", status)]) }]);
        assert_eq!(then(Accepted, true), writes(1, 0, 0));
        assert_eq!(then(Accepted, false), writes(1, 0, 1));
        assert_eq!(then(Refused, true), writes(0, 1, 1));
        assert_eq!(Writes::of(&[Attempt { could_write: false, ..lost }]), writes(0, 0, 0));
    }
}
