//! What the engine does before its first proposal, and what it keeps doing by itself.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use crate::{Gate, Refusal};

impl Gate {
    /// Call it once, before any executor claims. The tasks end when the gate stops.
    pub async fn start(self: &Arc<Self>, tasks: &TaskTracker) -> Result<(), Refusal> {
        self.align_outbox().await?;
        self.record_configuration().await?;
        self.recover().await?;
        let gate = self.clone();
        let upkeep = async move {
            // After a fault here, each decision still applies the present policy.
            let add_escalations = async { _ = gate.add_escalations().await };
            tokio::join!(
                add_escalations,
                gate.keep_deadlines(),
                gate.keep_retention(),
                gate.keep_configurations_on_record()
            );
        };
        tasks.spawn(self.stopping.clone().run_until_cancelled_owned(upkeep));
        tasks.spawn(self.stopping.clone().run_until_cancelled_owned(self.installation.clone().watch_handlers()));
        Ok(())
    }
}
