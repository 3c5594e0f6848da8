//! What machines watch: counts from the store, its health, and checkpoints of the audit chain.

use std::sync::Arc;

use actiond_core::audit::Checkpoint;
use actiond_core::pause::Pause;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use actiond_store::Reader;
pub use actiond_store::{Observer, Tally, WAITS};

use crate::{Code, Gate, Refusal};

/// These hold for every gate that shares the store, and outlast a restart.
pub struct Gauges {
    /// One for each agent and action.
    pub totals: Vec<Tally>,
    /// How many proposals are in each state that is not final.
    pub open: Vec<(State, i64)>,
    pub oldest_pending_at: Option<Timestamp>,
    pub oldest_grant_at: Option<Timestamp>,
    pub pauses: Vec<Pause>,
    pub audit_entries: i64,
}

impl Gate {
    /// Tells `observer` of each commit. A gate has one observer: the first.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        self.store.changes().observe(observer);
    }

    pub async fn gauges(&self) -> Result<Gauges, Refusal> {
        let read = |reader: &mut Reader| {
            let mut open = Vec::new();
            for state in [State::Pending, State::Approved, State::Running, State::Unknown] {
                open.push((state, reader.count_in(state)?));
            }
            Ok(Gauges {
                totals: reader.tallies_of_all_time()?,
                open,
                oldest_pending_at: reader.oldest_pending_at()?,
                oldest_grant_at: reader.oldest_grant_at()?,
                pauses: reader.pauses()?,
                audit_entries: reader.audit_head()?.map_or(0, |head| head.seq),
            })
        };
        Ok(self.store.read(read).await?)
    }

    /// Signs where the audit chain now ends.
    pub async fn checkpoint(&self) -> Result<Checkpoint, Refusal> {
        let head = self.store.read(|reader| reader.audit_head()).await?;
        let head = head.ok_or_else(|| Refusal::new(Code::NotFound, "the audit chain has no entry yet"))?;
        Ok(Checkpoint::of(head, Timestamp::now(), &self.key))
    }

    pub async fn can_read(&self) -> bool {
        self.store.read(|reader| reader.audit_head()).await.is_ok()
    }

    pub async fn can_write(&self) -> bool {
        self.store.write(|tx| tx.probe()).await.is_ok()
    }
}
