//! One upstream's pooled connections and credential.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::authority::Exchange;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::upstream::{Auth, Upstream};
use actiond_net::{NetError, client_builder_with, tls};
use actiond_secrets::{ExecutorSecrets, ExposeSecret, SecretError, SecretString};
use parking_lot::Mutex;
use url::Url;

use crate::credential::{Credential, CredentialCache, CredentialError, Keyring};
use crate::dial;

/// Shorter than common servers' keep-alive (Node's is 5s). A write on a connection that the server
/// is just closing gets no answer, and so needs a person.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

pub(crate) struct Destination {
    pub upstream: Upstream,
    /// With the client certificate that they were made for, so that a renewed one needs no restart.
    clients: Mutex<Option<(Option<Identity>, Clients)>>,
    credentials: CredentialCache,
}

#[derive(Clone)]
struct Clients {
    api: reqwest::Client,
    /// The token endpoint may be another host, with its own address rules.
    tokens: reqwest::Client,
}

struct Identity {
    chain: tls::Chain,
    key: SecretString,
}

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error(transparent)]
    Network(#[from] NetError),
    #[error(transparent)]
    Secret(#[from] SecretError),
}

impl SetupError {
    fn failure(self, upstream: &str) -> Failure {
        match self {
            Self::Secret(why) => failure(upstream, why.into()),
            Self::Network(NetError::ClientKey) => unavailable(upstream, ErrorCode::CredentialUnavailable).because(self),
            _ => Failure::new(ErrorCode::HandlerUnavailable, format!("upstream `{upstream}` is not set up"))
                .because(self),
        }
    }
}

fn unavailable(upstream: &str, code: ErrorCode) -> Failure {
    Failure::new(code, format!("the credential for upstream `{upstream}` is not available"))
}

fn failure(upstream: &str, why: CredentialError) -> Failure {
    match why {
        CredentialError::NotConnected => {
            let message = format!(
                "the user's connection to `{upstream}` has ended; propose it again to learn where they can connect"
            );
            Failure::new(ErrorCode::NotConnected, message).because(why)
        }
        _ if why.is_transient() => unavailable(upstream, ErrorCode::Transient).because(why),
        _ => unavailable(upstream, ErrorCode::CredentialUnavailable).because(why),
    }
}

impl Destination {
    pub fn new(upstream: &Upstream) -> Self {
        Self { upstream: upstream.clone(), clients: Mutex::default(), credentials: CredentialCache::default() }
    }

    /// Why no request could be sent. A secret of each user's own is looked for only when they run something.
    pub fn fault(&self, secrets: &ExecutorSecrets) -> Option<String> {
        let unreadable = || {
            let shared = (!self.upstream.per_user)
                .then(|| Keyring::without_connections(secrets, None).read_secrets(&self.upstream));
            let key = || Some(self.upstream.user_oauth().and_then(|_| secrets.connection_key().err())?.into());
            shared.and_then(Result::err).or_else(key)
        };
        self.clients(secrets).err().map(|why| why.to_string()).or_else(|| unreadable().map(|why| why.to_string()))
    }

    /// The client for the API, and the credential as it is now. `refused` has just had a 401.
    pub async fn open(
        &self,
        name: &str,
        keyring: &Keyring,
        refused: Option<&Credential>,
    ) -> Result<(reqwest::Client, Arc<Credential>), Failure> {
        let clients = self.clients(&keyring.secrets).map_err(|why| why.failure(name))?;
        let credential = self.credentials.current(name, &self.upstream, keyring, &clients.tokens, refused).await;
        Ok((clients.api, credential.map_err(|why| failure(name, why))?))
    }

    /// Returns the sealed tokens of a new connection.
    pub async fn exchange(&self, exchange: &Exchange, secrets: &ExecutorSecrets) -> Result<String, Failure> {
        let clients = self.clients(secrets).map_err(|why| why.failure(&exchange.upstream))?;
        let keyring = Keyring::without_connections(secrets, Some(&exchange.user));
        keyring
            .exchange(exchange, &self.upstream, &clients.tokens)
            .await
            .map_err(|why| failure(&exchange.upstream, why))
    }

    fn clients(&self, secrets: &ExecutorSecrets) -> Result<Clients, SetupError> {
        let identity = match self.upstream.client_cert.as_ref().zip(self.upstream.client_key.as_ref()) {
            Some((file, key)) => Some(Identity { chain: tls::read_certificates(file)?, key: secrets.read(key)? }),
            None => None,
        };
        let mut kept = self.clients.lock();
        if let Some((_, clients)) = kept.as_ref().filter(|(known, _)| *known == identity) {
            return Ok(clients.clone());
        }
        let api = self.connect(&self.upstream.url, identity.as_ref())?;
        let token_url = self.upstream.auth.iter().find_map(Auth::token_url);
        let tokens = token_url.map_or(Ok(api.clone()), |url| self.connect(url, identity.as_ref()))?;
        Ok(kept.insert((identity, Clients { api, tokens })).1.clone())
    }

    fn connect(&self, url: &Url, identity: Option<&Identity>) -> Result<reqwest::Client, NetError> {
        let upstream = &self.upstream;
        let uses_tls = [url].into_iter().chain(&upstream.proxy).any(|url| url.scheme() == "https");
        let identity = identity.map(|identity| (identity.chain.clone(), identity.key.expose_secret()));
        let mut builder = client_builder_with(tls::client_config_as(identity, uses_tls, upstream.ca_file.as_deref())?);
        if let Some(user_agent) = &upstream.user_agent {
            builder = builder.user_agent(user_agent);
        }
        let builder = builder.pool_idle_timeout(IDLE_CONNECTION);
        dial::checked(builder, url, upstream.allow_private, upstream.proxy.as_ref())?.build().map_err(NetError::from)
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.chain == other.chain && self.key.expose_secret() == other.key.expose_secret()
    }
}
