//! The gate's end of the link to executors, and what each has lately offered.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::digest::Digest;
use actiond_core::work::{Claim, Claimed, GateLink, Handed, Interruption, Lease, LinkError, Offer, Readiness, Report};
use actiond_store::Queue;
use parking_lot::Mutex;

use crate::{Gate, Refusal};

/// The executor inside the gate's own process.
pub(crate) const LOCAL_EXECUTOR: &str = "local";

/// An idle executor claims again this often, which is also how the gate knows that it is alive.
const LONGEST_WATCH: Duration = Duration::from_secs(3);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(10);

type Offers = Arc<BTreeMap<Digest, Offer>>;

#[derive(Default)]
pub(crate) struct LiveExecutors {
    offers: Mutex<HashMap<String, (Instant, Offers)>>,
    /// When each waiting queue was last served.
    turns: Mutex<HashMap<Queue, Instant>>,
}

impl LiveExecutors {
    /// Puts the queue that has waited longest for its turn first.
    pub fn put_in_turn(&self, queues: &mut [Queue]) {
        let mut turns = self.turns.lock();
        *turns = queues.iter().filter_map(|queue| turns.remove_entry(queue)).collect();
        queues.sort_by_key(|queue| turns.get(queue).copied());
    }

    pub fn note_turn(&self, queue: &Queue) {
        self.turns.lock().insert(queue.clone(), Instant::now());
    }

    /// The best that any live executor offers.
    pub fn readiness(&self, digest: Digest) -> Readiness {
        let executors = self.offers.lock();
        let live = executors.values().filter(|(seen, _)| seen.elapsed() < FORGOTTEN_AFTER);
        let best = live.filter_map(|(_, offers)| Some(&offers.get(&digest)?.readiness)).min();
        best.cloned().unwrap_or_else(|| match executors.keys().any(|name| is_local(name)) {
            // It reads the gate's own catalog, so it is only a moment behind.
            true => Readiness::Compiling,
            false => Readiness::Refused(
                "no executor offers this version of the action; give each the same handlers and upstreams, and SIGHUP"
                    .into(),
            ),
        })
    }
}

fn is_local(executor: &str) -> bool {
    executor.split('@').next() == Some(LOCAL_EXECUTOR)
}

pub struct ExecutorLink {
    gate: Arc<Gate>,
    executor: String,
}

impl Gate {
    /// The link for the executor in this process. Where gates share a store each has its own name,
    /// so that none can speak for another's runs.
    pub fn local_link(self: &Arc<Self>) -> ExecutorLink {
        let executor = match self.store.is_shared() {
            true => format!("{LOCAL_EXECUTOR}@{:08x}", uuid::Uuid::now_v7().as_u128() as u32),
            false => LOCAL_EXECUTOR.into(),
        };
        // Known from now, so that its actions are listed as compiling rather than as unserved.
        self.executors.offers.lock().insert(executor.clone(), (Instant::now(), Offers::default()));
        ExecutorLink { gate: self.clone(), executor }
    }

    fn note_offers(&self, executor: &str, claim: &Claim) -> Result<(), Refusal> {
        // It would refuse every grant, and each proposal would fail. This way they wait.
        let key = self.key.id();
        if !claim.keys.contains(&key) {
            let why =
                format!("this executor cannot verify key {key}, which signs grants; update its `grant_public_key`");
            return Err(Refusal::new(crate::Code::Forbidden, why));
        }
        self.executors.offers.lock().insert(executor.into(), (Instant::now(), claim.offers.clone()));
        Ok(())
    }

    async fn watch_for_work(&self, seen: u64) {
        _ = tokio::time::timeout(LONGEST_WATCH, self.store.changes().work_after(seen)).await;
    }

    /// Notes what an executor offers, and hands it work or waits for some.
    pub(crate) async fn offer(self: &Arc<Self>, executor: &str, claim: Claim) -> Result<Claimed, Refusal> {
        self.note_offers(executor, &claim)?;
        if let (0, Some(seen)) = (claim.slots, claim.after) {
            self.watch_for_work(seen).await;
        }
        // Read before the claim, so that work approved during it is not slept through.
        let cursor = self.store.changes().cursor();
        let work = if claim.slots == 0 { Vec::new() } else { self.claim(executor.into(), claim).await? };
        Ok(Claimed { work, cursor })
    }
}

#[async_trait::async_trait]
impl GateLink for ExecutorLink {
    async fn claim(&self, claim: Claim) -> Result<Claimed, LinkError> {
        Ok(self.gate.offer(&self.executor, claim).await?)
    }

    async fn wait(&self, claim: Claim, interruption: Interruption<'_>) -> Result<Option<Handed>, LinkError> {
        self.gate.note_offers(&self.executor, &claim)?;
        let seen = claim.after.unwrap_or_default();
        let give_up = async {
            tokio::select! {
                () = self.gate.watch_for_work(seen) => {}
                () = interruption => {}
            }
        };
        if claim.slots == 0 {
            give_up.await;
            return Ok(None);
        }
        Ok(self.gate.claim_new_work(self.executor.clone(), claim, give_up).await?)
    }

    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError> {
        Ok(self.gate.heartbeat(self.executor.clone(), held).await?)
    }

    async fn report(&self, report: Report) -> Result<(), LinkError> {
        Ok(self.gate.report(self.executor.clone(), report).await?)
    }
}

impl From<Refusal> for LinkError {
    fn from(refusal: Refusal) -> Self {
        if refusal.code == crate::Code::Unavailable {
            Self::Unavailable(refusal.detail)
        } else {
            Self::Refused(refusal.detail)
        }
    }
}
