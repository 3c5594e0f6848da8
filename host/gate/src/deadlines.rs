//! What happens when time runs out, or the last process died.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::lifecycle::Command;
use actiond_core::proposal::State;
use actiond_store::Filter;

use crate::live_executors::LOCAL_EXECUTOR;
use crate::{Gate, Refusal};

const SWEEP_EVERY: Duration = Duration::from_millis(500);
const MOST_PER_STEP: usize = 256;

impl Gate {
    /// Runs that this process's own executor held when the last one died are lost for certain, so
    /// they need not wait for their leases. On a shared store no executor has that name, since only a
    /// lease can tell a dead gate from a live one.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<(), Refusal> {
        self.step(|step| {
            for proposal in
                step.tx.proposals(&Filter { states: vec![State::Running], limit: usize::MAX, ..Filter::default() })?
            {
                if proposal.attempts.last().is_some_and(|attempt| attempt.executor == LOCAL_EXECUTOR) {
                    step.apply(proposal, Command::LoseExecutor)?;
                }
            }
            Ok(())
        })
        .await
    }

    /// Ends or retries whatever is overdue, for as long as it is polled.
    pub(crate) async fn keep_deadlines(self: &Arc<Self>) {
        loop {
            // A fault has been logged by the store, and the next sweep tries again.
            if self.sweep().await.unwrap_or(0) < MOST_PER_STEP {
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        }
    }

    async fn sweep(self: &Arc<Self>) -> Result<usize, Refusal> {
        self.step(|step| {
            let now = step.tx.now();
            step.tx.lapse_charges()?;
            let overdue = step.tx.overdue(now, MOST_PER_STEP)?;
            let count = overdue.len();
            for proposal in overdue {
                step.apply(proposal, Command::MeetDeadline)?;
            }
            Ok(count)
        })
        .await
    }
}
