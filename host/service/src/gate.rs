//! A running gate, with or without an executor in the same process.

use std::net::SocketAddr;
use std::sync::Arc;

use actiond_config::Installation;
use actiond_executor::Executor;
use actiond_gate::Gate;
use actiond_secrets::{CONNECTION_KEY, SecretFolder, Secrets};
use actiond_server::{Server, connections};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Result, ServiceError};
use crate::{listeners, sandbox, store};

pub struct Service {
    /// The engine, for proposing and deciding with no HTTP.
    pub gate: Arc<Gate>,
    pub agent_address: SocketAddr,
    pub review_address: SocketAddr,
    pub executor_address: Option<SocketAddr>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Service {
    /// A gate and an executor.
    pub async fn start(installation: Installation, secrets: SecretFolder) -> Result<Self> {
        Self::assemble(installation.into(), secrets, true).await
    }

    /// A gate whose executors are other processes.
    pub async fn start_gate(installation: Installation, secrets: SecretFolder) -> Result<Self> {
        if installation.snapshot().settings.gate.executor_listen.is_none() {
            return Err(ServiceError::NoExecutorListener);
        }
        Self::assemble(installation.into(), secrets, false).await
    }

    async fn assemble(installation: Arc<Installation>, folder: SecretFolder, with_executor: bool) -> Result<Self> {
        let secrets = Secrets::following(folder, &installation);
        let snapshot = installation.snapshot();
        let settings = &snapshot.settings;
        let root = installation.root();
        let stop = CancellationToken::new();
        let tasks = TaskTracker::new();

        // All that can fail comes before any task starts.
        let store = Box::pin(store::open(&settings.gate, root, &secrets)).await?;
        let gate = Gate::new(installation.clone(), store, secrets.for_gate(), stop.clone())?;
        let listeners = settings.gate.listeners().map(|listener| listeners::open(&listener, root, &secrets));
        let (listeners, addresses): (Vec<_>, Vec<_>) = listeners.collect::<Result<_>>()?;
        let sandbox = with_executor.then(|| sandbox::open(root)).transpose()?;
        snapshot.log_changes(None);
        if !with_executor && settings.has_connections() && secrets.folder().read(CONNECTION_KEY).is_ok() {
            tracing::warn!(
                "this gate can read `{CONNECTION_KEY}`, and so could open people's tokens; give it only to executors"
            );
        }
        let server = Server::new(gate.clone(), secrets.for_server(), addresses[1], stop.clone());
        Box::pin(gate.start(&tasks)).await?;

        if let Some(sandbox) = sandbox {
            let signer = gate.clone();
            let keys = Box::new(move || Ok(signer.verifying_key()));
            let (link, handed) = gate.local_link(&tasks);
            let link = Arc::new(link);
            let executor = Executor::new(sandbox, secrets.for_executor(), keys, link.clone());
            let offer = move |offers, limits| link.offer(offers, limits);
            tasks.spawn(executor.take_from(handed, offer, installation.subscribe()));
        }
        tasks.spawn(server.clone().notify());
        let routes = [server.agent_routes(), server.review_routes(), server.executor_routes()];
        for (listener, routes) in listeners.into_iter().zip(routes) {
            tasks.spawn(connections::serve(listener, routes, settings.limits, stop.clone()));
        }
        let executor_address = addresses.get(2).copied();
        Ok(Self { agent_address: addresses[0], review_address: addresses[1], executor_address, gate, stop, tasks })
    }

    /// Takes no new work, and returns once the runs in flight are on record.
    pub async fn drain(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.gate.finish().await;
    }
}
