//! SQLite: one file, one gate.

mod session;

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::OpenFlags;
use rusqlite::config::DbConfig;

pub(crate) use self::session::{Session, read_row};
use crate::sql::{Connection, Database};
use crate::{Result, StoreError, unavailable};

/// Append only: a released migration never changes. PostgreSQL runs them too.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../../../../schema/sqlite/0001_initial.sql"),
    include_str!("../../../../schema/sqlite/0002_policy_memory.sql"),
    include_str!("../../../../schema/sqlite/0003_inbox.sql"),
    include_str!("../../../../schema/sqlite/0004_outbox.sql"),
    include_str!("../../../../schema/sqlite/0005_marks.sql"),
    include_str!("../../../../schema/sqlite/0006_configurations.sql"),
];

/// "actd", in the file's header.
const APPLICATION_ID: i32 = 0x6163_7464;

const TOO_NEW: &str = "a newer actiond wrote it; upgrade actiond";

pub(crate) struct Sqlite {
    path: PathBuf,
    _lock: File,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let cannot = |why: String| StoreError::CannotOpen(format!("cannot open the store {}: {why}", path.display()));
        let create = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
        // SQLite gives its side files this one's mode. Closing a second handle on an existing file
        // would drop the locks that SQLite holds on it.
        if !path.exists() {
            create(path).map_err(|error| cannot(error.to_string()))?;
        }
        let lock = path.canonicalize().and_then(|path| create(&path.with_added_extension("lock")));
        let lock = lock.map_err(|error| cannot(error.to_string()))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => cannot("another gate is using it, and SQLite serves only one".into()),
            TryLockError::Error(error) => cannot(error.to_string()),
        })?;
        let database = Self { path: path.into(), _lock: lock };
        let mut connection = database.raw(true).map_err(|error| cannot(error.to_string()))?;
        migrate(&mut connection).map_err(|error| cannot(error.to_string()))?;
        Ok(database)
    }

    pub fn raw(&self, writable: bool) -> rusqlite::Result<rusqlite::Connection> {
        let access = if writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
        let connection = rusqlite::Connection::open_with_flags(&self.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::from_secs(2))?;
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
    }
}

/// Opens a store or a backup without its lock, and without migrating it. SQLite gives any side file
/// that it makes the store's owner, so root leaves none that the service cannot write.
pub(crate) fn open_to_read(path: &Path) -> Result<rusqlite::Connection> {
    let open = || -> Result<_, Box<dyn std::error::Error>> {
        // The path is made absolute, or else a name that starts `file:` would be read as a URI.
        let connection = rusqlite::Connection::open_with_flags(path.canonicalize()?, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        let number = |query: &str| connection.query_row(query, [], |row| row.get::<_, i32>(0));
        if number("PRAGMA application_id")? != APPLICATION_ID {
            return Err("it is not a store of actiond's".into());
        }
        if number("PRAGMA user_version")? as usize > MIGRATIONS.len() {
            return Err(TOO_NEW.into());
        }
        Ok(connection)
    };
    open().map_err(|why| StoreError::CannotOpen(format!("cannot read {}: {why}", path.display())))
}

fn migrate(connection: &mut rusqlite::Connection) -> Result<(), Box<dyn std::error::Error>> {
    let number = |query: &str| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    if number("PRAGMA application_id")? != APPLICATION_ID && number("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err("it is a database of something else".into());
    }
    let Some(pending) = MIGRATIONS.get(number("PRAGMA user_version")? as usize..) else {
        return Err(TOO_NEW.into());
    };
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if !pending.is_empty() {
        let transaction = connection.transaction()?;
        for migration in pending.iter() {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?;
        transaction.commit()?;
    }
    Ok(())
}

impl Database for Sqlite {
    fn flush(&self) -> Result<()> {
        flush_sqlite(&self.path)
    }

    fn connect(&self, writable: bool) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::new(self.raw(writable).map_err(unavailable)?)))
    }
}

/// Folds the write-ahead log into the file itself, and empties it. It fails rather than wait for
/// another connection, since writers would wait behind it.
pub fn flush_sqlite(path: &Path) -> Result<()> {
    let flush = || {
        let connection = rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(std::time::Duration::ZERO)?;
        // The first does the copying without keeping writers out.
        connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))
    };
    let is_busy = flush().map_err(unavailable)?;
    if is_busy { Err(unavailable("its log is in use")) } else { Ok(()) }
}
