//! Connections, kept apart by use, so that a slow search holds up no proposal.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};

use super::Server;
use super::connection::{Connection, Failure, Request};
use crate::sql::Row;
use crate::{Result, StoreError, unavailable};

const FOR_LOOKUPS: usize = 6;
const FOR_SCANS: usize = 2;
const FOR_WRITES: usize = 5;
/// As long as a lock is waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(7);
const LONGEST_IDLE: Duration = Duration::from_secs(60);

const LOOK_FOR_STALLS_EVERY: Duration = Duration::from_secs(2);
/// PostgreSQL ends a transaction that stalls between two statements. One that stalls in the middle of a
/// statement counts as active, and would keep its locks for as long as its gate stayed frozen or cut off.
const END_STALLED: &str = "SELECT pg_terminate_backend(pid)::int FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - interval '5s'";

pub(super) struct Pools {
    lookups: Pool<Opener>,
    scans: Pool<Opener>,
    writes: Pool<Opener>,
}

pub(super) struct Opener(Arc<Server>);

impl Manager for Opener {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection> {
        Connection::open(&self.0).await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        if connection.is_unsettled || connection.client.is_closed() {
            Err(RecycleError::message("lost"))
        } else {
            Ok(())
        }
    }
}

impl Pools {
    pub fn new(server: &Arc<Server>) -> Result<Self> {
        let pool = |size| {
            let builder = Pool::builder(Opener(server.clone())).queue_mode(deadpool::managed::QueueMode::Lifo);
            builder.max_size(size).build().map_err(unavailable)
        };
        Ok(Self { lookups: pool(FOR_LOOKUPS)?, scans: pool(FOR_SCANS)?, writes: pool(FOR_WRITES)? })
    }

    pub async fn look_up(&self, requests: &[Request<'_>]) -> Result<Vec<Vec<Row>>> {
        read(&self.lookups, requests).await
    }

    pub async fn scan(&self, request: Request<'_>) -> Result<Vec<Row>> {
        Ok(read(&self.scans, &[request]).await?.pop().unwrap_or_default())
    }

    pub async fn for_writing(&self) -> Result<Object<Opener>> {
        borrow(&self.writes).await
    }

    /// For a change that is simply made again if a crash loses it. Any later commit flushes it too.
    pub async fn write_without_flush(&self, request: Request<'_>) -> Result<Vec<Row>> {
        let unflushed = Request::plain("SET LOCAL synchronous_commit = off");
        let requests = [Request::plain("BEGIN READ WRITE"), unflushed, request, Request::plain("COMMIT")];
        Ok(self.for_writing().await?.run(&requests).await?.swap_remove(2))
    }

    /// Runs for as long as it is polled.
    pub async fn end_stalled_sessions(&self) {
        loop {
            tokio::time::sleep(LOOK_FOR_STALLS_EVERY).await;
            _ = self.scan(Request::plain(END_STALLED)).await;
        }
    }

    /// Runs for as long as it is polled.
    pub async fn close_idle(&self) {
        loop {
            tokio::time::sleep(LONGEST_IDLE / 2).await;
            for pool in [&self.lookups, &self.scans, &self.writes] {
                pool.retain(|_, use_so_far| use_so_far.last_used() < LONGEST_IDLE);
            }
        }
    }
}

async fn borrow(pool: &Pool<Opener>) -> Result<Object<Opener>> {
    match tokio::time::timeout(LONGEST_WAIT, pool.get()).await {
        Ok(Ok(connection)) => Ok(connection),
        Ok(Err(PoolError::Backend(error))) => Err(error),
        Ok(Err(error)) => Err(unavailable(error)),
        Err(_) => {
            Err(unavailable(format_args!("no connection to PostgreSQL came free in {}s", LONGEST_WAIT.as_secs())))
        }
    }
}

/// A connection can have been lost without a word, and a read is safe to send again.
async fn read(pool: &Pool<Opener>, requests: &[Request<'_>]) -> Result<Vec<Vec<Row>>> {
    let mut connection = borrow(pool).await?;
    let started = std::time::Instant::now();
    match connection.run(requests).await {
        Err(Failure::Lost(_)) if started.elapsed() < LONGEST_WAIT => drop(connection),
        answer => return Ok(answer?),
    }
    Ok(borrow(pool).await?.run(requests).await?)
}
