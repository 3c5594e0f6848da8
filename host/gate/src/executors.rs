//! The gate's end of the link to executors.

use std::sync::Arc;

use actiond_core::connection::{ConnectionAnswer, ConnectionRequest};
use actiond_core::lifecycle::{Advice, Command, Reply};
use actiond_core::lookup::LookupAnswer;
use actiond_core::proposal::Proposal;
use actiond_core::room::RunLimits;
use actiond_core::work::{Claim, Claimed, GateLink, Lease, LinkError, Offers, Report, Run, Task};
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
    pub fn local_link(self: &Arc<Self>, tasks: &TaskTracker) -> (ExecutorLink, mpsc::UnboundedReceiver<Task>) {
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
            let why = format!(
                "this executor cannot verify key {key}, which signs grants; update its `grant_public_key`, or if that is \
                 the gate's HMAC key, run `actiond key promote` for an Ed25519 key and reload"
            );
            return Err(Refusal::new(Code::Forbidden, why));
        }
        self.executors.note_offers(&executor, claim.offers.clone());
        let wakeups = self.store.wakeups();
        if let (0, Some(seen)) = (claim.room.slots, claim.after) {
            _ = tokio::time::timeout(LONGEST_WATCH, wakeups.work_after(seen)).await;
        }
        // The cursor is read before the claim, so that work approved during it is not slept through.
        let cursor = wakeups.cursor();
        if claim.room.slots == 0 && claim.lookups.is_none() {
            return Ok(Claimed { cursor, ..Claimed::default() });
        }
        let gate = self.clone();
        detached(async move {
            let lookups = async {
                match claim.lookups.clone() {
                    // An agent's lookup can wait for the next claim, but work that has been claimed must be handed over.
                    Some(room) => gate.claim_lookups(&executor, &claim.offers, room).await.unwrap_or_default(),
                    None => (Vec::new(), true),
                }
            };
            let runs = async {
                if claim.room.slots == 0 { Ok((Vec::new(), false)) } else { gate.claim(&executor, claim.clone()).await }
            };
            let ((lookups, took_all_lookups), runs) = tokio::join!(lookups, runs);
            let (work, took_all) = runs?;
            Ok(Claimed { work, lookups, cursor, took_all: took_all && took_all_lookups })
        })
        .await
    }

    /// Renews leases, and returns the grant ids of those that still hold.
    pub async fn heartbeat(self: &Arc<Self>, executor: String, held: Vec<Lease>) -> Result<Vec<String>, Refusal> {
        let renew = async |lease: Lease| {
            let command = Command::RenewLease { executor: executor.clone(), lease: lease.clone() };
            match self.apply_under(&lease, command).await.map(|(_, reply)| reply) {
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
        let advisor = self.snapshot().settings.advisor.clone().filter(|_| run.facts.is_some());
        let report = |run: Run, advice| Command::Report {
            executor: executor.clone(),
            grant_id: lease.grant_id.clone(),
            run: run.into(),
            advice,
        };
        let Some(advisor) = advisor else {
            return self.apply_under(&lease, report(run, Advice::NoObjection)).await.map(drop);
        };
        if let (judged, Reply::NeedsAdvice) = self.apply_under(&lease, report(run.clone(), Advice::NotYetAsked)).await?
        {
            let is_covered = advisor.covers(&judged.intent.action);
            let advice = if is_covered {
                // A plan's reason and evidence are on its first step.
                let plan = match &judged.plan {
                    Some(plan) => Some(Box::pin(self.find_plan(&plan.id)).await?),
                    None => None,
                };
                let first = plan.as_ref().and_then(|plan| plan.steps.first()).unwrap_or(&judged);
                Box::pin(self.consult(&advisor, &judged, &first.origin)).await
            } else {
                Advice::NoObjection
            };
            self.apply_under(&lease, report(run, advice)).await?;
        }
        Ok(())
    }

    async fn apply_under(self: &Arc<Self>, lease: &Lease, command: Command) -> Result<(Arc<Proposal>, Reply), Refusal> {
        let stored = match self.running.take(lease) {
            Some(stored) => stored,
            None => self.outline(&lease.proposal_id).await?,
        };
        self.apply(stored, command, None).await?.or_refusal()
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

    async fn answer_lookup(&self, answer: LookupAnswer) -> Result<(), LinkError> {
        self.gate.local_lookups.answer(answer);
        Ok(())
    }

    async fn connection(&self, request: ConnectionRequest) -> Result<ConnectionAnswer, LinkError> {
        Ok(self.gate.serve_connection(None, request).await?)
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
