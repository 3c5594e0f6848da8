//! SQLite: one file, one gate, and one thread that writes.

mod commit;
mod connection;
mod files;
mod schema;
mod writer;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use actiond_core::units::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::json;
use tokio::sync::Semaphore;

use self::connection::query;
pub(crate) use self::connection::{connect, read_row};
use self::files::Files;
pub use self::files::flush_sqlite;
pub(crate) use self::schema::{open_locked, open_to_read, version};
use self::writer::Writer;
use crate::change::Change;
use crate::database::{Database, Queue, TAKEN_FOR};
use crate::sql::{Row, Statement, statement};
use crate::stored::COLUMNS;
use crate::{Result, unavailable};

const SCANS_AT_ONCE: usize = 4;

const QUEUES: &str = "SELECT agent, action, action_digest, count(*) FILTER (WHERE not_before <= $1), min(not_before)
    FROM open_proposals WHERE state = 'approved' AND id NOT IN (SELECT value FROM json_each($2))
    GROUP BY agent, action, action_digest";

pub(crate) struct Sqlite {
    // Fields drop in this order. Only the last connection to close empties the log, and only if it can write.
    readers: Arc<Readers>,
    writer: Writer,
    scans: Arc<Semaphore>,
    /// The proposals that are being claimed, and since when.
    taken: Mutex<HashMap<String, Instant>>,
}

struct Readers {
    idle: Mutex<Vec<Connection>>,
    files: Arc<Files>,
}

impl Readers {
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.files.check_before_reading()?;
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| connect(self.files.path(), false), Ok)?;
        // A connection that has failed is not kept.
        let found = read(&connection)?;
        self.idle.lock().push(connection);
        Ok(found)
    }
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, lock) = open_locked(path)?;
        let files = Arc::new(Files::watch(path, lock)?);
        Ok(Self {
            writer: Writer::start(connection, files.clone())?,
            readers: Arc::new(Readers { idle: Mutex::default(), files }),
            scans: Arc::new(Semaphore::new(SCANS_AT_ONCE)),
            taken: Mutex::default(),
        })
    }
}

/// As a JSON list.
fn still_taken(taken: &mut HashMap<String, Instant>) -> String {
    taken.retain(|_, since| since.elapsed() < TAKEN_FOR);
    json!(taken.keys().collect::<Vec<_>>()).to_string()
}

#[async_trait::async_trait]
impl Database for Sqlite {
    /// It runs on the caller's thread, since it never waits for the writer and takes less time than a change of thread.
    async fn look_up(&self, queries: &[Statement]) -> Result<Vec<Vec<Row>>> {
        self.readers.read(|connection| queries.iter().map(|it| query(connection, &it.sql, &it.values)).collect())
    }

    async fn scan(&self, statement: Statement) -> Result<Vec<Row>> {
        let turn = self.scans.clone().acquire_owned().await.map_err(unavailable)?;
        let readers = self.readers.clone();
        let scan = move || {
            let _turn = turn;
            readers.read(|connection| query(connection, &statement.sql, &statement.values))
        };
        tokio::task::spawn_blocking(scan).await.map_err(unavailable)?
    }

    async fn commit(&self, change: Change) -> Result<Vec<Row>> {
        let id = change.proposals.first().filter(|rows| rows.replaces > 0).map(|rows| rows.id.clone());
        let outcome = self.writer.commit(change).await;
        if let Some(id) = id {
            self.taken.lock().remove(&id);
        }
        outcome
    }

    async fn queues(&self, now: Timestamp) -> Result<Vec<Row>> {
        let queues = statement!(QUEUES, now, still_taken(&mut self.taken.lock()));
        self.readers.read(|connection| query(connection, &queues.sql, &queues.values))
    }

    async fn take(&self, queue: &Queue, ready_by: Timestamp, count: usize, _: Timestamp) -> Result<Vec<Row>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM open_proposals o CROSS JOIN proposals p
             WHERE o.state = 'approved' AND o.agent = $1 AND o.action = $2 AND o.action_digest = $3 AND o.not_before <= $4
                AND o.id NOT IN (SELECT value FROM json_each($5)) AND p.id = o.id
             ORDER BY o.id LIMIT $6"
        );
        let mut taken = self.taken.lock();
        let take = statement!(sql, &queue.agent, &queue.action, queue.digest, ready_by, still_taken(&mut taken), count);
        let rows = self.readers.read(|connection| query(connection, &take.sql, &take.values))?;
        taken.extend(rows.iter().filter_map(|row| Some((row.optional_text(0)?.into(), Instant::now()))));
        Ok(rows)
    }

    async fn sweep_charges(&self, now: Timestamp, limit: usize) -> Result<()> {
        self.writer.run_alone(move |connection| commit::sweep_charges(connection, now, limit)).await
    }

    /// Each entry joins the chain in its own commit.
    async fn seal(&self) -> Result<()> {
        Ok(())
    }

    async fn flush(&self) -> Result<()> {
        self.writer.run_alone(files::flush).await
    }

    fn is_shared(&self) -> bool {
        false
    }
}
