//! Durable proposals, grants and the audit chain.
//!
//! The interface is whole transactions: a caller hands [`Store::write`] a function over a [`Tx`],
//! and hears back once its changes are on disk. Queries are written once, against [`sql::Connection`];
//! a database only has to supply that and its migrations.

mod accounts;
pub mod audit;
mod changes;

mod conduct;
mod configurations;
mod error;
mod gauges;
mod grants;
mod in_flight;
pub mod inspect;
mod listings;
mod logins;
mod marks;
pub mod outbox;
pub mod postgres;
mod proposals;
mod restore;
mod retention;
mod sql;
mod sqlite;
mod tallies;
#[cfg(test)]
mod tests;
mod transitions;
mod tx;
pub mod verify;
mod writer;

use std::path::Path;
use std::sync::Arc;

use actiond_core::units::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use crate::changes::{Changes, Ending, Observer};
pub use crate::error::{Result, StoreError};
pub(crate) use crate::error::{corrupt, unavailable};
pub use crate::in_flight::Queue;
pub use crate::listings::{Backlog, Found, Search};
pub use crate::proposals::Filter;
use crate::sql::{Connection, Database};
pub use crate::tallies::{Measure, Tally, WAITS};
pub use crate::tx::{Reader, Tx};
use crate::writer::{Turn, Writer};

const READERS: usize = 4;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    writer: Writer,
    idle_readers: Mutex<Vec<Box<dyn Connection>>>,
    reader_turns: Arc<Semaphore>,
    changes: Arc<Changes>,
    database: Arc<dyn Database>,
}

impl Store {
    /// Opens or creates the file, migrates it, and keeps any other gate out of it.
    pub fn open_sqlite(path: &Path) -> Result<Self> {
        Self::on(Arc::new(sqlite::Sqlite::open(path)?), Arc::default())
    }

    /// Connects, and makes or migrates the tables. Any number of gates may do so at once.
    pub fn open_postgres(server: postgres::Server) -> Result<Self> {
        let server = Arc::new(server);
        let changes = Arc::new(Changes::shared());
        let database = postgres::Postgres::open(server.clone())?;
        postgres::follow(server, &changes)?;
        Self::on(Arc::new(database), changes)
    }

    fn on(database: Arc<dyn Database>, changes: Arc<Changes>) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            writer: Writer::start(database.clone(), changes.clone())?,
            idle_readers: Mutex::default(),
            reader_turns: Arc::new(Semaphore::new(READERS)),
            changes,
            database,
        })))
    }

    /// Runs `change` alone and atomically, and returns once it is durable. If it fails, none of it
    /// is stored. It runs to its end even if the caller stops waiting.
    pub async fn write<T, E>(&self, change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.0.writer.submit(Turn::InOrder, change).await
    }

    /// Like [`Store::write`], but `change` passes any that are queued, and runs at the end of the next batch to close.
    pub async fn write_next<T, E>(&self, change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.0.writer.submit(Turn::EndOfNextCommit, change).await
    }

    /// Like [`Store::write`], but `change` waits for a commit of this gate's that leaves a proposal
    /// approved, and runs last in it, so that both share one flush. `None` means that it has not run
    /// and will not, since `give_up` came first.
    pub async fn write_with_new_work<T, E>(
        &self,
        change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
        give_up: impl Future<Output = ()>,
    ) -> Option<Result<T, E>>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.0.writer.submit_with_new_work(change, give_up).await
    }

    /// Runs `query` on committed data, without holding up writes.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.0.reader_turns.clone().acquire_owned().await.map_err(unavailable)?;
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let idle = shared.idle_readers.lock().pop();
            let mut connection = idle.map_or_else(|| shared.database.connect(false), Ok)?;
            // A connection that has failed is not kept.
            let found = query(&mut Reader { sql: &mut *connection })?;
            shared.idle_readers.lock().push(connection);
            drop(turn);
            Ok(found)
        });
        task.await.map_err(unavailable)?
    }

    /// Clears old versions of changed rows from the disk. It fails while a reader still needs them.
    pub async fn flush(&self) -> Result<()> {
        let database = self.0.database.clone();
        tokio::task::spawn_blocking(move || database.flush()).await.map_err(unavailable)?
    }

    /// Whether other gates may be using it too.
    pub fn is_shared(&self) -> bool {
        self.0.changes.shared
    }

    /// The database's time, closely enough for reads and timers. Changes use [`Tx::now`].
    pub fn now(&self) -> Timestamp {
        self.0.database.now()
    }

    pub fn changes(&self) -> &Arc<Changes> {
        &self.0.changes
    }
}
