//! The gate: takes proposals, applies policy, collects approvals and issues grants. It never runs
//! guest code and never reads an upstream's credential.

mod advisor;
mod executors;
pub mod http;
mod inbox;
mod lifecycle;
mod links;
mod mcp;
mod monitor;
pub mod notify;
mod oauth;
mod outbound;
mod rate;
mod refusal;
mod reload;
pub mod requests;
mod retention;
pub mod stats;
pub mod views;

use std::sync::Arc;

use actiond_config::{Installation, Snapshot};
use actiond_core::grant::SigningKey;
use actiond_secrets::{GateSecrets, ServerSecrets};
use actiond_store::Store;
use tokio_util::sync::CancellationToken;

pub use crate::executors::ExecutorLink;
pub use crate::lifecycle::{Caller, Reviewer};
pub use crate::refusal::{Code, Refusal};

pub struct Gate {
    installation: Arc<Installation>,
    store: Store,
    key: SigningKey,
    gate_secrets: GateSecrets,
    secrets: ServerSecrets,
    rates: rate::Rates,
    clients: outbound::Clients,
    issuer_keys: oauth::IssuerKeys,
    sso_discovery: inbox::sso::Discovery,
    executors: executors::LiveExecutors,
    meters: Arc<monitor::Meters>,
    socket_faults: notify::SocketFaults,
    review_address: std::sync::OnceLock<std::net::SocketAddr>,
    /// Waits hold a connection each, so they may take only most of them.
    waits: tokio::sync::Semaphore,
    /// Proposals that are waiting for the store.
    backlog: tokio::sync::Semaphore,
    stopping: CancellationToken,
}

impl Gate {
    /// Once `stopping` fires, waits return at once and the listeners drain.
    pub fn new(
        installation: Arc<Installation>,
        store: Store,
        key: SigningKey,
        gate_secrets: GateSecrets,
        secrets: ServerSecrets,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let connections = http::server::connection_limit(&installation.snapshot().settings.limits);
        let meters = Arc::new(monitor::Meters::default());
        store.changes().observe(meters.clone());
        Arc::new(Self {
            waits: tokio::sync::Semaphore::new(connections * 4 / 5),
            backlog: tokio::sync::Semaphore::new(installation.snapshot().settings.limits.backlog.get().min(1 << 20)),
            installation,
            store,
            key,
            gate_secrets,
            secrets,
            rates: rate::Rates::default(),
            clients: outbound::Clients::default(),
            issuer_keys: oauth::IssuerKeys::default(),
            sso_discovery: inbox::sso::Discovery::default(),
            executors: executors::LiveExecutors::default(),
            meters,
            socket_faults: notify::SocketFaults::default(),
            review_address: std::sync::OnceLock::new(),
            stopping,
        })
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.installation.snapshot()
    }
}
