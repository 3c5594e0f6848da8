//! The transaction that stores a batch of changes. It has one statement for each table, however many
//! changes there are, and all of it is sent at once.
//!
//! It writes first and checks afterwards, while it holds the rows' locks. A check that fails raises an error,
//! which undoes the whole batch. Tables are locked in one order, and so are the rows of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use tokio_postgres::error::SqlState;

use super::connection::{Failure, Request};
use super::pools::Pools;
use crate::change::{CHANGING_COLUMNS, Change, RecordRow};
use crate::sql::{Row, Value, values};
use crate::tallies::{self, Movement};
use crate::upgrade::VERSION;
use crate::{StoreError, unavailable};

/// `require` raises the first unless it is given another.
const CONFLICT: &str = "AD001";
const MIGRATED: &str = "AD002";

/// A migration locks this table, and so waits for commits that have begun.
const START: &str = "SELECT require(version = $1, 'AD002'), set_config('lock_timeout', $2, true) FROM actiond_version";
/// A batch soon gives up on a locked row, so that the changes which do not need that row can go on alone.
const BATCH_LOCK_TIMEOUT: &str = "250ms";
const LOCK_TIMEOUT: &str = "7s";

/// Held to the end of the commit, so that the agent's proposals and labels can be counted exactly.
const LOCK_AGENTS: &str =
    "SELECT pg_advisory_xact_lock(hashtext(current_schema()), hashtext(agent)) FROM unnest($1::text[]) agent";

const INSERT_PROPOSALS: &str = "INSERT INTO proposals SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[],
    $4::bigint[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::text[], $12::text[])";
const UPDATE_PROPOSALS: &str = "WITH updated AS (
        UPDATE proposals SET version = new.version, state = new.state, measures = new.measures,
            deciders = new.deciders, words = new.words, large = new.large
        FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bigint[], $5::text[], $6::text[], $7::text[])
            new (id, version, state, measures, deciders, words, large),
            LATERAL (SELECT id FROM proposals WHERE id = new.id AND version = new.version - 1 FOR NO KEY UPDATE) old
        WHERE proposals.id = old.id AND proposals.id = ANY ($1) RETURNING 1)
    SELECT require(count(*) = cardinality($1)) FROM updated";
const SAVE_CLOSED: &str = "WITH closed AS (DELETE FROM open_proposals WHERE id = ANY ($1::text[]))
    INSERT INTO closed_proposals SELECT * FROM unnest($1, $2::bytea[])
    ON CONFLICT (id) DO UPDATE SET record = excluded.record";
const SAVE_OPEN: &str = "INSERT INTO open_proposals SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[],
        $5::text[], $6::text[], $7::text[], $8::text[], $9::bigint[], $10::bigint[], $11::text[], $12::bigint[], $13::text[])
    ON CONFLICT (id) DO UPDATE SET state = excluded.state, edited_hash = excluded.edited_hash,
        not_before = excluded.not_before, due_at = excluded.due_at, grant_token = excluded.grant_token,
        grant_spent = excluded.grant_spent, record = excluded.record, taken_until = 0";

const RELEASE_CHARGES: &str = "UPDATE charges SET lapses_at = 0 WHERE proposal_id = ANY ($1::text[])";
const CHARGE: &str = "WITH new AS (
        INSERT INTO charges SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[])
        RETURNING account, amount::numeric)
    INSERT INTO accounts SELECT account, sum(amount)::text FROM new GROUP BY account ORDER BY account
    ON CONFLICT (account) DO UPDATE SET total = (accounts.total::numeric + excluded.total::numeric)::text";
const REQUIRE_WITHIN_BUDGETS: &str = "SELECT require(
        (SELECT total::numeric FROM accounts WHERE account = budget.account)
        - (SELECT coalesce(sum(amount::numeric), 0) FROM charges WHERE lapses_at <= budget.now AND account = budget.account)
        <= budget.most::numeric)
    FROM unnest($1::text[], $2::bigint[], $3::text[]) budget (account, now, most)";

