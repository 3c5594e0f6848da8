//! The executor's own check of a grant. It takes nothing on the gate's or the store's word.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::action::Action;
use crate::digest::Digest;
use crate::facts::FactValues;
use crate::grant::{Grant, GrantError};
use crate::intent::Intent;
use crate::keys::VerifyingKey;
use crate::masking::Masking;
use crate::scope::{LookupRun, Scope};
use crate::sensitive::SensitiveValues;
use crate::units::Timestamp;
use crate::work::Work;

/// An intent and an action that a live, unused grant covers. Running a handler uses it up.
pub struct VerifiedWork {
    grant: Grant,
    /// With its sensitive parameters in place.
    intent: Intent,
    action: Arc<Action>,
    sensitive: Option<SensitiveValues>,
    has_short_keys: bool,
    facts: FactValues,
    must_read_facts: bool,
}

impl VerifiedWork {
    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    pub fn action(&self) -> &Arc<Action> {
        &self.action
    }

    /// Of its sensitive parameters and facts.
    pub fn masking(&self) -> Masking {
        let params = self.sensitive.iter().flat_map(SensitiveValues::values);
        Masking::of(params.chain(self.facts.sensitive(&self.action.manifest.facts)))
    }

    pub fn facts(&self) -> &Map<String, Value> {
        &self.facts.by_name
    }

    /// The lookups, if they must be made again before anything runs.
    pub fn due_lookups(&self) -> Option<LookupRun> {
        let masking = || Masking::of(self.sensitive.iter().flat_map(SensitiveValues::values));
        let run = || LookupRun::new(self.action.clone(), &self.intent, &self.grant.proposal_id, masking());
        self.must_read_facts.then(run)
    }

    /// Takes what those lookups gave, or gives it back if a held fact is not the one that was granted.
    pub fn take_facts(&mut self, by_name: Map<String, Value>) -> Result<(), Map<String, Value>> {
        let found = FactValues { by_name, salt: self.facts.salt };
        if Some(found.hash(&self.action.manifest.facts)) != self.grant.facts_hash {
            return Err(found.by_name);
        }
        self.facts = found;
        self.must_read_facts = false;
        Ok(())
    }

    /// `room` is as for [`Scope::new`].
    pub fn scope(&self, room: usize) -> Scope {
        let grant = &self.grant;
        let mut scope =
            Scope::new(self.action.clone(), &self.intent, &grant.proposal_id, &grant.earlier_writes(), room);
        scope.salt = self.sensitive.as_ref().map(|values| values.salt).or(self.facts.salt);
        if self.action.manifest.has_lookups() {
            scope.set_facts(self.facts.by_name.clone());
        }
        scope.has_long_keys = !self.has_short_keys;
        scope
    }
}

#[derive(Default)]
pub struct WorkVerifier {
    /// The attempts made here whose grants have not expired. The store's ledger is what makes a grant
    /// single-use; this also stops a replay by someone who edits that ledger.
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    attempts: HashSet<Digest>,
    by_expiry: BTreeSet<(Timestamp, Digest)>,
}

impl WorkVerifier {
    /// `action` is the one of that name as this executor has it.
    pub fn verify(
        &self,
        work: &Work,
        action: Option<&Arc<Action>>,
        key: &VerifyingKey,
        now: Timestamp,
    ) -> Result<VerifiedWork, GrantError> {
        let grant = key.verify(&work.grant)?.claims().clone();
        if now >= grant.expires_at {
            return Err(GrantError::Expired);
        }
        if grant.proposal_id != work.lease.proposal_id || grant.id != work.lease.grant_id {
            return Err(GrantError::Mismatch("proposal"));
        }
        let intent = unmasked(&work.intent, work.sensitive.as_ref(), grant.intent_hash)?;
        // It goes by attempt rather than by id, since a rolled-back row could have one attempt signed twice.
        self.use_up(&format!("{} {}", grant.proposal_id, grant.attempt), grant.expires_at, now)?;
        let action = action.filter(|action| action.is_version(grant.action_digest, grant.accounts));
        let action = action.ok_or(GrantError::ActionChanged)?.clone();
        let facts = work.facts.clone().unwrap_or_default();
        let has_lookups = action.manifest.has_lookups();
        if grant.facts_hash != has_lookups.then(|| facts.hash(&action.manifest.facts))
            || grant.settled_facts.is_some_and(|hash| hash != facts.hash_of_all())
        {
            return Err(GrantError::Mismatch("state of the target"));
        }
        Ok(VerifiedWork {
            must_read_facts: has_lookups && grant.settled_facts.is_none() && !work.has_fresh_facts,
            action,
            grant,
            intent,
            facts,
            sensitive: work.sensitive.clone(),
            has_short_keys: work.short_keys,
        })
    }

    pub(super) fn use_up(&self, name: &str, expires_at: Timestamp, now: Timestamp) -> Result<(), GrantError> {
        let mut used = self.used.lock();
        while let Some((_, attempt)) = used.by_expiry.first().copied().filter(|(expiry, _)| *expiry <= now) {
            used.by_expiry.pop_first();
            used.attempts.remove(&attempt);
        }
        let attempt = Digest::of(name);
        if !used.attempts.insert(attempt) {
            return Err(GrantError::Replayed);
        }
        used.by_expiry.insert((expires_at, attempt));
        Ok(())
    }
}

/// The intent with its sensitive parameters in place, if both are those that `hash` was signed for.
pub(super) fn unmasked(
    intent: &Intent,
    sensitive: Option<&SensitiveValues>,
    hash: Digest,
) -> Result<Intent, GrantError> {
    if hash != intent.hash() || intent.sensitive_hash != sensitive.map(SensitiveValues::hash) {
        return Err(GrantError::Mismatch("intent"));
    }
    Ok(sensitive.map_or_else(|| intent.clone(), |values| values.unmask(intent)))
}
