//! Group commit. Changes that arrive while a commit is under way share the next one.
//!
//! One conflict undoes its whole batch, and a large value delays it. So such changes go in a second
//! lane, where they can hold up only each other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::commit::{Stopped, commit};
use super::pools::Pools;
use crate::change::Change;
use crate::sql::Row;
use crate::{Result, StoreError, unavailable};

const LARGEST_BATCH: usize = 128;
/// A batch that takes longer than this may be waiting for a lock, so the next starts beside it.
const HEAD_START: Duration = Duration::from_millis(25);
/// How long an agent stays in the second lane after a conflict.
const SET_APART_FOR: Duration = Duration::from_secs(2);
/// It leaves connections for the other lane while a failed batch is tried change by change.
const RETRIES_AT_ONCE: usize = 2;

type Job = (Change, oneshot::Sender<Result<Vec<Row>>>);

pub(super) struct Batches {
    pools: Arc<Pools>,
    first_lane: mpsc::UnboundedSender<Job>,
    second_lane: mpsc::UnboundedSender<Job>,
    last_conflicts: Mutex<HashMap<String, Instant>>,
}

impl Batches {
    pub fn start(pools: Arc<Pools>) -> Self {
        let lane = || {
            let (jobs, queue) = mpsc::unbounded_channel();
            tokio::spawn(serve(pools.clone(), queue));
            jobs
        };
        Self { first_lane: lane(), second_lane: lane(), pools, last_conflicts: Mutex::default() }
    }

    pub async fn commit(&self, change: Change) -> Result<Vec<Row>> {
        let agent = change.agent.clone();
        let (reply, answer) = oneshot::channel();
        // The gate's own changes, and any pause, wait behind no agent.
        if agent.is_empty() || change.makes_a_pause {
            tokio::spawn(commit_batch(self.pools.clone(), vec![(change, reply)]));
        } else {
            let has_conflicted = self.last_conflicts.lock().get(&agent).is_some_and(|at| at.elapsed() < SET_APART_FOR);
            let lane = if has_conflicted || change.bulk() > 0 { &self.second_lane } else { &self.first_lane };
            _ = lane.send((change, reply));
        }
        let outcome = answer.await.map_err(|_| unavailable("the commit was cut off").in_doubt())?;
        if matches!(outcome, Err(StoreError::Conflict)) {
            self.last_conflicts.lock().insert(agent, Instant::now());
        }
        outcome
    }
}

/// Until the lane is closed and empty.
async fn serve(pools: Arc<Pools>, mut queue: mpsc::UnboundedReceiver<Job>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
        let committing = tokio::spawn(commit_batch(pools.clone(), std::mem::take(&mut batch)));
        _ = tokio::time::timeout(HEAD_START, committing).await;
    }
}

/// A batch that one change has undone is tried again agent by agent, and then change by change.
async fn commit_batch(pools: Arc<Pools>, batch: Vec<Job>) {
    let mut by_agent: HashMap<String, Vec<Job>> = HashMap::new();
    for job in try_together(&pools, batch).await {
        by_agent.entry(job.0.agent.clone()).or_default().push(job);
    }
    let has_several_agents = by_agent.len() > 1;
    let mut failed = Vec::new();
    for jobs in by_agent.into_values() {
        failed.extend(if has_several_agents && jobs.len() > 1 { try_together(&pools, jobs).await } else { jobs });
    }
    let alone = failed.into_iter().map(|job| try_together(&pools, vec![job])).collect::<Vec<_>>();
    futures_util::stream::iter(alone).buffer_unordered(RETRIES_AT_ONCE).count().await;
}

/// Answers every job, unless there are several and one of them undid the rest. They are then given back.
async fn try_together(pools: &Pools, jobs: Vec<Job>) -> Vec<Job> {
    let mut outcome = match commit(pools, &jobs.iter().map(|(change, _)| change).collect::<Vec<_>>()).await {
        Ok(rows) => Ok(rows),
        Err(Stopped::ByOneChange(_)) if jobs.len() > 1 => return jobs,
        Err(Stopped::ByOneChange(error) | Stopped::ForAll(error)) => Err(error),
    };
    // Only the gate's own changes ask for rows, and each of those is committed alone.
    for (_, reply) in jobs {
        _ = reply.send(outcome.as_mut().map(std::mem::take).map_err(|error| error.clone()));
    }
    Vec::new()
}
