//! What each executor has lately offered, and whose turn it is.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::work::{Offers, Readiness};
use actiond_store::Queue;
use parking_lot::Mutex;

/// The executor inside the gate's own process.
pub(crate) const LOCAL_EXECUTOR: &str = "local";

const FORGOTTEN_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct LiveExecutors {
    offers: Mutex<HashMap<String, (Instant, Offers)>>,
    /// When each waiting queue was last served.
    turns: Mutex<HashMap<(String, Digest), Instant>>,
}

impl LiveExecutors {
    /// Puts the queue that has waited longest for its turn first.
    pub fn put_in_turn<T>(&self, items: &mut [T], queue: impl Fn(&T) -> &Queue) {
        let mut turns = self.turns.lock();
        turns.retain(|_, served| served.elapsed() < FORGOTTEN_AFTER * 6);
        items.sort_by_cached_key(|item| turns.get(&key(queue(item))).copied());
    }

    pub fn note_offers(&self, executor: &str, offers: Offers) {
        self.offers.lock().insert(executor.into(), (Instant::now(), offers));
    }

    pub fn note_turn(&self, queue: &Queue) {
        self.turns.lock().insert(key(queue), Instant::now());
    }

    /// The best that any live executor offers.
    pub fn readiness(&self, action: &Action) -> Readiness {
        let executors = self.offers.lock();
        let live = executors.values().filter(|(seen, _)| seen.elapsed() < FORGOTTEN_AFTER);
        let best = live
            .filter_map(|(_, offers)| Some(&offers.get(&action.digest).filter(|offer| offer.is_for(action))?.readiness))
            .min();
        match best {
            Some(best) => best.clone(),
            // The local executor reads the gate's own catalog, so it is only a moment behind.
            None if executors.keys().any(|name| is_local(name)) => Readiness::Compiling,
            None => Readiness::Refused(
                "no executor offers this version of the action; give each the same handlers and upstreams, and SIGHUP, \
                 or see in its log why the gate turns it away"
                    .into(),
            ),
        }
    }
}

fn key(queue: &Queue) -> (String, Digest) {
    (queue.agent.clone(), queue.digest)
}

fn is_local(executor: &str) -> bool {
    executor.split('@').next() == Some(LOCAL_EXECUTOR)
}
