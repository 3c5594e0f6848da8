//! Waiting for a proposal to end.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::proposal::Proposal;
use actiond_core::weight::Weight;
use actiond_store::{Ending, Stored};

use crate::computing::Payer;
use crate::views::ProposalView;
use crate::{Caller, Gate, Refusal};

/// A proposal as it stood once its ending was being listened for.
pub struct Proposed {
    pub proposal: Arc<Proposal>,
    pub(crate) ending: Ending,
    pub(crate) is_large: bool,
}

/// Someone else's proposal is refused as though it did not exist.
pub(crate) fn check_owner(caller: &Caller, proposal: &Proposal) -> Result<(), Refusal> {
    if proposal.intent.agent != caller.agent || proposal.intent.user != caller.user {
        return Err(Refusal::no_such_proposal());
    }
    Ok(())
}

/// How a wait ended.
enum Waited {
    /// The agent has its share of waits already, and so simply gets its answer early.
    NotAtAll,
    For(Arc<Proposal>),
    /// The proposal has to be read again.
    AWhile,
}

impl Gate {
    /// The caller's own proposal, as soon as it has ended or `patience` has run out.
    pub async fn watch(&self, caller: &Caller, id: &str, patience: Duration) -> Result<ProposalView, Refusal> {
        self.admit_poll(caller)?;
        let ending = self.store.wakeups().ending_of(id);
        let outline = Box::new(Box::pin(self.outline(id)).await?);
        check_owner(caller, &outline.proposal)?;
        if outline.basis.has_large_values() {
            self.admit_weight(&caller.agent)?;
        }
        let waited = if outline.proposal.state.has_ended() {
            Waited::NotAtAll
        } else {
            self.wait(&caller.agent, ending, patience).await
        };
        let answer = async {
            match self.view_after(waited, id).await {
                Some(view) => Ok(view),
                None => self.view_of_outline(*outline).await,
            }
        };
        Box::pin(answer).await
    }

    /// The proposal is stored whatever happens here, so a fault while waiting must not look like a
    /// refusal. The caller then gets what was last known.
    pub async fn follow(&self, Proposed { proposal, ending, is_large }: Proposed, patience: Duration) -> ProposalView {
        // Thousands may wait at once, so each keeps only the view, without the evidence.
        let mut view = Box::new(view_apart_if(is_large, proposal).await);
        if view.state.has_ended() || patience.is_zero() {
            return *view;
        }
        if is_large {
            view.intent.params.take();
            view.proposed_params = None;
        }
        let waited = match self.wait(&view.intent.agent, ending, patience).await {
            Waited::NotAtAll if is_large => Waited::AWhile,
            waited => waited,
        };
        Box::pin(self.view_after(waited, &view.proposal_id)).await.unwrap_or(*view)
    }

    async fn wait(&self, agent: &str, mut ending: Ending, patience: Duration) -> Waited {
        let Some(_share) = self.waits.take(agent).filter(|_| !patience.is_zero()) else { return Waited::NotAtAll };
        match tokio::time::timeout(patience, self.stopping.run_until_cancelled(ending.wait())).await {
            Ok(Some(Some(ended))) => Waited::For(ended),
            _ => Waited::AWhile,
        }
    }

    /// `None` if nothing newer is known.
    async fn view_after(&self, waited: Waited, id: &str) -> Option<ProposalView> {
        match waited {
            Waited::NotAtAll => None,
            Waited::For(ended) if !has_much(&ended) => Some(ProposalView::of(&ended)),
            Waited::For(_) | Waited::AWhile => self.view_of_outline(self.outline(id).await.ok()?).await.ok(),
        }
    }

    async fn view_of_outline(&self, outline: Stored) -> Result<ProposalView, Refusal> {
        let Stored { proposal, basis } = self.complete_for_agent(outline).await?;
        if !basis.has_large_values() {
            return Ok(ProposalView::of(&proposal));
        }
        let agent = proposal.intent.agent.clone();
        self.turns.compute(Payer::Agent(&agent), true, move || ProposalView::of(&proposal)).await
    }
}

/// It takes no turn, since the proposal is stored and its agent must hear so.
async fn view_apart_if(is_large: bool, proposal: Arc<Proposal>) -> ProposalView {
    if !is_large {
        return ProposalView::of(&proposal);
    }
    let view = tokio::task::spawn_blocking(move || ProposalView::of(&proposal)).await;
    view.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

fn has_much(proposal: &Proposal) -> bool {
    proposal.result.iter().fold(Weight::of(&proposal.intent.params), |sum, it| sum + Weight::of(it)).is_large()
}
