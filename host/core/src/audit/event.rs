//! Everything that can go on record. A variant's name is the entry's `event`, and its fields are the
//! entry's `facts`, which are kept for good. Parameters and people's words go in `Content` instead.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::outcome::{ErrorCode, Writes};
use crate::pause::PauseScope;
use crate::plan::OnFailure;
use crate::policy::DecisionKind;
use crate::proposal::State;
use crate::refusal::Code;
use crate::units::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Proposed {
        action: String,
        user: Option<String>,
        intent_hash: Digest,
        /// Absent if there is no such action.
        action_digest: Option<Digest>,
        decision: DecisionKind,
        rule: Option<String>,
        grant: Option<String>,
        facts_hash: Option<Digest>,
        /// The proposal that this one takes back.
        undoes: Option<String>,
        /// The plan that it is a step of.
        plan: Option<String>,
    },
    ProposalRefused {
        action: String,
        code: Code,
    },
    Cancelled,
    /// It names the proposal but stays off its timeline, which the agent could otherwise lengthen at will.
    CancelRefused {
        proposal: String,
        code: Code,
    },
    /// `approved_by` and `grant` are present on the approval that completes the quorum.
    Approved {
        intent_hash: Digest,
        facts_hash: Option<Digest>,
        approved_by: Option<BTreeSet<String>>,
        grant: Option<String>,
    },
    Denied {
        intent_hash: Digest,
    },
    Edited {
        intent_hash: Digest,
        facts_hash: Option<Digest>,
    },
    /// A person had the facts read again, and the held ones were the same.
    FactsRead {
        facts_hash: Option<Digest>,
    },
    /// Earlier approvals stopped counting. `grant` is present if policy allowed the new facts.
    FactsChanged {
        facts_hash: Option<Digest>,
        rule: Option<String>,
        grant: Option<String>,
    },
    /// A step's facts changed to just what an earlier step of its plan had shown, so its approvals stand.
    FactsForeseen {
        facts_hash: Option<Digest>,
        grant: String,
    },
    /// The steps before it in its plan have ended.
    TurnCame {
        grant: String,
        rule: Option<String>,
    },
    /// Its plan went back to people before its turn came.
    Held,
    LeftOut,
    PlanProposed(PlanMark),
    PlanApproved(PlanMark),
    /// It went back to people, or asks others now.
    PlanHeld(PlanMark),
    PlanEnded(PlanMark),
    /// A person had the facts looked up for an edit that they were considering.
    EditPreviewed {
        intent_hash: Digest,
    },
    /// The approvals of this proposal also cover later ones like it.
    StandingGiven {
        standing: String,
        rule: String,
        given_by: Vec<String>,
        expires_at: Timestamp,
        max_uses: Option<u32>,
    },
    /// A standing approval met this rule's demand.
    StandingUsed {
        standing: String,
        rule: String,
        given_by: Vec<String>,
    },
    StandingEnded {
        standing: String,
        why: String,
    },
    UndoRequested,
    Resolved {
        intent_hash: Digest,
    },
    /// A person was shown its sensitive parameters and facts.
    Revealed {
        intent_hash: Digest,
    },
    ReviewRefused {
        code: Code,
    },
    /// Policy was evaluated again, which changed who must approve.
    Rejudged {
        rule: Option<String>,
    },
    Blocked {
        rule: Option<String>,
    },
    Expired,
    Claimed {
        grant: String,
        attempt: usize,
        waited_ms: Option<u64>,
    },
    Reported(AttemptEnd),
    /// The report came after the executor had been given up for lost.
    ReportedLate(AttemptEnd),
    ExecutorLost(AttemptEnd),
    ReportRefused {
        code: Code,
    },
    GrantRefused {
        reason: String,
    },
    RetryRefused,
    IncidentMarked,
    IncidentCleared,
    Paused {
        scope: PauseScope,
    },
    Resumed {
        scope: PauseScope,
    },
    Reloaded {
        added: Vec<String>,
        changed: Vec<String>,
        removed: Vec<String>,
    },
    /// A configuration took effect. `changes` are by part, such as `rule.small-refunds`.
    Configured {
        configuration: Digest,
        changes: BTreeMap<String, Change>,
    },
    LoggedIn {
        sso: bool,
        groups: Vec<String>,
    },
    LoggedOut,
    /// A person connected their own account, perhaps in place of another.
    Connected {
        upstream: String,
        connection: String,
    },
    Disconnected {
        upstream: String,
        connection: String,
    },
    /// The provider refused to refresh it.
    ConnectionLapsed {
        user: String,
        upstream: String,
        connection: String,
    },
    /// Accounts for missing content, up to entry `through`.
    Pruned {
        through: i64,
        entries: usize,
    },
    StoreRestored {
        replaced_seq: Option<i64>,
        replaced_hash: Option<Digest>,
    },
    Restored {
        was: State,
    },
    StoreMigrated {
        rows: BTreeMap<String, usize>,
    },
    /// An event that this version cannot read, as a newer one may write.
    #[serde(other)]
    Unrecognised,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AttemptEnd {
    pub attempt: usize,
    pub action: String,
    pub component: Option<Digest>,
    pub attempt_code: Option<ErrorCode>,
    pub duration_ms: Option<u64>,
    /// The grant for the next attempt, if there is to be one.
    pub grant: Option<String>,
    /// Present if this ended the proposal.
    pub writes: Option<Writes>,
}

/// A plan as an event left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanMark {
    pub plan: String,
    pub plan_hash: Digest,
    pub plan_state: State,
    pub on_failure: OnFailure,
    /// The proposals, in order. They are given only when it is proposed.
    pub steps: Option<Vec<String>>,
    /// Whether it was waiting for people just before.
    pub was_pending: bool,
}

/// One part of a configuration, before and after. `null` means that it was not there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub was: Value,
    pub now: Value,
}

impl Event {
    /// Whether it was decided under a configuration, which its entry then names.
    pub fn is_decision(&self) -> bool {
        use Event::*;
        matches!(
            self,
            Proposed { .. }
                | Approved { .. }
                | Denied { .. }
                | Edited { .. }
                | Resolved { .. }
                | Rejudged { .. }
                | FactsChanged { .. }
                | FactsForeseen { .. }
                | TurnCame { .. }
                | Blocked { .. }
                | Claimed { .. }
        )
    }

    pub fn is_refusal(&self) -> bool {
        use Event::*;
        matches!(
            self,
            ProposalRefused { .. }
                | CancelRefused { .. }
                | ReviewRefused { .. }
                | ReportRefused { .. }
                | GrantRefused { .. }
                | RetryRefused
        )
    }

    pub fn plan_mark(&self) -> Option<&PlanMark> {
        match self {
            Self::PlanProposed(mark) | Self::PlanApproved(mark) | Self::PlanHeld(mark) | Self::PlanEnded(mark) => {
                Some(mark)
            }
            _ => None,
        }
    }

    pub fn attempt_end(&self) -> Option<&AttemptEnd> {
        match self {
            Self::Reported(end) | Self::ReportedLate(end) | Self::ExecutorLost(end) => Some(end),
            _ => None,
        }
    }
}