const REQUIRE_ROOM: &str = "SELECT require(most >= CASE state
        WHEN 'pending' THEN (SELECT count(*) FROM open_proposals WHERE state = 'pending' AND agent = queue.agent)
        ELSE (SELECT count(*) FROM open_proposals WHERE state = 'approved' AND agent = queue.agent) END)
    FROM unnest($1::text[], $2::text[], $3::bigint[]) queue (agent, state, most)";
const REQUIRE_UNPAUSED: &str = "SELECT require(NOT EXISTS (SELECT FROM pauses WHERE scope = ANY ($1::text[])))";

pub(super) const INSERT_ENTRIES: &str =
    "INSERT INTO unsealed_audit (entry, is_configuration, proposal_id, content, large)
    SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[], $5::text[])";

static ADD_TALLIES: LazyLock<String> = LazyLock::new(|| {
    let counts: String = (5..5 + tallies::COLUMNS.len()).map(|at| format!(", ${at}::bigint[]")).collect();
    format!(
        "INSERT INTO tallies SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]{counts}) {}",
        tallies::or_add()
    )
});

pub(super) enum Stopped {
    /// Nothing was stored, and one of the changes is the cause. The others may pass without it.
    ByOneChange(StoreError),
    ForAll(StoreError),
}

/// Gives the rows of the last change's last statement.
pub(super) async fn commit(pools: &Pools, changes: &[&Change]) -> Result<Vec<Row>, Stopped> {
    let rows = Rows::of(changes);
    let (requests, last_statement) = rows.requests(changes);
    let mut connection = pools.for_writing().await.map_err(Stopped::ForAll)?;
    let (at, error) = match connection.run(&requests).await {
        Ok(mut answers) => return Ok(answers.swap_remove(last_statement)),
        Err(Failure::Unsent(error)) => return Err(Stopped::ForAll(error)),
        Err(Failure::Lost(error)) => return Err(Stopped::ForAll(error.in_doubt())),
        Err(Failure::Refused(at, error)) => (at, error),
    };
    let code = error.code().cloned();
    let is_conflict = |code: &SqlState| {
        code.code() == CONFLICT || [SqlState::UNIQUE_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED].contains(code)
    };
    let error = StoreError::from(Failure::Refused(at, error));
    Err(match code {
        Some(code) if code.code() == MIGRATED => {
            Stopped::ForAll(unavailable("another version of actiond has migrated it; upgrade this gate"))
        }
        _ if at <= 1 => Stopped::ForAll(error),
        _ if at + 1 == requests.len() => Stopped::ForAll(error.in_doubt()),
        Some(code) if is_conflict(&code) => Stopped::ByOneChange(StoreError::Conflict),
        _ => Stopped::ByOneChange(error),
    })
}

/// The rows that the changes do not hold ready.
#[derive(Default)]
struct Rows {
    start: Vec<Value>,
    agents: BTreeSet<Vec<Value>>,
    rooms: BTreeSet<Vec<Value>>,
    scopes: BTreeSet<Vec<Value>>,
    releases: Vec<Vec<Value>>,
    charges: Vec<Vec<Value>>,
    budgets: Vec<Vec<Value>>,
    entries: Vec<Vec<Value>>,
    tallies: Vec<Vec<Value>>,
}

impl Rows {
    fn of(changes: &[&Change]) -> Self {
        let lock_timeout = if changes.len() > 1 { BATCH_LOCK_TIMEOUT } else { LOCK_TIMEOUT };
        let mut rows = Self { start: values![VERSION, lock_timeout], ..Self::default() };
        let mut budgets = BTreeMap::new();
        for change in changes {
            if let Some((state, most)) = change.at_most {
                rows.agents.insert(values![&change.agent]);
                rows.rooms.insert(values![&change.agent, state.as_str(), most]);
            }
            if !change.unless_found.is_empty() {
                rows.agents.insert(values![&change.agent]);
            }
            for scopes in &change.unless_paused {
                rows.scopes.extend(scopes.iter().map(|scope| values![scope]).chain([values!["everything"]]));
            }
            rows.releases.extend(change.releases.iter().map(|id| values![id]));
            for charge in &change.charges {
                rows.charges.push(values![
                    &charge.proposal_id,
                    &charge.account,
                    charge.amount.0.to_string(),
                    charge.lapses_at
                ]);
                if let Some(most) = charge.at_most {
                    let at = budgets.entry((&charge.account, most)).or_insert(charge.at);
                    *at = charge.at.max(*at);
                }
            }
            rows.entries.extend(entry_rows(change));
        }
        rows.budgets =
            budgets.into_iter().map(|((account, most), at)| values![account, at, most.0.to_string()]).collect();
        rows.tallies = Movement::sum(changes.iter().flat_map(|change| &change.movements));
        rows
    }

