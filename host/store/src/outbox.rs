//! Notifications that have yet to be sent, and what became of those that were tried.

use actiond_core::units::Timestamp;
use serde_json::Value;

use crate::change::Change;
use crate::sql::{Row, Statement, number, statement, values};
use crate::{Result, Store, corrupt};

#[derive(Clone, Debug)]
pub struct Notice {
    pub id: String,
    pub route: String,
    /// Empty unless the route sends to each recipient apart.
    pub recipient: String,
    /// A second notice with the same route, recipient and cause is dropped.
    pub cause: String,
    pub topic: String,
    /// A plan's id, if it is about a whole plan.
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

fn notices(rest: &str) -> String {
    format!(
        "SELECT id, route, recipient, cause, topic, proposal_id, facts, happened_at, attempts, due_at, error FROM outbox {rest}"
    )
}

impl Store {
    pub async fn outbox_cursor(&self) -> Result<Option<i64>> {
        Ok(number(&self.look_up(statement!("SELECT seq FROM outbox_cursor")).await?))
    }

    /// Where this proposal's cards on this route are, oldest first.
    pub async fn receipts(&self, route: &str, proposal_id: &str) -> Result<Vec<String>> {
        let query = "SELECT route, receipt FROM outbox WHERE proposal_id = $1 AND receipt IS NOT NULL ORDER BY id";
        let rows = self.look_up(statement!(query, proposal_id)).await?;
        rows.iter().filter(|row| row.optional_text(0) == Some(route)).map(|row| Ok(row.text(1)?.into())).collect()
    }

    pub async fn route_backlog(&self, route: &str) -> Result<Backlog> {
        let query = "SELECT count(*), count(error), min(happened_at),
                (SELECT count(*) FROM outbox WHERE route = $1 AND state = 'failed'),
                (SELECT max(due_at) FROM outbox WHERE route = $1 AND state = 'sent')
            FROM outbox WHERE route = $1 AND state = 'waiting' AND happened_at <= $2";
        let rows = self.database.scan(statement!(query, route, self.now())).await?;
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
    pub async fn troubled_notices(&self, route: &str, given_up: bool, limit: usize) -> Result<Vec<Notice>> {
        let query = notices("WHERE route = $1 AND state = $2 AND error IS NOT NULL ORDER BY due_at DESC LIMIT $3");
        let state = if given_up { "failed" } else { "waiting" };
        self.database.scan(statement!(query, route, state, limit)).await?.iter().map(Notice::from_row).collect()
    }

    /// From now on, entries of the audit chain are turned into notices.
    pub async fn open_outbox(&self) -> Result<()> {
        let head = self.sealed_head().await?.map_or(0, |head| head.seq);
        self.execute(statement!("INSERT INTO outbox_cursor VALUES (1, $1) ON CONFLICT DO NOTHING", head))
            .await
            .map(drop)
    }

    /// So that a route added later is not told of all that happened meanwhile.
    pub async fn close_outbox(&self) -> Result<()> {
        self.execute(statement!("DELETE FROM outbox_cursor")).await.map(drop)
    }

    /// Stores the notices of the entries between two cursors, unless another gate has done so first.
    pub async fn enqueue(&self, from: i64, to: i64, notices: Vec<Notice>) -> Result<()> {
        let insert = |notice| {
            let Notice { id, route, recipient, cause, topic, proposal_id, facts, happened_at, due_at, .. } = notice;
            let sql = "INSERT INTO outbox (id, route, recipient, cause, topic, proposal_id, facts, happened_at, due_at,
                state, attempts) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'waiting', 0) ON CONFLICT DO NOTHING";
            statement!(sql, id, route, recipient, cause, topic, proposal_id, facts.to_string(), happened_at, due_at)
        };
        let guards = vec![statement!("UPDATE outbox_cursor SET seq = $2 WHERE seq = $1", from, to)];
        let statements = notices.into_iter().map(insert).collect();
        self.commit_if_guard_holds(Change { guards, statements, ..Change::default() }).await.map(drop)
    }

