//! An agent's list of its own proposals.

use actiond_core::proposal::State;
use actiond_store::Owned;

use crate::views::{OwnProposalPage, ProposalView};
use crate::{Caller, Gate, Refusal};

impl Gate {
    /// Newest first. Large values are left unread, and stand-ins are shown.
    pub async fn own_proposals(
        &self,
        caller: &Caller,
        states: Vec<State>,
        session: Option<String>,
        after: Option<String>,
        limit: usize,
    ) -> Result<OwnProposalPage, Refusal> {
        self.admit_poll(caller)?;
        // A list can take a long scan, so each agent has one at a time.
        let _reading = self.turns.start_reading(&caller.agent).await;
        let owned = Owned { agent: caller.agent.clone(), user: caller.user.clone(), states, session, after, limit };
        let found = self.store.owned_proposals(&owned).await?;
        Ok(OwnProposalPage { proposals: found.proposals.iter().map(ProposalView::of).collect(), next: found.next })
    }
}
