//! Applies `retention` as time passes, and forgets sessions that have long been idle.

use std::time::Duration;

use actiond_config::settings::GateSettings;
use actiond_store::StoreError;

use crate::Gate;

const EVERY: Duration = Duration::from_secs(600);
const UNTIL_NEXT_TRY: Duration = Duration::from_secs(5);
/// Small, since on SQLite proposals wait behind each step.
const MOST_PER_STEP: usize = 64;
const LONGEST_IDLE_SESSION: Duration = Duration::from_hours(30 * 24);

impl Gate {
    /// Runs for as long as it is polled: now, after each reload, and every ten minutes.
    pub(crate) async fn keep_retention(&self) {
        let mut snapshots = self.installation.subscribe();
        loop {
            let settings = snapshots.borrow_and_update().settings.clone();
            let wait = match self.forget(&settings.gate).await {
                Ok(wait) => wait,
                // Another gate is at it, or a proposal has changed.
                Err(StoreError::Conflict) => UNTIL_NEXT_TRY,
                Err(error) => {
                    tracing::error!(%error, "retention could not be applied");
                    EVERY
                }
            };
            _ = tokio::time::timeout(wait, snapshots.changed()).await;
        }
    }

    /// Takes one step, and returns how long to wait before the next.
    async fn forget(&self, settings: &GateSettings) -> Result<Duration, StoreError> {
        let retention = settings.retention.map(|retention| retention.0);
        // Policy asks the age of a session again for as long as one of its proposals can wait.
        let in_use = settings.history_window.0.max(settings.approval_ttl.0);
        let idle = retention.unwrap_or(LONGEST_IDLE_SESSION).min(LONGEST_IDLE_SESSION).max(in_use);
        if self.store.forget_sessions(self.now() - idle, MOST_PER_STEP).await? == MOST_PER_STEP {
            return Ok(Duration::ZERO);
        }
        let Some(retention) = retention else { return Ok(EVERY) };
        if self.store.prune(self.now() - retention, MOST_PER_STEP).await? == MOST_PER_STEP {
            return Ok(Duration::ZERO);
        }
        Ok(if self.store.flush().await.is_ok() { EVERY } else { UNTIL_NEXT_TRY })
    }
}
