//! The executor's loop: claim work, run it, report it.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::Snapshot;
use actiond_core::authority::WorkVerifier;
use actiond_core::digest::Digest;
use actiond_core::keys::VerifyingKey;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::units::Timestamp;
use actiond_core::work::{Claim, Claimed, GateLink, Handed, LinkError, Report, Run, Work};
use actiond_sandbox::Sandbox;
use actiond_secrets::{ExecutorSecrets, SecretError};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::leases::{LeaseEnd, Leases};
use crate::runnable::{self, Runnable};
use crate::runner::run_handler;
use crate::wire::Wire;

const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);

/// Gives the keys as they are now, so that a new one needs no restart.
pub type Keys = Box<dyn Fn() -> Result<VerifyingKey, SecretError> + Send + Sync>;

pub struct Executor {
    keys: Keys,
    sandbox: Arc<Sandbox>,
    secrets: ExecutorSecrets,
    verifier: WorkVerifier,
    gate: Arc<dyn GateLink>,
    leases: Leases,
}

impl Executor {
    pub fn new(sandbox: Sandbox, secrets: ExecutorSecrets, keys: Keys, gate: Arc<dyn GateLink>) -> Arc<Self> {
        Arc::new(Self {
            sandbox: sandbox.into(),
            secrets,
            keys,
            verifier: WorkVerifier::default(),
            gate,
            leases: Leases::default(),
        })
    }

    /// Works until `stop`, then returns once the runs in flight are reported.
    pub async fn serve(self: Arc<Self>, snapshots: watch::Receiver<Arc<Snapshot>>, stop: CancellationToken) {
        let (mut updates, _compiling) = runnable::keep_compiled(self.sandbox.clone(), self.secrets.clone(), snapshots);
        let this = self.clone();
        let _renewing = AbortOnDropHandle::new(tokio::spawn(async move { this.leases.renew(&*this.gate).await }));
        let runs = TaskTracker::new();
        let mut gate_was_up = true;
        while !stop.is_cancelled() {
            let runnable = updates.borrow_and_update().clone();
            let outcome = self.claim_and_wait(&runnable, &runs, async {
                tokio::select! {
                    Ok(()) = updates.changed() => {}
                    () = stop.cancelled() => {}
                }
            });
            match outcome.await {
                Ok(()) => gate_was_up = true,
                Err(error) => {
                    if std::mem::take(&mut gate_was_up) {
                        tracing::warn!(%error, "no work can be claimed; trying again");
                    }
                    stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAULT)).await;
                }
            }
        }
        runs.close();
        runs.wait().await;
    }

    async fn claim_and_wait(
        self: &Arc<Self>,
        runnable: &Arc<Runnable>,
        runs: &TaskTracker,
        interruption: impl Future<Output = ()> + Send,
    ) -> Result<(), LinkError> {
        let key = (self.keys)().map_err(|error| LinkError::Refused(error.to_string()))?;
        let most = runnable.limits.runs.get();
        let per_action = runnable.limits.runs_per_action.get();
        let claim_after = |after| {
            let running = self.leases.running();
            let slots = most.saturating_sub(running.values().sum());
            Claim { offers: runnable.offers.clone(), keys: key.ids(), slots, per_action, running, after }
        };
        let mut interruption = pin!(interruption);
        let mut released = self.leases.releases();
        // The lease is measured from before the claim, so it ends here no later than at the gate.
        let claim = claim_after(None);
        let since = Instant::now();
        let mut running = claim.running.clone();
        let Claimed { work, cursor } = self.gate.claim(claim).await?;
        for digest in self.start(Handed { work, since }, &key, runnable, runs) {
            *running.entry(digest).or_default() += 1;
        }
        if running.values().sum::<usize>() >= most || running.values().any(|runs| *runs >= per_action) {
            // Work may have been left for want of room, so the end of any run is a reason to claim again.
            let room = async {
                tokio::select! {
                    _ = released.changed() => {}
                    () = interruption => {}
                }
            };
            return self.gate.wait(Claim { slots: 0, ..claim_after(Some(cursor)) }, pin!(room)).await.map(drop);
        }
        // Whatever a wait leaves behind moves the cursor, and so ends the next one.
        let mut is_interrupted = false;
        while !is_interrupted {
            let interruption = async {
                interruption.as_mut().await;
                is_interrupted = true;
            };
            let Some(handed) = self.gate.wait(claim_after(Some(cursor)), pin!(interruption)).await? else { break };
            self.start(handed, &key, runnable, runs);
        }
        Ok(())
    }

    /// Returns the action of each run.
    fn start(
        self: &Arc<Self>,
        handed: Handed,
        key: &VerifyingKey,
        runnable: &Arc<Runnable>,
        runs: &TaskTracker,
    ) -> Vec<Digest> {
        let start = |work: Work| {
            let digest =
                runnable.actions.get(&work.intent.action).map_or_else(|| Digest::of(""), |it| it.action.digest);
            let lease_end = self.leases.hold(&work, digest, handed.since);
            runs.spawn(self.clone().run_and_report(work, key.clone(), runnable.clone(), lease_end));
            digest
        };
        handed.work.into_iter().map(start).collect()
    }

    async fn run_and_report(
        self: Arc<Self>,
        work: Work,
        key: VerifyingKey,
        runnable: Arc<Runnable>,
        lease_end: LeaseEnd,
    ) {
        let _release = self.leases.release_on_drop(&work.lease.grant_id);
        let run = self.attempt(&work, &key, &runnable, lease_end).await.unwrap_or_else(Run::never_started);
        self.leases.make_room(&work.lease.grant_id);
        let proposal_id = &work.lease.proposal_id;
        let action = &work.intent.action;
        if let Err(Failure { code, detail: Some(detail), .. }) = &run.ending {
            tracing::warn!(proposal_id, action, %code, detail, "the run was stopped");
        }
        let report = Report { lease: work.lease.clone(), run };
        // However late, the report is what settles an unknown outcome.
        loop {
            match self.gate.report(report.clone()).await {
                Ok(()) => return,
                Err(LinkError::Unavailable(_)) => tokio::time::sleep(PAUSE_AFTER_FAULT).await,
                Err(error) => return tracing::error!(proposal_id, %error, "the report was not taken"),
            }
        }
    }

    async fn attempt(
        &self,
        work: &Work,
        key: &VerifyingKey,
        runnable: &Runnable,
        lease_end: LeaseEnd,
    ) -> Result<Run, Failure> {
        let runnable_action = runnable.actions.get(&work.intent.action);
        let verified = self.verifier.verify(work, runnable_action.map(|it| &it.action), key, Timestamp::now());
        let verified = verified.inspect_err(|error| {
            tracing::warn!(proposal_id = work.lease.proposal_id, reason = error.reason(), "grant_refused")
        })?;
        let unavailable =
            |why: &str| Failure::new(ErrorCode::HandlerUnavailable, "the handler cannot be run").because(why);
        let runnable_action = runnable_action.ok_or_else(|| unavailable("it is not installed"))?;
        let handler = runnable_action.handler.as_ref().ok_or_else(|| unavailable("it is still compiling"))?;
        let handler = handler.as_ref().map_err(|why| unavailable(&why.to_string()))?;
        let wire = Wire::open(
            &runnable_action.destinations,
            verified.intent().user.as_deref(),
            &self.secrets,
            runnable.limits.answer,
        )
        .await?;

        Ok(run_handler(&self.sandbox, handler, verified, runnable.limits, Arc::new(wire), move || lease_end.is_live())
            .await)
    }
}
