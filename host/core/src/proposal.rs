//! A proposal's record, and the states that it moves through.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::action::Action;
use crate::canary::{self, Flag};
use crate::digest::Digest;
use crate::facts::{FactValues, Facts};
use crate::intent::Intent;
use crate::keys::{SigningKey, VerifyingKey};
use crate::manifest::{Accepted, Effect};
use crate::outcome::{Attempt, Failure, Remarks, Writes, refusals_that_stand};
use crate::people::Person;
use crate::plan::StepOfPlan;
use crate::policy::{Decision, DecisionKind, Escalation};
use crate::scope::Permit;
use crate::sensitive::SensitiveValues;
use crate::standing::{Cover, StandingConsent};
use crate::undo::{SignedUndo, UndoOffer, Undoes};
use crate::units::Timestamp;

pub use crate::evidence::Evidence;
pub use crate::state::State;

/// The stored record. A field added later needs a default, since older records lack it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub id: String,
    pub state: State,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// When the present state runs out: the approval's deadline, the grant's, or the lease's.
    pub due_at: Option<Timestamp>,

    pub intent: Intent,
    pub intent_hash: Digest,
    /// Its sensitive parameters, encrypted, until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
    pub summary: String,
    /// Absent when no such action existed.
    pub action: Option<ProposedAction>,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<StepOfPlan>>,
    /// Present once its action's lookups have been made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,

    /// Where the injection canary found something.
    pub flags: Vec<Flag>,
    /// The advisor's words, if it sent this to a person. Untrusted.
    pub advice: Option<String>,
    /// What policy said when it was proposed. Absent if it was blocked before policy was asked.
    pub first_decision: Option<Decision>,
    pub decision: Decision,
    /// What people must still, or had to, approve.
    pub escalations: Vec<Escalation>,
    /// The demands that standing approvals meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<Cover>,
    /// The scope as approvers were shown it. Empty unless the proposal was escalated.
    pub permits: Vec<Permit>,
    pub reviews: Vec<Review>,
    /// The parameters that the agent proposed, if an approver has changed them.
    pub proposed_params: Option<Value>,

    pub grant: Option<NewestGrant>,
    pub attempts: Vec<Attempt>,
    pub result: Option<Value>,
    #[serde(default, skip_serializing_if = "Remarks::is_empty")]
    pub remarks: Remarks,
    pub error: Option<Failure>,
    pub incident: Option<Incident>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<SignedUndo>,
}

/// A person's finding, after a proposal had ended, that it did harm.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub by: String,
    pub note: String,
    pub at: Timestamp,
}

/// The action as it stood when it was proposed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposedAction {
    pub digest: Digest,
    pub effect: Effect,
    pub labels: Vec<String>,
    pub may_skip: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accounts: Option<Digest>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_advisory: bool,
}

/// What came with the proposal. All of it is the agent's word.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub reason: Option<String>,
    pub evidence: Vec<Evidence>,
    pub session: Option<String>,
    pub idempotency_key: Option<String>,
    /// Other names for the user, from the agent's token rather than its word.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub user_aliases: Vec<String>,
    /// Those of its token's claims that policy sees.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub claims: Map<String, Value>,
    /// The intent hash before any edit.
    pub intent_hash: Digest,
    /// Of the action, target and parameters as sent. Recognises a repeat even if the action has
    /// changed since.
    pub request_hash: Digest,
    /// Present if a reviewer made it, in the agent's name, to take another proposal back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<Undoes>,
    /// The `traceparent` of the request that made it, if that is being traced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

/// The newest grant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewestGrant {
    pub id: String,
    pub not_before: Timestamp,
    pub expires_at: Timestamp,
    /// People approved it, rather than policy alone.
    pub by_people: bool,
    /// It expired unspent, or its facts changed, and so its approval no longer stands.
    #[serde(default)]
    pub lapsed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Verdict")]
pub enum ReviewKind {
    Approve,
    Deny,
    /// Changed the parameters.
    Edit,
    /// Settled an unknown outcome.
    Resolve,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub by: String,
    /// The reviewer's groups at the time.
    pub groups: Vec<String>,
    /// The reviewer came through single sign-on, rather than being named in the settings.
    pub sso: bool,
    pub verdict: ReviewKind,
    pub note: Option<String>,
    pub at: Timestamp,
    /// The gate's signature of the approval. An approval counts only while this
    /// verifies, so one written into the store, or given before an edit, does not.
    pub signature: Option<String>,
    /// Whether the signature also covers the accounts, and what let the reviewer in. One from 0.1.0 does not.
    #[serde(default)]
    pub binds_settings: bool,
    /// Present if the approver also agreed to a standing approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<StandingConsent>,
}

impl Review {
    pub(crate) fn person(&self) -> Person {
        Person { sso_groups: self.sso.then(|| self.groups.clone()), ..Person::named(&self.by) }
    }
}

impl Proposal {
    pub fn writes(&self) -> Writes {
        Writes::of(&self.attempts)
    }

    pub fn skipped_an_optional_write(&self) -> bool {
        refusals_that_stand(&self.attempts).any(|(_, record)| record.optional)
    }

    pub fn verified_undo(&self, key: &VerifyingKey) -> Option<&UndoOffer> {
        self.undo.as_ref()?.verified(&self.id, self.intent.hash(), key)
    }

    pub fn is_advisory(&self) -> bool {
        self.action.as_ref().is_some_and(|action| action.is_advisory)
    }

    pub fn was_edited(&self) -> bool {
        self.reviews.iter().any(|review| review.verdict == ReviewKind::Edit)
    }

