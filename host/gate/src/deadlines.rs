//! What happens when time runs out, or the last process died.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::lifecycle::Command;
use actiond_core::proposal::State;
use actiond_store::{Change, Filter, Stored};
use futures_util::future::join_all;

use crate::live_executors::LOCAL_EXECUTOR;
use crate::{Gate, Refusal};

const SWEEP_EVERY: Duration = Duration::from_millis(500);
const PAGE: usize = 128;

impl Gate {
    /// Runs that this process's own executor held when the last one died are lost for certain, so
    /// they need not wait for their leases. On a shared store no executor has that name, since only a
    /// lease can tell a dead gate from a live one.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<(), Refusal> {
        let running = Filter { states: vec![State::Running], limit: usize::MAX, ..Filter::default() };
        let mut lost = self.store.proposals(&running).await?;
        lost.retain(|it| it.proposal.attempts.last().is_some_and(|attempt| attempt.executor == LOCAL_EXECUTOR));
        self.apply_to_all(lost, Command::LoseExecutor).await
    }

    /// Ends or retries whatever is overdue, for as long as it is polled.
    pub(crate) async fn keep_deadlines(self: &Arc<Self>) {
        loop {
            // After a fault, the next sweep tries again.
            if self.sweep().await.unwrap_or(0) < PAGE {
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        }
    }

    async fn sweep(self: &Arc<Self>) -> Result<usize, Refusal> {
        // An empty commit finds a store that is locked, lost or migrated, even while no agent proposes.
        self.store.commit(Change::default()).await?;
        self.running.forget_overdue(self.now());
        let overdue = self.store.overdue(self.now(), PAGE).await?;
        let count = overdue.len();
        self.apply_to_all(overdue, Command::MeetDeadline).await?;
        self.store.end_cool_downs().await?;
        self.store.sweep_charges().await?;
        self.store.sweep_lookups().await?;
        Ok(count)
    }

    /// All at once, so that they share commits.
    async fn apply_to_all(self: &Arc<Self>, outlines: Vec<Stored>, command: Command) -> Result<(), Refusal> {
        let changes = join_all(outlines.into_iter().map(|stored| self.apply(stored, command.clone(), None))).await;
        changes.into_iter().try_for_each(|changed| changed.map(drop))
    }
}
