//! Notifications that have yet to be sent, and what became of those that were tried.

use actiond_core::units::Timestamp;
use serde_json::Value;

use crate::sql::{Param, Row, params};
use crate::{Reader, Result, Tx, corrupt};

#[derive(Clone, Debug)]
pub struct Notice {
    pub id: String,
    pub route: String,
    /// Empty unless the route sends to each recipient apart.
    pub recipient: String,
    /// A second notice with the same route, recipient and cause is dropped.
    pub cause: String,
    pub topic: String,
    pub proposal_id: Option<String>,
    pub facts: Value,
    pub happened_at: Timestamp,
    pub attempts: i64,
    pub due_at: Timestamp,
    /// Why the last attempt failed.
    pub error: Option<String>,
}

/// What came of one attempt.
#[derive(Clone, Debug)]
pub enum DeliveryResult {
    Sent {
        receipt: Option<String>,
    },
    /// There was no longer anything to say.
    Skipped,
    Retry {
        error: String,
        at: Timestamp,
    },
    Failed {
        error: String,
    },
}

/// One route's notices. Reminders that are not yet due are left out.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    pub waiting: i64,
    /// Those of `waiting` that have failed before.
    pub retrying: i64,
    pub failed: i64,
    pub oldest_waiting: Option<Timestamp>,
    pub last_sent: Option<Timestamp>,
}

impl Notice {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.text(0)?.into(),
            route: row.text(1)?.into(),
            recipient: row.text(2)?.into(),
            cause: row.text(3)?.into(),
            topic: row.text(4)?.into(),
            proposal_id: row.optional_text(5).map(Into::into),
            facts: serde_json::from_str(row.text(6)?).map_err(corrupt)?,
            happened_at: Timestamp(row.int(7)?),
            attempts: row.int(8)?,
            due_at: Timestamp(row.int(9)?),
            error: row.optional_text(10).map(Into::into),
        })
    }
}

impl Reader<'_> {
    pub fn outbox_cursor(&mut self) -> Result<Option<i64>> {
        self.sql.query("SELECT seq FROM outbox_cursor", &[])?.first().map(|row| row.int(0)).transpose()
    }

    /// The notice that has been due longest, unless the route is leased.
    pub fn next_notice(&mut self, route: &str, now: Timestamp) -> Result<Option<Notice>> {
        let condition = "WHERE route = ?1 AND state = 'waiting' AND due_at <= ?2
            AND NOT EXISTS (SELECT 1 FROM outbox_leases WHERE route = ?1 AND expires_at > ?2)
            ORDER BY due_at, id LIMIT 1";
        Ok(self.notices(condition, params![route, now])?.pop())
    }

    /// Where this proposal's cards on this route are, oldest first.
    pub fn receipts(&mut self, route: &str, proposal_id: &str) -> Result<Vec<String>> {
        let query = "SELECT route, receipt FROM outbox WHERE proposal_id = ?1 AND receipt IS NOT NULL ORDER BY id";
        let rows = self.sql.query(query, params![proposal_id])?;
        rows.iter().filter(|row| row.optional_text(0) == Some(route)).map(|row| Ok(row.text(1)?.into())).collect()
    }

    pub fn route_backlog(&mut self, route: &str, now: Timestamp) -> Result<Backlog> {
        let query = "SELECT count(*), count(error), min(happened_at),
                (SELECT count(*) FROM outbox WHERE route = ?1 AND state = 'failed'),
                (SELECT max(due_at) FROM outbox WHERE route = ?1 AND state = 'sent')
            FROM outbox WHERE route = ?1 AND state = 'waiting' AND happened_at <= ?2";
        let rows = self.sql.query(query, params![route, now])?;
        let row = rows.first().ok_or_else(|| corrupt("a count has no row"))?;
        Ok(Backlog {
            waiting: row.int(0)?,
            retrying: row.int(1)?,
            oldest_waiting: row.optional_int(2).map(Timestamp),
            failed: row.int(3)?,
            last_sent: row.optional_int(4).map(Timestamp),
        })
    }

    /// The newest notices that have been given up on, or else that wait to be tried again.
    pub fn troubled_notices(&mut self, route: &str, given_up: bool, limit: usize) -> Result<Vec<Notice>> {
        let condition = "WHERE route = ?1 AND state = ?2 AND error IS NOT NULL ORDER BY due_at DESC LIMIT ?3";
        self.notices(condition, params![route, if given_up { "failed" } else { "waiting" }, limit])
    }

    fn notices(&mut self, rest: &str, params: &[Param]) -> Result<Vec<Notice>> {
        let columns = "id, route, recipient, cause, topic, proposal_id, facts, happened_at, attempts, due_at, error";
        self.sql.query(&format!("SELECT {columns} FROM outbox {rest}"), params)?.iter().map(Notice::from_row).collect()
    }
}

