//! What each database does in its own way.

use std::time::Duration;

use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::sql::{Row, Statement, Value};
use crate::{Result, corrupt};

/// How long a proposal that has been taken for a claim is hidden from other claims, unless it changes sooner.
pub(crate) const TAKEN_FOR: Duration = Duration::from_secs(2);

#[async_trait::async_trait]
pub(crate) trait Database: Send + Sync {
    /// Runs queries that each read a few rows by an index, in one round trip.
    async fn look_up(&self, queries: &[Statement]) -> Result<Vec<Vec<Row>>>;

    /// Runs a query that may take long, where it holds up no lookup and no commit.
    async fn scan(&self, query: Statement) -> Result<Vec<Row>>;

    /// Gives the rows of the change's last statement.
    async fn commit(&self, change: Change) -> Result<Vec<Row>>;

    /// For each queue with proposals that are not taken: its agent, action and digest, how many are
    /// ready, and the earliest `not_before`.
    async fn queues(&self, now: Timestamp) -> Result<Vec<Row>>;

    /// Takes the oldest proposals of a queue that were ready by `ready_by`. The rows are as `Stored::read` needs.
    async fn take(&self, queue: &Queue, ready_by: Timestamp, count: usize, now: Timestamp) -> Result<Vec<Row>>;

    /// Takes up to `limit` lapsed charges off their accounts.
    async fn sweep_charges(&self, now: Timestamp, limit: usize) -> Result<()>;

    /// Returns once every audit entry that was committed before the call has its place in the chain.
    async fn seal(&self) -> Result<()>;

    async fn flush(&self) -> Result<()>;

    fn is_shared(&self) -> bool;

    fn tell_others_of_work(&self) {}

    fn tell_others_of_ending(&self, _proposal_id: String) {}
}

/// One connection that blocks its thread, for work as long as the store is large: migrating, copying and verifying.
pub(crate) trait Session: Send {
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>>;

    /// Runs several statements that have no parameters.
    fn script(&mut self, sql: &str) -> Result<()>;

    /// `into` names a table and its columns. Returns whatever `returning` asks for.
    fn insert(&mut self, into: &str, rows: Vec<Vec<Value>>, returning: &str) -> Result<Vec<Row>> {
        let Some(width) = rows.first().map(Vec::len) else { return Ok(Vec::new()) };
        let slots: Vec<_> = (1..=width * rows.len()).map(|at| format!("${at}")).collect();
        let tuples: Vec<_> = slots.chunks(width).map(|row| format!("({})", row.join(", "))).collect();
        let values: Vec<_> = rows.into_iter().flatten().collect();
        self.query(&format!("INSERT INTO {into} VALUES {} {returning}", tuples.join(", ")), &values)
    }
}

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
    pub(crate) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            agent: row.text(0)?.into(),
            action: row.text(1)?.into(),
            digest: row.text(2)?.parse().map_err(corrupt)?,
            length: row.int(3)? as usize,
            ready_since: Timestamp(row.int(4)?),
        })
    }
}
