//! Reading and copying a store from outside the gate, which may be running.

use std::path::Path;

use crate::audit::Link;
use crate::sql::Connection;
pub use crate::sqlite::flush_sqlite;
use crate::{Reader, Result, StoreError, postgres, sqlite};

const PAGE: usize = 256;

/// The store as it stood at one moment. It holds up no writer, and changes nothing.
pub struct Inspection(Box<dyn Connection>);

impl Inspection {
    pub fn of_sqlite(path: &Path) -> Result<Self> {
        let mut connection: Box<dyn Connection> = Box::new(sqlite::Session::new(sqlite::open_to_read(path)?));
        connection.execute("BEGIN", &[])?;
        Ok(Self(connection))
    }

    pub fn of_postgres(server: postgres::Server) -> Result<Self> {
        postgres::snapshot(server).map(Self)
    }

    pub fn reader(&mut self) -> Reader<'_> {
        Reader { sql: &mut *self.0 }
    }

    /// Visits each link after entry `after`, in order.
    pub fn walk<E: From<StoreError>>(
        &mut self,
        mut after: i64,
        mut visit: impl FnMut(Link) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = self.reader().audit_after(after, PAGE)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.seq;
            page.into_iter().try_for_each(&mut visit)?;
        }
    }
}

/// Writes a whole and consistent copy into the empty file `to`, and checks that it can be read.
/// The copy has no free pages, so nothing that retention has removed is in it.
pub fn copy_sqlite(from: &Path, to: &Path) -> Result<()> {
    let cannot = |why: &dyn std::fmt::Display| StoreError::CannotOpen(format!("cannot copy {}: {why}", from.display()));
    let name = to.to_str().ok_or_else(|| cannot(&"the copy's path is not UTF-8"))?;
    sqlite::open_to_read(from)?.execute("VACUUM INTO ?1", [name]).map_err(|error| cannot(&error))?;
    let verdict = sqlite::open_to_read(to)?.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
    match verdict.map_err(|error| cannot(&error))? {
        verdict if verdict == "ok" => Ok(()),
        damage => Err(cannot(&format_args!("it is damaged: {damage}"))),
    }
}
