//! What an agent can do with a plan: propose it, wait for it, and cancel it.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::audit::{Actor, Content, Event, Record};
use actiond_core::digest::Digest;
use actiond_core::lifecycle::{Advice, Command, PlanCommand, PlanReply, PlanSubmission, Submission, draft_plan};
use actiond_core::lookup::Reading;
use actiond_core::plan::{OnFailure, Plan};
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_store::{Basis, Change, Ending, Repeat, StoreError, Stored, StoredPlan};
use futures_util::future::join_all;

use super::{PlanCase, WholePlan};
use crate::change::{MOST_TRIES, detached, detached_apart_if, new_id};
use crate::computing::Payer;
use crate::propose::{check_available, overloaded};
use crate::requests::ProposePlan;
use crate::views::PlanView;
use crate::{Caller, Gate, Refusal};

/// A plan as it stood once its ending was being listened for.
pub struct ProposedPlan {
    pub view: PlanView,
    ending: Ending,
}

/// What was asked for, and how a repeat of it is recognised.
struct Asked {
    caller: Caller,
    key: Option<String>,
    on_failure: OnFailure,
    /// Of each step as it was sent.
    request_hashes: Vec<Digest>,
    draft: Result<(Plan, Vec<Proposal>), Refused>,
    is_large: bool,
}

impl Asked {
    /// Even an invalid request can be a repeat, since an action may have changed after the first.
    fn repeats(&self, earlier: &WholePlan) -> bool {
        let is_same = |(at, step): (usize, &Proposal)| {
            step.origin.request_hash == self.request_hashes[at]
                || self.draft.as_ref().is_ok_and(|(_, steps)| steps[at].intent_hash == step.origin.intent_hash)
        };
        earlier.plan.on_failure == self.on_failure
            && earlier.steps.len() == self.request_hashes.len()
            && earlier.steps.iter().enumerate().all(is_same)
    }
}

impl Gate {
    /// Returns the new plan, or the earlier one that this repeats.
    pub async fn propose_plan(self: &Arc<Self>, caller: Caller, request: ProposePlan) -> Result<ProposedPlan, Refusal> {
        let room = self.backlog.take(&caller.agent).ok_or_else(overloaded)?;
        self.charge_steps(&caller.agent, request.steps.len());
        let is_large = request.weight().is_large();
        let gate = self.clone();
        detached_apart_if(is_large, async move {
            let _room = room;
            let action = request.steps.first().map(|step| step.action.clone()).unwrap_or_default();
            let actions: Vec<_> = request.steps.iter().map(|step| &step.action).collect();
            let caller = gate.with_connections(caller, actions.into_iter()).await?;
            let asked = gate.draft_plan(caller, request.into(), is_large).await?;
            let outcome = gate.submit_plan(&asked).await.map_err(|refusal| gate.with_connect_url(refusal));
            if let Some(refusal) = outcome.as_ref().err().filter(|refusal| !refusal.is_fault()) {
                let content = Content { why: Some(refusal.brief()), ..Content::default() };
                let event = Event::ProposalRefused { action, code: refusal.code };
                let record = Record::new(Actor::Agent(asked.caller.agent.clone()), event).with(content);
                gate.store.commit(Change::recording(record, gate.now())?.for_agent(asked.caller.agent)).await?;
            }
            outcome
        })
        .await
    }

    /// The plan is stored whatever happens here, so after a fault the caller gets what was last known.
    pub async fn follow_plan(
        &self,
        caller: &Caller,
        ProposedPlan { view, mut ending }: ProposedPlan,
        patience: Duration,
    ) -> PlanView {
        if view.head.state.has_ended() || !self.wait_for_plan(caller, &mut ending, patience).await {
            return view;
        }
        let newer = async { self.view_of_plan(self.own_plan(caller, &view.head.plan_id).await?).await };
        Box::pin(newer).await.unwrap_or(view)
    }

