//! What is in flight, for monitoring.

use actiond_core::pause::Pause;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;

use crate::sql::{number, statement};
use crate::tallies::COLUMNS;
use crate::{Filter, Result, Store, Tally};

/// These hold for every gate that shares the store, and outlast a restart.
pub struct Gauges {
    /// One for each agent and action.
    pub totals: Vec<Tally>,
    /// How many proposals are in each state that is not final.
    pub open: Vec<(State, i64)>,
    pub oldest_pending_at: Option<Timestamp>,
    /// Since when the longest-waiting grant could have been spent.
    pub oldest_grant_at: Option<Timestamp>,
    pub pauses: Vec<Pause>,
    pub audit_entries: i64,
}

impl Store {
    pub async fn gauges(&self) -> Result<Gauges> {
        let mut open = Vec::new();
        for state in [State::Pending, State::Approved, State::Running, State::Unknown] {
            let count = statement!("SELECT count(*) FROM proposals WHERE state = $1", state.as_str());
            open.push((state, number(&self.database.scan(count).await?).unwrap_or(0)));
        }
        let oldest_grant = statement!("SELECT min(not_before) FROM open_proposals WHERE state = 'approved'");
        Ok(Gauges {
            totals: self.tallies_of_all_time().await?,
            open,
            oldest_pending_at: self.oldest_pending_at().await?,
            oldest_grant_at: number(&self.database.scan(oldest_grant).await?).map(Timestamp),
            pauses: self.pauses().await?,
            audit_entries: self.audit_head().await?.map_or(0, |head| head.seq),
        })
    }

    pub async fn oldest_pending_at(&self) -> Result<Option<Timestamp>> {
        let oldest = self.proposals(&Filter { states: vec![State::Pending], limit: 1, ..Filter::default() }).await?;
        Ok(oldest.first().map(|stored| stored.proposal.created_at))
    }

    /// One for each agent and action, over every day and rule.
    async fn tallies_of_all_time(&self) -> Result<Vec<Tally>> {
        let sums = COLUMNS.map(|column| format!("CAST(sum({column}) AS BIGINT)")).join(", ");
        let query = format!("SELECT min(day), agent, action, '', {sums} FROM tallies GROUP BY agent, action");
        self.database.scan(statement!(query)).await?.iter().map(Tally::from_row).collect()
    }

    pub async fn tallies_since(&self, day: i64) -> Result<Vec<Tally>> {
        let query = format!("SELECT day, agent, action, rule, {} FROM tallies WHERE day >= $1", COLUMNS.join(", "));
        self.database.scan(statement!(query, day)).await?.iter().map(Tally::from_row).collect()
    }
}
