//! Takes a proposal back, by making an ordinary new one in its agent's name.

use std::sync::Arc;

use actiond_core::lifecycle::{Command, Reply, Submission};
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_core::undo::Undoes;

use crate::change::detached;
use crate::{Caller, Gate, Refusal, Reviewer};

impl Gate {
    /// Returns the new proposal.
    pub async fn undo(self: &Arc<Self>, reviewer: Reviewer, id: String) -> Result<Proposal, Refusal> {
        let gate = self.clone();
        detached(async move { gate.propose_undo(reviewer, &id).await }).await
    }

    /// The id and state of the proposal's undo, unless every one has come to nothing.
    pub async fn open_or_done_undo(&self, proposal: &Proposal) -> Result<Option<(String, State)>, Refusal> {
        Ok(self.store.undos_of(proposal).await?.newest.filter(stands))
    }

    async fn propose_undo(self: &Arc<Self>, reviewer: Reviewer, id: &str) -> Result<Proposal, Refusal> {
        reviewer.check_may_act()?;
        let stored = self.complete_for_person(&reviewer, id).await?;
        let undos = self.store.undos_of(&stored.proposal).await?;
        if let Some((undo, state)) = undos.newest.filter(stands) {
            let why = format!("it already has an undo, {undo}, which is {state}");
            return Err(Refusal::about(Refused::WrongState { state: stored.proposal.state, why }, &stored.proposal));
        }
        let by = reviewer.name.clone();
        let (original, Reply::Undo(offer)) =
            self.apply(stored, Command::RequestUndo { reviewer }, None).await?.or_refusal()?
        else {
            return Err(Refusal::internal("a request for an undo gave none"));
        };
        let caller = Caller {
            agent: original.intent.agent.clone(),
            user: original.intent.user.clone(),
            user_aliases: original.origin.user_aliases.clone(),
            claims: original.origin.claims.clone(),
            ..Caller::default()
        };
        let submission = Submission {
            action: offer.action,
            params: offer.params,
            session: original.origin.session.clone(),
            idempotency_key: Some(undos.next_key),
            undoes: Some(Undoes { proposal_id: original.id.clone(), by, expected: offer.expected }),
            ..Submission::default()
        };
        Ok(Arc::unwrap_or_clone(self.submit_and_record(caller, submission, true).await?.proposal))
    }
}

fn stands((_, state): &(String, State)) -> bool {
    !state.has_ended() || matches!(state, State::Succeeded | State::Unknown)
}
