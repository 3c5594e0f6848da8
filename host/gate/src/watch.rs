//! Waiting for a proposal to end.

use std::time::Duration;

use actiond_core::proposal::Proposal;
use actiond_store::Ending;

use crate::views::ProposalView;
use crate::{Caller, Gate, Refusal};

/// A proposal as it stood once its ending was being listened for.
pub struct Proposed {
    pub proposal: Proposal,
    pub(crate) ending: Ending,
}

/// Someone else's proposal is refused as though it did not exist.
pub(crate) fn owned_by(caller: &Caller, proposal: Proposal) -> Result<Proposal, Refusal> {
    if proposal.intent.agent != caller.agent || proposal.intent.user != caller.user {
        return Err(Refusal::no_such_proposal());
    }
    Ok(proposal)
}

impl Gate {
    /// The caller's own proposal, as soon as it has ended or `patience` has run out.
    pub async fn watch(&self, caller: &Caller, id: &str, patience: Duration) -> Result<ProposalView, Refusal> {
        let ending = self.store.changes().ending_of(id);
        let proposal = owned_by(caller, self.find(id).await?)?;
        Ok(self.follow(Proposed { proposal, ending }, patience).await)
    }

    /// The proposal is stored whatever happens here, so a fault while waiting must not look like a
    /// refusal. The caller then gets what was last known.
    pub fn follow(&self, proposed: Proposed, patience: Duration) -> impl Future<Output = ProposalView> {
        // Thousands may wait at once, so each keeps only the view, without the evidence.
        let view = Box::new(ProposalView::of(&proposed.proposal));
        let mut ending = proposed.ending;
        async move {
            if view.state.has_ended() || patience.is_zero() {
                return *view;
            }
            // With too many waiting already, the caller simply gets its answer early.
            let Ok(_turn) = self.waits.try_acquire() else { return *view };
            match tokio::time::timeout(patience, self.stopping.run_until_cancelled(ending.wait())).await {
                Ok(Some(Some(ended))) => return ProposalView::of(&ended),
                _ => drop(ending),
            }
            Box::pin(self.find(&view.proposal_id)).await.map_or(*view, |proposal| ProposalView::of(&proposal))
        }
    }
}
