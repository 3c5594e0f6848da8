//! The lookups that this gate is waiting for.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use actiond_core::lookup::{LookupAnswer, LookupOutcome};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

/// Each agent's lookups wait in a line of their own, so that one agent cannot fill an action's seats.
#[derive(Default)]
pub(crate) struct LookupLines(Mutex<HashMap<String, Weak<Semaphore>>>);

impl LookupLines {
    pub fn of(&self, agent: &str, width: usize) -> Arc<Semaphore> {
        let mut lines = self.0.lock();
        lines.get(agent).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Semaphore::new(width));
            lines.insert(agent.into(), Arc::downgrade(&line));
            line
        })
    }
}

/// Those that the executor in this process has been given, by id.
#[derive(Default)]
pub(crate) struct LocalLookups(Mutex<HashMap<String, oneshot::Sender<LookupOutcome>>>);

impl LocalLookups {
    pub fn expect(&self, id: String) -> oneshot::Receiver<LookupOutcome> {
        let (waiter, answer) = oneshot::channel();
        self.0.lock().insert(id, waiter);
        answer
    }

    pub fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub fn answer(&self, LookupAnswer { id, outcome }: LookupAnswer) {
        if let Some(waiter) = self.0.lock().remove(&id) {
            _ = waiter.send(outcome);
        }
    }
}
