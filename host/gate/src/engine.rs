//! What the engine holds.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::{Arc, Weak};

use actiond_config::configuration::Configuration;
use actiond_config::{Installation, Snapshot};
use actiond_core::keys::{SigningKey, VerifyingKey};
use actiond_core::units::Timestamp;
use actiond_net::NetError;
use actiond_secrets::{GateSecrets, SecretError};
use actiond_store::Store;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::computing::Turns;
use crate::live_executors::LiveExecutors;
use crate::local_executor::LocalExecutor;
use crate::open_lookups::{LocalLookups, LookupLines};
use crate::outbound::Clients;
use crate::rate::Rates;
use crate::running::Running;
use crate::shares::Shares;

pub struct Gate {
    pub(crate) installation: Arc<Installation>,
    pub(crate) store: Store,
    pub(crate) key: SigningKey,
    pub(crate) secrets: GateSecrets,
    pub(crate) rates: Rates,
    pub(crate) turns: Turns,
    pub(crate) executors: LiveExecutors,
    pub(crate) local: Arc<LocalExecutor>,
    pub(crate) local_lookups: LocalLookups,
    pub(crate) lookup_lines: LookupLines,
    pub(crate) running: Running,
    /// Fires when this gate has stored something that may have made a plan due.
    pub(crate) plan_is_due: tokio::sync::Notify,
    /// The last configuration that is known to be on record, and its number there.
    pub(crate) recorded: Mutex<(Weak<Configuration>, i64)>,
    /// Held while one is put on record, so that an older one cannot follow a newer.
    pub(crate) recording: tokio::sync::Mutex<()>,
    /// Waits hold a connection each, so they may take only most of them.
    pub(crate) waits: Shares,
    /// Proposals that are waiting for the store.
    pub(crate) backlog: Shares,
    pub(crate) stopping: CancellationToken,
    clients: Clients,
    review_address: OnceLock<SocketAddr>,
}

impl Gate {
    /// [`Gate::start`] comes next. Once `stopping` fires, waits return at once.
    pub fn new(
        installation: Arc<Installation>,
        store: Store,
        secrets: GateSecrets,
        stopping: CancellationToken,
    ) -> Result<Arc<Self>, SecretError> {
        let limits = installation.snapshot().settings.limits;
        secrets.prefetch();
        Ok(Arc::new(Self {
            installation,
            store,
            key: secrets.signing_key()?,
            secrets,
            rates: Rates::default(),
            turns: Turns::default(),
            local: Arc::default(),
            local_lookups: LocalLookups::default(),
            lookup_lines: LookupLines::default(),
            running: Running::default(),
            plan_is_due: Default::default(),
            recording: Default::default(),
            executors: LiveExecutors::default(),
            recorded: Mutex::default(),
            waits: Shares::new(limits.connection_limit() * 4 / 5),
            backlog: Shares::new(limits.backlog.get()),
            stopping,
            clients: Clients::default(),
            review_address: OnceLock::new(),
        }))
    }

    /// For a clean stop, once every task has ended. A SQLite store's one file is then whole.
    pub async fn finish(&self) {
        if let Err(error) = self.store.finish().await {
            tracing::warn!(%error, "the store was not tidied; keep any side files with it");
        }
    }

    /// The settings, policy and actions that are in effect.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.installation.snapshot()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.installation.subscribe()
    }

    /// The store's time, which is what deadlines are measured by.
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// For an executor in this process. It cannot sign.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.key.verifying_key()
    }

    /// The address that the listener got, which the settings do not give when its port is 0.
    pub fn note_review_address(&self, address: SocketAddr) {
        _ = self.review_address.set(address);
    }

    /// `path`, which starts with a slash, below `public_url` or else on the review listener.
    pub fn link_to(&self, path: &str) -> String {
        let settings = &self.snapshot().settings.gate;
        if let Some(url) = &settings.public_url {
            return format!("{}{path}", url.as_str().trim_end_matches('/'));
        }
        let mut address = self.review_address.get().copied().unwrap_or(settings.review_listen.0);
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http{}://{address}{path}", if settings.review_tls.is_some() { "s" } else { "" })
    }

    /// A pooled client for an address in the settings. `ca_file` is relative to the installation.
    pub fn client(&self, url: &Url, ca_file: Option<&Path>) -> Result<reqwest::Client, NetError> {
        let ca_file = ca_file.map(|path| self.installation.root().join(path));
        self.clients.get(&self.snapshot().settings, url, ca_file)
    }
}
