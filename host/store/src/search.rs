//! The queue and the history, as people search them.

use std::time::Duration;

use actiond_core::people::folded;
use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;

use crate::listing::{FOLLOWS_A_LEAD, searchable};
use crate::sql::{Statement, Value, statement};
use crate::stored::{Stored, select};
use crate::tallies::Measure;
use crate::{Result, Store, corrupt};

/// One search reads at most this many rows, so that its cost does not grow with the history.
const WINDOW: usize = 50_000;
const DAY: Duration = Duration::from_hours(24);
pub(crate) const AFTER_EVERY_ID: &str = "g";

#[derive(Clone, Debug, Default)]
pub struct Search {
    /// `pending` and `unknown` are queues, and come oldest first. The rest come newest first.
    /// `None` is every state but `pending`, unless there is a measure.
    pub state: Option<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// The person for whom the agent acted.
    pub user: Option<String>,
    /// The rule that first decided. Empty text finds those that no rule decided.
    pub rule: Option<String>,
    pub measure: Option<Measure>,
    /// Leaves out those that a person edited.
    pub unedited: bool,
    /// Made at or after this.
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    /// A person's name and groups, to find only what they may decide. Empty for everyone's.
    pub decider: Vec<String>,
    /// Each must occur, in any case. A date also finds what was made on that day.
    pub words: Vec<String>,
    /// The `next` of the search before.
    pub after: Option<String>,
    pub limit: usize,
}

/// Which of one caller's proposals to list.
#[derive(Clone, Debug)]
pub struct Owned {
    pub agent: String,
    pub user: Option<String>,
    /// Empty for all.
    pub states: Vec<State>,
    pub session: Option<String>,
    /// The `next` of the page before.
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

/// How many proposals need a person. A pending plan counts as one.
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
            None => ("id < $1".into(), "DESC", AFTER_EVERY_ID),
        };
        // The dates narrow the window itself, so that an old day is found at once.
        let range = format!("{range} AND {}", made_within(search.since, search.before));
        let start = search.after.as_deref().unwrap_or(start);
        let mut found = self.page_of_window(range, order, start, search.limit, |it| it.narrow_to(search)).await?;
        found.proposals.retain(|proposal| search.user.as_ref().is_none_or(|user| proposal.intent.is_for(user)));
        Ok(found)
    }

    /// Newest first.
    pub async fn owned_proposals(&self, owned: &Owned) -> Result<Found> {
        let states: Vec<_> = owned.states.iter().map(|state| format!("'{state}'")).collect();
        let states = format!("state IN ({})", states.join(", "));
        // One state has an index, so its window is of that state alone.
        let range = if owned.states.len() == 1 { format!("{states} AND id < $1") } else { "id < $1".into() };
        let narrow = |conditions: &mut Conditions| {
            conditions.compare("agent =", &owned.agent);
            conditions.compare("acting_for =", owned.user.as_deref().unwrap_or_default());
            conditions.sql.extend((owned.states.len() > 1).then_some(states));
            if let Some(session) = &owned.session {
                let test = conditions.holds("words", &searchable(session));
                conditions.sql.push(test);
            }
        };
        let start = owned.after.as_deref().unwrap_or(AFTER_EVERY_ID);
        let mut found = self.page_of_window(range, "DESC", start, owned.limit, narrow).await?;
        // The words only suggest a session.
        found.proposals.retain(|proposal| owned.session.is_none() || proposal.origin.session == owned.session);
        Ok(found)
    }

    async fn page_of_window(
        &self,
        range: String,
        order: &str,
        start: &str,
        most: usize,
        narrow: impl FnOnce(&mut Conditions),
    ) -> Result<Found> {
        let within_window = if order == "ASC" { "<=" } else { ">=" };
        let edge = format!("SELECT id FROM proposals WHERE {range} ORDER BY id {order} LIMIT 1 OFFSET {}", WINDOW - 1);
        let edge = self.database.scan(statement!(edge, start)).await?;
        let edge = edge.first().and_then(|row| row.optional_text(0)).map(String::from);

        let mut conditions = Conditions { sql: vec![range], values: vec![start.into()] };
        if let Some(edge) = &edge {
            conditions.compare(&format!("id {within_window}"), edge);
        }
        narrow(&mut conditions);
        let Conditions { sql, values } = conditions;
        let sql = sql.join(" AND ");
        let limit = most + 1;
        let page = format!("SELECT id FROM proposals WHERE {sql} ORDER BY id {order} LIMIT {limit}");
        let sql = select(&format!("WHERE id IN ({page}) ORDER BY id {order}")).into();
        let mut rows = self.database.scan(Statement { sql, values }).await?;
        let has_more = rows.len() > most;
        rows.truncate(most);
        let next = if has_more { rows.last().and_then(|row| row.optional_text(0)).map(String::from) } else { edge };
        Ok(Found { proposals: Stored::read_all(&rows).into_iter().map(|stored| stored.proposal).collect(), next })
    }

    /// Every agent that has ever proposed, whether or not the settings still have it.
    pub async fn agents_with_history(&self) -> Result<Vec<String>> {
        let rows = self.database.scan(statement!("SELECT DISTINCT agent FROM tallies")).await?;
        rows.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let query = "SELECT (SELECT count(*) FROM proposals WHERE state = 'pending' AND deciders <> $1),
            (SELECT count(*) FROM proposals WHERE state = 'unknown')";
        let row = self
            .database
            .scan(statement!(query, FOLLOWS_A_LEAD))
            .await?
            .pop()
            .ok_or_else(|| corrupt("a count has no row"))?;
        Ok(Backlog { pending: row.int(0)? as u64, unknown: row.int(1)? as u64 })
    }
}

