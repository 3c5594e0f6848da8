//! Keeps long computations off the threads that serve everyone. Each agent's take turns on one other
//! thread, so that no agent has more than one processor.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::{Gate, Refusal};

/// Stands for reviewers among the agents, none of whom can have this name.
pub(crate) const PEOPLE: &str = "";

/// A small input can still be costly to judge. After a computation that takes this long, its agent's work is
/// set apart for many times as long as it took.
const LONG: Duration = Duration::from_millis(5);
const SET_APART_TIMES: u32 = 100;

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Arc<Turn>>>);

#[derive(Default)]
struct Turn {
    /// Each computation that waits for it holds a copy.
    lock: Arc<tokio::sync::Mutex<()>>,
    costs: Mutex<Costs>,
}

#[derive(Default)]
struct Costs {
    /// A moving average.
    usual: Duration,
    set_apart_until: Option<Instant>,
}

impl Turn {
    /// It goes by processor time, since on a busy machine anything can take long by the clock.
    fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let spent = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let before = spent();
        let answer = work();
        let took = spent().saturating_sub(before);
        let mut costs = self.costs.lock();
        costs.usual = (costs.usual * 7 + took) / 8;
        if took > LONG {
            costs.set_apart_until = costs.set_apart_until.max(Some(Instant::now() + took * SET_APART_TIMES));
        }
        answer
    }

    fn is_set_apart(&self) -> bool {
        self.costs.lock().set_apart_until.is_some_and(|until| Instant::now() < until)
    }
}

impl Turns {
    /// About how long it would be until the agent's next computation could start.
    pub fn wait_of(&self, agent: &str) -> Duration {
        let Some(turn) = self.0.lock().get(agent).cloned() else { return Duration::ZERO };
        let usual = turn.costs.lock().usual;
        usual * (Arc::strong_count(&turn.lock) as u32 - 1)
    }

    fn of(&self, agent: &str) -> Arc<Turn> {
        let mut turns = self.0.lock();
        turns.get(agent).cloned().unwrap_or_else(|| turns.entry(agent.into()).or_default().clone())
    }
}

impl Gate {
    /// Runs `work` at once, unless it is on something large or the agent's work has lately been costly.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        agent: &str,
        is_large: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.turns.of(agent);
        if !is_large && !turn.is_set_apart() {
            return Ok(turn.run(work));
        }
        let held = turn.lock.clone().lock_owned().await;
        let run = move || {
            let _held = held;
            turn.run(work)
        };
        tokio::task::spawn_blocking(run).await.map_err(Refusal::internal)
    }
}