    /// The caller's own plan, as soon as it has ended or `patience` has run out.
    pub async fn watch_plan(&self, caller: &Caller, id: &str, patience: Duration) -> Result<PlanView, Refusal> {
        self.admit_poll(caller)?;
        let mut ending = self.store.wakeups().ending_of(id);
        let has_ended = WholePlan::from(Box::pin(self.own_plan(caller, id)).await?).state().has_ended();
        if !has_ended {
            self.wait_for_plan(caller, &mut ending, patience).await;
        }
        Box::pin(async { self.view_of_plan(self.own_plan(caller, id).await?).await }).await
    }

    pub async fn cancel_plan(self: &Arc<Self>, caller: Caller, id: String) -> Result<PlanView, Refusal> {
        let gate = self.clone();
        detached(async move {
            let id = gate.own_plan(&caller, &id).await?.plan.id;
            let (cancelled, _) = gate.apply_to_plan(&id, PlanCommand::Cancel).await?.or_refusal()?;
            Ok(PlanView::of(&cancelled))
        })
        .await
    }

    /// Says whether it waited. An agent that has its share of waits already gets its answer early.
    async fn wait_for_plan(&self, caller: &Caller, ending: &mut Ending, patience: Duration) -> bool {
        let Some(_share) = self.waits.take(&caller.agent).filter(|_| !patience.is_zero()) else { return false };
        _ = tokio::time::timeout(patience, self.stopping.run_until_cancelled(ending.wait())).await;
        true
    }

    /// Someone else's plan is refused as though it did not exist.
    async fn own_plan(&self, caller: &Caller, id: &str) -> Result<StoredPlan, Refusal> {
        let is_theirs = |it: &StoredPlan| it.plan.agent == caller.agent && it.plan.user == caller.user;
        Some(self.plan_outline(id).await?).filter(is_theirs).ok_or_else(Refusal::no_such_plan)
    }

    /// The agent's rate is asked once, so that a plan of any legal size can be read, and is then paid off.
    async fn view_of_plan(&self, mut stored: StoredPlan) -> Result<PlanView, Refusal> {
        if stored.steps.iter().all(|step| !step.basis.is_outline()) {
            return Ok(PlanView::of(&stored.into()));
        }
        let agent = stored.plan.agent.clone();
        let _reading = self.turns.start_reading(&agent).await;
        self.admit_bytes(&agent)?;
        for outline in std::mem::take(&mut stored.steps) {
            stored.steps.push(
                self.complete_and_weigh(Payer::Agent(&agent), outline, |weight| self.charge(&agent, weight)).await?,
            );
        }
        self.turns.compute(Payer::Agent(&agent), true, move || PlanView::of(&stored.into())).await
    }

    async fn draft_plan(
        &self,
        caller: Caller,
        mut submission: PlanSubmission,
        is_large: bool,
    ) -> Result<Asked, Refusal> {
        let (snapshot, signing_key, agent) = (self.snapshot(), self.key.clone(), caller.agent.clone());
        let draft = move || {
            let request_hashes = submission.steps.iter().map(Submission::request_hash).collect();
            let (key, on_failure) = (submission.idempotency_key.clone(), submission.on_failure);
            let available = submission.steps.iter_mut().try_for_each(|step| check_available(step, &caller, &snapshot));
            let draft =
                available.and_then(|()| draft_plan(&caller, submission, snapshot.rules(), &signing_key, &mut new_id));
            Asked { caller, key, on_failure, request_hashes, draft, is_large }
        };
        self.turns.compute(Payer::Agent(&agent), is_large, draft).await
    }

