//! The signed permission to trade one authorization code for one person's tokens.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::WorkVerifier;
use crate::action::Action;
use crate::connection::Connection;
use crate::digest::Digest;
use crate::errand::ExchangeWork;
use crate::grant::GrantError;
use crate::json::{Versioned, canonical};
use crate::keys::{SigningKey, VerifyingKey};
use crate::units::Timestamp;

const VERSION: &str = "actiond.exchange-grant.1";
/// The person's browser waits this long.
const TIME_TO_EXCHANGE: Duration = Duration::from_secs(25);
/// It allows for an executor's clock that is ahead.
const GRANT_LASTS: Duration = Duration::from_mins(5);

/// What a provider sent a person back with, and what the gate sent them there with.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuthorizationCode {
    pub code: String,
    pub verifier: String,
    pub redirect_uri: String,
}

/// What an exchange's grant says.
#[derive(Serialize, Deserialize)]
pub struct Exchange {
    id: String,
    pub connection_id: String,
    pub user: String,
    pub upstream: String,
    terms: Digest,
    pub code: AuthorizationCode,
    expires_at: Timestamp,
}

impl SigningKey {
    /// `action` uses the upstream, and so picks the executors that may be asked.
    pub fn issue_exchange(
        &self,
        connection: &Connection,
        code: AuthorizationCode,
        action: &Action,
        id: String,
    ) -> ExchangeWork {
        let claims = Exchange {
            id: id.clone(),
            connection_id: connection.id.clone(),
            user: connection.user.clone(),
            upstream: connection.upstream.clone(),
            terms: connection.terms,
            code,
            expires_at: connection.connected_at + GRANT_LASTS,
        };
        let claims = canonical(&Versioned { v: VERSION, fields: &claims });
        let grant = format!("{claims}.{}", self.sign_text(&claims));
        ExchangeWork { id, grant, action: action.name().into(), within_ms: TIME_TO_EXCHANGE.as_millis() as u64 }
    }
}

impl WorkVerifier {
    /// `action` is the work's, as this executor has it.
    pub fn verify_exchange(
        &self,
        work: &ExchangeWork,
        action: &Action,
        key: &VerifyingKey,
        now: Timestamp,
    ) -> Result<Exchange, GrantError> {
        let claims: Exchange = key.verified_claims(&work.grant, VERSION)?;
        if now >= claims.expires_at {
            return Err(GrantError::Expired);
        }
        let terms = action.upstreams.get(&claims.upstream).and_then(|upstream| upstream.connection_terms());
        if claims.id != work.id || terms != Some(claims.terms) {
            return Err(GrantError::Mismatch("upstream"));
        }
        self.use_up(&format!("exchange {}", claims.id), claims.expires_at, now).map(|()| claims)
    }
}
