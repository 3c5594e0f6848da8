//! What is shown of a proposal.

use std::collections::BTreeMap;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_core::authority::progress;
use actiond_core::canary::Flag;
use actiond_core::digest::Digest;
use actiond_core::facts::{Facts, ShownFacts};
use actiond_core::intent::Intent;
use actiond_core::keys::SigningKey;
use actiond_core::manifest::{Effect, Manifest};
use actiond_core::outcome::{Attempt, Call, Failure, Writes};
use actiond_core::people::Reviewer;
use actiond_core::policy::Decision;
use actiond_core::proposal::{Evidence, Incident, Proposal, ReviewKind, State};
use actiond_core::scope::Permit;
use actiond_core::standing::Cover;
use actiond_core::undo::UndoOffer;
use actiond_core::units::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::message::message;
use super::standing::StandingOfferView;

pub use actiond_core::authority::Progress;

/// What people are told of an advisory action.
pub const ONLY_ADVISES: &str = "Here the gate only advises. The agent's client runs this call itself, so the gate cannot bind what it does or see how it ends.";

/// A proposal, as its agent sees it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProposalView {
    pub proposal_id: String,
    pub state: State,
    #[serde(flatten)]
    pub intent: Intent,
    pub intent_hash: Digest,
    pub summary: String,
    /// What the gate has read of the target, by name. An agent gets only those that the action reveals.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: ShownFacts,
    /// The id of the proposal that this one takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// The plan that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan_id: Option<String>,
    pub decision: Decision,
    pub reviews: Vec<ReviewView>,
    /// What the agent proposed, if an approver has changed it.
    pub proposed_params: Option<Value>,
    /// The handler's result, once it has succeeded.
    pub result: Option<Value>,
    /// Why the result is missing or incomplete, such as that more pages remain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_note: Option<String>,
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
    /// The gate only advises: the agent's client runs the call itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    /// Those of the token's claims that policy saw.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub claims: Map<String, Value>,
    pub action_digest: Option<Digest>,
    /// Of the held facts. Give it with an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_hash: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_read_at: Option<Timestamp>,
    /// Where a person can see the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// What an undo would propose, once it has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<UndoOffer>,
    /// The reviewer who asked for it, if it is an undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    /// Those parameters that are or hold base64, decoded.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub decoded_params: Map<String, Value>,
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
    /// The values of the facts that it was proposed with, if they have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_facts: Option<Map<String, Value>>,
    pub approvals: Vec<Progress>,
    /// The demands that standing approvals meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covered_by: Vec<Cover>,
    /// Present while an approval of it can also be a standing one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing_offer: Option<StandingOfferView>,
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

/// A proposal's sensitive parameters and facts.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revealed {
    /// By name, with a dot before each inner name or place in a list. A fact is under `facts.NAME`.
    pub sensitive: BTreeMap<String, Value>,
}

/// One page of proposals.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProposalPage {
    pub proposals: Vec<ProposalDetail>,
    /// Pass as `after` for the next page.
    pub next: Option<String>,
}

