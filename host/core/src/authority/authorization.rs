//! The proof from which a grant is signed.

use std::collections::BTreeSet;

use super::approvals::{Progress, verified_approvers};
use super::release::{self, is_released};
use super::{NotBlocked, Rules};
use crate::action::Action;
use crate::digest::Digest;
use crate::grant::{Grant, VERSION, VerifiedGrant};
use crate::json::{Versioned, canonical};
use crate::keys::{SigningKey, VerifyingKey};
use crate::outcome::{Attempt, MAX_ATTEMPTS};
use crate::plan::Release;
use crate::policy::DecisionKind;
use crate::proposal::Proposal;
use crate::sent::EarlierWrites;
use crate::units::Timestamp;

/// Proof that one attempt at one intent may be made. It holds the claims that it justifies, less the grant's id.
#[derive(Debug)]
pub struct Authorization(Grant);

impl Authorization {
    /// `None` unless policy allows the proposal outright, or verified standing approvals meet all that it asks.
    pub(crate) fn by_policy(proposal: &Proposal, policy: &NotBlocked, expires_at: Timestamp) -> Option<Self> {
        let is_allowed = policy.evaluation().decision.outcome == DecisionKind::Allow;
        is_allowed.then(|| Self::first(proposal, policy, expires_at))
    }

    /// `None` unless verified approvals meet all that policy asks now, and all that the proposal was
    /// held for. Also gives the people who counted.
    pub(crate) fn by_approvals(
        proposal: &Proposal,
        policy: &NotBlocked,
        rules: Rules,
        key: &VerifyingKey,
        expires_at: Timestamp,
    ) -> Option<(Self, BTreeSet<String>)> {
        let approvers = verified_approvers(proposal, rules, key);
        let escalations = policy.evaluation().escalations.iter().chain(&proposal.escalations);
        let progress: Vec<_> =
            escalations.map(|escalation| Progress::of(escalation, &approvers, &proposal.intent)).collect();
        if approvers.is_empty()
            || !progress.iter().all(Progress::is_met)
            || policy.intent_hash() != proposal.intent_hash
            || policy.facts_hash() != proposal.facts_hash()
        {
            return None;
        }
        let counted = progress.into_iter().flat_map(|progress| progress.approved_by).collect();
        Some((Self::first(proposal, policy, expires_at), counted))
    }

    /// For a plan's step whose turn has come. `None` unless the gate released it, and policy or its approvals
    /// still let it through.
    pub(crate) fn by_release(
        proposal: &Proposal,
        policy: &NotBlocked,
        rules: Rules,
        key: &VerifyingKey,
        now: Timestamp,
    ) -> Option<Self> {
        let expires_at = now + rules.limits.grant_ttl;
        let authorization = if proposal.was_released_by_people() {
            Self::by_approvals(proposal, policy, rules, key, expires_at)?.0
        } else {
            Self::by_policy(proposal, policy, expires_at)?
        };
        is_released(proposal, key, now).then_some(authorization)
    }

    /// Another attempt under a grant that was really signed. `earlier` must hold all that may have been
    /// written so far, and `action` is `None` if it has changed. `None` says that no retry is safe.
    /// `held_facts` is the hash of all the facts, if the last attempt found them to hold.
    pub(crate) fn by_retry(
        last: VerifiedGrant,
        action: Option<&Action>,
        earlier: EarlierWrites,
        held_facts: Option<Digest>,
    ) -> Option<Self> {
        let last = last.claims();
        // After a lost attempt nobody knows which write was chosen, so there must have been no choice.
        let is_safe = !earlier.any_may_have_happened()
            || action.is_some_and(|action| action.is_repeatable() && (!earlier.lost || action.has_fixed_writes()));
        // The expiry is the first grant's, so retrying never stretches an approval.
        let settled_facts = last.settled_facts.or(held_facts.filter(|_| earlier.any_may_have_happened()));
        let claims = Grant { attempt: last.attempt + 1, earlier: Some(earlier), settled_facts, ..last.clone() };
        (is_safe && claims.try_number() <= MAX_ATTEMPTS).then_some(Self(claims))
    }

    fn first(proposal: &Proposal, policy: &NotBlocked, expires_at: Timestamp) -> Self {
        // People are asked again only if no write may have happened, so any earlier attempt used nothing up.
        let earlier = EarlierWrites { writes: Vec::new(), lost: proposal.writes().may_have_happened() };
        Self(Grant {
            facts_hash: policy.facts_hash(),
            settled_facts: None,
            superseded: proposal.attempts.iter().rposition(Attempt::met_new_facts).map(|at| at as u32 + 1),
            id: String::new(),
            proposal_id: proposal.id.clone(),
            intent_hash: policy.intent_hash(),
            action_digest: policy.action().digest,
            accounts: policy.action().accounts,
            attempt: proposal.attempts.len() as u32 + 1,
            earlier: (!proposal.attempts.is_empty()).then_some(earlier),
            expires_at,
        })
    }

    pub(crate) fn expires_at(&self) -> Timestamp {
        self.0.expires_at
    }
}

/// A new grant, to be stored until an executor claims it.
#[derive(Debug)]
pub struct SignedGrant {
    pub id: String,
    pub proposal_id: String,
    pub expires_at: Timestamp,
    pub token: String,
}

impl SigningKey {
    /// The only way to sign a grant.
    pub fn issue(&self, authorization: Authorization, id: String) -> SignedGrant {
        let grant = Grant { id, ..authorization.0 };
        let claims = canonical(&Versioned { v: VERSION, fields: &grant });
        let token = format!("{claims}.{}", self.sign_text(&claims));
        SignedGrant { id: grant.id, proposal_id: grant.proposal_id, expires_at: grant.expires_at, token }
    }
}

/// Only a step that could be granted now can be released.
pub(crate) fn sign_release(
    proposal: &Proposal,
    _: &Authorization,
    by_people: bool,
    key: &SigningKey,
    now: Timestamp,
) -> Release {
    let until = now + release::RELEASE_LASTS;
    Release { until, by_people, signature: key.sign(&release::statement(proposal, until, by_people)) }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::grant::GrantError;

    fn vector() -> (SigningKey, Grant, String) {
        let vectors: Value = serde_json::from_str(include_str!("../../../../schema/vectors.json")).unwrap();
        let text = |name: &str| vectors["grant"][name].as_str().unwrap();
        let claims = serde_json::from_value(vectors["grant"]["claims"].clone()).unwrap();
        (SigningKey::parse(text("key")).unwrap(), claims, text("token").into())
    }

    #[test]
    fn a_grant_is_signed_as_its_test_vector_is_and_verifies_only_under_its_key() {
        let (key, claims, token) = vector();
        assert_eq!(key.issue(Authorization(claims.clone()), claims.id.clone()).token, token);
        assert_eq!(*key.verifying_key().verify(&token).unwrap().claims(), claims);
        let stranger = SigningKey::hmac(&[2; 32]).verifying_key();
        assert_eq!(stranger.verify(&token).unwrap_err(), GrantError::BadSignature);
    }

    #[test]
    fn no_edited_or_shortened_grant_verifies() {
        let (key, _, token) = vector();
        for at in 0..token.len() {
            let mut edited = token.clone().into_bytes();
            edited[at] ^= 1;
            let edited = String::from_utf8(edited).unwrap();
            assert!(key.verifying_key().verify(&edited).is_err(), "{edited}");
            assert!(key.verifying_key().verify(&token[..at]).is_err());
        }
    }
}
