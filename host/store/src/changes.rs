//! Wakes whoever waits on the store.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actiond_core::audit::Entry;
use actiond_core::proposal::{Proposal, State};
use parking_lot::Mutex;
use tokio::sync::watch;

/// Hears of each commit, on the writer's thread, so it must be quick.
pub trait Observer: Send + Sync {
    fn committed(&self, entries: &[Entry], took: Duration);
    fn failed(&self);
}

/// A proposal as a commit left it.
pub(crate) struct Saved {
    pub state: State,
    /// The proposal, if it has ended and the commit was this gate's.
    pub ended: Option<Arc<Proposal>>,
}

#[derive(Default)]
pub struct Changes {
    endings: Mutex<HashMap<String, watch::Sender<Option<Arc<Proposal>>>>>,
    /// The cursor at which there was last new work. On a shared store a cursor is a place in the
    /// audit chain, which means the same to every gate. Otherwise it is a count.
    work: watch::Sender<u64>,
    pub(crate) observer: OnceLock<Arc<dyn Observer>>,
    /// How far the chain of a shared store has been heard of.
    heard: AtomicU64,
    pub(crate) shared: bool,
}

/// Fires when one proposal ends. Take it before reading the proposal, so that no ending is missed.
pub struct Ending {
    changes: Arc<Changes>,
    id: String,
    signal: watch::Receiver<Option<Arc<Proposal>>>,
}

impl Changes {
    pub(crate) fn shared() -> Self {
        Self { shared: true, ..Self::default() }
    }

    pub(crate) fn start_from(&self, seq: i64) {
        self.heard.store(seq as u64, Ordering::Relaxed);
        self.work.send_replace(seq as u64);
    }

    pub fn ending_of(self: &Arc<Self>, id: &str) -> Ending {
        let signal = self.endings.lock().entry(id.into()).or_default().subscribe();
        Ending { changes: self.clone(), id: id.into(), signal }
    }

    /// A claim made after reading this sees all the work up to it.
    pub fn cursor(&self) -> u64 {
        self.heard.load(Ordering::Relaxed).max(*self.work.borrow())
    }

    /// Returns once there may be work that is newer than `cursor`, which may be another gate's.
    pub async fn work_after(&self, cursor: u64) {
        let mut work = self.work.subscribe();
        if *work.borrow_and_update() <= cursor {
            _ = work.changed().await;
        }
    }

    /// A store has one observer: the first.
    pub fn observe(&self, observer: Arc<dyn Observer>) {
        _ = self.observer.set(observer);
    }

    pub fn offer_work(&self) {
        self.work.send_modify(|count| *count += u64::from(!self.shared));
    }

    /// Wakes executors just before a commit that leaves work is flushed, so that their claims travel meanwhile.
    /// A shared store's cursor must not pass its audit chain, so there [`Self::announce`] wakes them afterwards.
    pub(crate) fn announce_work_early(&self) {
        if !self.shared {
            self.offer_work();
        }
    }

    /// `seq` is where the audit chain stood once these proposals were saved.
    pub(crate) fn announce(&self, saved: impl IntoIterator<Item = (String, Saved)>, seq: i64) {
        let endings = self.endings.lock();
        let seq = seq as u64;
        let mut has_work = false;
        for (id, Saved { state, ended }) in saved {
            has_work |= state == State::Approved;
            if let Some(signal) = endings.get(&id).filter(|_| state.has_ended()) {
                signal.send_replace(ended);
            }
        }
        if self.shared {
            self.heard.fetch_max(seq, Ordering::Relaxed);
            // A gate hears of its own commits twice.
            self.work.send_if_modified(|last| has_work && std::mem::replace(last, seq.max(*last)) < seq);
        }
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
        let mut endings = self.changes.endings.lock();
        // The receiver is swapped out under the lock, or else two last waiters could each count the other.
        self.signal = watch::Sender::default().subscribe();
        if endings.get(&self.id).is_some_and(|signal| signal.receiver_count() == 0) {
            endings.remove(&self.id);
        }
    }
}