/// One page of an agent's own proposals.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnProposalPage {
    pub proposals: Vec<ProposalView>,
    /// Pass as `after` for the next page. It can follow a page that is short or empty.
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
            facts: proposal.facts.as_ref().map(Facts::for_the_agent).unwrap_or_default(),
            undoes: proposal.origin.undoes.as_ref().map(|undoes| undoes.proposal_id.clone()),
            plan_id: proposal.plan.as_ref().map(|plan| plan.id.clone()),
            decision: proposal.decision.clone(),
            reviews: proposal.reviews.iter().map(review).collect(),
            proposed_params: proposal.proposed_params.clone(),
            result: proposal.result.clone().filter(|_| proposal.state == State::Succeeded),
            result_note: proposal.remarks.on_result.clone().filter(|_| proposal.state == State::Succeeded),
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
    /// Each parameter as `name = value`, for people. The lines are not yet inert.
    pub fn params_in_words(&self) -> Vec<String> {
        let params = &self.proposal.intent.params;
        let line = |(name, value): (&String, &Value)| match self.decoded_params.get(name) {
            Some(decoded) => format!("{name} = {decoded} (decoded)"),
            None => format!("{name} = {value}"),
        };
        params.as_object().map_or_else(|| vec![params.to_string()], |params| params.iter().map(line).collect())
    }

    pub(crate) fn for_person(proposal: Proposal, reviewer: &Reviewer, snapshot: &Snapshot, key: &SigningKey) -> Self {
        if !reviewer.own_only {
            return Self::of(proposal, snapshot, key);
        }
        let agents_view = ProposalView::of(&proposal);
        let shows_facts = proposal.shows_facts_to(reviewer, snapshot.rules());
        let facts_hash = proposal.facts_hash_for(reviewer, snapshot.rules());
        let standing_offer = StandingOfferView::of(&proposal, shows_facts, snapshot.rules());
        let mut whole = Self::of(proposal, snapshot, key);
        let all_facts = std::mem::take(&mut whole.proposal.facts);
        // What a run logged and sent is for operators, and so are an advisor's words and an incident.
        let own = Self {
            proposal: agents_view,
            undo: None,
            advice: None,
            calls: Vec::new(),
            logs: String::new(),
            attempts: Vec::new(),
            incident: None,
            standing_offer,
            ..whole
        };
        if shows_facts {
            return Self { proposal: ProposalView { facts: all_facts, ..own.proposal }, ..own };
        }
        // A link, a request and a flag can each be made from a fact.
        let flags = own.flags.iter().filter(|flag| !flag.is_in_a_fact()).cloned().collect();
        Self { facts_hash, link: None, first_facts: None, permits: Vec::new(), flags, ..own }
    }

    pub(crate) fn of(proposal: Proposal, snapshot: &Snapshot, key: &SigningKey) -> Self {
        let current = snapshot.action_of(&proposal);
        // Once sensitive parameters are erased, only the stored permits are left.
        let permits = (current.filter(|_| proposal.state != State::Blocked && !proposal.is_pruned()))
            .and_then(|action| proposal.present_permits(action, key));
        let manifest = current.filter(|_| !proposal.is_pruned()).map(|action| &*action.manifest);
        let none = Map::new();
        let facts = proposal.facts.as_ref().map_or(&none, |facts| &facts.values);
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
                facts: proposal.facts_for_people(manifest),
                ..ProposalView::of(&proposal)
            },
            effect: proposal.action.as_ref().map(|action| action.effect),
            advisory: proposal.is_advisory(),
            claims: proposal.origin.claims.clone(),
            action_digest: proposal.action_digest(),
            facts_hash: manifest.and_then(|it| hash_as_shown(&proposal, it, key)).or(proposal.facts_hash()),
            first_facts: proposal.facts.as_ref().and_then(|facts| Some(facts.drift.as_ref()?.first.clone())),
            facts_read_at: proposal.facts.as_ref().map(|facts| facts.read_at),
            link: manifest.and_then(|manifest| manifest.link(&proposal.intent, facts, &proposal.id)),
            undo: proposal.undo.as_ref().filter(|_| proposal.state == State::Succeeded).map(|it| it.offer.clone()),
            requested_by: proposal.origin.undoes.as_ref().map(|undoes| undoes.by.clone()),
            approvals: progress(&proposal, snapshot.rules(), &key.verifying_key()),
            covered_by: proposal.covers.clone(),
            standing_offer: StandingOfferView::of(&proposal, true, snapshot.rules()),
            calls: proposal.attempts.iter().flat_map(|attempt| attempt.calls.clone()).collect(),
            logs: proposal.attempts.iter().map(|attempt| attempt.logs.as_str()).collect(),
            attempts: proposal.attempts.iter().map(attempt).collect(),
            decoded_params: current.map(|action| decoded_params(action, &proposal.intent.params)).unwrap_or_default(),
            permits: permits.unwrap_or(proposal.permits),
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

/// An approval names this hash, so it is of the values on the page and not what an edited row says it is.
fn hash_as_shown(proposal: &Proposal, manifest: &Manifest, key: &SigningKey) -> Option<Digest> {
    let is_open = proposal.state == State::Pending && proposal.facts.is_some();
    Some(is_open.then(|| proposal.fact_values(key))??.hash(&manifest.facts))
}

fn decoded_params(action: &Action, params: &Value) -> Map<String, Value> {
    let Value::Object(mut readable) = action.manifest.readable(params) else { return Map::new() };
    readable.retain(|name, value| params[name] != *value);
    readable
}
