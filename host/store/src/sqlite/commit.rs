//! Writes changes inside the writer's transaction.
//!
//! Each change is checked before any of it is written, so one that conflicts leaves nothing to undo.
//! Any other error is the file's or the disk's, and loses the whole transaction.

use std::collections::HashMap;
use std::sync::LazyLock;

use actiond_core::audit::Head;
use actiond_core::units::Timestamp;
use rusqlite::Connection;

use super::connection::query;
use crate::change::{CHANGING_COLUMNS, Change, Charge, ProposalRows, RecordRow};
use crate::packing::pack;
use crate::sql::{Row, Value, number, values};
use crate::tallies::{self, Movement};
use crate::{Result, StoreError, accounts, chain_head, corrupt};

const IS_PAUSED: &str = "SELECT 1 FROM pauses WHERE scope = 'everything' OR scope = $1 OR scope = $2 OR scope = $3";
/// It takes the columns of `proposals`.
const KEY_IS_TAKEN: &str = "SELECT 1 FROM proposals WHERE agent = $8 AND acting_for = $9 AND idempotency_key = $12";
/// It takes the columns of `open_proposals`.
const INTENT_IS_OPEN: &str = "SELECT 1 FROM open_proposals WHERE proposed_hash = $6 AND distinct_as = $7";

const INSERT_PROPOSAL: &str = "INSERT INTO proposals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
const UPDATE_PROPOSAL: &str =
    "UPDATE proposals SET version = $2, state = $3, measures = $4, deciders = $5, words = $6, large = $7 WHERE id = $1";
const SAVE_OPEN: &str = "INSERT INTO open_proposals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
    ON CONFLICT (id) DO UPDATE SET state = $2, edited_hash = $8, not_before = $9, due_at = $10, grant_token = $11,
        grant_spent = $12, record = $13";
const SAVE_CLOSED: &str = "INSERT INTO closed_proposals VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = $2";

static ADD_TALLY: LazyLock<String> = LazyLock::new(|| {
    let slots: Vec<_> = (1..=4 + tallies::COLUMNS.len()).map(|at| format!("${at}")).collect();
    format!("INSERT INTO tallies VALUES ({}) {}", slots.join(", "), tallies::or_add())
});

/// Gives what became of each change.
pub(super) fn write_all(connection: &Connection, changes: &[Change]) -> Result<Vec<Result<Vec<Row>>>> {
    let mut head = chain_head::head(&query(connection, chain_head::HEAD, &[])?)?;
    let mut outcomes = Vec::new();
    let mut movements = Vec::new();
    for change in changes {
        if may_be_stored(connection, change)? && passes_guards(connection, change)? {
            outcomes.push(Ok(write(connection, change, &mut head)?));
            movements.extend(&change.movements);
        } else {
            outcomes.push(Err(StoreError::Conflict));
        }
    }
    for row in Movement::sum(movements) {
        query(connection, &ADD_TALLY, &row)?;
    }
    Ok(outcomes)
}

