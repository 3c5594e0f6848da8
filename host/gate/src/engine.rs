//! What the engine holds.

use std::path::Path;
use std::sync::{Arc, Weak};

use actiond_config::configuration::Configuration;
use actiond_config::{Installation, Snapshot};
use actiond_core::keys::{SigningKey, VerifyingKey};
use actiond_core::units::Timestamp;
use actiond_net::NetError;
use actiond_secrets::{GateSecrets, SecretError};
use actiond_store::Store;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::live_executors::LiveExecutors;
use crate::outbound::Clients;
use crate::rate::Rates;

pub struct Gate {
    pub(crate) installation: Arc<Installation>,
    pub(crate) store: Store,
    pub(crate) key: SigningKey,
    pub(crate) secrets: GateSecrets,
    pub(crate) rates: Rates,
    pub(crate) executors: LiveExecutors,
    /// The last configuration that is known to be on record.
    pub(crate) recorded: Mutex<Weak<Configuration>>,
    /// Waits hold a connection each, so they may take only most of them.
    pub(crate) waits: Semaphore,
    /// Proposals that are waiting for the store.
    pub(crate) backlog: Semaphore,
    pub(crate) stopping: CancellationToken,
    clients: Clients,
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
        Ok(Arc::new(Self {
            installation,
            store,
            key: secrets.signing_key()?,
            secrets,
            rates: Rates::default(),
            executors: LiveExecutors::default(),
            recorded: Mutex::default(),
            waits: Semaphore::new(limits.connection_limit() * 4 / 5),
            backlog: Semaphore::new(limits.backlog.get().min(1 << 20)),
            stopping,
            clients: Clients::default(),
        }))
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

    /// A pooled client for an address in the settings. `ca_file` is relative to the installation.
    pub fn client(&self, url: &Url, ca_file: Option<&Path>) -> Result<reqwest::Client, NetError> {
        let ca_file = ca_file.map(|path| self.installation.root().join(path));
        self.clients.get(&self.snapshot().settings, url, ca_file)
    }
}
