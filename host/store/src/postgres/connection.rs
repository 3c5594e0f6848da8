//! One connection, on which any number of statements travel in one round trip.

use std::borrow::Cow;
use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Error, Notification};
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use super::errors::{explain, explain_connection};
use crate::sql::{Row, Statement, Value};
use crate::{Result, StoreError, unavailable};

/// - Were a `BEGIN READ WRITE` ever to fail, the statements behind it must not each commit alone.
/// - A gate that stalls inside a transaction is cut off before those that wait for its rows give up.
/// - Every query is written for an index, and a plan made while a table was small must still use it.
const SETTINGS: &str = "SET default_transaction_read_only = on; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '5s';
    SET lock_timeout = '7s'; SET statement_timeout = '12s';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// Only a server that has fallen silent takes longer than `statement_timeout`.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
const STATEMENTS_KEPT: usize = 256;

pub(super) struct Request<'a> {
    sql: Cow<'a, str>,
    params: Vec<Param<'a>>,
}

#[derive(Debug)]
enum Param<'a> {
    One(&'a Value),
    Column(Vec<&'a Value>),
}

impl<'a> Request<'a> {
    pub fn plain(sql: impl Into<Cow<'a, str>>) -> Self {
        Self::with(sql, &[])
    }

    pub fn with(sql: impl Into<Cow<'a, str>>, values: &'a [Value]) -> Self {
        Self { sql: sql.into(), params: values.iter().map(Param::One).collect() }
    }

    /// Each parameter is an array that holds one column of `rows`, of which there must be at least one.
    pub fn over(sql: impl Into<Cow<'a, str>>, rows: Vec<&'a [Value]>) -> Self {
        let width = rows.first().map_or(0, |row| row.len());
        let column = |at| Param::Column(rows.iter().map(|row| &row[at]).collect());
        Self { sql: sql.into(), params: (0..width).map(column).collect() }
    }
}

impl<'a> From<&'a Statement> for Request<'a> {
    fn from(statement: &'a Statement) -> Self {
        Self::with(&*statement.sql, &statement.values)
    }
}

/// Why some requests came to nothing.
pub(super) enum Failure {
    /// None of them was sent.
    Unsent(StoreError),
    /// The server refused the one at this place, and ran none after it in the same transaction.
    Refused(usize, Error),
    /// They were sent, and the answer is not known.
    Lost(StoreError),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsent(error) | Failure::Lost(error) => error,
            Failure::Refused(_, error) => unavailable(explain(&error)),
        }
    }
}

pub(super) struct Connection {
    pub client: Client,
    pub notifications: mpsc::UnboundedReceiver<Notification>,
    pub patience: Duration,
    /// It may be in the middle of something, so a pool must not lend it again.
    pub is_unsettled: bool,
    statements: HashMap<String, tokio_postgres::Statement>,
    driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(server: &Server) -> Result<Self> {
        let connection = Self::open_bare(server).await?;
        connection.script(SETTINGS).await.map(|_| connection)
    }

