//! The signed permission to make one attempt at one proposal.
//!
//! A grant is the RFC 8785 bytes of its claims, a dot, and their signature in hex.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::json::{Versioned, canonical};
pub use crate::keys::{SigningKey, VerifyingKey};
use crate::units::Timestamp;

const VERSION: &str = "actiond.grant.1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub action_digest: Digest,
    pub attempt: u32,
    pub expires_at: Timestamp,
    pub id: String,
    pub intent_hash: Digest,
    pub proposal_id: String,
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
        }
    }
}

impl SigningKey {
    pub fn issue(&self, grant: &Grant) -> String {
        let claims = canonical(&Versioned { v: VERSION, fields: grant });
        format!("{claims}.{}", self.sign_text(&claims))
    }
}

impl VerifyingKey {
    /// Checks the signature, then the expiry. Whether the grant is spent is the store's to say.
    pub fn verify(&self, token: &str, now: Timestamp) -> Result<Grant, GrantError> {
        let (claims, signature) = token.rsplit_once('.').ok_or(GrantError::Malformed)?;
        if !self.has_signed_text(claims, signature) {
            return Err(GrantError::BadSignature);
        }
        match serde_json::from_str::<Versioned<Grant>>(claims) {
            Ok(Versioned { v, fields: grant }) if v == VERSION && now < grant.expires_at => Ok(grant),
            Ok(Versioned { v, .. }) if v == VERSION => Err(GrantError::Expired),
            _ => Err(GrantError::Malformed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant() -> Grant {
        Grant {
            id: "g".into(),
            proposal_id: "p".into(),
            intent_hash: Digest::of("intent"),
            action_digest: Digest::of("action"),
            attempt: 1,
            expires_at: Timestamp(1000),
        }
    }

    #[test]
    fn a_grant_holds_until_its_expiry_and_only_under_its_key() {
        let key = SigningKey::hmac(&[1; 32]);
        let token = key.issue(&grant());
        assert_eq!(key.verifying_key().verify(&token, Timestamp(999)), Ok(grant()));
        assert_eq!(key.verifying_key().verify(&token, Timestamp(1000)), Err(GrantError::Expired));
        let stranger = SigningKey::hmac(&[2; 32]).verifying_key();
        assert_eq!(stranger.verify(&token, Timestamp(0)), Err(GrantError::BadSignature));
    }

    #[test]
    fn no_edited_or_shortened_grant_verifies() {
        let key = SigningKey::hmac(&[1; 32]);
        let token = key.issue(&grant());
        for at in 0..token.len() {
            let mut edited = token.clone().into_bytes();
            edited[at] ^= 1;
            let edited = String::from_utf8(edited).unwrap();
            assert!(key.verifying_key().verify(&edited, Timestamp(0)).is_err(), "{edited}");
            assert!(key.verifying_key().verify(&token[..at], Timestamp(0)).is_err());
        }
    }
}
