//! Removes what agents, people and upstreams said, and keeps who did what.

use actiond_core::audit::{Actor, Entry, Event, Record};
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;

use crate::sql::params;
use crate::{Result, Tx, corrupt};

const MARK: &str = "pruned_through";

impl Tx<'_> {
    /// Passes up to `limit` more entries from before `cutoff`, and says how many.
    ///
    /// A proposal that is still open is passed over. The entry that ends it brings it up again.
    pub fn prune(&mut self, cutoff: Timestamp, limit: usize) -> Result<usize> {
        let start = self.mark(MARK)?;
        let rows =
            self.sql.query("SELECT entry FROM audit WHERE seq > ?1 ORDER BY seq LIMIT ?2", params![start, limit])?;
        let mut passed = 0;
        let mut through = start;
        let mut removed = 0;
        for row in &rows {
            let entry: Entry = serde_json::from_str(row.text(0)?).map_err(corrupt)?;
            if entry.at >= cutoff {
                break;
            }
            removed += match &entry.proposal_id {
                Some(id) => self.prune_proposal(id, entry.seq, cutoff)?,
                None => self.sql.execute(
                    "UPDATE audit SET content = NULL WHERE seq = ?1 AND content IS NOT NULL",
                    params![entry.seq],
                )?,
            };
            passed += 1;
            through = entry.seq;
        }
        if passed > 0 {
            self.set_mark(MARK, through)?;
        }
        if removed > 0 {
            self.audit(Record::new(Actor::Gate, Event::Pruned { through, entries: removed }))?;
        }
        Ok(passed)
    }

    /// Returns how many entries lost their content.
    fn prune_proposal(&mut self, id: &str, through: i64, cutoff: Timestamp) -> Result<usize> {
        if let Some(mut proposal) = self.proposal(id)? {
            // Whoever resolves an unknown outcome needs all of it.
            if !proposal.state.has_ended() || proposal.state == State::Unknown || proposal.updated_at >= cutoff {
                return Ok(0);
            }
            proposal.prune();
            self.rewrite(&proposal)?;
        }
        let remove = "UPDATE audit SET content = NULL WHERE proposal_id = ?1 AND seq <= ?2 AND content IS NOT NULL";
        self.sql.execute(remove, params![id, through])
    }
}
