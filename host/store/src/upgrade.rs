//! Runs migrations, and the one step among them that SQL cannot do: copying the records and audit entries
//! of 0.1 into tables that hold them compressed. The caller holds one transaction around all of it.

use std::time::{Duration, Instant};

use actiond_core::proposal::{Proposal, State};

use crate::Result;
use crate::database::Session;
use crate::large_values::{self, SMALL_RECORD};
use crate::packing::pack;
use crate::rows::{is_open, open_row};
use crate::sql::{Row, Value, number, values};
use crate::stored::Basis;

/// How many migrations there are. Each is written for both databases, and a released one never changes.
pub(crate) const VERSION: usize = 13;
/// The migration after which the copying is done.
pub(crate) const NEW_TABLES: usize = 7;

/// Few, since each row of 0.1 can hold megabytes.
const PAGE: usize = 32;
const REPORT_EVERY: Duration = Duration::from_secs(2);

pub(crate) fn run(session: &mut dyn Session, migrations: &[&str; VERSION], applied: usize) -> Result<()> {
    if applied > 0 {
        tracing::info!(from = applied, to = VERSION, "migrating the store; if this is stopped, nothing has changed");
    }
    for (version, migration) in (1..).zip(migrations).skip(applied) {
        session.script(migration)?;
        if version == NEW_TABLES {
            copy(session, "proposals", "id, state, record", "".into(), copy_records)?;
            copy(session, "audit", "seq, hash, entry, proposal_id, content", i64::MIN.into(), copy_entries)?;
        }
    }
    Ok(())
}

/// Pages through an old table by its first column, and says how far it has got.
fn copy(
    session: &mut dyn Session,
    table: &str,
    columns: &str,
    mut after: Value,
    write: fn(&mut dyn Session, &[Row]) -> Result<()>,
) -> Result<()> {
    let total = number(&session.query(&format!("SELECT count(*) FROM old_{table}"), &[])?).unwrap_or(0);
    let key = columns.split(',').next().unwrap_or_default();
    let query = format!("SELECT {columns} FROM old_{table} WHERE {key} > $1 ORDER BY {key} LIMIT {PAGE}");
    let mut copied = 0;
    let mut reported = Instant::now();
    while let page @ [.., last] = &session.query(&query, &[after])?[..] {
        write(session, page)?;
        after = last.0[0].clone();
        copied += page.len() as i64;
        if copied == total || reported.elapsed() > REPORT_EVERY {
            tracing::info!(table, copied, total, "migrating the store");
            reported = Instant::now();
        }
    }
    Ok(())
}

fn copy_entries(session: &mut dyn Session, page: &[Row]) -> Result<()> {
    let convert = |row: &Row| {
        let content = row.optional_text(4).map(pack).transpose()?;
        Ok(values![row.int(0)?, row.text(1)?, pack(row.text(2)?)?, row.optional_text(3), content])
    };
    let rows = page.iter().map(convert).collect::<Result<_>>()?;
    session.insert("audit (seq, hash, entry, proposal_id, content)", rows, "").map(drop)
}

fn copy_records(session: &mut dyn Session, page: &[Row]) -> Result<()> {
    let mut open = Vec::new();
    let mut closed = Vec::new();
    for row in page {
        let id = row.text(0)?;
        let record = row.text(2)?;
        let must_be_read = record.len() > SMALL_RECORD || row.text(1)?.parse::<State>().is_ok_and(is_open);
        // A record that cannot be read is kept as it is, for whoever looks into it.
        let proposal = must_be_read.then(|| serde_json::from_str::<Proposal>(record).ok()).flatten();
        let Some(proposal) = proposal.filter(|proposal| proposal.id == id) else {
            closed.push(values![id, pack(record)?]);
            continue;
        };
        let outline = take_out_large_values(session, &proposal)?;
        if is_open(proposal.state) {
            open.push(open_row(&proposal, &newest_grant(session, &proposal)?, outline));
        } else {
            closed.push(values![id, pack(&outline)?]);
        }
    }
    let into = "open_proposals (id, state, agent, action, action_digest, proposed_hash, distinct_as, edited_hash,
        not_before, due_at, grant_token, grant_spent, record)";
    session.insert(into, open, "")?;
    session.insert("closed_proposals (id, record)", closed, "").map(drop)
}

fn take_out_large_values(session: &mut dyn Session, proposal: &Proposal) -> Result<String> {
    let split = large_values::split_record(proposal, &Default::default(), None)?;
    for insert in split.inserts {
        session.query(&insert.sql, &insert.values)?;
    }
    if let Some(large) = large_values::to_column(&split.references) {
        session.query("UPDATE proposals SET large = $2 WHERE id = $1", &values![&proposal.id, large])?;
    }
    Ok(split.outline)
}

fn newest_grant(session: &mut dyn Session, proposal: &Proposal) -> Result<Basis> {
    let id = proposal.grant.as_ref().map(|grant| &grant.id);
    let rows = session.query("SELECT token, spent_at FROM grants WHERE id = $1", &values![id])?;
    Ok(Basis {
        grant_token: rows.first().and_then(|row| row.optional_text(0)).map(Into::into),
        is_grant_spent: rows.first().is_some_and(|row| row.optional_int(1).is_some()),
        ..Basis::default()
    })
}
