//! The gate's end of the link to executors.

use std::sync::Arc;

use actiond_core::lifecycle::{Command, Reply};
use actiond_core::room::RunLimits;
use actiond_core::work::{Claim, Claimed, GateLink, Handed, Lease, LinkError, Offers, Report};
use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use crate::change::detached;
use crate::dispatch::LONGEST_WATCH;
use crate::live_executors::LOCAL_EXECUTOR;
use crate::{Code, Gate, Refusal};

/// The link for the executor in this process.
pub struct ExecutorLink {
    gate: Arc<Gate>,
    executor: String,
}

impl Gate {
    /// The link for the executor in this process, and the work that it is handed, which ends once the gate
    /// stops. Where gates share a store each has its own name, so that none can speak for another's runs.
    pub fn local_link(self: &Arc<Self>, tasks: &TaskTracker) -> (ExecutorLink, mpsc::UnboundedReceiver<Handed>) {
        let executor = if self.store.is_shared() {
            format!("{LOCAL_EXECUTOR}@{:08x}", uuid::Uuid::now_v7().as_u128() as u32)
        } else {
            LOCAL_EXECUTOR.into()
        };
        // It is known from now, so that its actions are listed as compiling rather than as unserved.
        self.executors.note_offers(&executor, Arc::default());
        let work = self.local.open(executor.clone());
        let gate = self.clone();
        tasks.spawn(async move {
            gate.stopping.run_until_cancelled(gate.keep_dispatching()).await;
            gate.local.close();
        });
        (ExecutorLink { gate: self.clone(), executor }, work)
    }

    /// Notes what an executor in another process offers, and hands it work or waits for some.
    pub async fn offer(self: &Arc<Self>, executor: String, claim: Claim) -> Result<Claimed, Refusal> {
        // Such an executor would refuse every grant. Turning it away lets proposals wait instead of failing.
        let key = self.key.id();
        if !claim.keys.contains(&key) {
            let why =
                format!("this executor cannot verify key {key}, which signs grants; update its `grant_public_key`");
            return Err(Refusal::new(Code::Forbidden, why));
        }
        self.executors.note_offers(&executor, claim.offers.clone());
        let wakeups = self.store.wakeups();
        if let (0, Some(seen)) = (claim.room.slots, claim.after) {
            _ = tokio::time::timeout(LONGEST_WATCH, wakeups.work_after(seen)).await;
        }
        // The cursor is read before the claim, so that work approved during it is not slept through.
        let cursor = wakeups.cursor();
        if claim.room.slots == 0 {
            return Ok(Claimed { work: Vec::new(), cursor, took_all: false });
        }
        let gate = self.clone();
        let (work, took_all) = detached(async move { gate.claim(&executor, claim).await }).await?;
        Ok(Claimed { work, cursor, took_all })
    }

    /// Renews leases, and returns the grant ids of those that still hold.
    pub async fn heartbeat(self: &Arc<Self>, executor: String, held: Vec<Lease>) -> Result<Vec<String>, Refusal> {
        let renew = async |lease: Lease| {
            let command = Command::RenewLease { executor: executor.clone(), grant_id: lease.grant_id.clone() };
            match self.apply_under(&lease, command).await {
                Err(refusal) if refusal.is_fault() => Err(refusal),
                reply => Ok(matches!(reply, Ok(Reply::LeaseRenewed)).then_some(lease.grant_id)),
            }
        };
        join_all(held.into_iter().map(renew)).await.into_iter().filter_map(Result::transpose).collect()
    }

    pub async fn report(self: &Arc<Self>, executor: String, report: Report) -> Result<(), Refusal> {
        let gate = self.clone();
        detached(async move { gate.take_report(executor, report).await }).await
    }

    async fn take_report(self: &Arc<Self>, executor: String, Report { lease, run }: Report) -> Result<(), Refusal> {
        let command = Command::Report { executor, grant_id: lease.grant_id.clone(), run: run.into() };
        self.apply_under(&lease, command).await.map(drop)
    }

    async fn apply_under(self: &Arc<Self>, lease: &Lease, command: Command) -> Result<Reply, Refusal> {
        let stored = match self.running.take(lease) {
            Some(stored) => stored,
            None => self.outline(&lease.proposal_id).await?,
        };
        Ok(self.apply(stored, command, None).await?.or_refusal()?.1)
    }
}

impl ExecutorLink {
    /// Says what the executor can run. It must be repeated every few seconds, or the executor counts as gone.
    pub fn offer(&self, offers: Offers, limits: RunLimits) {
        self.gate.executors.note_offers(&self.executor, offers.clone());
        self.gate.local.note_offers(offers, limits);
    }
}

#[async_trait::async_trait]
impl GateLink for ExecutorLink {
    async fn heartbeat(&self, held: Vec<Lease>) -> Result<Vec<String>, LinkError> {
        Ok(self.gate.heartbeat(self.executor.clone(), held).await?)
    }

    async fn report(&self, report: Report) -> Result<(), LinkError> {
        Ok(self.gate.take_report(self.executor.clone(), report).await?)
    }
}

impl From<Refusal> for LinkError {
    fn from(refusal: Refusal) -> Self {
        if refusal.code == Code::Unavailable {
            Self::Unavailable(refusal.detail)
        } else {
            Self::Refused(refusal.detail)
        }
    }
}
