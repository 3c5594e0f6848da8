//! The queue and the history, as people search them.

use actiond_core::proposal::{Proposal, State};

use crate::listing::searchable;
use crate::sql::{Statement, Value, statement};
use crate::stored::{Stored, select};
use crate::tallies::Measure;
use crate::{Result, Store, corrupt};

/// One search reads at most this many rows, so that its cost does not grow with the history.
const WINDOW: usize = 50_000;

#[derive(Clone, Debug, Default)]
pub struct Search {
    /// `pending` and `unknown` are queues, and come oldest first. The rest come newest first.
    /// `None` is every state but `pending`.
    pub state: Option<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    pub measure: Option<Measure>,
    /// A person's name and groups, to find only what they may decide. Empty for everyone's.
    pub decider: Vec<String>,
    /// Each must occur, in any case.
    pub words: Vec<String>,
    /// The `next` of the search before.
    pub after: Option<String>,
    pub limit: usize,
}

#[derive(Debug)]
pub struct Found {
    /// Outlines, which lack any large values.
    pub proposals: Vec<Proposal>,
    /// Where to go on. It can follow a page that is short or empty.
    pub next: Option<String>,
}

/// How many proposals need a person.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub pending: u64,
    pub unknown: u64,
}

impl Store {
    pub async fn search(&self, search: &Search) -> Result<Found> {
        let queue = search.state.filter(|state| matches!(state, State::Pending | State::Unknown));
        let (range, order, start) = match queue {
            Some(state) => (format!("state = '{state}' AND id > $1"), "ASC", ""),
            None => ("id < $1".into(), "DESC", "g"),
        };
        let within_window = if queue.is_some() { "<=" } else { ">=" };
        let start = search.after.as_deref().unwrap_or(start);
        let edge = format!("SELECT id FROM proposals WHERE {range} ORDER BY id {order} LIMIT 1 OFFSET {}", WINDOW - 1);
        let edge = self.database.scan(statement!(edge, start)).await?;
        let edge = edge.first().and_then(|row| row.optional_text(0)).map(String::from);

        let mut conditions = Conditions { sql: vec![range], values: vec![start.into()] };
        if let Some(edge) = &edge {
            conditions.compare(&format!("id {within_window}"), edge);
        }
        conditions.narrow_to(search);
        let Conditions { sql, values } = conditions;
        let sql = sql.join(" AND ");
        let limit = search.limit + 1;
        let page = format!("SELECT id FROM proposals WHERE {sql} ORDER BY id {order} LIMIT {limit}");
        let sql = select(&format!("WHERE id IN ({page}) ORDER BY id {order}")).into();
        let mut rows = self.database.scan(Statement { sql, values }).await?;
        let has_more = rows.len() > search.limit;
        rows.truncate(search.limit);
        let next = if has_more { rows.last().and_then(|row| row.optional_text(0)).map(String::from) } else { edge };
        Ok(Found { proposals: Stored::read_all(&rows).into_iter().map(|stored| stored.proposal).collect(), next })
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let query = "SELECT (SELECT count(*) FROM proposals WHERE state = 'pending'),
            (SELECT count(*) FROM proposals WHERE state = 'unknown')";
        let row = self.database.scan(statement!(query)).await?.pop().ok_or_else(|| corrupt("a count has no row"))?;
        Ok(Backlog { pending: row.int(0)? as u64, unknown: row.int(1)? as u64 })
    }
}

struct Conditions {
    sql: Vec<String>,
    values: Vec<Value>,
}

impl Conditions {
    fn narrow_to(&mut self, search: &Search) {
        self.sql.push(search.state.map_or("state <> 'pending'".into(), |state| format!("state = '{state}'")));
        self.sql.extend(search.measure.map(|measure| format!("(measures & {}) <> 0", measure.bit())));
        if let Some(agent) = &search.agent {
            self.compare("agent =", agent);
        }
        if let Some(action) = &search.action {
            self.compare("action =", action);
        }
        if !search.decider.is_empty() {
            let named: Vec<_> = search.decider.iter().map(|it| self.holds("deciders", &format!("\n{it}\n"))).collect();
            self.sql.push(format!("(deciders = '' OR {})", named.join(" OR ")));
        }
        for word in &search.words {
            let test = self.holds("words", &searchable(word));
            self.sql.push(test);
        }
    }

    fn compare(&mut self, test: &str, value: &str) {
        self.values.push(value.into());
        self.sql.push(format!("{test} ${}", self.values.len()));
    }

    /// The test that `column` holds `text`, in which nothing is a wildcard.
    fn holds(&mut self, column: &str, text: &str) -> String {
        self.values.push(format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")).into());
        format!("{column} LIKE ${} ESCAPE '!'", self.values.len())
    }
}