    /// Also gives the place of the last of the changes' own statements.
    fn requests<'a>(&'a self, changes: &[&'a Change]) -> (Vec<Request<'a>>, usize) {
        let mut proposals: Vec<_> = changes.iter().flat_map(|change| &change.proposals).collect();
        proposals.sort_by_key(|rows| &rows.id);
        let (new, changed): (Vec<_>, Vec<_>) = proposals.iter().copied().partition(|rows| rows.replaces == 0);
        let mut open = Vec::new();
        let mut closed = Vec::new();
        for rows in proposals {
            match &rows.record {
                RecordRow::Open(row) => open.push(&row[..]),
                RecordRow::Closed(row) => closed.push(&row[..]),
            }
        }

        let mut requests = vec![Request::plain("BEGIN READ WRITE"), Request::with(START, &self.start)];
        add(&mut requests, LOCK_AGENTS, &self.agents);
        add(&mut requests, UPDATE_PROPOSALS, changed.iter().map(|rows| &rows.listing[..CHANGING_COLUMNS]));
        add(&mut requests, INSERT_PROPOSALS, new.iter().map(|rows| &rows.listing));
        add(&mut requests, SAVE_CLOSED, closed);
        add(&mut requests, SAVE_OPEN, open);
        add(&mut requests, INSERT_ENTRIES, &self.entries);
        add(&mut requests, RELEASE_CHARGES, &self.releases);
        add(&mut requests, CHARGE, &self.charges);
        add(&mut requests, REQUIRE_WITHIN_BUDGETS, &self.budgets);
        add(&mut requests, REQUIRE_ROOM, &self.rooms);
        // The check comes as late as it can, but a change that trips the breaker must not meet its own pause.
        let makes_a_pause = changes.iter().any(|change| change.makes_a_pause);
        if makes_a_pause {
            add(&mut requests, REQUIRE_UNPAUSED, &self.scopes);
        }
        let mut by_agent = changes.to_vec();
        by_agent.sort_by_key(|change| &change.agent);
        for change in by_agent {
            for search in &change.unless_found {
                requests.push(Request::with(format!("SELECT require(NOT EXISTS ({}))", search.sql), &search.values));
            }
            for guard in &change.guards {
                let sql =
                    format!("WITH changed AS ({} RETURNING 1) SELECT require(count(*) > 0) FROM changed", guard.sql);
                requests.push(Request::with(sql, &guard.values));
            }
            requests.extend(change.statements.iter().map(Request::from));
        }
        let last_statement = requests.len() - 1;
        add(&mut requests, &ADD_TALLIES, &self.tallies);
        if !makes_a_pause {
            add(&mut requests, REQUIRE_UNPAUSED, &self.scopes);
        }
        requests.push(Request::plain("COMMIT"));
        (requests, last_statement)
    }
}

/// For [`INSERT_ENTRIES`].
pub(super) fn entry_rows(change: &Change) -> impl Iterator<Item = Vec<Value>> {
    change.entries.iter().map(|new| [&values![&new.entry.0, new.is_configuration][..], &new.rest].concat())
}

/// Adds a statement over some rows, if there are any.
fn add<'a, R: AsRef<[Value]> + ?Sized + 'a>(
    requests: &mut Vec<Request<'a>>,
    sql: &'a str,
    rows: impl IntoIterator<Item = &'a R>,
) {
    let rows: Vec<_> = rows.into_iter().map(AsRef::as_ref).collect();
    if !rows.is_empty() {
        requests.push(Request::over(sql, rows));
    }
}