fn may_be_stored(connection: &Connection, change: &Change) -> Result<bool> {
    for [agent, action, user] in &change.unless_paused {
        if !query(connection, IS_PAUSED, &values![agent, action, user])?.is_empty() {
            return Ok(false);
        }
    }
    if let Some((state, most)) = change.at_most {
        let count = format!("SELECT count(*) FROM open_proposals WHERE state = '{state}' AND agent = $1");
        let added = change.proposals.len();
        if number(&query(connection, &count, &values![&change.agent])?)
            .is_none_or(|count| count as usize + added > most)
        {
            return Ok(false);
        }
    }
    for search in &change.unless_found {
        if !query(connection, &search.sql, &search.values)?.is_empty() {
            return Ok(false);
        }
    }
    for rows in &change.proposals {
        if !is_next_version(connection, rows)? {
            return Ok(false);
        }
    }
    for Charge { proposal_id, account, at, at_most, .. } in &change.charges {
        let Some(most) = at_most else { continue };
        let total = accounts::total(account, *at, change.releases.contains(proposal_id).then_some(proposal_id));
        let added: i128 = change.charges.iter().filter(|it| it.account == *account).map(|it| it.amount.0).sum();
        if accounts::sum(&query(connection, &total.sql, &total.values)?)?.0 + added > most.0 {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_next_version(connection: &Connection, rows: &ProposalRows) -> Result<bool> {
    if rows.replaces > 0 {
        let version = query(connection, "SELECT version FROM proposals WHERE id = $1", &rows.listing)?;
        return Ok(number(&version) == Some(rows.replaces));
    }
    let is_repeat = match &rows.record {
        RecordRow::Open(open) => !query(connection, INTENT_IS_OPEN, open)?.is_empty(),
        RecordRow::Closed(_) => false,
    };
    Ok(!is_repeat && query(connection, KEY_IS_TAKEN, &rows.listing)?.is_empty())
}

/// A lone guard that fails has changed nothing, so only several need a savepoint.
fn passes_guards(connection: &Connection, change: &Change) -> Result<bool> {
    let has_several = change.guards.len() > 1;
    let if_several = |sql| if has_several { query(connection, sql, &[]).map(drop) } else { Ok(()) };
    if_several("SAVEPOINT guards")?;
    for guard in &change.guards {
        query(connection, &guard.sql, &guard.values)?;
        if connection.changes() == 0 {
            if_several("ROLLBACK TO guards")?;
            return if_several("RELEASE guards").map(|()| false);
        }
    }
    if_several("RELEASE guards").map(|()| true)
}

fn write(connection: &Connection, change: &Change, head: &mut Option<Head>) -> Result<Vec<Row>> {
    for rows in &change.proposals {
        write_proposal(connection, rows)?;
    }
    for id in &change.releases {
        query(connection, "UPDATE charges SET lapses_at = 0 WHERE proposal_id = $1", &values![id])?;
    }
    for Charge { proposal_id, account, amount, lapses_at, .. } in &change.charges {
        let charge = values![proposal_id, account, amount.0.to_string(), *lapses_at];
        query(connection, "INSERT INTO charges VALUES ($1, $2, $3, $4)", &charge)?;
        add_to_account(connection, account, amount.0)?;
    }
    let mut answer = Vec::new();
    for statement in &change.statements {
        answer = query(connection, &statement.sql, &statement.values)?;
    }
    for new in &change.entries {
        let (entry, link) = new.entry.seal(*head);
        let row: Vec<Value> = values![link.seq, link.hash, pack(&entry)?].into_iter().chain(new.rest.clone()).collect();
        query(connection, "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6)", &row)?;
        if new.is_configuration {
            query(connection, "INSERT INTO configurations VALUES ($1)", &row)?;
        }
        *head = Some(link);
    }
    Ok(answer)
}

fn write_proposal(connection: &Connection, rows: &ProposalRows) -> Result<()> {
    let is_new = rows.replaces == 0;
    if is_new {
        query(connection, INSERT_PROPOSAL, &rows.listing)?;
    } else {
        query(connection, UPDATE_PROPOSAL, &rows.listing[..CHANGING_COLUMNS])?;
    }
    match &rows.record {
        RecordRow::Open(open) => query(connection, SAVE_OPEN, open).map(drop),
        RecordRow::Closed(closed) => {
            query(connection, "DELETE FROM open_proposals WHERE id = $1", closed)?;
            query(connection, SAVE_CLOSED, closed).map(drop)
        }
    }
}

/// Amounts can pass 64 bits, so SQLite cannot add them.
fn add_to_account(connection: &Connection, account: &str, amount: i128) -> Result<()> {
    let before =
        accounts::sum(&query(connection, "SELECT total FROM accounts WHERE account = $1", &values![account])?)?;
    let total = before.0 + amount;
    let save = match total {
        ..=0 => "DELETE FROM accounts WHERE account = $1",
        _ => "INSERT INTO accounts VALUES ($1, $2) ON CONFLICT (account) DO UPDATE SET total = $2",
    };
    query(connection, save, &values![account, total.to_string()]).map(drop)
}

pub(super) fn sweep_charges(connection: &Connection, now: Timestamp, limit: usize) -> Result<()> {
    let remove = "DELETE FROM charges WHERE rowid IN (SELECT rowid FROM charges WHERE lapses_at <= $1 LIMIT $2)
        RETURNING account, amount";
    query(connection, "BEGIN IMMEDIATE", &[])?;
    let lapsed = query(connection, remove, &values![now, limit])?;
    let mut sums: HashMap<&str, i128> = HashMap::new();
    for row in &lapsed {
        *sums.entry(row.text(0)?).or_default() += row.text(1)?.parse::<i128>().map_err(corrupt)?;
    }
    for (account, sum) in sums {
        add_to_account(connection, account, -sum)?;
    }
    query(connection, "COMMIT", &[]).map(drop)
}
