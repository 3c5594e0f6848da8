//! Approved proposals that wait for an executor.

use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;

use crate::proposals::Stored;
use crate::sql::Row;
use crate::{Result, Store, corrupt};

/// One agent's approved proposals for one version of one action.
#[derive(Clone, Debug)]
pub struct Queue {
    pub agent: String,
    pub action: String,
    pub digest: Digest,
    /// How many are ready to run, and are not being claimed.
    pub length: usize,
    pub ready_since: Timestamp,
}

impl Queue {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            agent: row.text(0)?.into(),
            action: row.text(1)?.into(),
            digest: row.text(2)?.parse().map_err(corrupt)?,
            length: row.int(3)? as usize,
            ready_since: Timestamp(row.int(4)?),
        })
    }
}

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
