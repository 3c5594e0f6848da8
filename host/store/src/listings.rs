//! The queue and the history, as people search them.

use actiond_core::proposal::{Proposal, State};
use actiond_core::text::excerpt;

use crate::sql::{Param, params};
use crate::tallies::{Measure, measures};
use crate::{Reader, Result, Tx};

/// One search reads at most this many listings, so that its cost does not grow with the history.
const WINDOW: usize = 50_000;
/// How much of each field can be searched.
const SEARCHED_CHARACTERS: usize = 300;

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

impl Reader<'_> {
    pub fn search(&mut self, search: &Search) -> Result<Found> {
        let queue = search.state.filter(|state| matches!(state, State::Pending | State::Unknown));
        let (range, order, start) = match queue {
            Some(state) => (format!("state = '{state}' AND id > ?1"), "ASC", ""),
            None => ("id < ?1".into(), "DESC", "g"),
        };
        let within_window = if queue.is_some() { "<=" } else { ">=" };
        let start = search.after.as_deref().unwrap_or(start);
        let edge = format!("SELECT id FROM listings WHERE {range} ORDER BY id {order} LIMIT 1 OFFSET {}", WINDOW - 1);
        let edge =
            self.sql.query(&edge, params![start])?.first().map(|row| row.text(0).map(String::from)).transpose()?;

        let mut conditions = Conditions { sql: vec![range], values: vec![start.into()] };
        if let Some(edge) = &edge {
            conditions.compare(&format!("id {within_window}"), edge);
        }
        conditions.narrow_to(search);
        let Conditions { sql, values } = conditions;
        let sql = sql.join(" AND ");
        let limit = search.limit + 1;
        let query = format!("SELECT id FROM listings WHERE {sql} ORDER BY id {order} LIMIT {limit}");
        let rows = self.sql.query(&query, &values.iter().map(Param::from).collect::<Vec<_>>())?;
        let ids = rows.iter().take(search.limit).map(|row| row.text(0)).collect::<Result<Vec<_>>>()?;
        let next = if rows.len() > search.limit { ids.last().map(ToString::to_string) } else { edge };
        let mut proposals = Vec::new();
        for id in ids {
            proposals.extend(self.select_many("WHERE id = ?1", params![id])?);
        }
        Ok(Found { proposals, next })
    }

    pub fn backlog(&mut self) -> Result<Backlog> {
        let mut count = |state: State| {
            let rows = self.sql.query("SELECT count(*) FROM proposals WHERE state = ?1", params![state.as_str()])?;
            rows.first().map_or(Ok(0), |row| row.int(0).map(|count| count as u64))
        };
        Ok(Backlog { pending: count(State::Pending)?, unknown: count(State::Unknown)? })
    }
}

struct Conditions {
    sql: Vec<String>,
    values: Vec<String>,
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
        self.sql.push(format!("{test} ?{}", self.values.len()));
    }

    /// The test that `column` holds `text`, in which nothing is a wildcard.
    fn holds(&mut self, column: &str, text: &str) -> String {
        self.values.push(format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
        format!("{column} LIKE ?{} ESCAPE '!'", self.values.len())
    }
}

fn searchable(text: &str) -> String {
    excerpt(text, SEARCHED_CHARACTERS).to_lowercase().replace(char::is_control, " ")
}

fn words(proposal: &Proposal) -> String {
    let intent = &proposal.intent;
    let origin = &proposal.origin;
    let target =
        Some(&intent.target).filter(|target| !excerpt(&proposal.summary, SEARCHED_CHARACTERS).contains(*target));
    let optional = [target, intent.user.as_ref(), origin.session.as_ref(), origin.reason.as_ref()];
    let fields = ([&proposal.summary, &intent.agent, &intent.action].into_iter())
        .chain(optional.into_iter().flatten())
        .chain(&proposal.decision.rule)
        .chain(proposal.reviews.iter().map(|review| &review.by));
    fields.map(|field| searchable(field)).collect::<Vec<_>>().join(" ")
}

fn deciders(proposal: &Proposal) -> String {
    if proposal.escalations.iter().any(|escalation| escalation.approvers.is_empty()) {
        return String::new();
    }
    let names = proposal.escalations.iter().flat_map(|escalation| &escalation.approvers);
    names.flat_map(|name| ["\n", name, "\n"]).collect()
}

impl Tx<'_> {
    /// Lists and tallies a new proposal.
    pub(crate) fn list(&mut self, proposal: &Proposal) -> Result<()> {
        self.write_listing(proposal, proposal.decision.rule.as_deref().unwrap_or_default(), 0)
    }

    /// Brings the proposal's listing, and the tallies, up to date with it.
    pub(crate) fn relist(&mut self, proposal: &Proposal) -> Result<()> {
        // Starting a run changes nothing else that is listed or counted.
        if proposal.state == State::Running {
            return self.sql.defer("UPDATE listings SET state = 'running' WHERE id = ?1", params![&proposal.id]);
        }
        match self.sql.query("SELECT rule, measures FROM listings WHERE id = ?1", params![&proposal.id])?.first() {
            Some(row) => self.write_listing(proposal, row.text(0)?, row.int(1)?),
            None => self.list(proposal),
        }
    }

    /// `rule` is the one that it is tallied under, and `before` the measures that counted it.
    fn write_listing(&mut self, proposal: &Proposal, rule: &str, before: i64) -> Result<()> {
        let now = measures(proposal);
        self.sql.defer(
            "INSERT INTO listings (id, state, agent, action, rule, measures, deciders, words)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (id) DO UPDATE SET state = ?2, measures = ?6, deciders = ?7, words = ?8",
            params![
                &proposal.id,
                proposal.state.as_str(),
                &proposal.intent.agent,
                &proposal.intent.action,
                rule,
                now,
                &deciders(proposal),
                &words(proposal),
            ],
        )?;
        self.retally(proposal, rule, before, now);
        Ok(())
    }
}
