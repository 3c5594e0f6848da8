//! The one thread that writes. Changes that arrive while a commit is being flushed share the next one.

use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::commit;
use super::connection::query;
use super::files::Files;
use crate::change::Change;
use crate::sql::Row;
use crate::{Result, StoreError, unavailable};

const LARGEST_BATCH: usize = 256;
/// Once a batch holds this many bytes of large values, it takes no more changes.
const MOST_BULK: usize = 1 << 20;

type Reply<T> = oneshot::Sender<Result<T>>;
type Chore = Box<dyn FnOnce(&Connection) -> Result<()> + Send>;

enum Job {
    Commit(Box<Change>, Reply<Vec<Row>>),
    Alone(Chore, Reply<()>),
}

/// Its queue needs no bound of its own, since every caller waits for its answer.
pub(super) struct Writer {
    jobs: Option<mpsc::UnboundedSender<Job>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Writer {
    pub fn start(connection: Connection, files: Arc<Files>) -> Result<Self> {
        let (jobs, queue) = mpsc::unbounded_channel();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || serve(connection, &files, queue));
        Ok(Self { jobs: Some(jobs), thread: Some(thread.map_err(unavailable)?) })
    }

    pub async fn commit(&self, change: Change) -> Result<Vec<Row>> {
        self.submit(|reply| Job::Commit(change.into(), reply)).await
    }

    /// Runs `chore` between two commits.
    pub async fn run_alone(&self, chore: impl FnOnce(&Connection) -> Result<()> + Send + 'static) -> Result<()> {
        self.submit(|reply| Job::Alone(Box::new(chore), reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let is_sent = self.jobs.as_ref().is_some_and(|jobs| jobs.send(job(reply)).is_ok());
        let stopped = unavailable("the writer has stopped");
        answer.await.map_err(|_| if is_sent { stopped.in_doubt() } else { stopped })?
    }
}

impl Drop for Writer {
    /// Lets queued changes finish, and the database close cleanly.
    fn drop(&mut self) {
        self.jobs = None;
        _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}

fn serve(connection: Connection, files: &Files, mut queue: mpsc::UnboundedReceiver<Job>) {
    while let Some(first) = queue.blocking_recv() {
        let mut batch = Vec::new();
        let mut chores = Vec::new();
        let mut bulk = 0;
        for job in [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok())) {
            match job {
                Job::Commit(change, reply) => {
                    bulk += change.bulk();
                    batch.push((change, reply));
                }
                Job::Alone(chore, reply) => chores.push((chore, reply)),
            }
            if batch.len() >= LARGEST_BATCH || bulk >= MOST_BULK {
                break;
            }
        }
        if !batch.is_empty() {
            commit_batch(&connection, files, batch);
        }
        for (chore, reply) in chores {
            _ = reply.send(files.check(&connection).and_then(|()| chore(&connection)));
            roll_back(&connection);
        }
    }
}

fn commit_batch(connection: &Connection, files: &Files, batch: Vec<(Box<Change>, Reply<Vec<Row>>)>) {
    let (changes, replies): (Vec<_>, Vec<_>) = batch.into_iter().map(|(change, reply)| (*change, reply)).unzip();
    let commit = || {
        files.check(connection)?;
        query(connection, "BEGIN IMMEDIATE", &[])?;
        let outcomes = commit::write_all(connection, &changes)?;
        query(connection, "COMMIT", &[]).and_then(|_| files.check(connection)).map_err(StoreError::in_doubt)?;
        Ok(outcomes)
    };
    let outcomes = commit().unwrap_or_else(|error: StoreError| {
        roll_back(connection);
        replies.iter().map(|_| Err(error.clone())).collect()
    });
    for (reply, outcome) in replies.into_iter().zip(outcomes) {
        _ = reply.send(outcome);
    }
}

/// SQLite may have given the transaction up by itself, as it does on a full disk.
fn roll_back(connection: &Connection) {
    if !connection.is_autocommit() {
        _ = connection.execute_batch("ROLLBACK");
    }
}
