//! Which approvals count. A stored approval counts only while its signature verifies, and while the
//! settings still let its giver decide.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Rules;
use crate::intent::Intent;
use crate::keys::{SigningKey, VerifyingKey};
use crate::people::{People, Person, folded};
use crate::policy::Escalation;
use crate::proposal::{Proposal, Review, ReviewKind, State};

/// One demand for approval, and who has met it so far.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    #[serde(flatten)]
    pub escalation: Escalation,
    pub approved_by: Vec<String>,
}

/// Distinct people by name, each with their groups.
pub(super) type Approvers = BTreeMap<String, Vec<String>>;

impl Progress {
    pub(super) fn of(escalation: &Escalation, approvers: &Approvers, intent: &Intent) -> Self {
        let admitted = approvers.iter().filter(|(name, groups)| counts(escalation, name, groups, intent));
        Self { escalation: escalation.clone(), approved_by: admitted.map(|(name, _)| name.clone()).collect() }
    }

    pub fn includes(&self, name: &str) -> bool {
        self.approved_by.iter().any(|approver| folded(approver) == folded(name))
    }

    /// How many count towards this demand. More may have approved, for another.
    pub fn counted(&self) -> usize {
        self.approved_by.len().min(self.escalation.quorum)
    }

    pub fn is_met(&self) -> bool {
        self.approved_by.len() >= self.escalation.quorum
    }
}

pub(super) fn counts(escalation: &Escalation, name: &str, groups: &[String], intent: &Intent) -> bool {
    if intent.is_for(name) { escalation.asks_the_user() } else { escalation.admits(name, groups) }
}

/// Each of the proposal's escalations, with the people who have met it.
pub fn progress(proposal: &Proposal, rules: Rules, key: &VerifyingKey) -> Vec<Progress> {
    let approvers = match proposal.state {
        State::Pending => verified_approvers(proposal, rules, key),
        // Once it is decided this is history, and later changes of staff do not rewrite it.
        _ => {
            let approvals = proposal.current_reviews().iter().filter(|review| review.verdict == ReviewKind::Approve);
            approvals.map(|review| (review.by.clone(), review.groups.clone())).collect()
        }
    };
    proposal.escalations.iter().map(|escalation| Progress::of(escalation, &approvers, &proposal.intent)).collect()
}

pub(super) fn verified_approvers(proposal: &Proposal, rules: Rules, key: &VerifyingKey) -> Approvers {
    verified_approvals(proposal, rules, key).into_iter().map(|(review, groups)| (review.by.clone(), groups)).collect()
}

/// Each person's newest approval that counts, with their present groups.
pub(super) fn verified_approvals<'a>(
    proposal: &'a Proposal,
    rules: Rules,
    key: &VerifyingKey,
) -> Vec<(&'a Review, Vec<String>)> {
    let is_genuine = |review: &&Review| {
        review.verdict == ReviewKind::Approve
            && review.signature.as_ref().is_some_and(|it| key.has_signed(&statement(proposal, review, rules), it))
    };
    let genuine = proposal.reviews.iter().rev().filter(is_genuine);
    let counted =
        genuine.filter_map(|review| Some((review, present_groups(&review.person(), rules.people, &proposal.intent)?)));
    // One person under two spellings must not fill two places.
    let mut seen = BTreeSet::new();
    let mut counted: Vec<_> = counted.filter(|(review, _)| seen.insert(folded(&review.by))).collect();
    counted.reverse();
    counted
}

/// The person's groups, if they may still decide on this intent.
pub(super) fn present_groups(person: &Person, people: &People, intent: &Intent) -> Option<Vec<String>> {
    let reviewer = people.reviewer(person).filter(|reviewer| !reviewer.read_only && reviewer.may_see(intent))?;
    person.sso_groups.as_ref().is_none_or(|groups| *groups == reviewer.groups).then_some(reviewer.groups)
}

pub(crate) fn sign_approval(proposal: &Proposal, review: &Review, rules: Rules, key: &SigningKey) -> String {
    key.sign(&statement(proposal, review, rules))
}

/// What an approval vouches for. The last grant and the count of edits make it good for one round only.
/// The stored hash serves, since an authorization holds it to the intent that policy saw.
fn statement(proposal: &Proposal, review: &Review, rules: Rules) -> Value {
    let mut statement = json!({
        "v": "actiond.approval.1",
        "proposal_id": proposal.id,
        "intent_hash": proposal.intent_hash,
        "action_digest": proposal.action_digest(),
        "edits": proposal.reviews.iter().filter(|review| review.verdict == ReviewKind::Edit).count(),
        "last_grant": proposal.grant.as_ref().map(|grant| &grant.id),
        "by": review.by,
        "groups": review.groups,
        "sso": review.sso,
    });
    // The count keeps an approval from coming back with facts that change back.
    if let Some(facts) = &proposal.facts {
        statement["facts"] = json!([facts.hash, facts.changes()]);
    }
    // A step's approval outlasts a change to facts that its plan foresaw. The plan's hash makes it good for one round.
    if let Some(plan) = &proposal.plan {
        let ballot = proposal.ballot().map(|ballot| (ballot.plan_hash, &ballot.facts_hashes));
        statement["plan"] = json!([plan.id, plan.position, ballot]);
        statement["last_grant"] = Value::Null;
        statement["facts"] = json!({ "foreseen": proposal.facts.is_none() || proposal.place_in_foresight().is_some() });
    }
    if let Some(consent) = &review.standing {
        statement["standing"] = json!(consent);
    }
    if review.binds_settings {
        statement["admitted_by"] = rules.people.admitted_by(&review.by, review.sso);
        statement["accounts"] = json!(rules.actions.get(&proposal.intent.action).and_then(|action| action.accounts));
    }
    statement
}
