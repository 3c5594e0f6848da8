//! A connection that blocks its thread, on a runtime of its own, for work as long as the store is large.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::Server;
use super::connection::{Connection, Request};
use crate::database::Session;
use crate::sql::{Row, Value};
use crate::{Result, StoreError, unavailable};

const NO_LIMITS: &str = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    RESET enable_seqscan; RESET enable_hashjoin; RESET enable_mergejoin";

pub(crate) struct Blocking {
    connection: Connection,
    runtime: Option<Runtime>,
}

impl Blocking {
    pub(super) fn open(server: &Server) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(unavailable)?;
        let connect = async {
            check_sessions_are_whole(server).await?;
            let mut connection = Connection::open(server).await?;
            connection.script(NO_LIMITS).await?;
            connection.patience = Duration::from_hours(24);
            Ok(connection)
        };
        match tokio::task::block_in_place(|| runtime.block_on(connect)) {
            Ok(connection) => Ok(Self { connection, runtime: Some(runtime) }),
            Err(error) => {
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    pub(super) fn wait<T>(&mut self, work: impl AsyncFnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let runtime = self.runtime.as_ref().ok_or_else(|| unavailable("the connection is closed"))?;
        tokio::task::block_in_place(|| runtime.block_on(work(&mut self.connection)))
    }

    /// Returns the last row, as text.
    pub(super) fn ask(&mut self, statements: &str) -> Result<Vec<String>> {
        self.wait(async |connection| connection.script(statements).await)
    }
}

impl Drop for Blocking {
    /// A runtime's own `drop` blocks, which is forbidden on an async worker.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Session for Blocking {
    fn query(&mut self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        self.wait(async |connection| Ok(connection.run(&[Request::with(sql, values)]).await?.swap_remove(0)))
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.ask(sql).map(drop)
    }
}

/// Settings, prepared statements and `LISTEN` belong to a session, which a pooler in transaction mode
/// would share out. Such a pooler gives two clients one server process, or one client two.
async fn check_sessions_are_whole(server: &Server) -> Result<()> {
    let clients = [Connection::open_bare(server).await?, Connection::open_bare(server).await?];
    let mut seen = [Vec::new(), Vec::new()];
    for client in [0, 0, 1, 0, 1, 1] {
        let process = "SELECT pg_backend_pid(), pg_postmaster_start_time()";
        seen[client].push(clients[client].script(process).await?);
    }
    seen.iter_mut().for_each(Vec::dedup);
    if seen.iter().all(|processes| processes.len() == 1) && seen[0] != seen[1] {
        return Ok(());
    }
    Err(StoreError::CannotOpen(
        "it is behind a pooler in transaction mode, such as PgBouncer with `pool_mode = transaction`; \
         connect to PostgreSQL itself, or use `pool_mode = session`"
            .into(),
    ))
}
