//! Standing approvals, and what each has been used for.

use actiond_core::audit::{Actor, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::standing::{StandingApproval, StandingClaims, StoredStanding};
use actiond_core::units::Timestamp;

use crate::change::Change;
use crate::search::AFTER_EVERY_ID;
use crate::sql::{Row, Statement, statement};
use crate::stored::{Stored, select};
use crate::{Result, Store, corrupt};

/// What [`read`] reads.
const SELECT: &str = "SELECT likeness, uses, ended_at, ended_why, record FROM standing_approvals";
const COUNT_USE: &str =
    "UPDATE standing_approvals SET uses = uses + 1 WHERE id = $1 AND ended_at IS NULL AND uses < $2";
const END: &str =
    "UPDATE standing_approvals SET ended_at = $1, ended_why = $2 WHERE ended_at IS NULL AND expires_at > $1";

/// Which standing approvals to list, newest first.
#[derive(Clone, Debug, Default)]
pub struct StandingFilter {
    /// Leaves out those that have run out of time, or have been ended.
    pub only_open: bool,
    /// The id of the last of the page before.
    pub after: Option<String>,
    pub limit: usize,
}

fn read(row: &Row) -> Result<StoredStanding> {
    Ok(StoredStanding {
        approval: serde_json::from_str(row.text(4)?).map_err(corrupt)?,
        uses: row.int(1)?.try_into().map_err(corrupt)?,
        ended: row.optional_int(2).map(|at| (Timestamp(at), row.optional_text(3).unwrap_or_default().into())),
    })
}

pub(crate) fn in_force_for(agent: &str, user: &str, action: &str, now: Timestamp) -> Statement {
    let which = "agent = $1 AND acting_for = $2 AND action = $3 AND expires_at > $4 AND ended_at IS NULL";
    statement!(format!("{SELECT} WHERE {which} ORDER BY expires_at"), agent, user, action, now)
}

/// A row that cannot be read covers nothing.
pub(crate) fn of_likeness(rows: &[Row], likeness: Digest) -> Vec<StoredStanding> {
    let likeness = likeness.to_string();
    rows.iter().filter(|row| row.optional_text(0) == Some(&likeness)).flat_map(read).collect()
}

pub(crate) fn end_all(now: Timestamp) -> Statement {
    statement!(END, now, "the store was restored from a backup")
}

impl Change {
    pub(crate) fn give_standing(&mut self, approval: &StandingApproval) -> Result<()> {
        let StandingClaims { id, agent, user, action, likeness, expires_at, .. } = &approval.claims;
        let insert = "INSERT INTO standing_approvals VALUES ($1, $2, $3, $4, $5, $6, 0, NULL, NULL, $7)";
        let user = user.as_deref().unwrap_or_default();
        let record = serde_json::to_string(approval).map_err(corrupt)?;
        self.statements.push(statement!(insert, id, agent, user, action, *likeness, *expires_at, record));
        Ok(())
    }

    /// The change conflicts if the approval has been ended or used up meanwhile.
    pub(crate) fn use_standing(&mut self, id: &str, max_uses: Option<u32>, proposal_id: &str) {
        self.guards.push(statement!(COUNT_USE, id, max_uses.map_or(i64::MAX, i64::from)));
        self.statements.push(statement!(
            "INSERT INTO standing_uses VALUES ($1, $2) ON CONFLICT DO NOTHING",
            id,
            proposal_id
        ));
    }
}

impl Store {
    pub async fn standing_approval(&self, id: &str) -> Result<Option<StoredStanding>> {
        self.look_up(statement!(format!("{SELECT} WHERE id = $1"), id)).await?.first().map(read).transpose()
    }

    /// A row that cannot be read is left out.
    pub async fn standing_approvals(&self, filter: &StandingFilter) -> Result<Vec<StoredStanding>> {
        let (open, since) = if filter.only_open { ("AND ended_at IS NULL", self.now()) } else { ("", Timestamp(0)) };
        let query = format!("{SELECT} WHERE id < $1 AND expires_at > $2 {open} ORDER BY id DESC LIMIT $3");
        let after = filter.after.as_deref().unwrap_or(AFTER_EVERY_ID);
        Ok(self.database.scan(statement!(query, after, since, filter.limit)).await?.iter().flat_map(read).collect())
    }

    /// The outlines of the newest proposals that it has covered.
    pub async fn uses_of_standing(&self, id: &str, limit: usize) -> Result<Vec<Stored>> {
        let uses = "SELECT proposal_id FROM standing_uses WHERE standing_id = $1 ORDER BY proposal_id DESC LIMIT $2";
        let query = select(&format!("WHERE id IN ({uses}) ORDER BY id DESC"));
        Ok(Stored::read_all(&self.look_up(statement!(query, id, limit)).await?))
    }

    /// Does nothing if it has been ended already, or has run out of time.
    pub async fn end_standing(&self, id: &str, actor: Actor, why: String) -> Result<()> {
        let record = Record::new(actor, Event::StandingEnded { standing: id.into(), why: why.clone() });
        let mut change = Change::recording(record, self.now())?;
        change.guards.push(statement!(format!("{END} AND id = $3"), self.now(), why, id));
        self.commit_if_guard_holds(change).await.map(drop)
    }
}
