//! One transaction of the store, in which the lifecycle's transitions are stored with their records.
//! It is durable before anyone hears of it.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::lifecycle::{self, Command, Context, Reply};
use actiond_core::proposal::Proposal;
use actiond_core::units::Timestamp;
use actiond_store::Tx;

use crate::{Gate, Refusal};

pub(crate) struct Step<'a, 'tx> {
    pub tx: &'a mut Tx<'tx>,
    pub gate: &'a Gate,
    pub snapshot: &'a Snapshot,
    /// When the attempts that this step has arranged may start.
    retries: Vec<Timestamp>,
}

/// What a step came to. A refusal still commits, so that it is on record.
pub(crate) struct Taken<T> {
    outcome: Result<T, Refusal>,
    retries: Vec<Timestamp>,
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl Gate {
    pub(crate) async fn step<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        self.after_commit(self.store.write(move |tx| gate.take_step(tx, change)).await?)
    }

    /// Goes ahead of any steps that are queued.
    pub(crate) async fn urgent_step<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        self.after_commit(self.store.write_next(move |tx| gate.take_step(tx, change)).await?)
    }

    /// Only a fault undoes the step.
    pub(crate) fn take_step<T>(
        &self,
        tx: &mut Tx,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal>,
    ) -> Result<Taken<T>, Refusal> {
        let snapshot = self.snapshot();
        // Nothing is decided under a configuration before that is on record.
        if !self.recorded.lock().ptr_eq(&Arc::downgrade(&snapshot.configuration)) {
            tx.record_configuration(snapshot.digest, snapshot.configuration.parts())?;
        }
        let mut step = Step { tx, gate: self, snapshot: &snapshot, retries: Vec::new() };
        match change(&mut step) {
            Err(fault) if fault.is_fault() => Err(fault),
            outcome => Ok(Taken { outcome, retries: step.retries }),
        }
    }

    pub(crate) fn after_commit<T>(&self, taken: Taken<T>) -> Result<T, Refusal> {
        for time in taken.retries {
            let changes = self.store.changes().clone();
            let wait = time.since(self.now()) + Duration::from_millis(1);
            tokio::spawn(async move {
                tokio::time::sleep(wait).await;
                changes.offer_work();
            });
        }
        taken.outcome
    }
}

impl Step<'_, '_> {
    pub fn find(&mut self, id: &str) -> Result<Proposal, Refusal> {
        let id = uuid::Uuid::try_parse(id).map_err(|_| Refusal::no_such_proposal())?;
        self.tx.proposal(&id.to_string())?.ok_or_else(Refusal::no_such_proposal)
    }

    /// Gives the lifecycle a command, and stores what comes of it, even if it is refused.
    pub fn apply(&mut self, proposal: Proposal, command: Command) -> Result<(Proposal, Reply), Refusal> {
        let now = self.tx.now();
        let context =
            Context { now, rules: self.snapshot.rules(), key: &self.gate.key, records: self.tx, new_id: &mut new_id };
        let mut transition = lifecycle::apply(proposal, command, context)?;
        for record in transition.records.iter_mut().filter(|record| record.event.is_decision()) {
            record.configuration = Some(self.snapshot.digest);
        }
        self.tx.store_transition(&mut transition, self.snapshot.policy.breaker())?;
        let reply = transition.outcome.map_err(|refused| Refusal::about(refused, &transition.proposal))?;
        if let Reply::RetryAt(time) = reply {
            self.retries.push(time);
        }
        Ok((transition.proposal, reply))
    }
}
