//! Copies a SQLite store into PostgreSQL, whole or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use actiond_core::audit::{Actor, Event, Record};
use actiond_core::units::Timestamp;

use super::commit::{INSERT_ENTRIES, entry_rows};
use super::connection::Request;
use super::session::Blocking;
use super::{Server, schema};
use crate::change::Change;
use crate::database::Session;
use crate::sqlite::{flush_sqlite, open_locked, read_row};
use crate::{Result, StoreError, corrupt, unavailable};

const ROWS_PER_INSERT: usize = 100;

/// Returns how many rows each table has. `retire` runs once the copy is committed,
/// while no gate can yet open the file.
pub fn import_sqlite<E: From<StoreError>>(
    path: &Path,
    server: Server,
    retire: impl FnOnce() -> Result<(), E>,
) -> Result<BTreeMap<String, usize>, E> {
    let (mut file, _lock) = open_locked(path)?;
    // The flush makes the file whole by itself when it is retired.
    flush_sqlite(path)?;
    let prepare = || Blocking::open(&server).and_then(|mut target| schema::migrate(&mut target).map(|()| target));
    let mut target = prepare().map_err(|error| server.cannot_open(error))?;
    target.script("BEGIN READ WRITE; LOCK TABLE actiond_version")?;
    if !target
        .query("(SELECT seq FROM audit LIMIT 1) UNION ALL (SELECT id FROM unsealed_audit LIMIT 1)", &[])?
        .is_empty()
    {
        let why = format!("{server} has a history of its own, and two cannot be joined; use an empty database");
        return Err(StoreError::CannotOpen(why).into());
    }
    let tables = file.query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'", &[])?;
    let mut counts = BTreeMap::new();
    for table in tables {
        counts.insert(table.text(0)?.to_owned(), copy_table(&file, &mut target, table.text(0)?)?);
    }
    drop(file);
    let record = Record::new(Actor::Operator, Event::StoreMigrated { rows: counts.clone() });
    let entries: Vec<_> = entry_rows(&Change::recording(record, Timestamp::now())?).collect();
    let end = [Request::over(INSERT_ENTRIES, entries.iter().map(Vec::as_slice).collect()), Request::plain("COMMIT")];
    target.wait(async |connection| Ok(connection.run(&end).await?))?;
    retire().map(|()| counts)
}

fn copy_table(file: &rusqlite::Connection, target: &mut Blocking, table: &str) -> Result<usize> {
    // A gate that has started here may have left a cursor or a mark.
    target.script(&format!("DELETE FROM {table}"))?;
    let mut select = file.prepare(&format!("SELECT * FROM {table}")).map_err(unavailable)?;
    let names = select.column_names().collect::<Vec<_>>().join(", ");
    let columns = select.column_count();
    let mut rows = select.query_map([], |row| read_row(row, columns)).map_err(unavailable)?;
    let mut copied = 0;
    loop {
        let batch = rows.by_ref().take(ROWS_PER_INSERT).collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        if batch.is_empty() {
            return Ok(copied);
        }
        let values = batch.iter().map(|row| row.0.clone()).collect();
        if target.insert(&format!("{table} ({names})"), values, &format!("RETURNING {names}"))? != batch {
            return Err(corrupt(format_args!("a row of {table} did not read back as it was written")));
        }
        copied += batch.len();
    }
}
