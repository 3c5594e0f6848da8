//! An upstream's credential: reading it, keeping it fresh, and putting it on a request.

mod connections;
mod error;
mod keyring;
mod mint;
mod outgoing;
mod sigv4;
mod token_endpoint;
mod user_tokens;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actiond_core::percent;
use actiond_core::upstream::{Auth, Upstream};
use actiond_secrets::{ExposeSecret, SecretString};

pub(crate) use self::connections::Connections;
pub(crate) use self::error::CredentialError;
pub(crate) use self::keyring::Keyring;
use self::keyring::{ACCESS_TOKEN, REFRESH_TOKEN, Stored};
pub(crate) use self::outgoing::Outgoing;
use self::outgoing::basic;
pub(crate) use self::sigv4::SigningError;
use crate::scrub::Scrubber;

pub(crate) struct Credential {
    stored: Stored,
    minted: Option<mint::Token>,
    retired: AtomicBool,
    pub scrubber: Scrubber,
}

/// Past this many users' credentials, all are dropped and made again as needed.
const MOST_KEPT: usize = 256;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Credential>>>>;

/// Keeps the last credential made for each user, since minting a token and building a scrubber both take time.
#[derive(Default)]
pub(crate) struct CredentialCache(parking_lot::Mutex<HashMap<Option<String>, Slot>>);

impl CredentialCache {
    /// Reads the secrets on every call, so that a changed secret is used by the next run.
    pub async fn current(
        &self,
        name: &str,
        upstream: &Upstream,
        keyring: &Keyring,
        client: &reqwest::Client,
        refused: Option<&Credential>,
    ) -> Result<Arc<Credential>, CredentialError> {
        let stored = keyring.read_all(name, upstream, client, refused.map(|it| &it.stored)).await?;
        let slot = self.slot(keyring.user.as_deref().filter(|_| upstream.is_per_user()));
        // The lock is held while minting, so that a burst of runs asks for one token.
        let mut kept = slot.lock().await;
        if let Some(credential) = kept.as_ref().filter(|kept| kept.was_made_from(&stored) && kept.is_fresh()) {
            return Ok(credential.clone());
        }
        Ok(kept.insert(Arc::new(Credential::new(upstream, stored, client).await?)).clone())
    }

    fn slot(&self, user: Option<&str>) -> Slot {
        let mut slots = self.0.lock();
        if slots.len() > MOST_KEPT {
            slots.clear();
        }
        slots.entry(user.map(Into::into)).or_default().clone()
    }
}

impl Credential {
    async fn new(upstream: &Upstream, stored: Stored, client: &reqwest::Client) -> Result<Self, CredentialError> {
        let mut minted = None;
        let mut sent = Vec::new();
        for auth in upstream.auth.iter() {
            if let Some(secret) = auth.secret().and_then(|name| stored.get(name)) {
                minted = minted.or(mint::token(upstream, auth, secret, client).await?);
            }
            sent.extend(auth.secrets().filter(|_| !matches!(auth, Auth::GithubApp { .. })));
        }
        let hidden = sent
            .iter()
            .chain(&[ACCESS_TOKEN, REFRESH_TOKEN])
            .filter_map(|name| stored.get(*name))
            .chain(minted.as_ref().map(|token| &token.value));
        let scrubber = Scrubber::new(&hidden.map(SecretString::expose_secret).collect::<Vec<_>>());
        let scrubber = scrubber.ok_or_else(|| CredentialError::TooLong(sent.join("`, `")))?;
        Ok(Self { stored, minted, retired: AtomicBool::new(false), scrubber })
    }

    fn was_made_from(&self, stored: &Stored) -> bool {
        self.stored.values().map(SecretString::expose_secret).eq(stored.values().map(SecretString::expose_secret))
    }

    /// Whether a request that was refused with `refused` is worth sending again with this.
    pub fn replaces(&self, refused: &Self) -> bool {
        self.minted.is_some() || !self.was_made_from(&refused.stored)
    }

    fn is_fresh(&self) -> bool {
        self.minted
            .as_ref()
            .is_none_or(|token| Instant::now() < token.renew_at && !self.retired.load(Ordering::Relaxed))
    }

    /// The upstream answered 401, so the next run mints another token.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub fn apply(&self, upstream: &Upstream, request: &mut Outgoing) -> Result<(), SigningError> {
        let (signatures, others): (Vec<_>, Vec<_>) =
            upstream.auth.iter().partition(|auth| matches!(auth, Auth::Sigv4 { .. }));
        others.into_iter().chain(signatures).try_for_each(|auth| self.apply_one(auth, request))
    }

    fn apply_one(&self, auth: &Auth, request: &mut Outgoing) -> Result<(), SigningError> {
        let read = |name: &str| self.stored.get(name).map_or("", SecretString::expose_secret);
        let mut header = |name: &str, value| request.headers.push((name.into(), value));
        match auth {
            Auth::None {} => {}
            Auth::Bearer { secret } => header("authorization", format!("Bearer {}", read(secret))),
            Auth::Oauth2User(_) => header("authorization", format!("Bearer {}", read(ACCESS_TOKEN))),
            Auth::Oauth2 { .. } | Auth::GithubApp { .. } => {
                let token = self.minted.as_ref().map_or("", |token| token.value.expose_secret());
                header("authorization", format!("Bearer {token}"));
            }
            Auth::Basic { username, username_secret, secret } => {
                let username = username.as_deref().or(username_secret.as_deref().map(read)).unwrap_or_default();
                header("authorization", basic(username, secret.as_deref().map_or("", read)));
            }
            Auth::Header { name, prefix, secret } => header(name, format!("{prefix}{}", read(secret))),
            Auth::Query { name, secret } => {
                let joint = if request.query.is_empty() { "" } else { "&" };
                request.query =
                    format!("{}{joint}{}={}", request.query, percent::encode(name), percent::encode(read(secret)));
            }
            Auth::Path { prefix, secret } => {
                // Webhook secrets span segments, and bot tokens hold a colon.
                let segments =
                    percent::encode(&format!("{prefix}{}", read(secret))).replace("%2F", "/").replace("%3A", ":");
                let rest = if request.path == "/" { "" } else { &request.path };
                request.path = format!("/{}{rest}", segments.trim_matches('/'));
            }
            Auth::Sigv4 { access_key_id, secret, region, service, session_token } => {
                let session_token = session_token.as_deref().map(read);
                sigv4::sign(
                    request,
                    &sigv4::Signer { access_key_id, secret: read(secret), session_token, region, service },
                )?;
            }
        }
        Ok(())
    }
}
