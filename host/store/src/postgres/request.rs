//! A statement with its values, and the rows that come back, in PostgreSQL's terms.

use std::collections::HashMap;
use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Statement};

use super::errors::explain;
use crate::sql::{Cell, Param, Row};
use crate::{Result, corrupt};

const STATEMENTS_KEPT: usize = 256;

pub(super) struct Request {
    text: String,
    values: Vec<(Type, Box<dyn ToSql + Send + Sync>)>,
}

impl Request {
    pub fn new(statement: &str, params: &[Param]) -> Self {
        let value = |param: &Param| -> (Type, Box<dyn ToSql + Send + Sync>) {
            match *param {
                Param::Int(number) => (Type::INT8, Box::new(number)),
                Param::Text(text) => (Type::TEXT, Box::new(text.map(escape))),
            }
        };
        Self { text: statement.into(), values: params.iter().map(value).collect() }
    }

    pub fn prepared(&self, kept: &HashMap<String, Statement>) -> Option<Statement> {
        kept.get(&self.text).cloned()
    }

    pub async fn prepare(&self, client: &Client, kept: &mut HashMap<String, Statement>) -> Result<Statement, Error> {
        if let Some(statement) = self.prepared(kept) {
            return Ok(statement);
        }
        if kept.len() >= STATEMENTS_KEPT {
            kept.clear();
        }
        let kinds: Vec<_> = self.values.iter().map(|(kind, _)| kind.clone()).collect();
        let statement = client.prepare_typed(&self.text.replace('?', "$"), &kinds).await?;
        kept.insert(self.text.clone(), statement.clone());
        Ok(statement)
    }

    /// Returns how many rows it changed, and those that it found.
    pub async fn run(&self, client: &Client, statement: &Statement) -> Result<(u64, Vec<tokio_postgres::Row>), Error> {
        let values = self.values.iter().map(|(_, value)| &**value as &(dyn ToSql + Sync));
        let mut stream = pin!(client.query_raw(statement, values).await?);
        let rows = stream.as_mut().try_collect().await?;
        Ok((stream.rows_affected().unwrap_or(0), rows))
    }
}

pub(super) fn read_row(row: &tokio_postgres::Row) -> Result<Row> {
    (0..row.len()).map(|at| cell(row, at)).collect::<Result<_>>().map(Row)
}

fn cell(row: &tokio_postgres::Row, at: usize) -> Result<Cell> {
    let cell = match *row.columns()[at].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(at).map(|number| number.map(Cell::Int)),
        Type::INT4 => row.try_get::<_, Option<i32>>(at).map(|number| number.map(|it| Cell::Int(it.into()))),
        _ => row.try_get::<_, Option<&str>>(at).map(|text| text.map(|it| Cell::Text(unescape(it)))),
    };
    Ok(cell.map_err(|error| corrupt(explain(&error)))?.unwrap_or(Cell::Null))
}

/// PostgreSQL's text cannot hold NUL. This spelling keeps distinct texts distinct and in order, and
/// leaves JSON as it is.
fn escape(text: &str) -> String {
    if text.contains(['\0', '\x01']) { text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02") } else { text.into() }
}

fn unescape(text: &str) -> String {
    if text.contains('\x01') { text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01") } else { text.into() }
}
