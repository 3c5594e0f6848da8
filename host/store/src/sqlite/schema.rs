//! Opens the file, and makes or migrates its tables.

use std::error::Error;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::connection::connect;
use crate::upgrade::{self, VERSION};
use crate::{Result, StoreError};

const MIGRATIONS: [&str; VERSION] = [
    include_str!("../../../../schema/sqlite/0001_initial.sql"),
    include_str!("../../../../schema/sqlite/0002_policy_memory.sql"),
    include_str!("../../../../schema/sqlite/0003_inbox.sql"),
    include_str!("../../../../schema/sqlite/0004_outbox.sql"),
    include_str!("../../../../schema/sqlite/0005_marks.sql"),
    include_str!("../../../../schema/sqlite/0006_configurations.sql"),
    include_str!("../../../../schema/sqlite/0007_new_tables.sql"),
    include_str!("../../../../schema/sqlite/0008_old_tables.sql"),
    include_str!("../../../../schema/sqlite/0009_lookups.sql"),
    include_str!("../../../../schema/sqlite/0010_cool_down.sql"),
    include_str!("../../../../schema/sqlite/0011_standing_approvals.sql"),
    include_str!("../../../../schema/sqlite/0012_plans.sql"),
    include_str!("../../../../schema/sqlite/0013_connections.sql"),
];

/// "actd", in the file's header.
const APPLICATION_ID: i32 = 0x6163_7464;

const TOO_NEW: &str = "a newer actiond wrote it; upgrade actiond";

fn number(connection: &Connection, query: &str) -> rusqlite::Result<i32> {
    connection.query_row(query, [], |row| row.get(0))
}

/// How many migrations the file has had.
pub(crate) fn version(connection: &Connection) -> rusqlite::Result<usize> {
    number(connection, "PRAGMA user_version").map(|version| version as usize)
}

/// Gives the connection that writes, and the lock that keeps any other gate out.
pub(crate) fn open_locked(path: &Path) -> Result<(Connection, File)> {
    let open = || -> Result<_, Box<dyn Error>> {
        let create = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
        // SQLite gives its side files this one's mode. Closing a second handle on an existing file
        // would drop the locks that SQLite holds on it.
        if !path.exists() {
            create(path)?;
        }
        let lock = create(&path.canonicalize()?.with_added_extension("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("another gate is using it, and SQLite serves only one".into()),
            other => other?,
        }
        let mut connection = connect(path, true)?;
        migrate(&mut connection)?;
        Ok((connection, lock))
    };
    open().map_err(|why| StoreError::CannotOpen(format!("cannot open the store {}: {why}", path.display())))
}

/// Opens a store or a backup without its lock, and without migrating it. SQLite gives any side file
/// that it makes the store's owner, so root leaves none that the service cannot write.
pub(crate) fn open_to_read(path: &Path) -> Result<Connection> {
    let open = || -> Result<_, Box<dyn Error>> {
        // The path is made absolute, or else a name that starts `file:` would be read as a URI.
        let connection = Connection::open_with_flags(path.canonicalize()?, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        if number(&connection, "PRAGMA application_id")? != APPLICATION_ID {
            return Err("it is not a store of actiond's".into());
        }
        if version(&connection)? > VERSION {
            return Err(TOO_NEW.into());
        }
        Ok(connection)
    };
    open().map_err(|why| StoreError::CannotOpen(format!("cannot read {}: {why}", path.display())))
}

fn migrate(connection: &mut Connection) -> Result<(), Box<dyn Error>> {
    let is_ours = number(connection, "PRAGMA application_id")? == APPLICATION_ID;
    if !is_ours && number(connection, "SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err("it is a database of something else".into());
    }
    let applied = version(connection)?;
    if applied > VERSION {
        return Err(TOO_NEW.into());
    }
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if applied < VERSION {
        // On an error the connection is dropped, which rolls back. Building an index of a long history needs the disk.
        connection.execute_batch("PRAGMA temp_store = DEFAULT; BEGIN IMMEDIATE")?;
        upgrade::run(connection, &MIGRATIONS, applied)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", VERSION as i32)?;
        connection.execute_batch("COMMIT; PRAGMA temp_store = MEMORY")?;
    }
    // A read makes the side files, which are watched from now on.
    version(connection)?;
    Ok(())
}
