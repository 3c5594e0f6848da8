//! The tokens of one person's connection, as they are sealed.

use std::time::Duration;

use actiond_core::units::Timestamp;
use serde::{Deserialize, Serialize};

use super::token_endpoint::Issued;

/// A token is refreshed early, so that it outlasts a run that starts with it.
const MARGIN: Duration = Duration::from_mins(5);
/// An issuer may name any life at all.
const LONGEST_LIFE: Duration = Duration::from_hours(24 * 3650);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UserTokens {
    pub access: String,
    pub refresh: Option<String>,
    /// A token with no stated life is used until the upstream refuses it.
    renew_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
}

impl UserTokens {
    /// A provider that issues no new refresh token means the earlier one to be kept.
    pub fn of(issued: Issued, asked_at: Timestamp, earlier_refresh: Option<String>) -> Self {
        let life = issued.life.filter(|life| !life.is_zero()).map(|life| life.min(LONGEST_LIFE));
        Self {
            access: issued.access_token,
            refresh: issued.refresh_token.or(earlier_refresh),
            renew_at: life.map(|life| asked_at + (life - (life / 2).min(MARGIN))),
            expires_at: life.map(|life| asked_at + life),
        }
    }

    /// `refused` is a token to which the upstream has just answered 401.
    pub fn is_usable(&self, refused: Option<&str>, now: Timestamp) -> bool {
        refused != Some(&self.access) && self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|time| time <= now)
    }
}
