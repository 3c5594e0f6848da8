//! Applies `retention` as time passes.

use std::time::Duration;

use crate::Gate;

const EVERY: Duration = Duration::from_secs(600);
const UNTIL_NEXT_FLUSH: Duration = Duration::from_secs(5);
/// Small, since proposals wait behind each step.
const MOST_PER_STEP: usize = 64;

impl Gate {
    /// Runs for as long as it is polled: now, after each reload, and every ten minutes.
    pub(crate) async fn keep_retention(&self) {
        let mut snapshots = self.installation.subscribe();
        loop {
            let retention = snapshots.borrow_and_update().settings.gate.retention;
            let mut wait = EVERY;
            if let Some(retention) = retention {
                match self.store.write(move |tx| tx.prune(tx.now() - retention.0, MOST_PER_STEP)).await {
                    Ok(MOST_PER_STEP) => continue,
                    Ok(_) if self.store.flush().await.is_err() => wait = UNTIL_NEXT_FLUSH,
                    Ok(_) => {}
                    Err(error) => tracing::error!(%error, "retention could not be applied"),
                }
            }
            _ = tokio::time::timeout(wait, snapshots.changed()).await;
        }
    }
}
