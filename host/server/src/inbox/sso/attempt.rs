//! One try at signing on.

use actiond_core::digest::Digest;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::PkceCodeVerifier;
use serde_json::json;

/// It lives in a cookie, so that strangers cannot make the gate store anything.
pub(super) struct Attempt {
    pub seed: String,
    pub next: String,
}

impl Attempt {
    pub fn from_cookie(cookie: &str) -> Option<Self> {
        let (seed, next) = cookie.split_once('.')?;
        Some(Self { seed: seed.into(), next: String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).ok()?).ok()? })
    }

    pub fn to_cookie(&self) -> String {
        format!("{}.{}", self.seed, BASE64_URL_SAFE_NO_PAD.encode(&self.next))
    }

    /// The state, the nonce or the PKCE verifier. None reveals another.
    pub fn derive(&self, purpose: &str) -> String {
        Digest::of_json(&json!(["actiond.sso.1", purpose, self.seed])).to_string()
    }

    pub fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }
}
