//! A running executor, whose gate is another process.

use std::sync::Arc;

use actiond_config::Installation;
use actiond_executor::{Executor, RemoteGate};
use actiond_secrets::{SecretFolder, Secrets};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Result;
use crate::sandbox;

pub struct ExecutorService {
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl ExecutorService {
    /// It follows `installation`, so reloading that reloads the executor.
    pub fn start(installation: &Arc<Installation>, folder: SecretFolder) -> Result<Self> {
        let secrets = Secrets::following(folder, installation);
        let snapshot = installation.snapshot();
        let key_files = secrets.for_executor();
        key_files.prefetch();
        key_files.verifying_key()?;
        if key_files.holds_signing_key() {
            tracing::warn!(
                "this executor holds `grant_key`, so it could sign grants; give it only `grant_public_key`, in a folder named by CREDENTIALS_DIRECTORY"
            );
        }
        let gate = Arc::new(RemoteGate::new(&snapshot.settings.executor, installation.root(), secrets.for_executor())?);
        snapshot.log_changes(None);
        let keys = Box::new(move || key_files.verifying_key());
        let executor = Executor::new(sandbox::open(installation.root())?, secrets.for_executor(), keys, gate.clone());
        let stop = CancellationToken::new();
        let tasks = TaskTracker::new();
        tasks.spawn(executor.claim_from(gate, installation.subscribe(), stop.clone()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(installation.clone().watch_handlers()));
        Ok(Self { stop, tasks })
    }

    /// Takes no new work, and returns once the runs in flight are reported.
    pub async fn drain(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
