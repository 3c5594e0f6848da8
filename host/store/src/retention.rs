//! Removes what agents, people and upstreams said, and keeps who did what.

use std::collections::BTreeSet;

use actiond_core::audit::{Actor, Entry, Event, Record};
use actiond_core::units::Timestamp;

use crate::audit::Link;
use crate::change::Change;
use crate::large_values::Split;
use crate::rows::is_open;
use crate::sql::{Statement, statement};
use crate::{Result, Store, Stored, marks};

const MARK: &str = "pruned_through";

/// A value goes only with the last entry that refers to it, so that the chain verifies meanwhile.
const FORGET_VALUES: &str = "DELETE FROM large_values WHERE proposal_id = $1
    AND NOT EXISTS (SELECT 1 FROM audit WHERE proposal_id = $1 AND large IS NOT NULL)";

impl Store {
    /// Passes up to `limit` more entries from before `cutoff`, and says how many.
    ///
    /// A proposal that is still open is passed over. The entry that ends it brings it up again.
    pub async fn prune(&self, cutoff: Timestamp, limit: usize) -> Result<usize> {
        self.database.seal().await?;
        let start = self.mark(MARK).await?;
        let mut entries =
            self.audit_after(start, limit).await?.iter().map(Link::parse).collect::<Result<Vec<Entry>>>()?;
        entries.truncate(entries.iter().take_while(|entry| entry.at < cutoff).count());
        let Some(through) = entries.last().map(|entry| entry.seq) else { return Ok(0) };

        let mut change = Change { guards: vec![marks::advance(MARK, start, through)], ..Change::default() };
        let mut removed = self
            .remove_content(&mut change, statement!("proposal_id IS NULL AND seq > $1 AND seq <= $2", start, through))
            .await?;
        for id in entries.iter().filter_map(|entry| entry.proposal_id.as_ref()).collect::<BTreeSet<_>>() {
            if let Some(Stored { mut proposal, mut basis }) = self.proposal(id).await? {
                // Whoever resolves an unknown outcome needs all of it.
                if is_open(proposal.state) || proposal.updated_at >= cutoff {
                    continue;
                }
                proposal.prune();
                // Its large values are about to go, so what is left of it must refer to none.
                change.save_as(&proposal, &mut basis, Split::whole(&proposal)?)?;
            }
            removed +=
                self.remove_content(&mut change, statement!("proposal_id = $1 AND seq <= $2", id, through)).await?;
            change.statements.push(statement!(FORGET_VALUES, id));
        }
        if removed > 0 {
            let record = Record::new(Actor::Gate, Event::Pruned { through, entries: removed });
            change.record(record, self.now(), &Default::default())?;
        }
        self.commit(change).await?;
        // Until the `pruned` entry has joined the chain, the missing content is unexplained.
        self.database.seal().await.map(|()| entries.len())
    }

    /// Returns how many entries are to lose their content.
    async fn remove_content(&self, change: &mut Change, which: Statement) -> Result<usize> {
        let on = |start: &str| Statement {
            sql: format!("{start} WHERE {} AND content IS NOT NULL", which.sql).into(),
            values: which.values.clone(),
        };
        change.statements.push(on("UPDATE audit SET content = NULL, large = NULL"));
        Ok(self.look_up(on("SELECT seq FROM audit")).await?.len())
    }

    /// Forgets up to `limit` sessions that have not been used since `before`, and says how many.
    pub async fn forget_sessions(&self, before: Timestamp, limit: usize) -> Result<usize> {
        if self.look_up(statement!("SELECT 1 FROM sessions WHERE seen_at < $1 LIMIT 1", before)).await?.is_empty() {
            return Ok(0);
        }
        let forget = "DELETE FROM sessions WHERE seen_at < $1 AND (agent, acting_for, session) IN
            (SELECT agent, acting_for, session FROM sessions WHERE seen_at < $1 LIMIT $2) RETURNING 1";
        Ok(self.execute(statement!(forget, before, limit)).await?.len())
    }
}
