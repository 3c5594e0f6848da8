//! One connection, and running a statement on it.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql};

use crate::database::Session;
use crate::sql::{Row, Value};
use crate::{Result, unavailable};

pub(super) const BUSY_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn connect(path: &Path, writable: bool) -> Result<Connection> {
    let access = if writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let open = || {
        let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(64);
        // Otherwise a statement with a bound LIMIT, or near a partial index, is compiled again at each use.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        if writable {
            // Without `secure_delete`, what retention removes would linger in free pages.
            connection.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
                 PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = ON",
            )?;
        }
        Ok(connection)
    };
    open().map_err(|error: rusqlite::Error| unavailable(error))
}

pub(super) fn query(connection: &Connection, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
    let run = || {
        let mut statement = connection.prepare_cached(sql)?;
        // SQLite takes `$2` for a name, and numbers names in the order in which they first appear.
        for place in 1..=statement.parameter_count() {
            let number = statement.parameter_name(place).and_then(|name| name[1..].parse::<usize>().ok());
            let value = number.and_then(|number| values.get(number - 1));
            statement
                .raw_bind_parameter(place, value.ok_or(rusqlite::Error::InvalidParameterCount(values.len(), place))?)?;
        }
        let columns = statement.column_count();
        statement.raw_query().mapped(|row| read_row(row, columns)).collect::<rusqlite::Result<_>>()
    };
    run().map_err(unavailable)
}

pub(crate) fn read_row(row: &rusqlite::Row, columns: usize) -> rusqlite::Result<Row> {
    let value = |value: ValueRef| match value {
        ValueRef::Integer(number) => Value::Int(number),
        // The strict reading is much the faster.
        ValueRef::Text(text) => {
            Value::Text(str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), String::from))
        }
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        _ => Value::Null,
    };
    (0..columns).map(|at| row.get_ref(at).map(value)).collect::<Result<_, _>>().map(Row)
}

impl ToSql for Value {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(slot),
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Bytes(bytes) => bytes.to_sql(slot),
        }
    }
}

impl Session for Connection {
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        query(self, sql, values)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.execute_batch(sql).map_err(unavailable)
    }
}
