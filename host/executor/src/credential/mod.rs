//! An upstream's credential: reading it, keeping it fresh, and putting it on a request.

mod error;
mod mint;
mod outgoing;
mod sigv4;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actiond_core::percent;
use actiond_core::upstream::{Auth, Upstream};
use actiond_secrets::{ExecutorSecrets, ExposeSecret, SecretString};

use self::error::CredentialError;
pub(crate) use self::outgoing::Outgoing;
use self::outgoing::basic;
pub(crate) use self::sigv4::SigningError;
use crate::scrub::Scrubber;

pub(crate) struct Credential {
    /// The files that it came from, in the order of [`Auth::secrets`].
    stored: Vec<SecretString>,
    minted: Option<mint::Token>,
    retired: AtomicBool,
    pub scrubber: Scrubber,
}

/// Past this many users' credentials, all are dropped and made again as needed.
const MOST_KEPT: usize = 256;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Credential>>>>;

/// Keeps the last credential made from each set of files, since minting a token and building a
/// scrubber both take time.
#[derive(Default)]
pub(crate) struct CredentialCache(parking_lot::Mutex<HashMap<Vec<String>, Slot>>);

impl CredentialCache {
    /// Reads the files on every call, so that a changed secret is used by the next run.
    pub async fn current(
        &self,
        upstream: &Upstream,
        user: Option<&str>,
        secrets: &ExecutorSecrets,
        client: &reqwest::Client,
    ) -> Result<Arc<Credential>, CredentialError> {
        let files = upstream.secret_files(user).ok_or(CredentialError::NoUser)?;
        let stored = files.iter().map(|name| secrets.read(name)).collect::<Result<Vec<_>, _>>()?;
        let slot = self.slot(files);
        // The lock is held while minting, so that a burst of runs asks for one token.
        let mut kept = slot.lock().await;
        if let Some(credential) = kept.as_ref().filter(|kept| kept.was_made_from(&stored) && kept.is_fresh()) {
            return Ok(credential.clone());
        }
        Ok(kept.insert(Arc::new(Credential::new(upstream, stored, client).await?)).clone())
    }

    fn slot(&self, files: Vec<String>) -> Slot {
        let mut slots = self.0.lock();
        if slots.len() > MOST_KEPT {
            slots.clear();
        }
        slots.entry(files).or_default().clone()
    }
}

impl Credential {
    async fn new(
        upstream: &Upstream,
        stored: Vec<SecretString>,
        client: &reqwest::Client,
    ) -> Result<Self, CredentialError> {
        let name = || upstream.auth.secret().unwrap_or_default().to_owned();
        // An app's private key never leaves, and is the one secret that spans lines.
        let sent = if matches!(upstream.auth, Auth::GithubApp { .. }) { &[] } else { stored.as_slice() };
        if sent.iter().any(|secret| secret.expose_secret().contains(char::is_control)) {
            return Err(CredentialError::NotOneLine(name()));
        }
        let minted = match stored.first() {
            Some(secret) => mint::token(upstream, secret, client).await?,
            None => None,
        };
        let hidden: Vec<_> =
            sent.iter().chain(minted.as_ref().map(|token| &token.value)).map(SecretString::expose_secret).collect();
        let scrubber = Scrubber::new(&hidden).ok_or_else(|| CredentialError::TooLong(name()))?;
        Ok(Self { stored, minted, retired: AtomicBool::new(false), scrubber })
    }

    fn was_made_from(&self, stored: &[SecretString]) -> bool {
        self.stored.iter().map(SecretString::expose_secret).eq(stored.iter().map(SecretString::expose_secret))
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

    pub fn apply(&self, auth: &Auth, request: &mut Outgoing) -> Result<(), SigningError> {
        let minted = self.minted.as_ref().map(|token| &token.value);
        let secret = minted.or(self.stored.first()).map_or("", SecretString::expose_secret);
        let mut header = |name: &str, value| request.headers.push((name.into(), value));
        match auth {
            Auth::None {} => {}
            Auth::Bearer { .. } | Auth::Oauth2 { .. } | Auth::GithubApp { .. } => {
                header("authorization", format!("Bearer {secret}"));
            }
            Auth::Basic { username, .. } => header("authorization", basic(username, secret)),
            Auth::Header { name, prefix, .. } => header(name, format!("{prefix}{secret}")),
            Auth::Query { name, .. } => {
                let joint = if request.query.is_empty() { "" } else { "&" };
                request.query =
                    format!("{}{joint}{}={}", request.query, percent::encode(name), percent::encode(secret));
            }
            Auth::Path { prefix, .. } => {
                // Webhook secrets span segments, and bot tokens hold a colon.
                let segments = percent::encode(&format!("{prefix}{secret}")).replace("%2F", "/").replace("%3A", ":");
                let rest = if request.path == "/" { "" } else { &request.path };
                request.path = format!("/{}{rest}", segments.trim_matches('/'));
            }
            Auth::Sigv4 { access_key_id, region, service, .. } => {
                let session_token = self.stored.get(1).map(SecretString::expose_secret);
                sigv4::sign(request, &sigv4::Signer { access_key_id, secret, session_token, region, service })?;
            }
        }
        Ok(())
    }
}
