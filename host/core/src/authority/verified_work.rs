//! The executor's own check of a grant. It takes nothing on the gate's or the store's word.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::action::Action;
use crate::digest::Digest;
use crate::grant::{Grant, GrantError};
use crate::intent::Intent;
use crate::keys::VerifyingKey;
use crate::scope::Scope;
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

    pub fn sensitive_values(&self) -> Option<&SensitiveValues> {
        self.sensitive.as_ref()
    }

    /// `room` is as for [`Scope::new`].
    pub fn scope(&self, room: usize) -> Scope {
        let grant = &self.grant;
        let mut scope =
            Scope::new(self.action.clone(), &self.intent, &grant.proposal_id, &grant.earlier_writes(), room);
        scope.salt = self.sensitive.as_ref().map(|values| values.salt);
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
        if grant.intent_hash != work.intent.hash()
            || work.intent.sensitive_hash != work.sensitive.as_ref().map(SensitiveValues::hash)
        {
            return Err(GrantError::Mismatch("intent"));
        }
        self.use_up(&grant, now)?;
        let action = action.filter(|action| action.is_version(grant.action_digest, grant.accounts));
        Ok(VerifiedWork {
            action: action.ok_or(GrantError::ActionChanged)?.clone(),
            grant,
            intent: work.sensitive.as_ref().map_or_else(|| work.intent.clone(), |values| values.unmask(&work.intent)),
            sensitive: work.sensitive.clone(),
            has_short_keys: work.short_keys,
        })
    }

    /// It goes by attempt rather than by id, since a rolled-back row could have one attempt signed twice.
    fn use_up(&self, grant: &Grant, now: Timestamp) -> Result<(), GrantError> {
        let mut used = self.used.lock();
        while let Some((_, attempt)) = used.by_expiry.first().copied().filter(|(expiry, _)| *expiry <= now) {
            used.by_expiry.pop_first();
            used.attempts.remove(&attempt);
        }
        let attempt = Digest::of(format!("{} {}", grant.proposal_id, grant.attempt));
        if !used.attempts.insert(attempt) {
            return Err(GrantError::Replayed);
        }
        used.by_expiry.insert((grant.expires_at, attempt));
        Ok(())
    }
}
