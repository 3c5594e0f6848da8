//! The one writer. Changes that arrive while a commit is being flushed share the next one.

mod batches;
mod job;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use self::batches::Batches;
use self::job::{QUEUE, Queued, Tail, job};
use crate::changes::Changes;
use crate::sql::Database;
use crate::tx::Tx;
use crate::{Result, StoreError, unavailable};

#[derive(PartialEq)]
pub(crate) enum Turn {
    InOrder,
    EndOfNextCommit,
}

pub(crate) struct Writer {
    jobs: Option<mpsc::Sender<Queued>>,
    tail: Arc<Mutex<Tail>>,
    /// A waiting claim holds this until it has its answer, so that no caller withdraws another's claim.
    claim_turn: tokio::sync::Mutex<()>,
    thread: Option<std::thread::JoinHandle<()>>,
}

struct WithdrawClaim<'a>(&'a Mutex<Tail>);

impl Drop for WithdrawClaim<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting_claim.take();
    }
}

impl Writer {
    pub fn start(database: Arc<dyn Database>, changes: Arc<Changes>) -> Result<Self> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let tail = Arc::<Mutex<Tail>>::default();
        let batches = Batches::new(queue, tail.clone());
        let serve = move || batches.serve(&*database, &changes);
        let thread = std::thread::Builder::new().name("store".into()).spawn(serve).map_err(unavailable)?;
        Ok(Self { jobs: Some(jobs), tail, claim_turn: Default::default(), thread: Some(thread) })
    }

    pub async fn submit<T, E>(
        &self,
        turn: Turn,
        change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        let stopped = || unavailable("the writer has stopped");
        let (job, answer) = job(change);
        let jobs = self.jobs.as_ref().ok_or_else(stopped)?;
        let passes_queue = turn == Turn::EndOfNextCommit;
        if passes_queue {
            self.tail.lock().next.push(job);
            // If the queue is full, the writer is awake.
            _ = jobs.try_send(None);
        } else {
            _ = jobs.send(Some(job)).await;
        }
        tokio::select! {
            biased;
            answer = answer => answer.map_err(|_| stopped())?,
            () = jobs.closed(), if passes_queue => Err(stopped().into()),
        }
    }

    pub async fn submit_with_new_work<T, E>(
        &self,
        change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
        give_up: impl Future<Output = ()>,
    ) -> Option<Result<T, E>>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        let Ok(_turn) = self.claim_turn.try_lock() else {
            give_up.await;
            return None;
        };
        let (job, mut answer) = job(change);
        let withdraw = WithdrawClaim(&self.tail);
        self.tail.lock().waiting_claim = Some(job);
        tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            () = give_up => drop(withdraw),
        }
        // If the writer had taken it already, it has an answer that must not be lost.
        answer.await.ok()
    }
}

impl Drop for Writer {
    /// Lets queued changes finish, and the database close cleanly.
    fn drop(&mut self) {
        self.jobs = None;
        let other = self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id());
        _ = other.map(std::thread::JoinHandle::join);
    }
}
