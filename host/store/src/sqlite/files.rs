//! Notices when the store's files are deleted, replaced or cut short under a running gate.
//!
//! SQLite goes on writing to a file that it has open, and all of that would be gone after a restart.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::connection::BUSY_PATIENCE;
use crate::{Result, StoreError, unavailable};

pub(super) struct Files {
    main: Watched,
    log: Watched,
    /// It is mapped into memory, so a read of it after it has been cut short would end the process.
    log_index: Watched,
    lock: Watched,
    /// What was found. It stands until a restart.
    loss: OnceLock<String>,
    _lock: File,
}

struct Watched {
    path: PathBuf,
    identity: (u64, u64),
    size: AtomicU64,
}

impl Watched {
    fn new(path: PathBuf) -> std::io::Result<Self> {
        let (identity, size) = identity_and_size(&path)?;
        Ok(Self { path, identity, size: size.into() })
    }

    /// `needed` gives the size that SQLite expects. It is asked only of a file that has shrunk, as one
    /// rightly does when another program makes a checkpoint or a vacuum.
    fn check(&self, needed: impl FnOnce() -> Option<u64>) -> Result<(), String> {
        let known = self.size.load(Ordering::Relaxed);
        let found = identity_and_size(&self.path).ok().filter(|(identity, _)| *identity == self.identity);
        let (_, size) = found.ok_or_else(|| format!("{} was deleted or replaced", self.path.display()))?;
        if size < known && needed().is_none_or(|needed| size < needed) {
            return Err(format!("{} was cut short", self.path.display()));
        }
        self.size.store(size, Ordering::Relaxed);
        Ok(())
    }
}

/// Once a file's times have been read, Linux stores a fresh time with its next write, and each flush takes a third longer.
#[cfg(target_os = "linux")]
fn identity_and_size(path: &Path) -> std::io::Result<((u64, u64), u64)> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
    let facts = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE)?;
    Ok(((makedev(facts.stx_dev_major, facts.stx_dev_minor), facts.stx_ino), facts.stx_size))
}

#[cfg(not(target_os = "linux"))]
fn identity_and_size(path: &Path) -> std::io::Result<((u64, u64), u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|facts| ((facts.dev(), facts.ino()), facts.len()))
}

impl Files {
    pub fn watch(path: &Path, lock: File) -> Result<Self> {
        let watch = || {
            let path = path.canonicalize()?;
            let beside = |suffix: &str| Watched::new([path.as_os_str(), suffix.as_ref()].join("".as_ref()).into());
            Ok(Self {
                main: beside("")?,
                log: beside("-wal")?,
                log_index: beside("-shm")?,
                lock: beside(".lock")?,
                loss: OnceLock::new(),
                _lock: lock,
            })
        };
        watch().map_err(|error: std::io::Error| {
            StoreError::CannotOpen(format!("cannot open the store {}: {error}", path.display()))
        })
    }

    pub fn path(&self) -> &Path {
        &self.main.path
    }

    pub fn check_before_reading(&self) -> Result<()> {
        self.unless_lost(|| self.log_index.check(|| None))
    }

    /// For the writer, before and after each commit.
    pub fn check(&self, connection: &Connection) -> Result<()> {
        let number = |pragma: &str, column| connection.query_row(pragma, [], |row| row.get::<_, i64>(column)).ok();
        let bytes = |pages: Option<i64>| u64::try_from(pages? * number("PRAGMA page_size", 0)?).ok();
        self.unless_lost(|| {
            self.log_index.check(|| None)?;
            self.lock.check(|| None)?;
            self.log.check(|| bytes(number("PRAGMA wal_checkpoint(NOOP)", 1)))?;
            self.main.check(|| bytes(number("PRAGMA page_count", 0)).filter(|needed| *needed > 0))
        })
    }

    fn unless_lost(&self, check: impl FnOnce() -> Result<(), String>) -> Result<()> {
        let loss = match self.loss.get() {
            Some(loss) => loss,
            None => match check() {
                Ok(()) => return Ok(()),
                Err(loss) => self.loss.get_or_init(|| loss),
            },
        };
        Err(unavailable(format_args!("{loss} under the running gate; stop the gate, and restore a backup")))
    }
}

/// Folds the write-ahead log into the file itself, and empties it. It gives up on a long read, since
/// writes wait meanwhile.
pub(super) fn flush(connection: &Connection) -> Result<()> {
    let flush = || {
        connection.busy_timeout(Duration::from_millis(20))?;
        let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        connection.busy_timeout(BUSY_PATIENCE).and(is_busy)
    };
    if flush().map_err(unavailable)? { Err(unavailable("its log is in use")) } else { Ok(()) }
}

/// As [`crate::Store::flush`], for a file that no gate has open.
pub fn flush_sqlite(path: &Path) -> Result<()> {
    flush(&Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(unavailable)?)
}
