//! Wakes whoever waits on the store, and keeps its clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::SystemTime;

use actiond_core::proposal::Proposal;
use actiond_core::units::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct Wakeups {
    endings: Mutex<HashMap<String, watch::Sender<Option<Arc<Proposal>>>>>,
    /// The cursor at which there was last new work.
    work: watch::Sender<u64>,
    newest_cursor: AtomicU64,
    /// How many microseconds the database's clock is ahead of this machine's.
    lead: AtomicI64,
}

/// Fires when one proposal ends. Take it before reading the proposal, so that no ending is missed.
pub struct Ending {
    wakeups: Arc<Wakeups>,
    id: String,
    signal: watch::Receiver<Option<Arc<Proposal>>>,
}

pub(crate) fn local_microseconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

impl Wakeups {
    pub(crate) fn set_lead(&self, microseconds: i64) {
        self.lead.store(microseconds, Ordering::Relaxed);
    }

    fn microseconds(&self) -> i64 {
        local_microseconds() + self.lead.load(Ordering::Relaxed)
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.microseconds() / 1000)
    }

    /// A claim made after reading this sees all the work up to it. It is the database's time, so that it
    /// means the same to every gate, and it never repeats.
    pub fn cursor(&self) -> u64 {
        let now = self.microseconds() as u64;
        let next = |newest: u64| now.max(newest + 1);
        next(self.newest_cursor.update(Ordering::SeqCst, Ordering::SeqCst, next))
    }

    /// Returns once there may be work that is newer than `cursor`, which may be another gate's.
    pub async fn work_after(&self, cursor: u64) {
        let mut work = self.work.subscribe();
        if *work.borrow_and_update() <= cursor {
            _ = work.changed().await;
        }
    }

    pub(crate) fn offer_work(&self) {
        self.work.send_modify(|cursor| *cursor = self.cursor());
    }

    pub fn ending_of(self: &Arc<Self>, id: &str) -> Ending {
        let signal = self.endings.lock().entry(id.into()).or_default().subscribe();
        Ending { wakeups: self.clone(), id: id.into(), signal }
    }

    /// Returns whether anyone here was waiting for it.
    pub(crate) fn ended(&self, id: &str, proposal: Option<Arc<Proposal>>) -> bool {
        self.endings.lock().get(id).map(|signal| signal.send_replace(proposal)).is_some()
    }

    pub(crate) fn awaited(&self) -> Vec<String> {
        self.endings.lock().keys().cloned().collect()
    }
}

impl Ending {
    /// Gives the proposal as it ended, unless that has to be read from the store.
    pub async fn wait(&mut self) -> Option<Arc<Proposal>> {
        // The sender stays in the map for as long as this receiver lives.
        self.signal.changed().await.ok()?;
        self.signal.borrow().clone()
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let mut endings = self.wakeups.endings.lock();
        // The receiver is swapped out under the lock, or else two last waiters could each count the other.
        self.signal = watch::Sender::default().subscribe();
        if endings.get(&self.id).is_some_and(|signal| signal.receiver_count() == 0) {
            endings.remove(&self.id);
        }
    }
}
