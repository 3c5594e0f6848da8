//! The keys of the issuer of agents' access tokens: fetched, and kept for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::settings::OauthSettings;
use actiond_core::address::{UrlError, check_url};
use actiond_gate::{Code, Gate, Refusal};
use actiond_net::{NetError, read_success};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use serde_json::Value;
use url::Url;

/// A key that the issuer has withdrawn stops working within this.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// While the issuer cannot be reached, its last keys serve for this long.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key id, and each would be a request to the issuer.
const BETWEEN_FETCHES: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_DOCUMENT: usize = 1 << 20;

pub(crate) struct IssuerKeys {
    gate: Arc<Gate>,
    known: parking_lot::Mutex<Option<Arc<KeySet>>>,
    /// When the last fetch ended, and for which source. Held during one.
    last_fetch: Arc<tokio::sync::Mutex<Option<(Instant, Source)>>>,
}

type Source = (String, Option<Url>);

pub(crate) struct KeySet {
    source: Source,
    fetched_at: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl KeySet {
    pub fn with_id<'a>(&'a self, id: &'a Option<String>) -> impl Iterator<Item = &'a DecodingKey> {
        self.keys.iter().filter(move |(known, _)| id.is_none() || known == id).map(|(_, key)| key)
    }
}

#[derive(Debug, thiserror::Error)]
enum IssuerError {
    #[error(transparent)]
    NotAUrl(#[from] url::ParseError),
    #[error(transparent)]
    UnsafeUrl(#[from] UrlError),
    #[error(transparent)]
    Network(#[from] NetError),
    #[error(transparent)]
    NotJson(#[from] serde_json::Error),
    #[error("its metadata names the issuer {0}; `issuer` must be exactly that")]
    OtherIssuer(Value),
    #[error("its metadata has no `jwks_uri`")]
    NoKeySet,
    #[error("its key set has no `keys`")]
    NoKeys,
}

impl IssuerKeys {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, known: Default::default(), last_fetch: Default::default() }
    }

    /// Fetches them again if they are stale, or lack the key `id`.
    pub async fn holding(self: &Arc<Self>, oauth: &OauthSettings, id: &Option<String>) -> Result<Arc<KeySet>, Refusal> {
        let source = (oauth.issuer.clone(), oauth.jwks_url.clone());
        let known = |age| self.known.lock().clone().filter(|it| it.source == source && it.fetched_at.elapsed() < age);
        let has_key = |keys: &Arc<KeySet>| keys.with_id(id).next().is_some();
        if let Some(keys) = known(FRESH_FOR).filter(has_key) {
            return Ok(keys);
        }
        let mut last_fetch = match (self.last_fetch.clone().try_lock_owned(), known(USABLE_FOR).filter(has_key)) {
            (Ok(turn), _) => turn,
            // Someone else is refreshing them, perhaps slowly.
            (Err(_), Some(keys)) => return Ok(keys),
            (Err(_), None) => self.last_fetch.clone().lock_owned().await,
        };
        if last_fetch.as_ref().is_none_or(|(at, from)| at.elapsed() > BETWEEN_FETCHES || *from != source) {
            let issuer = self.clone();
            let oauth = oauth.clone();
            let source = source.clone();
            // It is a task of its own, since otherwise a client that hangs up would use the turn and fetch nothing.
            let refresh = tokio::spawn(async move {
                match issuer.fetch_keys(&oauth).await {
                    Ok(keys) => {
                        let keys = KeySet { source: source.clone(), fetched_at: Instant::now(), keys };
                        *issuer.known.lock() = Some(keys.into());
                    }
                    Err(cause) => tracing::warn!(issuer = oauth.issuer, %cause, "the issuer's keys cannot be fetched"),
                }
                *last_fetch = Some((Instant::now(), source));
            });
            refresh.await.map_err(Refusal::internal)?;
        }
        let unreachable = || {
            Refusal::new(Code::Unavailable, "the token issuer's keys cannot be fetched").retry_after(BETWEEN_FETCHES)
        };
        known(USABLE_FOR).ok_or_else(unreachable)
    }

    async fn fetch_keys(&self, oauth: &OauthSettings) -> Result<Vec<(Option<String>, DecodingKey)>, IssuerError> {
        let url = match &oauth.jwks_url {
            Some(url) => url.to_string(),
            None => self.discover(oauth).await?,
        };
        let set = self.fetch_json(oauth, &url).await?;
        // One key of a kind that is not understood must not take the others with it.
        let keys = set["keys"].as_array().ok_or(IssuerError::NoKeys)?.iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            let signs = key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok().filter(|_| signs)?))
        });
        Ok(keys.collect())
    }

    /// OpenID discovery appends to the issuer's path, and RFC 8414 goes in front of it.
    async fn discover(&self, oauth: &OauthSettings) -> Result<String, IssuerError> {
        let openid = format!("{}/.well-known/openid-configuration", oauth.issuer.trim_end_matches('/'));
        let metadata = match self.fetch_json(oauth, &openid).await {
            Ok(metadata) => metadata,
            Err(why) => self
                .fetch_json(oauth, &well_known(&oauth.issuer, "oauth-authorization-server"))
                .await
                .map_err(|_| why)?,
        };
        if metadata["issuer"] != oauth.issuer {
            return Err(IssuerError::OtherIssuer(metadata["issuer"].clone()));
        }
        Ok(metadata["jwks_uri"].as_str().ok_or(IssuerError::NoKeySet)?.into())
    }

    async fn fetch_json(&self, oauth: &OauthSettings, url: &str) -> Result<Value, IssuerError> {
        let url = Url::parse(url)?;
        check_url(&url, oauth.allow_private)?;
        let request = self.gate.client(&url, oauth.ca_file.as_deref())?.get(url).timeout(PATIENCE);
        Ok(serde_json::from_slice(&read_success(request, LARGEST_DOCUMENT).await?)?)
    }
}

pub(crate) fn well_known(url: &str, name: &str) -> String {
    let split = |url: Url| {
        format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
    };
    Url::parse(url).map(split).unwrap_or_default()
}
