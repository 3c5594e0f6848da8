//! Durable proposals, grants and the audit chain.
//!
//! A caller reads what it needs, decides with no transaction open, and commits a [`Change`]. The commit
//! checks only that what the decision rested on still holds, and otherwise gives [`StoreError::Conflict`].
//! Each database commits and claims in its own SQL. Statements that are the same in both are written once.

mod accounts;
pub mod audit;
mod chain_head;
mod change;
mod configurations;
mod connections;
mod database;
mod error;
mod gauges;
pub mod inspect;
mod large_values;
mod listing;
mod logins;
mod lookups;
mod marks;
pub mod outbox;
mod packing;
mod pauses;
mod plans;
pub mod postgres;
mod proposals;
mod queues;
mod restore;
mod retention;
mod revision;
mod rows;
mod search;
mod situation;
mod sql;
mod sqlite;
mod standing;
mod stored;
mod tallies;
#[cfg(test)]
mod tests;
mod undos;
mod upgrade;
pub mod verify;
mod wakeups;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use actiond_core::audit::{Entry, Event};
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;

pub use crate::change::Change;
use crate::database::Database;
pub use crate::database::Queue;
pub use crate::error::{Result, StoreError};
pub(crate) use crate::error::{corrupt, unavailable};
pub use crate::gauges::Gauges;
pub use crate::lookups::OpenLookup;
pub use crate::plans::{Repeat, StoredPlan};
pub use crate::proposals::Filter;
pub use crate::revision::Revision;
pub use crate::search::{Backlog, Found, Owned, Search};
pub use crate::situation::{Inquiry, Situation};
use crate::sql::{Row, Statement};
pub use crate::standing::StandingFilter;
pub use crate::stored::{Basis, Stored, Unparsed};
pub use crate::tallies::{Measure, Tally, WAITS};
pub use crate::undos::Undos;
pub use crate::wakeups::{Ending, Wakeups};

/// Hears of each change that is stored, and of each that the store fails to take.
pub trait Observer: Send + Sync {
    fn committed(&self, entries: &[(Entry, Event)], took: Duration);
    fn failed(&self);
}

pub struct Store {
    database: Box<dyn Database>,
    wakeups: Arc<Wakeups>,
    observer: OnceLock<Arc<dyn Observer>>,
}

impl Store {
    /// Opens or creates the file, migrates it, and keeps any other gate out of it.
    pub fn open_sqlite(path: &Path) -> Result<Self> {
        Ok(Self::on(Box::new(sqlite::Sqlite::open(path)?), Arc::default()))
    }

    /// Connects, and makes or migrates the tables. Any number of gates may do so at once.
    pub async fn open_postgres(server: postgres::Server) -> Result<Self> {
        let wakeups = Arc::<Wakeups>::default();
        Ok(Self::on(Box::new(postgres::Postgres::open(server, wakeups.clone()).await?), wakeups))
    }

    fn on(database: Box<dyn Database>, wakeups: Arc<Wakeups>) -> Self {
        Self { database, wakeups, observer: OnceLock::new() }
    }

    /// Stores all of `change` or none of it, and returns once that is durable.
    ///
    /// A caller that stops waiting does not stop the commit, but nobody is then woken by it.
    pub async fn commit(&self, change: Change) -> Result<()> {
        self.commit_returning(change).await.map(drop)
    }

    /// Gives the rows of the change's last statement.
    async fn commit_returning(&self, mut change: Change) -> Result<Vec<Row>> {
        let news = std::mem::take(&mut change.news);
        let started = Instant::now();
        let rows = self.database.commit(change).await.inspect_err(|error| self.note_failure(error))?;
        if let Some(observer) = self.observer.get() {
            observer.committed(&news.entries, started.elapsed());
        }
        for (entry, event) in &news.entries {
            log(entry, event.is_refusal());
        }
        for (id, proposal) in news.ended {
            if !self.wakeups.ended(&id, proposal) {
                self.database.tell_others_of_ending(id);
            }
        }
        if news.has_work {
            self.offer_work();
        }
        Ok(rows)
    }

    fn note_failure(&self, error: &StoreError) {
        if matches!(error, StoreError::Conflict) {
            return;
        }
        tracing::error!(%error, "a commit failed");
        if let Some(observer) = self.observer.get() {
            observer.failed();
        }
    }

    async fn execute(&self, statement: Statement) -> Result<Vec<Row>> {
        self.commit_returning(Change { statements: vec![statement], ..Change::default() }).await
    }

    /// For a query that reads a few rows by an index.
    async fn look_up(&self, query: Statement) -> Result<Vec<Row>> {
        Ok(self.database.look_up(&[query]).await?.pop().unwrap_or_default())
    }

    /// Wakes the executors of every gate.
    pub fn offer_work(&self) {
        self.wakeups.offer_work();
        self.database.tell_others_of_work();
    }

    /// Clears old versions of changed rows from the disk. It fails while a reader still needs them.
    pub async fn flush(&self) -> Result<()> {
        self.database.flush().await
    }

    /// For a clean stop: every entry is then in the chain, and a SQLite file is whole by itself.
    pub async fn finish(&self) -> Result<()> {
        self.database.seal().await?;
        self.database.flush().await
    }

    /// Whether other gates may be using it too.
    pub fn is_shared(&self) -> bool {
        self.database.is_shared()
    }

    /// The database's time, which is what deadlines are measured by.
    pub fn now(&self) -> Timestamp {
        self.wakeups.now()
    }

    pub fn wakeups(&self) -> &Arc<Wakeups> {
        &self.wakeups
    }

    /// A store has one observer: the first.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        _ = self.observer.set(observer);
    }
}

fn log(entry: &Entry, is_refusal: bool) {
    let Entry { event, actor, proposal_id, .. } = entry;
    let fact = |key| entry.facts.get(key).and_then(|value| value.as_str());
    let [state, action, rule, code, reason] = ["state", "action", "rule", "code", "reason"].map(fact);
    if is_refusal || entry.state() == Some(State::Unknown) {
        tracing::warn!(proposal_id, actor, state, action, rule, code, reason, "{event}");
    } else {
        tracing::info!(proposal_id, actor, state, action, rule, code, reason, "{event}");
    }
}
