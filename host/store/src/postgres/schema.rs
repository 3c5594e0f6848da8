//! Makes and migrates the tables.

use super::session::{Session, VERSION, VERSION_TABLE};
use crate::sql::Connection;
use crate::{Result, StoreError, corrupt};

/// A test holds their tables to SQLite's. Text is `COLLATE "C"`, so that ids are paged in byte order.
const MIGRATIONS: [&str; VERSION] = [
    include_str!("../../../../schema/postgres/0001_initial.sql"),
    include_str!("../../../../schema/postgres/0002_policy_memory.sql"),
    include_str!("../../../../schema/postgres/0003_inbox.sql"),
    include_str!("../../../../schema/postgres/0004_outbox.sql"),
    include_str!("../../../../schema/postgres/0005_marks.sql"),
    include_str!("../../../../schema/postgres/0006_configurations.sql"),
];

fn refuse<T>(why: &str) -> Result<T> {
    Err(StoreError::CannotOpen(why.into()))
}

/// How many migrations the database has had.
pub(super) fn version(session: &mut Session) -> Result<usize> {
    let facts = session.script(&format!(
        "SELECT current_setting('server_encoding'), current_schema(), count(*),
            count(*) FILTER (WHERE tablename = '{VERSION_TABLE}') FROM pg_tables WHERE schemaname = current_schema()"
    ))?;
    let version = match facts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["UTF8", "", ..] => return refuse("its user has no schema to use; make that user the database's owner"),
        ["UTF8", _, "0", _] => return Ok(0),
        ["UTF8", _, _, "0"] => return refuse("it holds the tables of something else; give actiond its own database"),
        ["UTF8", ..] => session.script(&format!("SELECT version FROM {VERSION_TABLE}"))?,
        _ => return refuse("its encoding is not UTF8; make it with `createdb --encoding UTF8 --template template0`"),
    };
    match version.concat().parse().map_err(corrupt)? {
        version @ ..=VERSION => Ok(version),
        _ => refuse("a newer actiond wrote it; upgrade actiond"),
    }
}

/// Under the writers' lock, so that gates may start together.
pub(super) fn migrate(session: &mut Session) -> Result<()> {
    if version(session)? == VERSION {
        return Ok(());
    }
    session.lift_time_limits()?;
    session.lock()?;
    let applied = version(session)?;
    if applied == 0 {
        session.script(&format!(
            "CREATE TABLE {VERSION_TABLE} (version BIGINT PRIMARY KEY); INSERT INTO {VERSION_TABLE} VALUES (0)"
        ))?;
    }
    for migration in &MIGRATIONS[applied..] {
        session.script(migration)?;
    }
    session.script(&format!("UPDATE {VERSION_TABLE} SET version = {VERSION}"))?;
    session.commit(false)
}