    /// Whether people were ever asked. An edit, or a change of policy, can take away the demands.
    pub fn was_escalated(&self) -> bool {
        !self.escalations.is_empty()
            || self.ballot().is_some()
            || self.decision.outcome == DecisionKind::Escalate
            || self.reviews.iter().any(|review| review.verdict != ReviewKind::Resolve)
    }

    /// The denial, or the approval that led to its grant. A grant that lapses unspent sends the
    /// proposal back to people, and that approval then decides nothing.
    pub fn deciding_review(&self) -> Option<&Review> {
        let approval_stands = |grant: &NewestGrant| grant.by_people && !grant.lapsed;
        let is_decided = self.state == State::Denied
            || (self.grant.is_none() && self.was_released_by_people())
            || self.grant.as_ref().is_some_and(approval_stands);
        self.reviews
            .iter()
            .rfind(|review| is_decided && matches!(review.verdict, ReviewKind::Approve | ReviewKind::Deny))
    }

    /// Whoever denied it, or all whose approvals led to its grant.
    pub fn deciders(&self) -> Vec<String> {
        let Some(last) = self.deciding_review() else { return Vec::new() };
        let mut names: Vec<String> = Vec::new();
        for review in self.current_reviews().iter().chain([last]).filter(|review| review.verdict == last.verdict) {
            if !names.contains(&review.by) {
                names.push(review.by.clone());
            }
        }
        names
    }

    /// The review that settled an unknown outcome.
    pub fn resolution(&self) -> Option<&Review> {
        self.reviews.last().filter(|review| review.verdict == ReviewKind::Resolve)
    }

    /// Takes an approver's edit. Its facts and permits have yet to follow.
    pub(crate) fn apply_edit(&mut self, action: &Action, mut edit: Accepted, key: &SigningKey) {
        edit.intent.connections = self.intent.connections.clone();
        self.sealed = action.manifest.sensitive.conceal(&mut edit.intent, key).map(|concealed| concealed.sealed);
        let original = std::mem::replace(&mut self.intent, edit.intent).params;
        self.proposed_params.get_or_insert(original);
        self.intent_hash = self.intent.hash();
        self.summary = edit.summary;
        self.scan_for_injection();
    }

    pub(crate) fn scan_for_injection(&mut self) {
        let Origin { reason, evidence, .. } = &self.origin;
        let none = Map::new();
        let facts = self.facts.as_ref().map_or(&none, |facts| &facts.values);
        self.flags = canary::flags(reason.as_deref(), evidence, &self.intent.params, facts);
        let inherited = self.plan.iter().flat_map(|plan| &plan.flags).filter(|flag| !self.flags.contains(flag));
        self.flags.extend(inherited.cloned().collect::<Vec<_>>());
    }

    /// What `action` may send for it. `None` if its sensitive values cannot be had.
    pub fn present_permits(&self, action: &Action, key: &SigningKey) -> Option<Vec<Permit>> {
        let facts = self.fact_values(key)?.held(&action.manifest.facts);
        Some(Permit::of_intent(action, self.unmasked_intent(key)?.as_ref(), &facts, &self.id))
    }

    pub(crate) fn describe_permits(&mut self, action: &Action, key: &SigningKey) {
        self.permits = self.present_permits(action, key).unwrap_or_default();
    }

    /// With the sensitive ones in place, or `None` if those cannot be had. It is empty if there are no facts.
    pub fn fact_values(&self, key: &SigningKey) -> Option<FactValues> {
        self.facts.as_ref().map_or(Some(FactValues::default()), |facts| facts.unmasked(&self.id, key))
    }

    pub fn facts_hash(&self) -> Option<Digest> {
        self.facts.as_ref().map(|facts| facts.hash)
    }

    /// Whether it still holds a sensitive parameter or fact.
    pub fn has_sealed_values(&self) -> bool {
        self.sealed.is_some() || self.facts.as_ref().is_some_and(|facts| facts.sealed.is_some())
    }

    pub(crate) fn erase_sealed_values(&mut self) {
        self.sealed = None;
        self.facts.iter_mut().for_each(|facts| facts.sealed = None);
    }

    /// The reviews of the parameters and facts as they now stand.
    pub fn current_reviews(&self) -> &[Review] {
        let since_edit =
            self.reviews.iter().rposition(|review| review.verdict == ReviewKind::Edit).map_or(0, |at| at + 1);
        let since_drift = self.facts.as_ref().and_then(|facts| facts.drift.as_ref()).map_or(0, |it| it.earlier_reviews);
        let since = self.ballot().map_or(since_edit.max(since_drift), |ballot| ballot.earlier_reviews);
        self.reviews.get(since..).unwrap_or_default()
    }

    /// `None` if it has none, if they have been erased, or if the key that sealed them is gone.
    pub fn sensitive_values(&self, key: &SigningKey) -> Option<SensitiveValues> {
        SensitiveValues::open(self.sealed.as_ref()?, self.intent.sensitive_hash?, key)
    }

    /// The intent with its sensitive parameters in place. `None` if they cannot be had.
    pub fn unmasked_intent(&self, key: &SigningKey) -> Option<Cow<'_, Intent>> {
        if self.intent.sensitive_hash.is_none() {
            return Some(Cow::Borrowed(&self.intent));
        }
        Some(Cow::Owned(self.sensitive_values(key)?.unmask(&self.intent)))
    }

    pub fn action_digest(&self) -> Option<Digest> {
        self.action.as_ref().map(|action| action.digest)
    }
}
