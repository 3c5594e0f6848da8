//! What a person can do to a proposal, and what they can ask about one first.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::authority::{self, RecordsError};
use actiond_core::lifecycle::{self, Command, Reply};
use actiond_core::policy::Explanation;
use actiond_core::proposal::Proposal;
use actiond_store::{Standing, StoreError};
use serde_json::Value;

use crate::change::{detached, inquiry};
use crate::computing::Payer;
use crate::requests::{Approve, Deny, Resolve};
use crate::views::Revealed;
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

    /// The proposal's sensitive parameters, once it is on record who asked for them.
    pub async fn reveal(self: &Arc<Self>, reviewer: Reviewer, id: String) -> Result<Revealed, Refusal> {
        let gate = self.clone();
        detached(async move {
            match gate.apply(gate.outline(&id).await?, Command::Reveal { reviewer }, None).await?.or_refusal()? {
                (_, Reply::Revealed(values)) => Ok(Revealed { sensitive: values.by_name() }),
                _ => Err(Refusal::internal("a reveal gave no values")),
            }
        })
        .await
    }

    async fn review(self: &Arc<Self>, id: String, command: Command) -> Result<Proposal, Refusal> {
        let gate = self.clone();
        detached(async move {
            let stored = gate.complete(Payer::People, gate.outline(&id).await?).await?;
            Ok(Arc::unwrap_or_clone(gate.apply(stored, command, None).await?.or_refusal()?.0))
        })
        .await
    }

    /// The proposal as an edit would leave it, with what policy would then ask for. Nothing is stored.
    pub async fn preview_edit(&self, proposal: Proposal, params: Value) -> Result<Proposal, Refusal> {
        let now = self.now();
        let key = self.key.clone();
        let preview = move |proposal: &Proposal, snapshot: &Snapshot, standing: &mut Standing| {
            lifecycle::preview_edit(proposal.clone(), params.clone(), snapshot.rules(), &key, standing, now)
        };
        Ok(self.ask_policy(proposal, self.snapshot(), preview).await??)
    }

    /// What each rule would say if this were proposed now.
    pub async fn explain(&self, id: &str) -> Result<Explanation, Refusal> {
        let proposal = self.find(id).await?;
        let snapshot = self.snapshot();
        let now = self.now();
        let Some(action) = snapshot.action(&proposal.intent.action).cloned() else {
            return Err(Refusal::new(Code::WrongState, "its action is not installed, so no rule is asked"));
        };
        let key = self.key.clone();
        let explain = move |proposal: &Proposal, snapshot: &Snapshot, standing: &mut Standing| {
            authority::explain(proposal, &action, snapshot.rules(), &key, standing, now)
        };
        self.ask_policy(proposal, snapshot, explain).await
    }

    /// Runs `ask` with the agent's standing, and again for each budget total that it finds missing.
    pub(crate) async fn ask_policy<T: Send + 'static>(
        &self,
        proposal: Proposal,
        snapshot: Arc<Snapshot>,
        ask: impl Fn(&Proposal, &Snapshot, &mut Standing) -> Result<T, RecordsError> + Send + Sync + 'static,
    ) -> Result<T, Refusal> {
        let mut standing = self.store.standing(inquiry(&proposal, &snapshot)).await?;
        let ask = Arc::new(move |mut standing: Standing| ask(&proposal, &snapshot, &mut standing));
        loop {
            let ask = ask.clone();
            let known = standing.clone();
            match self.turns.compute(Payer::People, true, move || ask(known)).await?.map_err(StoreError::from) {
                Err(StoreError::TotalNotRead(account)) => self.store.read_total(&mut standing, account).await?,
                answer => return Ok(answer?),
            }
        }
    }
}
