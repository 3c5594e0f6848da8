//! One connection.
//!
//! A savepoint copies every page that its change touches, and changes almost never fail. So the writes
//! of a transaction are kept instead, and a change is undone by rolling back and repeating those before it.

use actiond_core::units::Timestamp;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ToSql, params_from_iter};

use crate::sql::{Cell, Connection, Param, Row};
use crate::{Result, StoreError, unavailable};

const BEGIN: &str = "BEGIN IMMEDIATE";

pub(crate) struct Session {
    connection: rusqlite::Connection,
    writes: Vec<Write>,
    /// How many of them came before the present change.
    kept: usize,
}

struct Write {
    statement: String,
    values: Vec<Cell>,
    /// How many rows it changed. `None` if it failed.
    changed: Option<usize>,
}

impl Session {
    pub fn new(connection: rusqlite::Connection) -> Self {
        Self { connection, writes: Vec::new(), kept: 0 }
    }

    fn run(&mut self, text: &str, params: &[Param]) -> Result<Vec<Row>> {
        let mut statement = self.connection.prepare_cached(text).map_err(unavailable)?;
        let columns = statement.column_count();
        let writes = !statement.readonly() && text != BEGIN;
        if writes {
            self.check_is_open()?;
        }
        let rows = statement.query_map(params_from_iter(params), |row| read_row(row, columns));
        let rows: Result<Vec<_>> = rows.and_then(Iterator::collect).map_err(unavailable);
        if writes {
            let changed = rows.is_ok().then(|| self.connection.changes() as usize);
            self.writes.push(Write { statement: text.into(), values: params.iter().map(cell).collect(), changed });
        }
        rows
    }

    /// SQLite gives up a whole transaction by itself, as it does on a full disk.
    fn check_is_open(&self) -> Result<()> {
        if self.connection.is_autocommit() { Err(unavailable("the transaction was rolled back")) } else { Ok(()) }
    }
}

impl Connection for Session {
    fn begin(&mut self) -> Result<Timestamp> {
        self.run(BEGIN, &[]).map(|_| Timestamp::now())
    }

    fn start_change(&mut self) -> Result<()> {
        self.kept = self.writes.len();
        Ok(())
    }

    fn keep_change(&mut self) -> Result<()> {
        self.check_is_open()
    }

    fn undo_change(&mut self) -> Result<()> {
        if self.writes.len() == self.kept {
            return self.check_is_open();
        }
        let earlier = std::mem::take(&mut self.writes).into_iter().take(self.kept);
        self.run("ROLLBACK", &[])?;
        self.run(BEGIN, &[])?;
        for Write { statement, values, changed } in earlier {
            let again = self.execute(&statement, &values.iter().map(param).collect::<Vec<_>>());
            if again.ok() != changed {
                return Err(unavailable("changes that shared a commit with a failed one could not be repeated"));
            }
        }
        self.check_is_open()
    }

    fn commit(&mut self, _wakes_others: bool) -> Result<()> {
        self.writes.clear();
        self.run("COMMIT", &[]).map(drop).map_err(StoreError::in_doubt)
    }

    fn execute(&mut self, statement: &str, params: &[Param]) -> Result<usize> {
        self.run(statement, params).map(|_| self.connection.changes() as usize)
    }

    fn query(&mut self, statement: &str, params: &[Param]) -> Result<Vec<Row>> {
        self.run(statement, params)
    }
}

fn cell(param: &Param) -> Cell {
    match *param {
        Param::Int(number) => number.map_or(Cell::Null, Cell::Int),
        Param::Text(text) => text.map_or(Cell::Null, |text| Cell::Text(text.into())),
    }
}

fn param(cell: &Cell) -> Param<'_> {
    match cell {
        Cell::Int(number) => Param::from(*number),
        Cell::Text(text) => text.into(),
        Cell::Null => Param::Text(None),
    }
}

pub(crate) fn read_row(row: &rusqlite::Row, columns: usize) -> rusqlite::Result<Row> {
    let cell = |value: ValueRef| match value {
        ValueRef::Integer(number) => Cell::Int(number),
        // The strict reading is much the faster.
        ValueRef::Text(text) => {
            Cell::Text(str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), String::from))
        }
        _ => Cell::Null,
    };
    (0..columns).map(|at| row.get_ref(at).map(cell)).collect::<Result<_, _>>().map(Row)
}

impl ToSql for Param<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
        }
    }
}