    async fn submit_plan(self: &Arc<Self>, asked: &Asked) -> Result<ProposedPlan, Refusal> {
        let mut advice = vec![Advice::NotYetAsked; asked.request_hashes.len()];
        let mut readings: Vec<Option<Reading>> = vec![None; advice.len()];
        for _ in 0..MOST_TRIES {
            if let Some(earlier) = self.earlier_plan(asked).await? {
                return Ok(earlier);
            }
            let (plan, steps) = asked.draft.clone()?;
            let snapshot = self.recorded_snapshot().await?;
            let advisor = snapshot.settings.advisor.clone();
            let is_advised =
                |step: &Proposal| advisor.as_ref().is_some_and(|advisor| advisor.covers(&step.intent.action));
            let given = steps
                .iter()
                .zip(&advice)
                .map(|(step, it)| if is_advised(step) { it.clone() } else { Advice::NoObjection });
            let command = PlanCommand::Submit { advice: given.collect(), readings: readings.clone() };
            let mut situations = Vec::new();
            for step in &steps {
                situations.push(Some(self.situation_of_step(step, &snapshot, &command).await?));
            }
            let ending = self.store.wakeups().ending_of(&plan.id);
            let steps = steps.into_iter().map(|proposal| Stored { proposal, basis: Basis::default() }).collect();
            let is_large = asked.is_large || readings.iter().flatten().any(Reading::is_large);
            let case =
                PlanCase { stored: StoredPlan { plan, version: 0, steps }, situations, command, snapshot, is_large };
            let Some(changed) = Box::pin(self.try_plan(case)).await? else { continue };
            match (changed.or_refusal()?, &advisor) {
                ((WholePlan { steps, .. }, PlanReply::NeedsAdvice(positions)), Some(advisor)) => {
                    let consult = async |at: usize| (at, self.consult(advisor, &steps[at], &steps[0].origin).await);
                    join_all(positions.into_iter().map(consult))
                        .await
                        .into_iter()
                        .for_each(|(at, given)| advice[at] = given);
                }
                ((_, PlanReply::NeedsFacts(lookups)), _) => {
                    let look_up = async |(at, work): (usize, _)| (at, self.look_up(work).await);
                    join_all(lookups.into_iter().map(look_up))
                        .await
                        .into_iter()
                        .for_each(|(at, read)| readings[at] = Some(read));
                }
                ((whole, _), _) => return Ok(ProposedPlan { view: PlanView::of(&whole), ending }),
            }
        }
        Err(StoreError::Conflict.into())
    }

    async fn earlier_plan(self: &Arc<Self>, asked: &Asked) -> Result<Option<ProposedPlan>, Refusal> {
        let find = |repeat| self.store.repeated_plan(&asked.caller.agent, asked.caller.user.as_deref(), repeat);
        let by_key = match &asked.key {
            Some(key) => find(Repeat::Key(key)).await?,
            None => None,
        };
        let by_intent = match &asked.draft {
            Ok((plan, _)) if by_key.is_none() && (asked.key.is_none() || plan.match_intent) => {
                find(Repeat::Intent(plan.request_hash)).await?
            }
            _ => None,
        };
        let Some(id) = by_key.or(by_intent.clone()) else { return Ok(None) };
        let ending = self.store.wakeups().ending_of(&id);
        if by_intent.is_some() && !self.is_still_open(&asked.caller, &id).await? {
            return Ok(None);
        }
        let stored = self.own_plan(&asked.caller, &id).await?;
        let outline = WholePlan::from(stored.clone());
        if !asked.repeats(&outline) {
            return Err(Refusal::about_plan(Refused::IdempotencyConflict, &id, outline.state()));
        }
        Ok(Some(ProposedPlan { view: self.view_of_plan(stored).await?, ending }))
    }

    /// One that could never be approved must not stand in the way of one that could, so it is ended here.
    async fn is_still_open(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<bool, Refusal> {
        for step in
            self.own_plan(caller, id).await?.steps.into_iter().filter(|step| step.proposal.state == State::Pending)
        {
            self.apply(step, Command::EndIfIneligible, None).await?;
        }
        let state = self.apply_to_plan(id, PlanCommand::Advance).await?.whole.state();
        Ok(!state.has_ended() || state == State::Unknown)
    }
}
