//! Tells other gates of new work and of endings, and hears theirs.
//!
//! A notice is sent after its commit, since `NOTIFY` inside one would take a lock that the whole database
//! shares. Each gate also looks for itself, so a notice that is lost costs a moment and nothing else.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Server;
use super::connection::{Connection, Request};
use super::pools::Pools;
use crate::Result;
use crate::sql::values;
use crate::wakeups::Wakeups;

/// It stands among the ids in a notice.
const WORK: &str = "work";
/// A notice holds 8,000 bytes.
const WORDS_PER_NOTICE: usize = 200;
const BETWEEN_NOTICES: Duration = Duration::from_millis(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Installations that share a database each have a schema, and so a channel, of their own.
const CHANNEL: &str = "'actiond_' || md5(current_schema())";
const ENDED: &str = "SELECT id FROM (SELECT id, state FROM proposals UNION ALL SELECT id, state FROM plans) awaited
    WHERE id = ANY ($1::text[]) AND state NOT IN ('pending', 'approved', 'running')";

pub(super) struct Notices {
    server: Arc<Server>,
    pools: Arc<Pools>,
    wakeups: Arc<Wakeups>,
    unsent: Mutex<Vec<String>>,
    has_unsent: Notify,
}

impl Notices {
    pub fn new(server: Arc<Server>, pools: Arc<Pools>, wakeups: Arc<Wakeups>) -> Self {
        Self { server, pools, wakeups, unsent: Mutex::default(), has_unsent: Notify::new() }
    }

    pub fn tell_of_work(&self) {
        self.tell_of_ending(WORK.into());
    }

    pub fn tell_of_ending(&self, proposal_id: String) {
        self.unsent.lock().push(proposal_id);
        self.has_unsent.notify_one();
    }

    /// Runs for as long as it is polled. Commits log an outage, so nothing here does.
    pub async fn exchange(&self) {
        let send = async {
            loop {
                self.has_unsent.notified().await;
                _ = self.send().await;
                tokio::time::sleep(BETWEEN_NOTICES).await;
            }
        };
        let listen = async {
            loop {
                _ = self.listen().await;
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let look = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                _ = self.look_for_endings().await;
            }
        };
        tokio::join!(send, listen, look);
    }

    async fn send(&self) -> Result<()> {
        let mut words = std::mem::take(&mut *self.unsent.lock());
        words.sort_unstable();
        words.dedup();
        for words in words.chunks(WORDS_PER_NOTICE) {
            let notice = values![words.join(" ")];
            self.pools.look_up(&[Request::with(format!("SELECT pg_notify({CHANNEL}, $1)"), &notice)]).await?;
        }
        Ok(())
    }

    async fn listen(&self) -> Result<()> {
        let mut connection = Connection::open(&self.server).await?;
        let channel = connection.script(&format!("SELECT {CHANNEL}")).await?.concat();
        connection.script(&format!("LISTEN {channel}")).await?;
        loop {
            match tokio::time::timeout(LOOK_EVERY * 10, connection.notifications.recv()).await {
                Ok(Some(notice)) => notice.payload().split(' ').for_each(|word| self.hear(word)),
                Ok(None) => return Ok(()),
                // A connection that only listens would never learn that it has been cut.
                Err(_) => _ = connection.script("SELECT").await?,
            }
        }
    }

    fn hear(&self, word: &str) {
        if word == WORK {
            self.wakeups.offer_work();
        } else {
            self.wakeups.ended(word, None);
        }
    }

    async fn look_for_endings(&self) -> Result<()> {
        let awaited: Vec<_> = self.wakeups.awaited().into_iter().map(|id| values![id]).collect();
        if awaited.is_empty() {
            return Ok(());
        }
        for row in self.pools.scan(Request::over(ENDED, awaited.iter().map(Vec::as_slice).collect())).await? {
            self.wakeups.ended(row.text(0)?, None);
        }
        Ok(())
    }
}
