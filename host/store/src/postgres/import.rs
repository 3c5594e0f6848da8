//! Copies a SQLite store into PostgreSQL, whole or not at all.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use actiond_core::audit::{Actor, Event, Record};

use super::session::Session;
use super::{Postgres, Server};
use crate::sql::{Cell, Connection, Database, Param, Row, params};
use crate::sqlite::{Sqlite, read_row};
use crate::{Result, StoreError, Tx, corrupt, unavailable};

const ROWS_PER_INSERT: usize = 100;

/// Returns how many rows each table has. `retire` runs once the copy is committed,
/// while no gate can yet open the file.
pub fn import_sqlite<E: From<StoreError>>(
    path: &Path,
    server: Server,
    retire: impl FnOnce() -> Result<(), E>,
) -> Result<BTreeMap<String, usize>, E> {
    let file = Sqlite::open(path)?;
    let server = Arc::new(server);
    // The flush makes the file whole by itself when it is retired.
    file.flush()?;
    Postgres::open(server.clone())?;
    let mut target = Session::open(server.clone())?;
    target.lift_time_limits()?;
    let now = target.begin()?;
    if !target.query("SELECT seq FROM audit LIMIT 1", &[])?.is_empty() {
        let why = format!("{server} has a history of its own, and two cannot be joined; use an empty database");
        return Err(StoreError::CannotOpen(why).into());
    }
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let tables = file.connect(false)?.query(tables, &[])?;
    let mut counts = BTreeMap::new();
    for table in tables {
        counts.insert(table.text(0)?.to_owned(), copy_table(&file, &mut target, table.text(0)?)?);
    }
    let mut tx = Tx::new(&mut target, now, std::time::Instant::now(), Default::default());
    tx.audit(Record::new(Actor::Operator, Event::StoreMigrated { rows: counts.clone() }))?;
    tx.commit(Default::default())?;
    retire().map(|()| counts)
}

fn copy_table(file: &Sqlite, target: &mut Session, table: &str) -> Result<usize> {
    let columns = file.connect(false)?.query("SELECT name, type FROM pragma_table_info(?1)", params![table])?;
    let names = columns.iter().map(|column| column.text(0)).collect::<Result<Vec<_>>>()?.join(", ");
    // A gate that has started here may have left a cursor or a mark.
    target.execute(&format!("DELETE FROM {table}"), &[])?;
    let source = file.raw(false).map_err(unavailable)?;
    let mut select = source.prepare(&format!("SELECT {names} FROM {table}")).map_err(unavailable)?;
    let mut rows = select.query_map([], |row| read_row(row, columns.len())).map_err(unavailable)?;
    let mut copied = 0;
    loop {
        let batch = rows.by_ref().take(ROWS_PER_INSERT).collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        if batch.is_empty() {
            return Ok(copied);
        }
        let values: Vec<_> = batch.iter().flat_map(|row| row.0.iter().zip(&columns).map(param)).collect();
        let slots: Vec<_> = (1..=values.len()).map(|at| format!("?{at}")).collect();
        let tuples = slots.chunks(columns.len()).map(|row| row.join(", ")).collect::<Vec<_>>().join("), (");
        if target.query(&format!("INSERT INTO {table} ({names}) VALUES ({tuples}) RETURNING {names}"), &values)?
            != batch
        {
            return Err(corrupt(format_args!("a row of {table} did not read back as it was written")));
        }
        copied += batch.len();
    }
}

fn param<'a>((cell, column): (&'a Cell, &Row)) -> Param<'a> {
    match cell {
        Cell::Int(number) => Param::Int(Some(*number)),
        Cell::Text(text) => Param::Text(Some(text)),
        Cell::Null if column.optional_text(1) == Some("INTEGER") => Param::Int(None),
        Cell::Null => Param::Text(None),
    }
}
