//! What is checked before a gate uses the database: its tables and its clock.

use std::sync::Arc;
use std::time::Duration;

use super::connection::Request;
use super::pools::Pools;
use super::session::Blocking;
use super::{Server, schema};
use crate::sql::number;
use crate::wakeups::{Wakeups, local_microseconds};
use crate::{Result, corrupt, unavailable};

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
