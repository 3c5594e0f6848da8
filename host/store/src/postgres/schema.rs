//! Makes and migrates the tables, or opens them as they are.

use std::time::{Duration, Instant};

use super::Server;
use super::sealing::{NEWEST, seal_through};
use super::session::Blocking;
use crate::database::Session;
use crate::sql::{number, values};
use crate::upgrade::{self, NEW_TABLES, VERSION};
use crate::{Result, StoreError, corrupt};

/// A test holds their tables to SQLite's. Text is `COLLATE "C"`, so that ids are paged in byte order.
const MIGRATIONS: [&str; VERSION] = [
    include_str!("../../../../schema/postgres/0001_initial.sql"),
    include_str!("../../../../schema/postgres/0002_policy_memory.sql"),
    include_str!("../../../../schema/postgres/0003_inbox.sql"),
    include_str!("../../../../schema/postgres/0004_outbox.sql"),
    include_str!("../../../../schema/postgres/0005_marks.sql"),
    include_str!("../../../../schema/postgres/0006_configurations.sql"),
    include_str!("../../../../schema/postgres/0007_new_tables.sql"),
    include_str!("../../../../schema/postgres/0008_old_tables.sql"),
    include_str!("../../../../schema/postgres/0009_lookups.sql"),
    include_str!("../../../../schema/postgres/0010_cool_down.sql"),
    include_str!("../../../../schema/postgres/0011_standing_approvals.sql"),
    include_str!("../../../../schema/postgres/0012_plans.sql"),
    include_str!("../../../../schema/postgres/0013_connections.sql"),
];

/// Gates of 0.1 take this lock for every write, so it keeps them out too. The first key is "actd".
const LOCK: &str = "BEGIN READ WRITE; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1633907812, hashtext(current_schema()))";
/// How long a user who may only read waits for a gate to seal the newest entries.
const WAIT_FOR_A_GATE: Duration = Duration::from_secs(5);
const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const UNSEALED_PRUNING: &str = r#"SELECT id FROM unsealed_audit WHERE entry LIKE '%"event":"pruned"%' LIMIT 1"#;
const MOST_SNAPSHOTS: usize = 100;

fn refuse<T>(why: &str) -> Result<T> {
    Err(StoreError::CannotOpen(why.into()))
}

/// How many migrations the database has had.
fn version(session: &mut Blocking) -> Result<usize> {
    let facts = session.ask(
        "SELECT current_setting('server_encoding'), current_schema(), count(*),
            count(*) FILTER (WHERE tablename = 'actiond_version') FROM pg_tables WHERE schemaname = current_schema()",
    )?;
    let version = match facts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["UTF8", "", ..] => return refuse("its user has no schema to use; make that user the database's owner"),
        ["UTF8", _, "0", _] => return Ok(0),
        ["UTF8", _, _, "0"] => return refuse("it holds the tables of something else; give actiond its own database"),
        ["UTF8", ..] => session.ask("SELECT version FROM actiond_version")?,
        _ => return refuse("its encoding is not UTF8; make it with `createdb --encoding UTF8 --template template0`"),
    };
    match version.concat().parse().map_err(corrupt)? {
        version @ ..=VERSION => Ok(version),
        _ => refuse("a newer actiond wrote it; upgrade actiond"),
    }
}

/// Under a lock, so that gates may start together.
pub(super) fn migrate(session: &mut Blocking) -> Result<()> {
    if version(session)? == VERSION {
        return Ok(());
    }
    session.script(LOCK)?;
    let applied = version(session)?;
    if applied == 0 {
        session.script(
            "CREATE TABLE actiond_version (version BIGINT PRIMARY KEY); INSERT INTO actiond_version VALUES (0)",
        )?;
    }
    if applied < VERSION {
        session.script("LOCK TABLE actiond_version")?;
        upgrade::run(session, &MIGRATIONS, applied)?;
    }
    session.script(&format!("UPDATE actiond_version SET version = {VERSION}; COMMIT"))
}

/// A connection that reads the store as it stands now, and how many migrations that has had.
pub(crate) fn snapshot(server: Server) -> Result<(Blocking, usize)> {
    let open = || {
        let mut session = Blocking::open(&server)?;
        match version(&mut session)? {
            0 => return refuse("it is empty, so no gate has used it"),
            NEW_TABLES.. => begin_once_sealed(&mut session)?,
            _ => session.script(BEGIN_SNAPSHOT)?,
        }
        version(&mut session).map(|version| (session, version))
    };
    open().map_err(|error| server.cannot_open(error))
}

/// Content that retention has just removed would look like tampering until its `pruned` entry is in the chain.
fn begin_once_sealed(session: &mut Blocking) -> Result<()> {
    for _ in 0..MOST_SNAPSHOTS {
        seal_or_wait(session)?;
        session.script(BEGIN_SNAPSHOT)?;
        if session.query(UNSEALED_PRUNING, &[])?.is_empty() {
            return Ok(());
        }
        session.script("ROLLBACK")?;
    }
    refuse("retention is busy removing old content; try again shortly")
}

fn seal_or_wait(session: &mut Blocking) -> Result<()> {
    let Some(newest) = number(&session.query(NEWEST, &[])?) else { return Ok(()) };
    let Err(error) = session.wait(async |connection| seal_through(connection, newest).await) else { return Ok(()) };
    session.script("ROLLBACK")?;
    let started = Instant::now();
    while !session.query("SELECT id FROM unsealed_audit WHERE id <= $1 LIMIT 1", &values![newest])?.is_empty() {
        if started.elapsed() > WAIT_FOR_A_GATE {
            return refuse(&format!("its newest audit entries have yet to join the chain, so start a gate ({error})"));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