impl Tx<'_> {
    /// From now on, entries of the audit chain are turned into notices.
    pub fn open_outbox(&mut self) -> Result<()> {
        let head = self.audit_head()?.map_or(0, |head| head.seq);
        let insert = "INSERT INTO outbox_cursor (id, seq) VALUES (1, ?1) ON CONFLICT DO NOTHING";
        self.sql.execute(insert, params![head]).map(drop)
    }

    /// So that a route added later is not told of all that happened meanwhile.
    pub fn close_outbox(&mut self) -> Result<()> {
        self.sql.execute("DELETE FROM outbox_cursor", &[]).map(drop)
    }

    /// False if another gate has moved it first.
    pub fn move_outbox_cursor(&mut self, from: i64, to: i64) -> Result<bool> {
        Ok(self.sql.execute("UPDATE outbox_cursor SET seq = ?2 WHERE seq = ?1", params![from, to])? == 1)
    }

    pub fn enqueue(&mut self, notice: &Notice) -> Result<()> {
        let Notice { id, route, recipient, cause, topic, proposal_id, facts, happened_at, due_at, .. } = notice;
        self.sql.execute(
            "INSERT INTO outbox (id, route, recipient, cause, topic, proposal_id, facts, happened_at, due_at, state,
                attempts) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 'waiting', 0) ON CONFLICT DO NOTHING",
            params![
                id,
                route,
                recipient,
                cause,
                topic,
                proposal_id.as_deref(),
                &facts.to_string(),
                *happened_at,
                *due_at
            ],
        )?;
        Ok(())
    }

    /// Takes the next notice, and leases its route to `holder`.
    pub fn claim_notice(&mut self, route: &str, holder: &str, until: Timestamp) -> Result<Option<Notice>> {
        let now = self.now();
        let Some(notice) = self.next_notice(route, now)? else { return Ok(None) };
        let lease = "INSERT INTO outbox_leases (route, holder, expires_at) VALUES (?1, ?2, ?3)
            ON CONFLICT (route) DO UPDATE SET holder = ?2, expires_at = ?3";
        self.sql.execute(lease, params![route, holder, until])?;
        Ok(Some(notice))
    }

    /// Records an attempt, and leaves the route alone until `quiet_until`.
    pub fn settle_notice(
        &mut self,
        notice: &Notice,
        holder: &str,
        delivery_result: &DeliveryResult,
        quiet_until: Timestamp,
    ) -> Result<()> {
        let (state, due_at, error, receipt) = match delivery_result {
            DeliveryResult::Sent { receipt } => ("sent", self.now(), None, receipt.as_deref()),
            DeliveryResult::Skipped => ("skipped", self.now(), None, None),
            DeliveryResult::Retry { error, at } => ("waiting", *at, Some(error.as_str()), None),
            DeliveryResult::Failed { error } => ("failed", self.now(), Some(error.as_str()), None),
        };
        self.sql.execute(
            "UPDATE outbox SET state = ?2, due_at = ?3, error = ?4, receipt = ?5, attempts = attempts + 1
             WHERE id = ?1 AND state = 'waiting'",
            params![&notice.id, state, due_at, error, receipt],
        )?;
        let release = "UPDATE outbox_leases SET expires_at = ?3 WHERE route = ?1 AND holder = ?2";
        self.sql.execute(release, params![&notice.route, holder, quiet_until]).map(drop)
    }

    /// Makes every notice of the route that has failed due now, and says how many there are.
    pub fn retry_notices(&mut self, route: &str) -> Result<usize> {
        let now = self.now();
        let retry = "UPDATE outbox SET state = 'waiting', due_at = ?2
            WHERE route = ?1 AND state IN ('waiting', 'failed') AND error IS NOT NULL";
        self.sql.execute(retry, params![route, now])
    }

    /// Removes up to `limit` notices untouched since `before`, but for cards that may still change and
    /// those that one of `routes` has yet to send.
    pub fn forget_notices(&mut self, before: Timestamp, routes: &[&str], limit: usize) -> Result<usize> {
        let unsent: String =
            (0..routes.len()).map(|at| format!(" AND (state <> 'waiting' OR route <> ?{})", at + 3)).collect();
        let forget = format!(
            "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE due_at < ?1{unsent} AND NOT EXISTS (
            SELECT 1 FROM proposals WHERE proposals.id = outbox.proposal_id
            AND proposals.state IN ('pending', 'approved', 'running', 'unknown')) LIMIT ?2)"
        );
        let values = [before.into(), limit.into()].into_iter().chain(routes.iter().map(|route| (*route).into()));
        self.sql.execute(&forget, &values.collect::<Vec<_>>())
    }
}
