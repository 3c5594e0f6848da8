//! Approved proposals that wait for an executor.

use actiond_core::units::Timestamp;

use crate::database::Queue;
use crate::stored::Stored;
use crate::{Result, Store};

impl Store {
    /// An edited row makes no queue, and expires with its grant.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.database.queues(self.now()).await?.iter().flat_map(Queue::read).collect())
    }

    /// Gives the queue's oldest proposals, which other claims then pass over for a moment. That only spares
    /// them a conflict: it is the commit of a claim that spends the grant.
    pub async fn take(&self, queue: &Queue, ready_by: Timestamp, count: usize) -> Result<Vec<Stored>> {
        Ok(Stored::read_all(&self.database.take(queue, ready_by, count, self.now()).await?))
    }
}
