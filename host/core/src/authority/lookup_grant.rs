//! The signed permission to make an action's lookups. It is a grant of its own kind: no run accepts it, and the
//! work that it verifies to can give only the manifest's reads.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::eligibility::{may_act, question};
use super::rules::{Ineligible, Memory, RecordsError, Rules};
use super::verified_work::WorkVerifier;
use crate::action::Action;
use crate::digest::Digest;
use crate::grant::GrantError;
use crate::intent::Intent;
use crate::json::{Versioned, canonical};
use crate::keys::{SigningKey, VerifyingKey};
use crate::lookup::LookupWork;
use crate::masking::Masking;
use crate::proposal::Proposal;
use crate::scope::LookupRun;
use crate::sensitive::SensitiveValues;
use crate::units::Timestamp;

const VERSION: &str = "actiond.lookup-grant.1";

#[derive(Debug, Serialize, Deserialize)]
struct Claims {
    id: String,
    proposal_id: String,
    intent_hash: Digest,
    action_digest: Digest,
    accounts: Option<Digest>,
    expires_at: Timestamp,
}

/// Proof that facts could let one intent go ahead. Only [`permission_to_look_up`] makes one.
#[derive(Debug)]
pub struct LookupPermission {
    claims: Claims,
    intent: Intent,
    sensitive: Option<SensitiveValues>,
    within: Duration,
    trace: Option<String>,
}

/// Nothing is read for a proposal that would be blocked whatever its facts were.
pub(crate) fn permission_to_look_up(
    proposal: &Proposal,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Result<LookupPermission, Ineligible>, RecordsError> {
    let (action, intent) = match may_act(proposal, rules, key) {
        Ok(found) => found,
        Err(ineligible) => return Ok(Err(ineligible)),
    };
    let question = question(proposal, &intent, None, action, rules, memory, now)?;
    if let Some(decision) = rules.policy.certain_block(&question, |charge| memory.total(charge.account))? {
        return Ok(Err(Ineligible::Blocked(decision)));
    }
    let claims = Claims {
        id: String::new(),
        proposal_id: proposal.id.clone(),
        intent_hash: proposal.intent.hash(),
        action_digest: action.digest,
        accounts: action.accounts,
        expires_at: now + rules.limits.grant_ttl.max(rules.limits.lookup),
    };
    let sensitive = proposal.sensitive_values(key);
    Ok(Ok(LookupPermission {
        claims,
        intent: proposal.intent.clone(),
        sensitive,
        within: rules.limits.lookup,
        trace: proposal.origin.trace.clone(),
    }))
}

impl SigningKey {
    /// The only way to sign a lookup's grant.
    pub fn issue_lookup(&self, permission: LookupPermission, id: String) -> LookupWork {
        let LookupPermission { claims, intent, sensitive, within, trace } = permission;
        let claims = canonical(&Versioned { v: VERSION, fields: &Claims { id: id.clone(), ..claims } });
        let grant = format!("{claims}.{}", self.sign_text(&claims));
        LookupWork { id, grant, intent, sensitive, within_ms: within.as_millis() as u64, trace }
    }
}

impl WorkVerifier {
    /// `action` is the one of that name as this executor has it.
    pub fn verify_lookup(
        &self,
        work: &LookupWork,
        action: Option<&Arc<Action>>,
        key: &VerifyingKey,
        now: Timestamp,
    ) -> Result<LookupRun, GrantError> {
        let claims: Claims = key.verified_claims(&work.grant, VERSION)?;
        if now >= claims.expires_at {
            return Err(GrantError::Expired);
        }
        if claims.id != work.id {
            return Err(GrantError::Mismatch("lookup"));
        }
        let intent = super::verified_work::unmasked(&work.intent, work.sensitive.as_ref(), claims.intent_hash)?;
        self.use_up(&format!("lookup {}", claims.id), claims.expires_at, now)?;
        let action = action.filter(|action| action.is_version(claims.action_digest, claims.accounts));
        let masking = Masking::of(work.sensitive.iter().flat_map(SensitiveValues::values));
        Ok(LookupRun::new(action.ok_or(GrantError::ActionChanged)?.clone(), &intent, &claims.proposal_id, masking))
    }
}
