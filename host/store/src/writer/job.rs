//! One change, and the way back to whoever asked for it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::oneshot;

use crate::tx::Tx;
use crate::{Result, StoreError, unavailable};

pub(super) trait Job: Send {
    /// Whether the change is to be kept.
    fn run(&mut self, tx: &mut Tx) -> bool;
    /// It has been undone, although it was to be kept.
    fn undo(&mut self, why: StoreError);
    fn finish(self: Box<Self>, commit: Result<()>);
}

/// The answer comes once the change is durable, or is known not to be.
pub(super) fn job<T, E>(
    change: impl FnOnce(&mut Tx) -> Result<T, E> + Send + 'static,
) -> (Box<dyn Job>, oneshot::Receiver<Result<T, E>>)
where
    T: Send + 'static,
    E: From<StoreError> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    (Box::new(Pending { change: Some(change), result: None, reply }), answer)
}

struct Pending<F, T, E> {
    change: Option<F>,
    result: Option<Result<T, E>>,
    reply: oneshot::Sender<Result<T, E>>,
}

impl<F, T, E> Job for Pending<F, T, E>
where
    F: FnOnce(&mut Tx) -> Result<T, E> + Send,
    T: Send,
    E: From<StoreError> + Send,
{
    fn run(&mut self, tx: &mut Tx) -> bool {
        // One faulty change must not take the writer, and so the gate, with it.
        self.result = self.change.take().and_then(|change| catch_unwind(AssertUnwindSafe(|| change(tx))).ok());
        matches!(self.result, Some(Ok(_)))
    }

    fn undo(&mut self, why: StoreError) {
        self.result = Some(Err(why.into()));
    }

    fn finish(self: Box<Self>, commit: Result<()>) {
        let Self { result, reply, .. } = *self;
        let result = commit.and_then(|()| result.ok_or_else(|| unavailable("the change panicked")));
        _ = reply.send(result.unwrap_or_else(|error| Err(error.into())));
    }
}

/// Changes that pass the queue, and run at the end of a batch.
#[derive(Default)]
pub(super) struct Tail {
    /// These join the batch that is open, or else the next one.
    pub next: Vec<Box<dyn Job>>,
    /// An executor's claim, which joins the next batch that leaves a proposal approved.
    pub waiting_claim: Option<Box<dyn Job>>,
}

/// `None` only wakes the writer.
pub(super) type Queued = Option<Box<dyn Job>>;

/// Past this, callers wait for room.
pub(super) const QUEUE: usize = 4096;
