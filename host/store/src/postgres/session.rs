//! One connection. It blocks its thread, on a runtime of its own, so that every wait has a limit.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use actiond_core::units::Timestamp;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_postgres::{AsyncMessage, Client, Error, SimpleQueryMessage, Statement};

use super::Server;
use super::errors::{explain, explain_connection};
use super::request::{Request, read_row};
use crate::sql::{Connection, Param, Row};
use crate::sqlite::MIGRATIONS;
use crate::{Result, StoreError, corrupt, unavailable};

/// Each migration is written for both databases.
pub(super) const VERSION: usize = MIGRATIONS.len();

pub(super) const VERSION_TABLE: &str = "actiond_version";

/// A gate that stalls while it holds the lock is cut off before those that wait for it give up.
/// Every query is written for an index, and a plan made while a table was small must still use it.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '5s';
    SET lock_timeout = '7s'; SET statement_timeout = '12s'; SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// Only a server that has fallen silent takes longer than `statement_timeout`.
const PATIENCE: Duration = Duration::from_secs(15);
/// At any stricter level the snapshot would be taken before the lock. The first key is "actd".
const LOCK: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1633907812, hashtext(current_schema()))";
const MOST_DEFERRED: usize = 16;
pub(super) const CHANNEL: &str = "actiond";

pub(super) struct Session {
    server: Arc<Server>,
    client: Client,
    statements: HashMap<String, Statement>,
    deferred: Vec<Request>,
    notified: Arc<Notify>,
    patience: Duration,
    /// Until a transaction starts, a lost connection can be replaced and nobody need know.
    replaceable: bool,
    driver: Driver,
}

struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Result<T> {
        let runtime = self.0.as_ref().ok_or_else(|| unavailable("the connection is closed"))?;
        let limited = async { tokio::time::timeout(patience, work).await };
        tokio::task::block_in_place(|| runtime.block_on(limited))
            .map_err(|_| unavailable(format_args!("PostgreSQL did not answer within {}s", patience.as_secs())))
    }
}

impl Drop for Driver {
    /// A runtime's own `drop` blocks, which is forbidden on an async worker.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Session {
    pub fn open(server: Arc<Server>) -> Result<Self> {
        let driver = Driver(Some(Builder::new_current_thread().enable_all().build().map_err(unavailable)?));
        let login = server.login()?;
        let notified = Arc::new(Notify::new());
        let bell = notified.clone();
        let connect = async {
            let (client, mut connection) = login.connect(server.tls.clone()).await?;
            tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                    if matches!(message, AsyncMessage::Notification(_)) {
                        bell.notify_one();
                    }
                }
            });
            client.batch_execute(SETTINGS).await.map(|()| client)
        };
        let client = driver.wait(PATIENCE, connect)?.map_err(|error| unavailable(explain_connection(&error)))?;
        Ok(Self {
            server,
            client,
            statements: HashMap::new(),
            deferred: Vec::new(),
            notified,
            patience: PATIENCE,
            replaceable: true,
            driver,
        })
    }

    /// For work that takes as long as the store is large.
    pub fn lift_time_limits(&mut self) -> Result<()> {
        self.patience = Duration::from_hours(24);
        self.replaceable = false;
        self.script("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0").map(drop)
    }

    /// Starts a transaction that excludes every other writer.
    pub fn lock(&mut self) -> Result<()> {
        self.replaceable = false;
        self.script(LOCK).map(drop)
    }

    pub fn listen(&mut self) -> Result<()> {
        self.replaceable = false;
        self.script(&format!("LISTEN {CHANNEL}")).map(drop)
    }

    pub fn wait_for_notice(&mut self, longest: Duration) {
        _ = self.driver.wait(longest, self.notified.notified());
    }

    /// Runs statements that have no parameters in one round trip, and returns the last row, as text.
    pub fn script(&mut self, statements: &str) -> Result<Vec<String>> {
        self.catch_up()?;
        let messages = self.ask(async |client, _| client.simple_query(statements).await)?;
        let last = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        });
        Ok(last.unwrap_or_default())
    }

    /// Runs whatever is deferred.
    fn catch_up(&mut self) -> Result<()> {
        self.deferred.pop().map_or(Ok(()), |last| self.exchange(last).map(drop))
    }

    /// Sends `request` behind all that is deferred, in one round trip.
    fn exchange(&mut self, request: Request) -> Result<(u64, Vec<tokio_postgres::Row>)> {
        let mut requests = std::mem::take(&mut self.deferred);
        requests.push(request);
        self.ask(async |client, kept| {
            let Some(statements) = requests.iter().map(|it| it.prepared(kept)).collect::<Option<Vec<_>>>() else {
                // They are sent one at a time, so that a statement which cannot be prepared fails after its savepoint.
                let mut answer = Default::default();
                for request in &requests {
                    answer = request.run(client, &request.prepare(client, kept).await?).await?;
                }
                return Ok(answer);
            };
            // Each is sent when it is first polled, and they are polled in order.
            let answers = join_all(requests.iter().zip(&statements).map(|(it, statement)| it.run(client, statement)));
            answers.await.into_iter().try_fold(Default::default(), |_, answer| answer)
        })
    }

    fn ask<T>(
        &mut self,
        question: impl AsyncFn(&Client, &mut HashMap<String, Statement>) -> Result<T, Error>,
    ) -> Result<T> {
        let mut answer = self.driver.wait(self.patience, question(&self.client, &mut self.statements))?;
        if self.replaceable && answer.as_ref().is_err_and(is_lost) {
            *self = Self::open(self.server.clone())?;
            answer = self.driver.wait(self.patience, question(&self.client, &mut self.statements))?;
        }
        answer.map_err(|error| unavailable(explain(&error)))
    }
}

