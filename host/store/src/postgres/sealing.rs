//! Gives committed audit entries their places in the one chain. Gates take turns at it, under a lock
//! that no commit waits for.
//!
//! An entry that is committed after another is seen only with or after it, and has a higher id. So the
//! chain has every entry after all that could have caused it.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::audit::Unsealed;
use tokio::sync::{Mutex, Notify};

use super::connection::{Connection, Request};
use super::pools::Pools;
use crate::packing::pack;
use crate::sql::{number, values};
use crate::{Result, chain_head, unavailable};

/// Under load, entries gather for this long, so that each round seals many.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);
/// A gate that has died may have left entries.
const LONGEST_REST: Duration = Duration::from_secs(1);
const PAGE: usize = 1024;

pub(super) const NEWEST: &str = "SELECT max(id) FROM unsealed_audit";
/// The first key is "acts".
const LOCK: &str = "SELECT pg_advisory_xact_lock(1633907827, hashtext(current_schema()))";
const OLDEST: &str = "SELECT id, entry FROM unsealed_audit ORDER BY id LIMIT $1";
const MOVE: &str = "WITH links AS (
        SELECT seq, hash, sealed.entry, proposal_id, content, large, is_configuration
        FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::bytea[]) sealed (id, seq, hash, entry),
            LATERAL (SELECT * FROM unsealed_audit WHERE id = sealed.id LIMIT 1) unsealed),
    removed AS (DELETE FROM unsealed_audit WHERE id = ANY ($1)),
    noted AS (INSERT INTO configurations SELECT seq FROM links WHERE is_configuration = 1)
    INSERT INTO audit SELECT seq, hash, entry, proposal_id, content, large FROM links";

pub(super) struct Sealer {
    pools: Arc<Pools>,
    /// So that only one of this gate's connections waits for the lock.
    turn: Arc<Mutex<()>>,
    has_new_entries: Notify,
}

impl Sealer {
    pub fn new(pools: Arc<Pools>) -> Self {
        Self { pools, turn: Arc::default(), has_new_entries: Notify::new() }
    }

    pub fn wake(&self) {
        self.has_new_entries.notify_one();
    }

    /// Runs for as long as it is polled.
    pub async fn keep_sealing(&self) {
        let mut was_sealing = true;
        loop {
            _ = tokio::time::timeout(LONGEST_REST, self.has_new_entries.notified()).await;
            match self.seal().await {
                Err(error) if std::mem::take(&mut was_sealing) => {
                    tracing::error!(%error, "audit entries are stored, but cannot yet join the chain");
                }
                outcome => was_sealing = outcome.is_ok(),
            }
            tokio::time::sleep(BETWEEN_ROUNDS).await;
        }
    }

    pub async fn seal(&self) -> Result<()> {
        let Some(newest) = number(&self.pools.look_up(&[Request::plain(NEWEST)]).await?[0]) else { return Ok(()) };
        let turn = self.turn.clone().lock_owned().await;
        let pools = self.pools.clone();
        // It has its own task, so that a caller who stops waiting leaves no transaction open.
        let seal = async move {
            let _turn = turn;
            let mut connection = pools.for_writing().await?;
            let sealed = seal_through(&mut connection, newest).await;
            if sealed.is_err() {
                drop(deadpool::managed::Object::take(connection));
            }
            sealed
        };
        tokio::spawn(seal).await.map_err(unavailable)?
    }
}

/// Seals every committed entry whose id is at most `newest`. After an error the connection must be closed.
pub(super) async fn seal_through(connection: &mut Connection, newest: i64) -> Result<()> {
    let page = values![PAGE];
    let start = [
        Request::plain("BEGIN READ WRITE"),
        Request::plain(LOCK),
        Request::plain(chain_head::HEAD),
        Request::with(OLDEST, &page),
    ];
    loop {
        let answers = connection.run(&start).await?;
        let mut head = chain_head::head(&answers[2])?;
        let mut links = Vec::new();
        let mut last_id = newest;
        for row in &answers[3] {
            let (entry, link) = Unsealed(row.text(1)?.into()).seal(head);
            last_id = row.int(0)?;
            links.push(values![last_id, link.seq, link.hash, pack(&entry)?]);
            head = Some(link);
        }
        let rows: Vec<_> = links.iter().map(Vec::as_slice).collect();
        let end: Vec<_> = (!rows.is_empty())
            .then(|| Request::over(MOVE, rows))
            .into_iter()
            .chain([Request::plain("COMMIT")])
            .collect();
        connection.run(&end).await?;
        if links.len() < PAGE || last_id >= newest {
            return Ok(());
        }
    }
}
