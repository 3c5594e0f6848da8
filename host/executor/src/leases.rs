//! The runs that this executor holds. Once a lease lapses the gate may give the work to another
//! executor, so a write is sent only while its lease is live.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::work::{GateLink, Lease, Work};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The shortest lease is a second, so none lapses between two looks.
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Leases {
    held: Mutex<HashMap<String, Held>>,
    taken: Notify,
}

struct Held {
    lease: Lease,
    length: Duration,
    lease_end: LeaseEnd,
}

/// When a lease ends.
#[derive(Clone)]
pub(crate) struct LeaseEnd(Arc<Mutex<Instant>>);

impl LeaseEnd {
    pub fn is_live(&self) -> bool {
        Instant::now() < *self.0.lock()
    }
}

pub(crate) struct Release<'a>(&'a Leases, &'a str);

impl Leases {
    pub fn hold(&self, work: &Work, since: Instant) -> LeaseEnd {
        let length = Duration::from_millis(work.lease_ms);
        let lease_end = LeaseEnd(Arc::new(Mutex::new(since + length)));
        let held = Held { lease: work.lease.clone(), length, lease_end: lease_end.clone() };
        self.held.lock().insert(work.lease.grant_id.clone(), held);
        self.taken.notify_one();
        lease_end
    }

    pub fn release_on_drop<'a>(&'a self, grant_id: &'a str) -> Release<'a> {
        Release(self, grant_id)
    }

    /// Renews each lease once a third of it has passed. Most runs end long before that.
    pub async fn renew(&self, gate: &dyn GateLink) {
        loop {
            if self.held.lock().is_empty() {
                self.taken.notified().await;
            }
            tokio::time::sleep(LOOK_EVERY).await;
            let asked_at = Instant::now();
            let ageing = |held: &&Held| *held.lease_end.0.lock() < asked_at + held.length * 2 / 3;
            let due: Vec<_> = self.held.lock().values().filter(ageing).map(|held| held.lease.clone()).collect();
            if due.is_empty() {
                continue;
            }
            let Ok(renewed) = gate.heartbeat(due.clone()).await else { continue };
            let held = self.held.lock();
            for held in due.iter().filter_map(|lease| held.get(&lease.grant_id)) {
                let holds = renewed.contains(&held.lease.grant_id);
                *held.lease_end.0.lock() = if holds { asked_at + held.length } else { asked_at };
            }
        }
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.held.lock().remove(self.1);
    }
}
