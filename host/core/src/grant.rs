//! The signed permission to make one attempt at one proposal.
//!
//! A grant is the RFC 8785 bytes of its claims, a dot, and their signature in hex.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::json::Versioned;
use crate::keys::VerifyingKey;
use crate::sent::EarlierWrites;
use crate::units::Timestamp;

pub(crate) const VERSION: &str = "actiond.grant.1";

/// What a grant says. These claims are no authority until they have been verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub action_digest: Digest,
    pub attempt: u32,
    pub expires_at: Timestamp,
    pub id: String,
    pub intent_hash: Digest,
    pub proposal_id: String,
    /// Which accounts at its upstreams the action uses, where the settings name any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accounts: Option<Digest>,
    /// What earlier attempts may have written. A first attempt has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierWrites>,
    /// Of the held facts, if the action has lookups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts_hash: Option<Digest>,
    /// Of all the facts, once they have held and a write may have followed. They are then not read again, since
    /// that write may itself have changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled_facts: Option<Digest>,
    /// How many attempts were made under earlier facts, if any were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded: Option<u32>,
}

impl Grant {
    /// Which attempt this is under its own facts, counting from one.
    pub fn try_number(&self) -> u32 {
        self.attempt.saturating_sub(self.superseded.unwrap_or(0))
    }

    /// A later attempt whose grant does not say what went before is taken to follow a lost one.
    pub fn earlier_writes(&self) -> EarlierWrites {
        self.earlier.clone().unwrap_or(EarlierWrites { writes: Vec::new(), lost: self.attempt > 1 })
    }
}

/// A grant whose signature has been checked. It may have expired.
#[derive(Debug)]
pub struct VerifiedGrant(Grant);

impl VerifiedGrant {
    pub fn claims(&self) -> &Grant {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error("the grant is malformed")]
    Malformed,
    #[error("the grant's signature does not verify")]
    BadSignature,
    #[error("the grant expired before it was used")]
    Expired,
    #[error("the grant was already spent: this is a replay")]
    Replayed,
    #[error("the grant was issued for another {0}")]
    Mismatch(&'static str),
    #[error("the action is not the one that was approved")]
    ActionChanged,
}

impl GrantError {
    /// A stable word for logs and the audit chain.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::BadSignature => "bad_signature",
            Self::Expired => "expired",
            Self::Replayed => "replayed",
            Self::Mismatch(_) => "mismatch",
            Self::ActionChanged => "action_changed",
        }
    }
}

impl VerifyingKey {
    pub fn verify(&self, token: &str) -> Result<VerifiedGrant, GrantError> {
        self.verified_claims(token, VERSION).map(VerifiedGrant)
    }

    /// `version` names the kind of grant, so that none passes for another.
    pub(crate) fn verified_claims<T: DeserializeOwned>(&self, token: &str, version: &str) -> Result<T, GrantError> {
        let (claims, signature) = token.rsplit_once('.').ok_or(GrantError::Malformed)?;
        if !self.has_signed_text(claims, signature) {
            return Err(GrantError::BadSignature);
        }
        match serde_json::from_str::<Versioned<T>>(claims) {
            Ok(Versioned { v, fields }) if v == version => Ok(fields),
            _ => Err(GrantError::Malformed),
        }
    }
}
