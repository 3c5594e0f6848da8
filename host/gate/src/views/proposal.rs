//! What is shown of a proposal.

use actiond_config::Snapshot;
pub use actiond_core::authority::Progress;
use actiond_core::authority::progress;
use actiond_core::canary::Flag;
use actiond_core::digest::Digest;
use actiond_core::intent::Intent;
use actiond_core::keys::VerifyingKey;
use actiond_core::manifest::Effect;
use actiond_core::outcome::{Attempt, Call, Failure, Writes};
use actiond_core::policy::Decision;
use actiond_core::proposal::{Evidence, Incident, Proposal, ReviewKind, State};
use actiond_core::scope::Permit;
use actiond_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::message;

/// A proposal, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProposalView {
    pub proposal_id: String,
    pub state: State,
    #[serde(flatten)]
    pub intent: Intent,
    pub intent_hash: Digest,
    pub summary: String,
    pub decision: Decision,
    pub reviews: Vec<ReviewView>,
    /// What the agent proposed, if an approver has changed it.
    pub proposed_params: Option<Value>,
    /// The handler's result, once it has succeeded.
    pub result: Option<Value>,
    pub error: Option<Failure>,
    pub writes: Writes,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// While it is pending: when it expires.
    pub expires_at: Option<Timestamp>,
    /// One sentence that the agent can repeat to its user without lying.
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReviewView {
    pub by: String,
    pub verdict: ReviewKind,
    pub note: Option<String>,
    pub at: Timestamp,
}

/// A proposal, as reviewers see it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProposalDetail {
    #[serde(flatten)]
    pub proposal: ProposalView,
    pub effect: Option<Effect>,
    pub action_digest: Option<Digest>,
    /// The agent's own words. Untrusted.
    pub reason: Option<String>,
    /// Text that the agent read. Untrusted.
    pub evidence: Vec<Evidence>,
    pub session: Option<String>,
    /// Where the injection canary found something. A hint, and no more.
    pub flags: Vec<Flag>,
    /// The advisor's words, if it sent this to a person. Untrusted.
    pub advice: Option<String>,
    /// What policy said when it was proposed. Absent if it was blocked before policy was asked.
    pub first_decision: Option<Decision>,
    pub approvals: Vec<Progress>,
    /// The requests that approval permits.
    pub permits: Vec<Permit>,
    /// Over all attempts.
    pub calls: Vec<Call>,
    /// The handler's output, over all attempts. Untrusted.
    pub logs: String,
    pub attempts: Vec<AttemptView>,
    pub incident: Option<Incident>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttemptView {
    pub executor: String,
    /// The SHA-256 of the component that ran.
    pub component: Option<Digest>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// How many of `calls` it made.
    pub calls: usize,
    pub error: Option<Failure>,
}

/// One page of proposals.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProposalPage {
    pub proposals: Vec<ProposalDetail>,
    /// Pass as `after` for the next page.
    pub next: Option<String>,
}

impl ProposalView {
    pub fn of(proposal: &Proposal) -> Self {
        let review = |review: &actiond_core::proposal::Review| ReviewView {
            by: review.by.clone(),
            verdict: review.verdict,
            note: review.note.clone(),
            at: review.at,
        };
        Self {
            proposal_id: proposal.id.clone(),
            state: proposal.state,
            intent: proposal.intent.clone(),
            intent_hash: proposal.intent_hash,
            summary: proposal.summary.clone(),
            decision: proposal.decision.clone(),
            reviews: proposal.reviews.iter().map(review).collect(),
            proposed_params: proposal.proposed_params.clone(),
            result: proposal.result.clone().filter(|_| proposal.state == State::Succeeded),
            error: proposal.error.clone().map(|error| Failure { detail: None, ..error }),
            writes: proposal.writes(),
            created_at: proposal.created_at,
            updated_at: proposal.updated_at,
            expires_at: proposal.due_at.filter(|_| proposal.state == State::Pending),
            message: message(proposal),
        }
    }
}

impl ProposalDetail {
    pub(crate) fn of(proposal: Proposal, snapshot: &Snapshot, key: &VerifyingKey) -> Self {
        let current = snapshot.action_of(&proposal);
        let attempt = |attempt: &Attempt| AttemptView {
            executor: attempt.executor.clone(),
            component: attempt.component,
            started_at: attempt.started_at,
            ended_at: attempt.ended_at,
            calls: attempt.calls.len(),
            error: attempt.error.clone(),
        };
        Self {
            proposal: ProposalView {
                error: proposal.error.clone(),
                result: proposal.result.clone(),
                ..ProposalView::of(&proposal)
            },
            effect: proposal.action.as_ref().map(|action| action.effect),
            action_digest: proposal.action_digest(),
            approvals: progress(&proposal, snapshot.rules(), key),
            calls: proposal.attempts.iter().flat_map(|attempt| attempt.calls.clone()).collect(),
            logs: proposal.attempts.iter().map(|attempt| attempt.logs.as_str()).collect(),
            attempts: proposal.attempts.iter().map(attempt).collect(),
            permits: match current {
                Some(action) if proposal.state != State::Blocked && !proposal.is_pruned() => {
                    Permit::of_intent(action, &proposal.intent, &proposal.id)
                }
                _ => proposal.permits,
            },
            reason: proposal.origin.reason,
            evidence: proposal.origin.evidence,
            session: proposal.origin.session,
            incident: proposal.incident,
            flags: proposal.flags,
            advice: proposal.advice,
            first_decision: proposal.first_decision,
        }
    }
}
