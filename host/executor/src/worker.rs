//! The executor's loop: take work, run it, report it.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::authority::WorkVerifier;
use actiond_core::errand::Errand;
use actiond_core::grant::GrantError;
use actiond_core::keys::VerifyingKey;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::room::RunLimits;
use actiond_core::units::Timestamp;
use actiond_core::weight::Weight;
use actiond_core::work::{GateLink, Handed, Lease, LinkError, Offers, Report, Run, Task, Work};
use actiond_net::trace::Span;
use actiond_sandbox::Sandbox;
use actiond_secrets::{ExecutorSecrets, SecretError};
use tokio::sync::{mpsc, watch};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::claims::Claims;
use crate::credential::{Connections, Keyring};
use crate::leases::{LeaseEnd, Leases};
use crate::lookups;
use crate::remote::RemoteGate;
use crate::runnable::{self, Runnable};
use crate::runner::run_handler;
use crate::seats::SharedRoom;
use crate::wire::Wire;

pub(crate) const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(500);
/// The gate forgets an executor that it has not heard from for longer.
const OFFER_EVERY: Duration = Duration::from_secs(3);
const CLOCKS: &str = "the gate found it live when it was claimed, so this executor's clock may be ahead of the \
    gate's or the database's; keep all their clocks right with NTP";

/// Gives the keys as they are now, so that a new one needs no restart.
pub type Keys = Box<dyn Fn() -> Result<VerifyingKey, SecretError> + Send + Sync>;

pub struct Executor {
    pub(crate) keys: Keys,
    sandbox: Arc<Sandbox>,
    pub(crate) secrets: ExecutorSecrets,
    pub(crate) connections: Connections,
    pub(crate) verifier: WorkVerifier,
    pub(crate) gate: Arc<dyn GateLink>,
    leases: Leases,
    pub(crate) lookup_room: SharedRoom,
}

impl Executor {
    pub fn new(sandbox: Sandbox, secrets: ExecutorSecrets, keys: Keys, gate: Arc<dyn GateLink>) -> Arc<Self> {
        Arc::new(Self {
            sandbox: sandbox.into(),
            secrets,
            keys,
            connections: Connections::new(gate.clone()),
            verifier: WorkVerifier::default(),
            gate,
            leases: Leases::default(),
            lookup_room: SharedRoom::default(),
        })
    }

    /// Serves a gate in another process until `stop`, then returns once the runs in flight are reported.
    pub async fn claim_from(
        self: Arc<Self>,
        gate: Arc<RemoteGate>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        stop: CancellationToken,
    ) {
        let (updates, _compiling) = runnable::keep_compiled(self.sandbox.clone(), self.secrets.clone(), snapshots);
        let (work, handed) = mpsc::unbounded_channel();
        let key_ids = || (self.keys)().map(|key| key.ids()).map_err(|error| LinkError::Refused(error.to_string()));
        let claims = Claims {
            lookup_room: &self.lookup_room,
            gate: &gate,
            key_ids: &key_ids,
            updates: updates.clone(),
            work,
            stop,
        };
        tokio::join!(claims.keep_claiming(), self.run_all(handed, updates));
    }

    /// Serves the gate in this process, which is told what can be run through `offer`. It returns once
    /// `handed` has ended and the runs in flight are reported.
    pub async fn take_from(
        self: Arc<Self>,
        handed: mpsc::UnboundedReceiver<Task>,
        offer: impl Fn(Offers, RunLimits),
        snapshots: watch::Receiver<Arc<Snapshot>>,
    ) {
        let (updates, _compiling) = runnable::keep_compiled(self.sandbox.clone(), self.secrets.clone(), snapshots);
        let mut changes = updates.clone();
        let keep_offering = async {
            loop {
                let runnable = changes.borrow_and_update().clone();
                offer(runnable.offers.clone(), runnable.limits.run_limits());
                tokio::select! {
                    Ok(()) = changes.changed() => {}
                    () = tokio::time::sleep(OFFER_EVERY) => {}
                }
            }
        };
        tokio::select! {
            () = self.run_all(handed, updates) => {}
            () = keep_offering => {}
        }
    }

