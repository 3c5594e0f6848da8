//! Daily counts of what became of proposals, so that statistics never read the history.

use std::collections::BTreeMap;
use std::time::Duration;

use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;

use crate::Result;
use crate::sql::{Row, Value, values};

const DAY_MS: i64 = 86_400_000;

/// The upper bounds of the times to decide. One more count holds all that took longer.
pub const WAITS: [Duration; 6] = [
    Duration::from_mins(1),
    Duration::from_mins(5),
    Duration::from_mins(15),
    Duration::from_hours(1),
    Duration::from_hours(4),
    Duration::from_hours(24),
];

/// A column of `tallies`, and a bit of `proposals.measures`. Stored, so the order is fixed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Proposed,
    Allowed,
    Escalated,
    Blocked,
    Approved,
    Edited,
    Denied,
    Lapsed,
    Succeeded,
    Failed,
    Unresolved,
    Incident,
}

const FIRST_WAIT: usize = Measure::Incident as usize + 1;
pub(crate) const COLUMNS: [&str; FIRST_WAIT + WAITS.len() + 1] = [
    "proposed",
    "allowed",
    "escalated",
    "blocked",
    "approved",
    "edited",
    "denied",
    "lapsed",
    "succeeded",
    "failed",
    "unresolved",
    "incidents",
    "under_1m",
    "under_5m",
    "under_15m",
    "under_1h",
    "under_4h",
    "under_24h",
    "longer",
];

/// Ends an `INSERT INTO tallies`, so that it adds to a row which is there already.
pub(crate) fn or_add() -> String {
    let sums = COLUMNS.map(|column| format!("{column} = tallies.{column} + excluded.{column}")).join(", ");
    format!("ON CONFLICT (day, agent, action, rule) DO UPDATE SET {sums}")
}

/// The proposals of one day, agent, action and rule.
#[derive(Debug)]
pub struct Tally {
    /// Since the Unix epoch.
    pub day: i64,
    pub agent: String,
    /// Empty for actions that do not exist.
    pub action: String,
    /// Empty when no rule decided.
    pub rule: String,
    counts: [u64; COLUMNS.len()],
}

impl Tally {
    pub fn day_of(time: Timestamp) -> i64 {
        time.0.div_euclid(DAY_MS)
    }

    pub fn start_of(day: i64) -> Timestamp {
        Timestamp(day * DAY_MS)
    }

    pub fn count(&self, measure: Measure) -> u64 {
        self.counts[measure as usize]
    }

    /// How many decisions fell under each of [`WAITS`], and then beyond them.
    pub fn waits(&self) -> &[u64] {
        &self.counts[FIRST_WAIT..]
    }

    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let counts = std::array::from_fn(|at| row.optional_int(4 + at).unwrap_or(0).max(0) as u64);
        let text = |column| row.text(column).map(String::from);
        Ok(Self { day: row.int(0)?, agent: text(1)?, action: text(2)?, rule: text(3)?, counts })
    }
}

impl Measure {
    pub(crate) fn bit(self) -> i64 {
        1 << self as usize
    }
}

/// One bit for each column that counts the proposal as it now stands.
pub(crate) fn measures(proposal: &Proposal) -> i64 {
    let state = proposal.state;
    let escalated = proposal.was_escalated();
    let decision = proposal.deciding_review();
    let denied = state == State::Denied;
    let approved = decision.is_some() && !denied;
    let facts = [
        (Measure::Proposed, true),
        (Measure::Allowed, !escalated && proposal.was_let_through()),
        (Measure::Escalated, escalated),
        (Measure::Blocked, !escalated && !proposal.was_let_through()),
        (Measure::Approved, approved),
        (Measure::Edited, approved && proposal.was_edited()),
        (Measure::Denied, denied),
        (Measure::Lapsed, escalated && state.has_ended() && !approved && !denied),
        (Measure::Succeeded, state == State::Succeeded),
        (Measure::Failed, state == State::Failed),
        (Measure::Unresolved, state == State::Unknown),
        (Measure::Incident, proposal.incident.is_some()),
    ];
    let wait = decision.map(|review| review.at.since(proposal.created_at));
    let wait_bit = wait.map_or(0, |wait| 1 << (FIRST_WAIT + WAITS.partition_point(|bound| *bound <= wait)));
    facts.iter().filter(|(_, holds)| *holds).map(|(measure, _)| measure.bit()).sum::<i64>() | wait_bit
}

/// One proposal's move from the columns that counted it `before` to those that count it `now`.
pub(crate) struct Movement {
    /// Day, agent, action and rule.
    key: Vec<Value>,
    before: i64,
    now: i64,
}

impl Movement {
    pub fn of(proposal: &Proposal, rule: &str, before: i64, now: i64) -> Option<Self> {
        // An agent can make up any number of action names, and each would be a row.
        let action = if proposal.action.is_some() { proposal.intent.action.as_str() } else { "" };
        let key = values![Tally::day_of(proposal.created_at), &proposal.intent.agent, action, rule];
        (before != now).then_some(Self { key, before, now })
    }

    /// What to add to `tallies`: each row once, and in order, so that two commits never wait for each other.
    pub fn sum<'a>(movements: impl IntoIterator<Item = &'a Self>) -> Vec<Vec<Value>> {
        let mut sums: BTreeMap<_, [i64; COLUMNS.len()]> = BTreeMap::new();
        for Self { key, before, now } in movements {
            for (bit, sum) in sums.entry(key).or_default().iter_mut().enumerate() {
                *sum += ((now >> bit) & 1) - ((before >> bit) & 1);
            }
        }
        sums.into_iter().map(|(key, sums)| key.iter().cloned().chain(sums.map(Value::Int)).collect()).collect()
    }
}
