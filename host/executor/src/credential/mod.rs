//! An upstream's credential: reading it, keeping it fresh, and putting it on a request.

mod mint;
mod sigv4;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actiond_config::secrets::{Secret, Secrets};
use actiond_core::percent;
use actiond_core::upstream::{Auth, Upstream};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::scrub::Scrubber;

/// A request on its way out, while the credential is put on it.
pub(crate) struct Outgoing<'a> {
    pub method: &'a str,
    pub base_url: &'a str,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: &'a [u8],
}

impl Outgoing<'_> {
    pub fn url(&self) -> String {
        format!("{}{}{}{}", self.base_url, self.path, if self.query.is_empty() { "" } else { "?" }, self.query)
    }
}

/// Why there is no credential. It holds no secret.
pub(crate) struct Unavailable {
    pub why: String,
    pub may_pass: bool,
}

impl Unavailable {
    fn lasting(why: impl std::fmt::Display) -> Self {
        Self { why: why.to_string(), may_pass: false }
    }
}

pub(crate) struct Credential {
    /// The files that it came from, in the order of [`Auth::secrets`].
    stored: Vec<Secret>,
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
        secrets: &Secrets,
        client: &reqwest::Client,
    ) -> Result<Arc<Credential>, Unavailable> {
        let files = upstream.secret_files(user).ok_or_else(|| {
            Unavailable::lasting("the upstream takes a secret for each user, and this agent acts for none")
        })?;
        let stored: Result<Vec<_>, _> = files.iter().map(|name| secrets.read(name)).collect();
        let stored = stored.map_err(Unavailable::lasting)?;
        let slot = self.slot(files);
        // Held while minting, so that a burst of runs asks for one token.
        let mut kept = slot.lock().await;
        if let Some(credential) = kept.as_ref().filter(|kept| kept.stored == stored && kept.is_fresh()) {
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
    async fn new(upstream: &Upstream, stored: Vec<Secret>, client: &reqwest::Client) -> Result<Self, Unavailable> {
        let unusable = |why: &str| {
            Unavailable::lasting(format!("secret `{}` is unusable: {why}", upstream.auth.secret().unwrap_or_default()))
        };
        // An app's private key never leaves, and is the one secret that spans lines.
        let sent = if matches!(upstream.auth, Auth::GithubApp { .. }) { &[] } else { stored.as_slice() };
        if sent.iter().any(|secret| secret.expose().contains(char::is_control)) {
            return Err(unusable("it must be one line"));
        }
        let minted = match stored.first() {
            Some(secret) => mint::token(upstream, secret, client).await?,
            None => None,
        };
        let hidden: Vec<_> = sent.iter().chain(minted.as_ref().map(|token| &token.value)).map(Secret::expose).collect();
        let scrubber = Scrubber::new(&hidden).map_err(|why| unusable(&why))?;
        Ok(Self { stored, minted, retired: AtomicBool::new(false), scrubber })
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

    pub fn apply(&self, auth: &Auth, request: &mut Outgoing) -> Result<(), String> {
        let minted = self.minted.as_ref().map(|token| &token.value);
        let secret = minted.or(self.stored.first()).map_or("", Secret::expose);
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
                let session_token = self.stored.get(1).map(Secret::expose);
                sigv4::sign(request, &sigv4::Signer { access_key_id, secret, session_token, region, service })?;
            }
        }
        Ok(())
    }
}

fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}
