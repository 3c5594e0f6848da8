//! Lookups on their way to an executor in another process, and their answers on the way back.

use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::sql::{Row, Statement, statement};
use crate::{Result, Store, corrupt};

pub struct OpenLookup {
    pub id: String,
    pub agent: String,
    pub action: String,
    pub digest: Digest,
}

impl OpenLookup {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.text(0)?.into(),
            agent: row.text(1)?.into(),
            action: row.text(2)?.into(),
            digest: row.text(3)?.parse().map_err(corrupt)?,
        })
    }
}

impl Store {
    /// Wakes the executors of every gate. The answer fires the ending of the lookup's id.
    pub async fn ask_lookup(&self, lookup: OpenLookup, expires_at: Timestamp, request: String) -> Result<()> {
        let OpenLookup { id, agent, action, digest } = lookup;
        let insert = "INSERT INTO lookups VALUES ($1, $2, $3, $4, $5, NULL, NULL, $6)";
        let statements = vec![statement!(insert, id, &agent, action, digest, expires_at, request)];
        let mut change = Change { agent, statements, ..Change::default() };
        change.news.has_work = true;
        self.commit(change).await
    }

    /// Those that no executor has taken, oldest first. An edited row is left out.
    pub async fn open_lookups(&self) -> Result<Vec<OpenLookup>> {
        let open = "SELECT id, agent, action, action_digest FROM lookups
            WHERE executor IS NULL AND expires_at > $1 ORDER BY id";
        Ok(self.look_up(statement!(open, self.now())).await?.iter().flat_map(OpenLookup::read).collect())
    }

    /// Gives its request, or `None` if another executor was first.
    pub async fn take_lookup(&self, id: &str, executor: &str) -> Result<Option<String>> {
        let take = statement!("UPDATE lookups SET executor = $2 WHERE id = $1 AND executor IS NULL", id, executor);
        if !self.commit_if_guard_holds(Change { guards: vec![take], ..Change::default() }).await? {
            return Ok(None);
        }
        self.text_of(statement!("SELECT request FROM lookups WHERE id = $1", id)).await
    }

    /// Says whether it was still waited for, from this executor.
    pub async fn answer_lookup(&self, id: &str, executor: &str, answer: String) -> Result<bool> {
        let update = "UPDATE lookups SET answer = $3, request = '' WHERE id = $1 AND executor = $2 AND answer IS NULL";
        let mut change = Change { guards: vec![statement!(update, id, executor, answer)], ..Change::default() };
        change.news.ended.push((id.into(), None));
        self.commit_if_guard_holds(change).await
    }

    pub async fn lookup_answer(&self, id: &str) -> Result<Option<String>> {
        self.text_of(statement!("SELECT answer FROM lookups WHERE id = $1", id)).await
    }

    /// Removes those that nobody can still be waiting for.
    pub async fn sweep_lookups(&self) -> Result<()> {
        let now = self.now();
        if !self.look_up(statement!("SELECT 1 FROM lookups WHERE expires_at <= $1 LIMIT 1", now)).await?.is_empty() {
            let statements = vec![statement!("DELETE FROM lookups WHERE expires_at <= $1", now)];
            self.commit_if_guard_holds(Change { statements, ..Change::default() }).await?;
        }
        Ok(())
    }

    pub async fn forget_lookup(&self, id: &str) -> Result<()> {
        let statements = vec![statement!("DELETE FROM lookups WHERE id = $1", id)];
        self.commit(Change { statements, ..Change::default() }).await
    }

    async fn text_of(&self, query: Statement) -> Result<Option<String>> {
        Ok(self.look_up(query).await?.first().and_then(|row| row.optional_text(0)).map(Into::into))
    }
}
