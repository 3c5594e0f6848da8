//! The writer's thread: runs changes in batches, each of which is one transaction and one flush.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_core::audit::Entry;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::job::{Job, QUEUE, Queued, Tail};
use crate::Result;
use crate::changes::Changes;
use crate::sql::{Connection, Database};
use crate::tx::{Carried, Effects, Tx};

const LARGEST_BATCH: usize = 256;
/// A batch takes changes for this many times as long as a flush takes. Any longer saves little, and
/// leaves the other threads idle, since all their work is in the batch.
const WORK_PER_FLUSH: u32 = 3;
/// Other gates wait for a batch, and give up after seconds.
const LONGEST_BATCH: Duration = Duration::from_millis(250);

pub(super) struct Batches {
    queue: mpsc::Receiver<Queued>,
    tail: Arc<Mutex<Tail>>,
    batch: Vec<Box<dyn Job>>,
    /// The shortest recent flush. An average would rise as batches grow, which would make them grow further.
    flush_time: Duration,
}

impl Batches {
    pub fn new(queue: mpsc::Receiver<Queued>, tail: Arc<Mutex<Tail>>) -> Self {
        Self { queue, tail, batch: Vec::new(), flush_time: Duration::from_millis(1) }
    }

    /// Until the queue is closed and empty.
    pub fn serve(mut self, database: &dyn Database, changes: &Changes) {
        let mut kept: Option<Box<dyn Connection>> = None;
        while let Some(first) = self.queue.blocking_recv() {
            self.batch.extend(first);
            if self.batch.is_empty() && self.tail.lock().next.is_empty() {
                continue;
            }
            let started = Instant::now();
            let mut has_begun = false;
            let committed = kept.take().map_or_else(|| database.connect(true), Ok).and_then(|mut connection| {
                // On failure the connection is dropped, which rolls back; the next batch starts afresh.
                let now = connection.begin()?;
                has_begun = true;
                let (carried, effects) = Default::default();
                let open = Open {
                    connection: &mut *connection,
                    clock: (now, Instant::now()),
                    begun: started,
                    carried,
                    effects,
                };
                let effects = self.fill_and_commit(open, changes)?;
                kept = Some(connection);
                Ok(effects)
            });
            if !has_begun {
                // The store is locked or away. All that wait for it hear so now, rather than each in turn.
                self.batch.extend(std::iter::from_fn(|| self.queue.try_recv().ok()).take(QUEUE).flatten());
            }
            match committed {
                Ok(mut effects) => {
                    changes.observer.get().inspect(|observer| observer.committed(&effects.entries, started.elapsed()));
                    effects.announce(changes);
                    self.batch.drain(..).for_each(|job| job.finish(Ok(())));
                    effects.entries.iter().for_each(log);
                }
                Err(error) => {
                    self.batch.append(&mut self.tail.lock().next);
                    changes.observer.get().inspect(|observer| observer.failed());
                    tracing::error!(%error, changes = self.batch.len(), "a commit failed");
                    self.batch.drain(..).for_each(|job| job.finish(Err(error.clone())));
                }
            }
        }
    }

    fn fill_and_commit(&mut self, mut open: Open, changes: &Changes) -> Result<Effects> {
        let closes = Instant::now() + (self.flush_time * WORK_PER_FLUSH).min(LONGEST_BATCH);
        self.batch.iter_mut().try_for_each(|job| open.run(&mut **job))?;
        while self.batch.len() < LARGEST_BATCH
            && Instant::now() < closes
            && let Ok(queued) = self.queue.try_recv()
        {
            queued.map_or(Ok(()), |job| open.run(&mut **self.batch.push_mut(job)))?;
        }
        let queued = self.batch.len();
        self.batch.append(&mut self.tail.lock().next);
        self.batch[queued..].iter_mut().try_for_each(|job| open.run(&mut **job))?;
        if let Some(waiting_claim) = open.effects.has_work().then(|| self.tail.lock().waiting_claim.take()).flatten() {
            open.run(&mut **self.batch.push_mut(waiting_claim))?;
        }
        if open.effects.has_work() {
            changes.announce_work_early();
        }
        let flushing = Instant::now();
        let effects = std::mem::take(&mut open.effects);
        let effects = open.tx().commit(effects)?;
        if !effects.entries.is_empty() {
            self.flush_time = flushing.elapsed().min(self.flush_time + self.flush_time / 64);
        }
        Ok(effects)
    }
}

/// A transaction, with what its changes have come to so far.
struct Open<'a> {
    connection: &'a mut dyn Connection,
    /// The database's time, and when it was learnt.
    clock: (Timestamp, Instant),
    begun: Instant,
    carried: Carried,
    effects: Effects,
}

impl Open<'_> {
    /// Each change has its own time, since it may have been asked for after the transaction began.
    fn tx(&mut self) -> Tx<'_> {
        let (time, learnt) = self.clock;
        Tx::new(self.connection, time + learnt.elapsed(), self.begun, self.carried.clone())
    }

    /// A change that fails is undone alone. An error means that the whole transaction is lost.
    fn run(&mut self, job: &mut dyn Job) -> Result<()> {
        self.connection.start_change()?;
        let mut tx = self.tx();
        let keep = job.run(&mut tx);
        let carried = tx.carried;
        let effects = tx.effects;
        match keep.then(|| self.connection.keep_change()) {
            Some(Ok(())) => {
                self.carried = carried;
                self.effects.append(effects);
                return Ok(());
            }
            Some(Err(why)) => job.undo(why),
            None => {}
        }
        self.connection.undo_change()
    }
}

fn log(entry: &Entry) {
    let Entry { event, actor, proposal_id, .. } = entry;
    let fact = |key| entry.facts.get(key).and_then(|value| value.as_str());
    let [state, action, rule, code, reason] = ["state", "action", "rule", "code", "reason"].map(fact);
    if entry.event().is_refusal() || entry.state() == Some(State::Unknown) {
        tracing::warn!(proposal_id, actor, state, action, rule, code, reason, "{event}");
    } else {
        tracing::info!(proposal_id, actor, state, action, rule, code, reason, "{event}");
    }
}
