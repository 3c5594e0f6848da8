//! The gate's end of the link to executors.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::work::{Claim, Claimed, GateLink, Handed, Interruption, Lease, LinkError, Report};

use crate::live_executors::LOCAL_EXECUTOR;
use crate::{Gate, Refusal};

/// An idle executor claims again this often, which is also how the gate knows that it is alive.
const LONGEST_WATCH: Duration = Duration::from_secs(3);

pub struct ExecutorLink {
    gate: Arc<Gate>,
    executor: String,
}

impl Gate {
    /// The link for the executor in this process. Where gates share a store each has its own name,
    /// so that none can speak for another's runs.
    pub fn local_link(self: &Arc<Self>) -> ExecutorLink {
        let executor = if self.store.is_shared() {
            format!("{LOCAL_EXECUTOR}@{:08x}", uuid::Uuid::now_v7().as_u128() as u32)
        } else {
            LOCAL_EXECUTOR.into()
        };
        // It is known from now, so that its actions are listed as compiling rather than as unserved.
        self.executors.note_offers(&executor, Arc::default());
        ExecutorLink { gate: self.clone(), executor }
    }

    fn note_offers(&self, executor: &str, claim: &Claim) -> Result<(), Refusal> {
        // Such an executor would refuse every grant. Turning it away lets proposals wait instead of failing.
        let key = self.key.id();
        if !claim.keys.contains(&key) {
            let why =
                format!("this executor cannot verify key {key}, which signs grants; update its `grant_public_key`");
            return Err(Refusal::new(crate::Code::Forbidden, why));
        }
        self.executors.note_offers(executor, claim.offers.clone());
        Ok(())
    }

    async fn watch_for_work(&self, seen: u64) {
        _ = tokio::time::timeout(LONGEST_WATCH, self.store.changes().work_after(seen)).await;
    }

    /// Notes what an executor offers, and hands it work or waits for some.
    pub async fn offer(self: &Arc<Self>, executor: &str, claim: Claim) -> Result<Claimed, Refusal> {
        self.note_offers(executor, &claim)?;
        if let (0, Some(seen)) = (claim.slots, claim.after) {
            self.watch_for_work(seen).await;
        }
        // The cursor is read before the claim, so that work approved during it is not slept through.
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