impl Connection for Session {
    fn begin(&mut self) -> Result<Timestamp> {
        let time = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        let row = self.script(&format!("{LOCK}; SELECT version, {time} FROM {VERSION_TABLE}"))?;
        self.replaceable = false;
        let [version, now] = &row[..] else { return Err(corrupt(format_args!("{VERSION_TABLE} is empty"))) };
        if *version != VERSION.to_string() {
            return Err(unavailable("another version of actiond has migrated it; upgrade this gate"));
        }
        let now = Timestamp(now.parse().map_err(corrupt)?);
        self.server.note_time(now);
        Ok(now)
    }

    fn start_change(&mut self) -> Result<()> {
        self.defer("SAVEPOINT change", &[])
    }

    fn keep_change(&mut self) -> Result<()> {
        self.execute("RELEASE change", &[]).map(drop)
    }

    fn undo_change(&mut self) -> Result<()> {
        _ = self.catch_up();
        self.execute("ROLLBACK TO change", &[])?;
        self.defer("RELEASE change", &[])
    }

    fn commit(&mut self, wakes_others: bool) -> Result<()> {
        // A failure here is not in doubt.
        self.catch_up()?;
        let notify = if wakes_others { format!("NOTIFY {CHANNEL}; ") } else { String::new() };
        self.script(&format!("{notify}COMMIT")).map_err(StoreError::in_doubt)?;
        self.replaceable = true;
        Ok(())
    }

    fn execute(&mut self, statement: &str, params: &[Param]) -> Result<usize> {
        self.exchange(Request::new(statement, params)).map(|(changed, _)| changed as usize)
    }

    fn defer(&mut self, statement: &str, params: &[Param]) -> Result<()> {
        self.deferred.push(Request::new(statement, params));
        if self.deferred.len() < MOST_DEFERRED { Ok(()) } else { self.catch_up() }
    }

    fn query(&mut self, statement: &str, params: &[Param]) -> Result<Vec<Row>> {
        self.exchange(Request::new(statement, params))?.1.iter().map(read_row).collect()
    }
}

fn is_lost(error: &Error) -> bool {
    error.as_db_error().is_none_or(|error| error.severity() == "FATAL")
}
