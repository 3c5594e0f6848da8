//! Making a backup safe to serve.

use actiond_core::audit::{Actor, Event, Head, Record};
use actiond_core::lifecycle;
use actiond_core::proposal::State;

use crate::{Filter, Result, Tx};

const PAGE: usize = 256;

impl Tx<'_> {
    /// Anything that had not ended may have been approved and run since the backup, so it becomes
    /// `unknown` rather than running twice. `replaced` is where the chain of the store that this one
    /// replaces ended. Returns how many proposals that was.
    pub fn mark_restored(&mut self, replaced: Option<Head>) -> Result<usize> {
        let event = Event::StoreRestored {
            replaced_seq: replaced.map(|head| head.seq),
            replaced_hash: replaced.map(|head| head.hash),
        };
        self.audit(Record::new(Actor::Operator, event))?;
        // Any login may have been ended since the backup.
        self.sql.execute("DELETE FROM logins", &[])?;
        let states = State::ALL.into_iter().filter(|state| !state.has_ended()).collect();
        let mut unended = Filter { states, limit: PAGE, ..Filter::default() };
        let mut count = 0;
        loop {
            let page = self.proposals(&unended)?;
            let Some(last) = page.last() else { return Ok(count) };
            unended.after = Some(last.id.clone());
            count += page.len();
            for proposal in page {
                let mut transition = lifecycle::restore(proposal, self.now());
                self.store_transition(&mut transition, None)?;
            }
        }
    }
}
