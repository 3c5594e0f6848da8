//! What is checked before a gate uses the database: the way there, its tables, and its clock.

use std::sync::Arc;
use std::time::Duration;

use super::connection::{Connection, Request};
use super::pools::Pools;
use super::session::Blocking;
use super::{Server, schema};
use crate::sql::number;
use crate::wakeups::{Wakeups, local_microseconds};
use crate::{Result, StoreError, corrupt, unavailable};

const CLOCK: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
const READ_CLOCK_EVERY: Duration = Duration::from_secs(2);
/// In microseconds. A slower answer says too little about when the clock was read.
const SLOWEST_READING: i64 = 200_000;

pub(super) async fn prepare(server: &Arc<Server>, pools: &Pools, wakeups: &Wakeups) -> Result<()> {
    let server = server.clone();
    let migrate = move || schema::migrate(&mut Blocking::open(&server)?);
    tokio::task::spawn_blocking(migrate).await.map_err(unavailable)??;
    // The first reading also opens a connection, so it is slow.
    read_clock(pools).await?;
    wakeups.set_lead(read_clock(pools).await?.0);
    Ok(())
}

/// Settings, prepared statements and `LISTEN` belong to a session, which a pooler in transaction mode
/// would share out. Such a pooler gives two clients one server process, or one client two.
pub(super) async fn check_sessions_are_whole(server: &Server) -> Result<()> {
    let clients = [Connection::open_bare(server).await?, Connection::open_bare(server).await?];
    let mut seen = [Vec::new(), Vec::new()];
    for client in [0, 0, 1, 0, 1, 1] {
        let process = "SELECT pg_backend_pid(), pg_postmaster_start_time()";
        seen[client].push(clients[client].script(process).await?);
    }
    seen.iter_mut().for_each(Vec::dedup);
    if seen.iter().all(|processes| processes.len() == 1) && seen[0] != seen[1] {
        return Ok(());
    }
    Err(StoreError::CannotOpen(
        "it is behind a pooler in transaction mode, such as PgBouncer with `pool_mode = transaction`; \
         connect to PostgreSQL itself, or use `pool_mode = session`"
            .into(),
    ))
}

/// Runs for as long as it is polled.
pub(super) async fn keep_time(pools: &Pools, wakeups: &Wakeups) {
    loop {
        tokio::time::sleep(READ_CLOCK_EVERY).await;
        if let Ok((lead, ..=SLOWEST_READING)) = read_clock(pools).await {
            wakeups.set_lead(lead);
        }
    }
}

/// How far the database's clock is ahead, and how long it took to ask, in microseconds.
async fn read_clock(pools: &Pools) -> Result<(i64, i64)> {
    let before = local_microseconds();
    let theirs =
        number(&pools.look_up(&[Request::plain(CLOCK)]).await?[0]).ok_or_else(|| corrupt("it has no clock"))?;
    let after = local_microseconds();
    // The clocks may agree, for all that this reading can tell. Otherwise it gives the least that they differ by.
    Ok((theirs - theirs.clamp(before.min(after), after), after - before))
}
