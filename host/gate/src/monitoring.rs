//! What machines watch: counts from the store, its health, and checkpoints of the audit chain.

use std::sync::Arc;

use actiond_core::audit::Checkpoint;
use actiond_core::units::Timestamp;
pub use actiond_store::{Gauges, Observer, Tally, WAITS};

use crate::{Code, Gate, Refusal};

impl Gate {
    /// Tells `observer` of each commit. A gate has one observer: the first.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        self.store.observe(observer);
    }

    pub async fn gauges(&self) -> Result<Gauges, Refusal> {
        Ok(self.store.gauges().await?)
    }

    /// Signs where the audit chain now ends. It covers all that any gate has acknowledged.
    pub async fn checkpoint(&self) -> Result<Checkpoint, Refusal> {
        let head = self.store.sealed_head().await?;
        let head = head.ok_or_else(|| Refusal::new(Code::NotFound, "the audit chain has no entry yet"))?;
        Ok(Checkpoint::of(head, Timestamp::now(), &self.key))
    }

    pub async fn can_read(&self) -> bool {
        self.store.audit_head().await.is_ok()
    }

    pub async fn can_write(&self) -> bool {
        self.store.probe().await.is_ok()
    }
}
