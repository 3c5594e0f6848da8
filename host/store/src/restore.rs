//! Making a backup safe to serve.

use std::sync::Arc;

use actiond_core::audit::{Actor, Event, Head, Record};
use actiond_core::lifecycle;
use actiond_core::pause::Pause;
use actiond_core::proposal::State;

use crate::change::Change;
use crate::sql::statement;
use crate::{Filter, Result, Revision, Store, Stored};

const PAGE: usize = 256;

impl Store {
    /// Anything that had not ended may have been approved and run since the backup, so it becomes
    /// `unknown` rather than running twice. `replaced` is where the chain of the store that this one
    /// replaces ended. Returns how many proposals that was. If it fails midway, it can be run again.
    pub async fn mark_restored(&self, replaced: Option<Head>, pause: Option<Pause>) -> Result<usize> {
        let event = Event::StoreRestored {
            replaced_seq: replaced.map(|head| head.seq),
            replaced_hash: replaced.map(|head| head.hash),
        };
        // Any login, connection or standing approval may have been ended since the backup.
        let statements = vec![
            statement!("DELETE FROM logins"),
            statement!("DELETE FROM connections"),
            crate::standing::end_all(self.now()),
        ];
        self.commit(Change { statements, ..Change::recording(Record::new(Actor::Operator, event), self.now())? })
            .await?;
        let states = State::ALL.into_iter().filter(|state| !state.has_ended()).collect();
        let mut unended = Filter { states, limit: PAGE, ..Filter::default() };
        let mut count = 0;
        while let page @ [.., last] = &self.proposals(&unended).await?[..] {
            unended.after = Some(last.proposal.id.clone());
            count += page.len();
            futures_util::future::try_join_all(page.iter().cloned().map(|stored| self.restore(stored))).await?;
        }
        if let Some(pause) = pause {
            self.pause(pause, Actor::Operator).await?;
        }
        self.finish().await.map(|()| count)
    }

    async fn restore(&self, Stored { proposal, basis }: Stored) -> Result<()> {
        let mut revision = Revision::new(&proposal, basis, None);
        let mut transition = lifecycle::restore(proposal, self.now());
        revision.add(&mut transition);
        self.commit(revision.finish(&Arc::new(transition.proposal), None, (0, 0), self.now())?.0).await
    }
}
