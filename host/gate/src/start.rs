//! What the engine does before its first proposal, and what it keeps doing by itself.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::units::{Span, Timestamp};
use tokio_util::task::TaskTracker;

use crate::{Code, Gate, Refusal};

impl Gate {
    /// Call it once, before any executor claims. The tasks end when the gate stops.
    pub async fn start(self: &Arc<Self>, tasks: &TaskTracker) -> Result<(), Refusal> {
        self.check_clock()?;
        self.align_outbox().await?;
        self.recorded_snapshot().await?;
        Box::pin(self.recover()).await?;
        let gate = self.clone();
        let upkeep = async move {
            // After a fault here, each decision still applies the present policy.
            let add_escalations = async { _ = gate.add_escalations(None).await };
            tokio::join!(
                add_escalations,
                gate.keep_deadlines(),
                gate.keep_plans_moving(),
                gate.keep_retention(),
                gate.keep_configurations_on_record()
            );
        };
        tasks.spawn(self.stopping.clone().run_until_cancelled_owned(Box::pin(upkeep)));
        tasks.spawn(self.stopping.clone().run_until_cancelled_owned(self.installation.clone().watch_handlers()));
        Ok(())
    }

    /// Grants expire by the database's clock, and executors check them by their own.
    fn check_clock(&self) -> Result<(), Refusal> {
        let lag = Timestamp::now().since(self.now());
        let grant_ttl = self.snapshot().settings.gate.grant_ttl;
        if lag <= (grant_ttl.0 / 2).max(Duration::from_secs(1)) {
            return Ok(());
        }
        let why = format!(
            "the database's clock is {} behind this machine's, so grants would expire before they could be used \
             (`grant_ttl` is {grant_ttl}); keep both clocks right with NTP",
            Span::roughly(lag)
        );
        Err(Refusal::new(Code::InvalidConfiguration, why))
    }
}
