//! A running gate, with or without an executor in the same process.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actiond_config::Installation;
use actiond_executor::{Executor, Sandbox};
use actiond_gate::Gate;
use actiond_gate::http::server;
use actiond_secrets::SecretFolder;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct Service {
    pub gate: Arc<Gate>,
    pub agent_address: SocketAddr,
    pub review_address: SocketAddr,
    pub executor_address: Option<SocketAddr>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// The sandbox of the installation at `root`, with its compile cache.
pub fn sandbox(root: &Path) -> anyhow::Result<Sandbox> {
    Ok(Sandbox::new(Some(cache_folder(root)))?)
}

/// systemd's `CacheDirectory=` if there is one, else `state/cache`.
pub fn cache_folder(root: &Path) -> PathBuf {
    std::env::var_os("CACHE_DIRECTORY").map_or_else(|| root.join("state/cache"), PathBuf::from)
}

impl Service {
    pub async fn start(installation: Installation, secrets: SecretFolder) -> anyhow::Result<Self> {
        Self::start_gate(installation, secrets, true).await
    }

    pub async fn start_gate(
        installation: Installation,
        secrets: SecretFolder,
        with_executor: bool,
    ) -> anyhow::Result<Self> {
        let installation = Arc::new(installation);
        let (snapshot, root) = (installation.snapshot(), installation.root());
        let (settings, key) = (&snapshot.settings, secrets.for_gate().signing_key()?);
        let store = crate::store::open(&settings.gate, root, &secrets)?;
        let listeners = settings.gate.listeners().map(|listener| crate::listeners::open(&listener, root, &secrets));
        let (listeners, addresses): (Vec<_>, Vec<_>) = listeners.collect::<anyhow::Result<_>>()?;
        snapshot.log_changes(None);

        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let gate =
            Gate::new(installation.clone(), store, key.clone(), secrets.for_gate(), secrets.for_server(), stop.clone());
        gate.set_review_address(addresses[1]);
        gate.align_outbox().await?;
        gate.recover().await?;
        if with_executor {
            let (keys, link) = (Box::new(move || Ok(key.verifying_key())), Arc::new(gate.local_link()));
            tasks.spawn(
                Executor::new(sandbox(root)?, secrets.for_executor(), keys, link)
                    .serve(installation.subscribe(), stop.clone()),
            );
        }
        let rejudging = gate.clone();
        // A fault has been logged by the store, and each decision judges afresh anyway.
        tasks.spawn(stop.clone().run_until_cancelled_owned(async move { _ = rejudging.rejudge_pending().await }));
        tasks.spawn(gate.clone().notify());
        for (listener, routes) in
            listeners.into_iter().zip([gate.agent_routes(), gate.review_routes(), gate.executor_routes()])
        {
            tasks.spawn(server::serve(listener, routes, settings.limits, stop.clone()));
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(gate.clone().keep_retention()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(gate.clone().keep_deadlines()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(installation.clone().watch_handlers()));
        let executor_address = addresses.get(2).copied();
        Ok(Self { agent_address: addresses[0], review_address: addresses[1], executor_address, gate, stop, tasks })
    }

    /// Takes no new work, and returns once the runs in flight are on record.
    pub async fn drain(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
