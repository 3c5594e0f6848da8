//! Which standing approvals count. One counts only while its signature verifies, its rule and action are as they
//! were, and the settings still let all its givers decide.

use serde_json::{Value, json};

use super::approvals::{counts, present_groups};
use super::{Memory, RecordsError, Rules};
use crate::action::Action;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::keys::{SigningKey, VerifyingKey};
use crate::people::Person;
use crate::policy::{Escalation, History, Question};
use crate::proposal::Proposal;
use crate::standing::{Cover, Shared, StandingApproval, StandingClaims, StoredStanding};
use crate::units::Timestamp;

/// All that a later proposal must share with an approved one, under one demand.
pub(super) fn likeness(
    demand: &Escalation,
    question: &Question,
    action: &Action,
    rules: Rules,
    key: &SigningKey,
) -> Option<Digest> {
    let terms = demand.standing.as_ref()?;
    let values = rules.policy.likeness_under(demand.rule.as_ref()?, question)?;
    // Without a secret in it, the stored hash would let anyone test guesses at hidden values.
    let secret = action.manifest.has_hidden_values().then(|| key.sealing_keys()[0]);
    let Intent { agent, user, connections, .. } = question.intent;
    let version = (action.name(), action.digest, action.accounts, connections);
    Some(Digest::of_json(&("actiond.likeness.1", secret, agent, user, version, terms.rule_digest, values)))
}

pub(super) fn statement(claims: &StandingClaims, rules: Rules) -> Value {
    let admitted_by = |giver: &Person| rules.people.admitted_by(&giver.name, giver.sso_groups.is_some());
    let admissions: Vec<_> = claims.givers.iter().map(admitted_by).collect();
    json!({ "v": "actiond.standing.1", "claims": claims, "admitted_by": admissions })
}

/// Why it no longer counts under this configuration, whatever its time and uses.
pub fn why_void(approval: &StandingApproval, rules: Rules, key: &VerifyingKey) -> Option<String> {
    let claims = &approval.claims;
    let is_unchanged = |demand: &Escalation| demand.standing.as_ref() == Some(&claims.terms);
    let Some(demand) = rules.policy.standing_demand(&claims.rule).filter(is_unchanged) else {
        return Some("its rule changed".into());
    };
    if !rules.actions.get(&claims.action).is_some_and(|action| action.is_version(claims.action_digest, claims.accounts))
    {
        return Some("its action changed".into());
    }
    if !rules.people.agent_may_use(&claims.agent, &claims.action) {
        return Some("its agent may no longer use the action".into());
    }
    let owner = claims.owner();
    let may_decide = |giver: &&Person| {
        present_groups(giver, rules.people, &owner).is_some_and(|groups| counts(&demand, &giver.name, &groups, &owner))
    };
    if let Some(giver) = claims.givers.iter().find(|giver| !may_decide(giver)) {
        return Some(format!("{} may no longer decide this", giver.name));
    }
    let is_genuine = key.has_signed(&statement(claims, rules), &approval.signature);
    (!is_genuine).then(|| "the gate's key, or what let an approver in, was replaced".into())
}

/// A standing approval that has been verified for one demand.
#[derive(Clone, Debug)]
pub(crate) struct Covering {
    pub cover: Cover,
    pub max_uses: Option<u32>,
}

/// The standing approval that meets a demand of this likeness, if there is one.
pub(super) fn covering(
    likeness: Digest,
    proposal: &Proposal,
    rules: Rules,
    key: &VerifyingKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Option<Covering>, RecordsError> {
    // A proposal that is granted twice, as after its facts change, takes only one use.
    let is_used = |stored: &StoredStanding| {
        proposal.covers.iter().any(|it| it.is_used && it.standing_id == stored.approval.claims.id)
    };
    let counts = |stored: &StoredStanding| {
        let claims = &stored.approval.claims;
        claims.likeness == likeness
            && now < claims.expires_at
            && stored.ended.is_none()
            && (!stored.is_used_up() || is_used(stored))
            && why_void(&stored.approval, rules, key).is_none()
    };
    let mut stored = memory.standing(likeness)?;
    stored.sort_by_key(|stored| !is_used(stored));
    Ok(stored.into_iter().find(counts).map(|stored| {
        let claims = &stored.approval.claims;
        let cover = Cover {
            standing_id: claims.id.clone(),
            rule: claims.rule.clone(),
            given_by: claims.giver_names(),
            is_used: is_used(&stored),
        };
        Covering { cover, max_uses: claims.max_uses }
    }))
}

/// What a proposal must share with this one under the rule. Only masked values are used, and facts only if they may be shown.
pub fn shared_with(proposal: &Proposal, rule: &str, shows_facts: bool, rules: Rules) -> Vec<Shared> {
    let Some(action) = rules.action_of(proposal).filter(|_| !proposal.is_pruned()) else { return Vec::new() };
    let question = Question {
        intent: &proposal.intent,
        manifest: &action.manifest,
        now: proposal.created_at,
        session: proposal.origin.session.as_deref(),
        flags: &[],
        claims: &proposal.origin.claims,
        history: History::default(),
        facts: proposal.facts.as_ref().filter(|_| shows_facts).map(|facts| &facts.values),
    };
    rules.policy.shared_under(rule, &question)
}
