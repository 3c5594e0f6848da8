//! Keeps long computations off the threads that serve everyone. Each agent's take turns on one other
//! thread, so that no agent has more than one processor.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::Refusal;

/// Whose turn long work takes.
#[derive(Clone, Copy)]
pub(crate) enum Payer<'a> {
    Agent(&'a str),
    /// A claim holds a run that other agents could use, so it passes its agent's waiting proposals.
    Claim(&'a str),
    /// A person must not wait behind the agent that they are judging.
    People,
}

/// Stands for reviewers among the agents, none of whom can have this name.
const PEOPLE: &str = "";

/// A small input can still be costly to judge. After a computation that takes this long, its agent's work is
/// set apart for many times as long as it took.
const LONG: Duration = Duration::from_millis(5);
const SET_APART_TIMES: u32 = 100;
/// Work that usually takes longer is set apart too, since at an agent's full rate it would fill the processors.
const LONG_AS_A_RULE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<String, Arc<Turn>>>);

#[derive(Default)]
struct Turn {
    lock: Arc<tokio::sync::Mutex<()>>,
    /// All but claims wait here first. Each computation that does so holds a copy.
    queue: Arc<tokio::sync::Mutex<()>>,
    /// Claims wait here instead, in the same way.
    claims: Arc<tokio::sync::Mutex<()>>,
    /// Held while large values are read back for the agent, so that few are in memory at once.
    reading: Arc<tokio::sync::Mutex<()>>,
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

    fn has_been_costly(&self) -> bool {
        self.costs.lock().set_apart_until.is_some_and(|until| Instant::now() < until)
    }

    fn is_set_apart(&self) -> bool {
        self.has_been_costly() || self.costs.lock().usual > LONG_AS_A_RULE
    }
}

impl Turns {
    /// About how long it would be until the agent's next computation could start.
    pub fn wait_of(&self, agent: &str) -> Duration {
        let Some(turn) = self.0.lock().get(agent).cloned() else { return Duration::ZERO };
        let usual = turn.costs.lock().usual;
        usual * (Arc::strong_count(&turn.queue) as u32 - 1)
    }

    pub fn has_been_costly(&self, agent: &str) -> bool {
        self.of(agent).has_been_costly()
    }

    pub fn is_claiming(&self, agent: &str) -> bool {
        Arc::strong_count(&self.of(agent).claims) > 1
    }

    pub async fn start_reading(&self, agent: &str) -> tokio::sync::OwnedMutexGuard<()> {
        self.of(agent).reading.clone().lock_owned().await
    }

    fn of(&self, agent: &str) -> Arc<Turn> {
        let mut turns = self.0.lock();
        turns.get(agent).cloned().unwrap_or_else(|| turns.entry(agent.into()).or_default().clone())
    }

    /// Runs `work` at once, unless it is on something large or the agent's work has lately been costly.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        payer: Payer<'_>,
        is_large: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.of(match payer {
            Payer::Agent(agent) | Payer::Claim(agent) => agent,
            Payer::People => PEOPLE,
        });
        if !is_large && !turn.is_set_apart() {
            return Ok(turn.run(work));
        }
        let queue = if matches!(payer, Payer::Claim(_)) { &turn.claims } else { &turn.queue };
        let held = (queue.clone().lock_owned().await, turn.lock.clone().lock_owned().await);
        let run = move || {
            let _held = held;
            turn.run(work)
        };
        tokio::task::spawn_blocking(run).await.map_err(Refusal::internal)
    }
}