/// Both databases fold only ASCII, so any other name is looked for among the words, which are folded already.
pub(crate) fn is_for_user(parameter: usize) -> String {
    format!(
        "(lower(acting_for) = ${parameter} OR (length(acting_for) < octet_length(acting_for) \
         AND length(acting_for) = length(${parameter}) AND replace(words, ${parameter}, '') <> words))"
    )
}

/// An id is a UUID of version 7, which begins with the time at which it was made.
fn made_within(since: Option<Timestamp>, before: Option<Timestamp>) -> String {
    let first_id = |time: Timestamp| format!("{:08x}-{:04x}", time.0.max(0) >> 16, time.0.max(0) & 0xffff);
    let since = since.map(|time| format!("id >= '{}'", first_id(time)));
    let before = before.map(|time| format!("id < '{}'", first_id(time)));
    since.into_iter().chain(before).reduce(|since, before| format!("{since} AND {before}")).unwrap_or("1 = 1".into())
}

struct Conditions {
    sql: Vec<String>,
    values: Vec<Value>,
}

impl Conditions {
    fn narrow_to(&mut self, search: &Search) {
        self.sql.extend(search.state.map(|state| format!("state = '{state}'")));
        self.sql.extend((search.state.is_none() && search.measure.is_none()).then(|| "state <> 'pending'".into()));
        self.sql.extend(search.unedited.then(|| format!("(measures & {}) = 0", Measure::Edited.bit())));
        self.sql.extend((search.state == Some(State::Pending)).then(|| format!("deciders <> '{FOLLOWS_A_LEAD}'")));
        if let Some(rule) = &search.rule {
            self.compare("rule =", rule);
        }
        self.sql.extend(search.measure.map(|measure| format!("(measures & {}) <> 0", measure.bit())));
        if let Some(agent) = &search.agent {
            self.compare("agent =", agent);
        }
        if let Some(action) = &search.action {
            self.compare("action =", action);
        }
        if let Some(user) = &search.user {
            self.values.push(folded(user).into());
            self.sql.push(is_for_user(self.values.len()));
        }
        if !search.decider.is_empty() {
            let named: Vec<_> = search.decider.iter().map(|it| self.holds("deciders", &format!("\n{it}\n"))).collect();
            self.sql.push(format!("(deciders = '' OR {})", named.join(" OR ")));
        }
        for word in &search.words {
            // An amount is found with or without the commas between its thousands.
            let test = if word.contains(|c: char| c.is_ascii_digit()) {
                self.holds("replace(words, ',', '')", &searchable(word).replace(',', ""))
            } else {
                self.holds("words", &searchable(word))
            };
            self.sql.push(match Timestamp::of_date(word) {
                Some(day) => format!("({test} OR ({}))", made_within(Some(day), Some(day + DAY))),
                None => test,
            });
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