    async fn run_all(
        self: &Arc<Self>,
        mut handed: mpsc::UnboundedReceiver<Task>,
        updates: watch::Receiver<Arc<Runnable>>,
    ) {
        let this = self.clone();
        let _renewing = AbortOnDropHandle::new(tokio::spawn(async move { this.leases.renew(&*this.gate).await }));
        let runs = TaskTracker::new();
        while let Some(task) = handed.recv().await {
            let runnable = updates.borrow().clone();
            let (is_large, run) = match task {
                Task::Run(handed) => (
                    Weight::of(&handed.work.intent.params).is_large(),
                    Either::Left(self.clone().run_and_report(*handed, runnable)),
                ),
                Task::Errand(errand) => (
                    matches!(&errand, Errand::Lookup(work) if Weight::of(&work.intent.params).is_large()),
                    Either::Right(self.clone().run_errand(errand, runnable)),
                ),
            };
            // Checking and copying large parameters would hold up the threads that serve every other run.
            if is_large {
                let runtime = tokio::runtime::Handle::current();
                runs.spawn_blocking(move || runtime.block_on(run));
            } else {
                runs.spawn(run);
            }
        }
        runs.close();
        runs.wait().await;
        self.connections.finish().await;
    }

    async fn run_and_report(self: Arc<Self>, Handed { work, since, seat }: Handed, runnable: Arc<Runnable>) {
        let lease_end = self.leases.hold(&work, since);
        let _release = self.leases.release_on_drop(&work.lease.grant_id);
        let mut span = Span::within(format_args!("run {}", work.intent.action), work.trace.as_deref());
        span.set("actiond.proposal.id", &work.lease.proposal_id).set("actiond.action", &work.intent.action);
        let run =
            self.attempt(&work, &runnable, lease_end, span.traceparent()).await.unwrap_or_else(Run::never_started);
        if let Err(failure) = &run.ending {
            span.fail(failure.code);
        }
        drop(span);
        // The lease stays held, and the next claim can share this report's flush.
        drop(seat);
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
        runnable: &Runnable,
        lease_end: LeaseEnd,
        trace: Option<String>,
    ) -> Result<Run, Failure> {
        let unavailable =
            |why: &str| Failure::new(ErrorCode::HandlerUnavailable, "the handler cannot be run").because(why);
        let key = (self.keys)().map_err(|error| unavailable(&error.to_string()))?;
        let runnable_action = runnable.actions.get(&work.intent.action);
        let verified = self.verifier.verify(work, runnable_action.map(|it| &it.action), &key, Timestamp::now());
        let mut verified = verified.map_err(|error| {
            tracing::warn!(proposal_id = work.lease.proposal_id, reason = error.reason(), "grant_refused");
            match error {
                GrantError::Expired => Failure::from(error).because(CLOCKS),
                _ => error.into(),
            }
        })?;
        let runnable_action = runnable_action.ok_or_else(|| unavailable("it is not installed"))?;
        let handler = runnable_action.handler.as_ref().ok_or_else(|| unavailable("it is still compiling"))?;
        let handler = handler.as_ref().map_err(|why| unavailable(&why.to_string()))?;
        let keyring = Keyring::for_intent(&self.secrets, &self.connections, verified.intent());
        let wire = Wire::open(&runnable_action.destinations, keyring, runnable.limits.answer, trace).await?;
        match lookups::confirm(&mut verified, &wire, runnable.limits).await {
            Err(stopped) => return Ok(*stopped),
            Ok(true) if verified.action().is_repeatable() => self.say_that_facts_hold(&work.lease).await?,
            Ok(_) => {}
        }
        Ok(run_handler(&self.sandbox, handler, verified, runnable.limits, Arc::new(wire), move || lease_end.is_live())
            .await)
    }

    /// If this executor is lost, the retry skips the second reading only when the gate has heard this.
    async fn say_that_facts_hold(&self, lease: &Lease) -> Result<(), Failure> {
        let renewed = self.gate.heartbeat(vec![Lease { facts_hold: true, ..lease.clone() }]).await;
        if renewed.is_ok_and(|renewed| renewed.contains(&lease.grant_id)) {
            return Ok(());
        }
        Err(Failure::new(ErrorCode::Interrupted, "the gate did not renew the executor's lease"))
    }
}