    /// Leases the route to `holder`, and gives the notice that has been due longest.
    pub async fn claim_notice(&self, route: &str, holder: &str, until: Timestamp) -> Result<Option<Notice>> {
        let now = self.now();
        let next = notices(
            "WHERE route = $1 AND state = 'waiting' AND due_at <= $2
             AND NOT EXISTS (SELECT 1 FROM outbox_leases WHERE route = $1 AND expires_at > $2 AND holder <> $3)
             ORDER BY due_at, id LIMIT 1",
        );
        let next = statement!(next, route, now, holder);
        // It is looked for first, so that an idle route writes nothing.
        if self.look_up(next.clone()).await?.is_empty() {
            return Ok(None);
        }
        let lease = "INSERT INTO outbox_leases VALUES ($1, $2, $3)
            ON CONFLICT (route) DO UPDATE SET holder = $2, expires_at = $3 WHERE outbox_leases.expires_at <= $4 RETURNING 1";
        if self.execute(statement!(lease, route, holder, until, now)).await?.is_empty() {
            return Ok(None);
        }
        // The last holder may have sent it meanwhile.
        match self.look_up(next).await?.first() {
            Some(row) => Notice::from_row(row).map(Some),
            None => self.execute(end_lease(route, holder, now)).await.map(|_| None),
        }
    }

    /// Records an attempt, and leaves the route alone until `quiet_until`.
    pub async fn settle_notice(
        &self,
        notice: &Notice,
        holder: &str,
        result: DeliveryResult,
        quiet_until: Timestamp,
    ) -> Result<()> {
        let (state, due_at, error, receipt) = match result {
            DeliveryResult::Sent { receipt } => ("sent", self.now(), None, receipt),
            DeliveryResult::Skipped => ("skipped", self.now(), None, None),
            DeliveryResult::Retry { error, at } => ("waiting", at, Some(error), None),
            DeliveryResult::Failed { error } => ("failed", self.now(), Some(error), None),
        };
        let settle = "UPDATE outbox SET state = $2, due_at = $3, error = $4, receipt = $5, attempts = attempts + 1
            WHERE id = $1 AND state = 'waiting'";
        let statements = vec![
            statement!(settle, &notice.id, state, due_at, error, receipt),
            end_lease(&notice.route, holder, quiet_until),
        ];
        self.commit(Change { statements, ..Change::default() }).await
    }

    /// Makes every notice of the route that has failed due now, and says how many there are.
    pub async fn retry_notices(&self, route: &str) -> Result<usize> {
        let retry = "UPDATE outbox SET state = 'waiting', due_at = $2
            WHERE route = $1 AND state IN ('waiting', 'failed') AND error IS NOT NULL RETURNING 1";
        Ok(self.execute(statement!(retry, route, self.now())).await?.len())
    }

    /// Removes up to `limit` notices untouched since `before`, but for cards that may still change and
    /// those that one of `routes` has yet to send.
    pub async fn forget_notices(&self, before: Timestamp, routes: &[&str], limit: usize) -> Result<usize> {
        let unsent: String =
            (0..routes.len()).map(|at| format!(" AND (state <> 'waiting' OR route <> ${})", at + 3)).collect();
        let sql = format!(
            "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE due_at < $1{unsent}
             AND NOT EXISTS (SELECT 1 FROM open_proposals WHERE id = outbox.proposal_id)
                AND NOT EXISTS (SELECT 1 FROM plans WHERE id = outbox.proposal_id AND state = 'pending') LIMIT $2) RETURNING 1"
        );
        let mut values = values![before, limit];
        values.extend(routes.iter().map(|route| (*route).into()));
        Ok(self.execute(Statement { sql: sql.into(), values }).await?.len())
    }
}

fn end_lease(route: &str, holder: &str, at: Timestamp) -> Statement {
    statement!("UPDATE outbox_leases SET expires_at = $3 WHERE route = $1 AND holder = $2", route, holder, at)
}
