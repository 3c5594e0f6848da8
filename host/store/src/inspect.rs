//! Reading and copying a store from outside the gate, which may be running.

use std::path::Path;

use actiond_core::audit::Head;

use crate::audit::Link;
use crate::chain_head;
use crate::database::Session;
use crate::sql::{Row, values};
pub use crate::sqlite::flush_sqlite;
use crate::{Result, StoreError, large_values, postgres, sqlite, upgrade};

const PAGE: usize = 64;

/// The store as it stood at one moment. It holds up no writer, and is not migrated.
pub struct Inspection {
    session: Box<dyn Session>,
    version: usize,
}

impl Inspection {
    pub fn of_sqlite(path: &Path) -> Result<Self> {
        let mut session = Box::new(sqlite::open_to_read(path)?);
        session.script("BEGIN")?;
        Ok(Self { version: sqlite::version(&session).map_err(crate::unavailable)?, session })
    }

    /// The chain is first given the entries that have yet to join it.
    pub fn of_postgres(server: postgres::Server) -> Result<Self> {
        let (session, version) = postgres::snapshot(server)?;
        Ok(Self { session: Box::new(session), version })
    }

    pub fn audit_head(&mut self) -> Result<Option<Head>> {
        chain_head::head(&self.session.query(chain_head::HEAD, &[])?)
    }

    /// The first link after entry `after`.
    pub fn link_after(&mut self, after: i64) -> Result<Option<Link>> {
        self.page(after, 1)?.first().map(|row| self.link(row)).transpose()
    }

    /// Visits each link after entry `after`, in order.
    pub fn walk<E: From<StoreError>>(
        &mut self,
        mut after: i64,
        mut visit: impl FnMut(Link) -> Result<(), E>,
    ) -> Result<(), E> {
        while let page @ [.., last] = &self.page(after, PAGE)?[..] {
            after = last.int(0)?;
            page.iter().try_for_each(|row| visit(self.link(row)?))?;
        }
        Ok(())
    }

    fn page(&mut self, after: i64, limit: usize) -> Result<Vec<Row>> {
        let more = if self.version >= upgrade::NEW_TABLES { ", proposal_id, large" } else { "" };
        let query = format!("SELECT seq, hash, entry, content{more} FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2");
        self.session.query(&query, &values![after, limit])
    }

    fn link(&mut self, row: &Row) -> Result<Link> {
        let mut link = Link::read(row)?;
        if let Some(large) = row.optional_text(5) {
            let query = large_values::values_of(row.optional_text(4).unwrap_or_default());
            link.complete(large_values::from_column(Some(large)), &self.session.query(&query.sql, &query.values)?);
        }
        Ok(link)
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
