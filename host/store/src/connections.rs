//! People's own accounts at upstreams. The store holds their tokens sealed, and lets one executor at a time refresh them.

use actiond_core::audit::Record;
use actiond_core::connection::{Connection, SealedTokens};
use actiond_core::units::Timestamp;

use crate::Store;
use crate::change::Change;
use crate::error::{Result, corrupt};
use crate::sql::{Row, Statement, statement};

/// What [`read`] reads.
const COLUMNS: &str = "id, acting_for, upstream, terms, connected_at, lapsed_at";
const CONNECT: &str = "INSERT INTO connections VALUES ($1, $2, $3, $4, $5, 1, NULL, NULL, $6)
    ON CONFLICT (acting_for, upstream) DO UPDATE
    SET id = $1, terms = $4, connected_at = $5, version = 1, locked_until = NULL, lapsed_at = NULL, sealed = $6";
const LOCK: &str = "UPDATE connections SET locked_until = $3
    WHERE id = $1 AND version = $2 AND lapsed_at IS NULL AND coalesce(locked_until, 0) <= $4";
/// Tokens that come late bring a connection back, since it may have lapsed only for want of them.
const SAVE: &str = "UPDATE connections SET version = version + 1, locked_until = NULL, lapsed_at = NULL, sealed = $3
    WHERE id = $1 AND version = $2";

fn read(row: &Row) -> Result<Connection> {
    Ok(Connection {
        id: row.text(0)?.into(),
        user: row.text(1)?.into(),
        upstream: row.text(2)?.into(),
        terms: row.text(3)?.parse().map_err(corrupt)?,
        connected_at: Timestamp(row.int(4)?),
        has_lapsed: row.optional_int(5).is_some(),
    })
}

impl Store {
    /// `user` is folded. A row that cannot be read is left out.
    pub async fn connections_of(&self, user: &str) -> Result<Vec<Connection>> {
        let query = format!("SELECT {COLUMNS} FROM connections WHERE acting_for = $1 ORDER BY upstream");
        Ok(self.look_up(statement!(query, user)).await?.iter().flat_map(read).collect())
    }

    pub async fn connection(&self, id: &str) -> Result<Option<(Connection, SealedTokens)>> {
        let query = format!("SELECT {COLUMNS}, version, locked_until, sealed FROM connections WHERE id = $1");
        let with_tokens = |row: &Row| {
            let was_locked = row.optional_int(7).is_some();
            Ok((read(row)?, SealedTokens { version: row.int(6)?, was_locked, sealed: row.text(8)?.into() }))
        };
        self.look_up(statement!(query, id)).await?.first().map(with_tokens).transpose()
    }

    /// It replaces any that the user had for the upstream.
    pub async fn connect(&self, connection: &Connection, sealed: String, record: Record) -> Result<()> {
        let Connection { id, user, upstream, terms, connected_at, .. } = connection;
        let statements = vec![statement!(CONNECT, id, user, upstream, *terms, *connected_at, sealed)];
        self.commit(Change { statements, ..Change::recording(record, self.now())? }).await
    }

    /// This and the methods below say whether they changed it.
    pub async fn disconnect(&self, id: &str, record: Record) -> Result<bool> {
        self.change_connection(statement!("DELETE FROM connections WHERE id = $1", id), Some(record)).await
    }

    pub async fn lock_connection(&self, id: &str, version: i64, until: Timestamp) -> Result<bool> {
        self.change_connection(statement!(LOCK, id, version, until, self.now()), None).await
    }

    pub async fn unlock_connection(&self, id: &str, version: i64) -> Result<bool> {
        let unlock = "UPDATE connections SET locked_until = NULL WHERE id = $1 AND version = $2";
        self.change_connection(statement!(unlock, id, version), None).await
    }

    pub async fn save_connection(&self, id: &str, version: i64, sealed: String) -> Result<bool> {
        self.change_connection(statement!(SAVE, id, version, sealed), None).await
    }

    pub async fn lapse_connection(&self, id: &str, version: i64, record: Record) -> Result<bool> {
        let lapse = "UPDATE connections SET lapsed_at = $3 WHERE id = $1 AND version = $2 AND lapsed_at IS NULL";
        self.change_connection(statement!(lapse, id, version, self.now()), Some(record)).await
    }

    async fn change_connection(&self, guard: Statement, record: Option<Record>) -> Result<bool> {
        let change = record.map(|record| Change::recording(record, self.now())).transpose()?;
        self.commit_if_guard_holds(Change { guards: vec![guard], ..change.unwrap_or_default() }).await
    }
}