    /// It changes no setting, so it is safe through any pooler.
    pub async fn open_bare(server: &Server) -> Result<Self> {
        let login = server.login()?;
        let connected = within(PATIENCE, login.connect(server.tls.clone())).await?;
        let (client, mut socket) = connected.map_err(|error| unavailable(explain_connection(&error)))?;
        let (notify, notifications) = mpsc::unbounded_channel();
        let drive = async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    _ = notify.send(notification);
                }
            }
        };
        let driver = AbortOnDropHandle::new(tokio::spawn(drive));
        Ok(Self { client, notifications, patience: PATIENCE, is_unsettled: false, statements: HashMap::new(), driver })
    }

    /// Runs statements that have no parameters, and returns the last row, as text.
    pub async fn script(&self, statements: &str) -> Result<Vec<String>> {
        let messages = within(self.patience, self.client.simple_query(statements)).await?;
        let messages = messages.map_err(|error| unavailable(explain(&error)))?;
        let last = messages.iter().rev().find_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        });
        Ok(last.unwrap_or_default())
    }

    /// Sends every request before it reads any answer. A refusal leaves the connection as the last request does.
    pub async fn run(&mut self, requests: &[Request<'_>]) -> Result<Vec<Vec<Row>>, Failure> {
        let was_unsettled = std::mem::replace(&mut self.is_unsettled, true);
        let statements = self.prepare(requests).await.map_err(Failure::Unsent)?;
        // Each is sent when it is first polled, and they are polled in order.
        let answers = join_all(requests.iter().zip(&statements).map(|(request, it)| self.ask(request, it)));
        let answers =
            within(self.patience, answers).await.inspect_err(|_| self.driver.abort()).map_err(Failure::Lost)?;
        let is_lost = |error: &Error| error.as_db_error().is_none_or(|error| error.severity() != "ERROR");
        self.is_unsettled = was_unsettled || answers.iter().any(|answer| answer.as_ref().is_err_and(is_lost));
        let read = |(at, answer): (usize, Result<Vec<Row>, Error>)| match answer {
            Err(error) if is_lost(&error) => Err(Failure::Lost(unavailable(explain(&error)))),
            other => other.map_err(|error| Failure::Refused(at, error)),
        };
        answers.into_iter().enumerate().map(read).collect()
    }

    async fn prepare(&mut self, requests: &[Request<'_>]) -> Result<Vec<tokio_postgres::Statement>> {
        if self.statements.len() >= STATEMENTS_KEPT {
            self.statements.clear();
        }
        let mut statements = Vec::new();
        for Request { sql, params } in requests {
            if !self.statements.contains_key(&**sql) {
                let prepared = within(self.patience, self.client.prepare(sql)).await?;
                self.statements.insert(sql.to_string(), prepared.map_err(|error| unavailable(explain(&error)))?);
            }
            let statement = self.statements[&**sql].clone();
            // The driver would drop this request alone, and still send the `COMMIT` behind it.
            if statement.params().len() != params.len() {
                return Err(unavailable("a statement was given the wrong number of values"));
            }
            statements.push(statement);
        }
        Ok(statements)
    }

    async fn ask(&self, request: &Request<'_>, statement: &tokio_postgres::Statement) -> Result<Vec<Row>, Error> {
        let params = request.params.iter().map(|param| match param {
            Param::One(value) => *value as &(dyn ToSql + Sync),
            Param::Column(values) => values,
        });
        let rows: Vec<_> = self.client.query_raw(statement, params).await?.try_collect().await?;
        rows.iter().map(|row| (0..row.len()).map(|at| read(row, at)).collect::<Result<_, _>>().map(Row)).collect()
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T> {
    let answer = tokio::time::timeout(patience, work).await;
    answer.map_err(|_| unavailable(format_args!("PostgreSQL did not answer within {}s", patience.as_secs())))
}

/// It never fails, for the same reason that the number of values is checked. The server refuses a wrong type.
impl ToSql for Value {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Int(number) => out.put_i64(*number),
            Self::Text(text) => out.put_slice(escape(text).as_bytes()),
            Self::Bytes(bytes) => out.put_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn read(row: &tokio_postgres::Row, at: usize) -> Result<Value, Error> {
    Ok(match *row.columns()[at].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(at)?.into(),
        Type::INT4 => row.try_get::<_, Option<i32>>(at)?.map(i64::from).into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(at)?.into(),
        Type::VOID => Value::Null,
        _ => row.try_get::<_, Option<&str>>(at)?.map(unescape).into(),
    })
}

/// PostgreSQL's text cannot hold NUL. This spelling keeps distinct texts distinct and in order, and
/// leaves JSON as it is.
fn escape(text: &str) -> Cow<'_, str> {
    if text.contains('\0') || text.contains('\x01') {
        return text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02").into();
    }
    text.into()
}

fn unescape(text: &str) -> String {
    if text.contains('\x01') { text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01") } else { text.into() }
}
