//! PostgreSQL: one database, any number of gates.
//!
//! A commit is one round trip, and locks only the rows that it changes. Its audit entries join the chain
//! a moment later, so that no lock is shared by all writes.

mod batches;
mod commit;
mod connection;
mod errors;
mod import;
mod notices;
mod pools;
mod schema;
mod sealing;
mod server;
mod session;
mod start;

use std::sync::Arc;

use actiond_core::units::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use self::batches::Batches;
use self::connection::Request;
pub use self::import::import_sqlite;
use self::notices::Notices;
use self::pools::Pools;
pub(crate) use self::schema::snapshot;
use self::sealing::Sealer;
pub use self::server::{Password, Server, root_certificate};
use crate::Result;
use crate::change::Change;
use crate::database::{Database, Queue, TAKEN_FOR};
use crate::sql::{Row, Statement, statement};
use crate::stored::COLUMNS;
use crate::wakeups::Wakeups;

const QUEUES: &str = "SELECT agent, action, action_digest, count(*) FILTER (WHERE not_before <= $1), min(not_before)
    FROM open_proposals WHERE state = 'approved' AND taken_until <= $1 GROUP BY agent, action, action_digest";

/// The accounts are locked in order, as a commit locks them.
const SWEEP_CHARGES: &str = "WITH lapsed AS (
        DELETE FROM charges WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM charges WHERE lapses_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING account, amount::numeric)
    INSERT INTO accounts SELECT account, (-sum(amount))::text FROM lapsed GROUP BY account ORDER BY account
    ON CONFLICT (account) DO UPDATE SET total = (accounts.total::numeric + excluded.total::numeric)::text
    RETURNING account, total";
const FORGET_ACCOUNTS: &str = "DELETE FROM accounts WHERE account IN (
    SELECT account FROM accounts WHERE account = ANY ($1::text[]) AND total = '0' FOR UPDATE SKIP LOCKED)";

pub(crate) struct Postgres {
    pools: Arc<Pools>,
    batches: Batches,
    sealer: Arc<Sealer>,
    notices: Arc<Notices>,
    _upkeep: AbortOnDropHandle<()>,
}

impl Postgres {
    /// Connects, and makes or migrates the tables.
    pub async fn open(server: Server, wakeups: Arc<Wakeups>) -> Result<Self> {
        let server = Arc::new(server);
        let pools = Arc::new(Pools::new(&server)?);
        start::prepare(&server, &pools, &wakeups).await.map_err(|error| server.cannot_open(error))?;
        let sealer = Arc::new(Sealer::new(pools.clone()));
        let notices = Arc::new(Notices::new(server, pools.clone(), wakeups.clone()));
        let upkeep = {
            let (pools, sealer, notices) = (pools.clone(), sealer.clone(), notices.clone());
            async move {
                tokio::join!(
                    sealer.keep_sealing(),
                    notices.exchange(),
                    start::keep_time(&pools, &wakeups),
                    pools.end_stalled_sessions(),
                    pools.close_idle()
                );
            }
        };
        let batches = Batches::start(pools.clone());
        Ok(Self { pools, batches, sealer, notices, _upkeep: AbortOnDropHandle::new(tokio::spawn(upkeep)) })
    }
}

#[async_trait::async_trait]
impl Database for Postgres {
    async fn look_up(&self, queries: &[Statement]) -> Result<Vec<Vec<Row>>> {
        self.pools.look_up(&queries.iter().map(Request::from).collect::<Vec<_>>()).await
    }

    async fn scan(&self, query: Statement) -> Result<Vec<Row>> {
        self.pools.scan(Request::from(&query)).await
    }

    async fn commit(&self, change: Change) -> Result<Vec<Row>> {
        let has_entries = !change.entries.is_empty();
        let outcome = self.batches.commit(change).await;
        if has_entries {
            self.sealer.wake();
        }
        outcome
    }

    async fn queues(&self, now: Timestamp) -> Result<Vec<Row>> {
        Ok(self.look_up(&[statement!(QUEUES, now)]).await?.pop().unwrap_or_default())
    }

    async fn take(&self, queue: &Queue, ready_by: Timestamp, count: usize, now: Timestamp) -> Result<Vec<Row>> {
        let sql = format!(
            "WITH o AS (
                UPDATE open_proposals SET taken_until = $6 WHERE id = ANY (ARRAY(
                    SELECT id FROM open_proposals
                    WHERE state = 'approved' AND agent = $1 AND action = $2 AND action_digest = $3
                        AND not_before <= $4 AND taken_until <= $5
                    ORDER BY id LIMIT $7 FOR UPDATE SKIP LOCKED))
                RETURNING *)
             SELECT {COLUMNS} FROM o, LATERAL (SELECT * FROM proposals WHERE id = o.id LIMIT 1) p ORDER BY p.id"
        );
        let take = statement!(sql, &queue.agent, &queue.action, queue.digest, ready_by, now, now + TAKEN_FOR, count);
        self.pools.write_without_flush(Request::from(&take)).await
    }

    async fn sweep_charges(&self, now: Timestamp, limit: usize) -> Result<()> {
        let totals = self.pools.write_without_flush(Request::from(&statement!(SWEEP_CHARGES, now, limit))).await?;
        let empty: Vec<_> =
            totals.iter().filter(|row| row.optional_text(1) == Some("0")).map(|row| &row.0[..1]).collect();
        if !empty.is_empty() {
            self.pools.write_without_flush(Request::over(FORGET_ACCOUNTS, empty)).await?;
        }
        Ok(())
    }

    async fn seal(&self) -> Result<()> {
        self.sealer.seal().await
    }

    /// Old versions of rows stay in PostgreSQL's files until it overwrites them.
    async fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn tell_others_of_work(&self) {
        self.notices.tell_of_work();
    }

    fn tell_others_of_ending(&self, proposal_id: String) {
        self.notices.tell_of_ending(proposal_id);
    }
}
