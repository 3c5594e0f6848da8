//! What a person can do to a proposal, and what they can ask about one first.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::audit::{Content, Event, Record};
use actiond_core::authority::{self, LookupPermission, RecordsError};
use actiond_core::lifecycle::{self, Approval, Command, Edit, Edited, Reply};
use actiond_core::lookup::Reading;
use actiond_core::policy::Explanation;
use actiond_core::proposal::Proposal;
use actiond_store::{Change, Situation, StoreError};
use serde_json::Value;

use crate::change::{MOST_TRIES, detached, inquiry, new_id};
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
        let Approve { intent_hash, facts_hash, note, params, standing } = request;
        let command = move |reviewer, reading| {
            let edit = params.clone().map(|params| Edit { params, reading });
            let approval = Approval { intent_hash, facts_hash, note: note.clone(), edit, standing: standing.clone() };
            Command::Approve { reviewer, approval: approval.into() }
        };
        self.review(reviewer, id, command).await
    }

    /// Has the facts of a pending proposal read again.
    pub async fn refresh(self: &Arc<Self>, reviewer: Reviewer, id: String) -> Result<Proposal, Refusal> {
        self.review(reviewer, id, |reviewer, reading| Command::Refresh { reviewer, reading }).await
    }

    pub async fn deny(self: &Arc<Self>, reviewer: Reviewer, id: String, request: Deny) -> Result<Proposal, Refusal> {
        let Deny { intent_hash, facts_hash, note } = request;
        let command = move |reviewer, _| Command::Deny { reviewer, intent_hash, facts_hash, note: note.clone() };
        self.review(reviewer, id, command).await
    }

    pub async fn resolve(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Resolve,
    ) -> Result<Proposal, Refusal> {
        let Resolve { state, note } = request;
        self.review(reviewer, id, move |reviewer, _| Command::Resolve { reviewer, state, note: note.clone() }).await
    }

    /// Marks an ended proposal as an incident, or with no note takes the mark off.
    pub async fn mark_incident(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        note: Option<String>,
    ) -> Result<Proposal, Refusal> {
        self.review(reviewer, id, move |reviewer, _| Command::MarkIncident { reviewer, note: note.clone() }).await
    }

    /// The proposal's sensitive parameters and facts, once it is on record who asked for them.
    pub async fn reveal(self: &Arc<Self>, reviewer: Reviewer, id: String) -> Result<Revealed, Refusal> {
        let gate = self.clone();
        detached(async move {
            let stored = gate.complete_for_person(&reviewer, &id).await?;
            match gate.apply(stored, Command::Reveal { reviewer }, None).await?.or_refusal()? {
                (_, Reply::Revealed(values)) => Ok(Revealed { sensitive: values }),
                _ => Err(Refusal::internal("a reveal gave no values")),
            }
        })
        .await
    }

    /// `command` is given again with a reading, if the lifecycle asks for one.
    async fn review(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        command: impl Fn(Reviewer, Option<Reading>) -> Command + Send + 'static,
    ) -> Result<Proposal, Refusal> {
        let gate = self.clone();
        detached(async move {
            let mut reading = None;
            for _ in 0..MOST_TRIES {
                let stored = gate.complete_for_person(&reviewer, &id).await?;
                let command = command(reviewer.clone(), reading.take());
                match gate.apply(stored, command, None).await?.or_refusal()? {
                    (_, Reply::NeedsFacts(work)) => reading = Some(gate.look_up(*work).await),
                    (proposal, _) => return Ok(Arc::unwrap_or_clone(proposal)),
                }
            }
            Err(StoreError::Conflict.into())
        })
        .await
    }

    /// The proposal as an edit would leave it, with what policy would then ask for. The proposal does not change.
    pub async fn preview_edit(
        self: &Arc<Self>,
        reviewer: Reviewer,
        proposal: Proposal,
        params: Value,
    ) -> Result<Proposal, Refusal> {
        let gate = self.clone();
        detached(async move {
            let mut edit = Edit { params, reading: None };
            for _ in 0..MOST_TRIES {
                match gate.try_edit(&proposal, edit.clone()).await? {
                    Edited::Unchanged => return Ok(proposal),
                    Edited::Changed(edited, _) => return Ok(*edited),
                    Edited::NeedsFacts(permission) => {
                        edit.reading = Some(gate.look_up_for_preview(&reviewer, &proposal, *permission).await?);
                    }
                }
            }
            Err(StoreError::Conflict.into())
        })
        .await
    }

    async fn try_edit(&self, proposal: &Proposal, edit: Edit) -> Result<Edited, Refusal> {
        let now = self.now();
        let key = self.key.clone();
        let preview = move |proposal: &Proposal, snapshot: &Snapshot, situation: &mut Situation| {
            lifecycle::preview_edit(proposal, edit.clone(), snapshot.rules(), &key, situation, now)
        };
        Ok(self.ask_policy(proposal.clone(), self.snapshot(), preview).await??)
    }

    /// This reads whatever target the person names, so it is only for those who could approve, and goes on record.
    async fn look_up_for_preview(
        self: &Arc<Self>,
        reviewer: &Reviewer,
        proposal: &Proposal,
        permission: LookupPermission,
    ) -> Result<Reading, Refusal> {
        reviewer.check_may_edit(proposal)?;
        let situation = self.store.situation(inquiry(proposal, &self.snapshot())).await?;
        if situation.is_paused() {
            return Err(Refusal::new(Code::Paused, "nothing is looked up while its agent, user or action is paused"));
        }
        let work = self.key.issue_lookup(permission, new_id());
        let content = Content { params: Some(work.intent.params.clone()), ..Content::default() };
        let record = Record::new(reviewer.actor(), Event::EditPreviewed { intent_hash: work.intent.hash() });
        let record = Record { proposal: Some((proposal.id.clone(), proposal.state)), ..record.with(content) };
        self.store.commit(Change::recording(record, self.now())?).await?;
        Ok(self.look_up(work).await)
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
        let explain = move |proposal: &Proposal, snapshot: &Snapshot, situation: &mut Situation| {
            authority::explain(proposal, &action, snapshot.rules(), &key, situation, now)
        };
        self.ask_policy(proposal, snapshot, explain).await
    }

    /// Runs `ask` with the agent's situation, and again for each budget total that it finds missing.
    pub(crate) async fn ask_policy<T: Send + 'static>(
        &self,
        proposal: Proposal,
        snapshot: Arc<Snapshot>,
        ask: impl Fn(&Proposal, &Snapshot, &mut Situation) -> Result<T, RecordsError> + Send + Sync + 'static,
    ) -> Result<T, Refusal> {
        let mut situation = self.store.situation(inquiry(&proposal, &snapshot)).await?;
        let ask = Arc::new(move |mut situation: Situation| ask(&proposal, &snapshot, &mut situation));
        loop {
            let ask = ask.clone();
            let known = situation.clone();
            match self.turns.compute(Payer::People, true, move || ask(known)).await?.map_err(StoreError::from) {
                Err(StoreError::TotalNotRead(account)) => self.store.read_total(&mut situation, account).await?,
                answer => return Ok(answer?),
            }
        }
    }
}
