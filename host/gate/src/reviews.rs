//! What a person can do to a proposal, and what they can ask about one first.

use std::sync::Arc;

use actiond_core::authority;
use actiond_core::lifecycle::{self, Command};
use actiond_core::policy::Explanation;
use actiond_core::proposal::Proposal;
use actiond_store::Reader;
use serde_json::Value;

use crate::requests::{Approve, Deny, Resolve};
use crate::{Code, Gate, Refusal, Reviewer};

impl Gate {
    pub async fn approve(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Approve,
    ) -> Result<Proposal, Refusal> {
        let Approve { intent_hash, note, params } = request;
        self.review(id, Command::Approve { reviewer, intent_hash, note, params }).await
    }

    pub async fn deny(self: &Arc<Self>, reviewer: Reviewer, id: String, request: Deny) -> Result<Proposal, Refusal> {
        self.review(id, Command::Deny { reviewer, note: request.note }).await
    }

    pub async fn resolve(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Resolve,
    ) -> Result<Proposal, Refusal> {
        self.review(id, Command::Resolve { reviewer, state: request.state, note: request.note }).await
    }

    /// Marks an ended proposal as an incident, or with no note takes the mark off.
    pub async fn mark_incident(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        note: Option<String>,
    ) -> Result<Proposal, Refusal> {
        self.review(id, Command::MarkIncident { reviewer, note }).await
    }

    async fn review(self: &Arc<Self>, id: String, command: Command) -> Result<Proposal, Refusal> {
        self.step(move |step| {
            let proposal = step.find(&id)?;
            Ok(step.apply(proposal, command)?.0)
        })
        .await
    }

    /// The proposal as an edit would leave it, with what policy would then ask for. Nothing is stored.
    pub async fn preview_edit(&self, proposal: Proposal, params: Value) -> Result<Proposal, Refusal> {
        let snapshot = self.snapshot();
        let now = self.now();
        let preview =
            move |reader: &mut Reader| Ok(lifecycle::preview_edit(proposal, params, snapshot.rules(), reader, now)?);
        Ok(self.store.read(preview).await??)
    }

    /// What each rule would say if this were proposed now.
    pub async fn explain(&self, id: &str) -> Result<Explanation, Refusal> {
        let proposal = self.find(id).await?;
        let snapshot = self.snapshot();
        let now = self.now();
        let Some(action) = snapshot.action(&proposal.intent.action).cloned() else {
            return Err(Refusal::new(Code::WrongState, "its action is not installed, so no rule is asked"));
        };
        let explain =
            move |reader: &mut Reader| Ok(authority::explain(&proposal, &action, snapshot.rules(), reader, now)?);
        Ok(self.store.read(explain).await?)
    }
}
