//! Whether a proposal may still go ahead. It is asked when proposed, when approved and when claimed.

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::action::Action;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::policy::{Charge, Decision, DecisionKind, Evaluation, Explanation, History, Question};
use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;
use actiond_store::{Reader, StoreError};

use super::Step;
use super::pause::BREAKER;
use crate::{Code, Gate, Refusal};

pub(crate) enum Standing {
    ActionChanged,
    Blocked(Decision),
    Sound(Sound),
}

/// Allowed or escalated.
pub(crate) struct Sound {
    pub action: Arc<Action>,
    pub evaluation: Evaluation,
    /// What a grant must reserve.
    pub charges: Vec<Charge>,
}

pub(crate) fn standing(
    proposal: &Proposal,
    snapshot: &Snapshot,
    store: &mut Reader,
    now: Timestamp,
) -> Result<Standing, StoreError> {
    let intent = &proposal.intent;
    let Some(action) = snapshot.action_of(proposal) else { return Ok(Standing::ActionChanged) };
    if !snapshot.settings.agents.get(&intent.agent).is_some_and(|agent| agent.may_use(&intent.action)) {
        return Ok(Standing::Blocked(Decision::block("The agent has been removed, or may no longer use this action")));
    }
    let question = question(proposal, action, snapshot, store, now)?;
    let (evaluation, charges) = match proposal.state {
        // Its share of each budget was reserved with its grant.
        State::Approved => (snapshot.policy.evaluate(&question), Vec::new()),
        _ => snapshot.policy.evaluate_with_budgets(&question, |charge| store.total(charge.account))?,
    };
    Ok(match evaluation.decision.outcome {
        DecisionKind::Block => Standing::Blocked(evaluation.decision),
        _ => Standing::Sound(Sound { action: action.clone(), evaluation, charges }),
    })
}

fn question<'a>(
    proposal: &'a Proposal,
    action: &'a Action,
    snapshot: &Snapshot,
    store: &mut Reader,
    now: Timestamp,
) -> Result<Question<'a>, StoreError> {
    let (intent, session) = (&proposal.intent, proposal.origin.session.as_deref());
    let mut history = History::default();
    if snapshot.policy.reads_history() {
        // From before the proposal was made: what went into it is not forgotten while it waits.
        history.labels =
            store.labels_since(&intent.agent, proposal.created_at - snapshot.settings.gate.history_window.0)?;
        // As of the proposal: the time that a person takes to decide is not the session's doing.
        let started = session.map_or(Ok(None), |session| store.session_start(intent, session))?;
        history.session_age = proposal.created_at.since(started.unwrap_or(proposal.created_at));
    }
    Ok(Question { intent, manifest: &action.manifest, now, session, flags: &proposal.flags, history })
}

impl Gate {
    /// What each rule would say if this were proposed now.
    pub(crate) async fn explain(&self, id: &str) -> Result<Explanation, Refusal> {
        let (proposal, snapshot, now) = (self.find(id).await?, self.snapshot(), self.store.now());
        let action = snapshot.action(&proposal.intent.action).cloned();
        let action =
            action.ok_or_else(|| Refusal::new(Code::WrongState, "its action is not installed, so no rule is asked"))?;
        let explain = move |store: &mut Reader| {
            let question = question(&proposal, &action, &snapshot, store, now)?;
            snapshot.policy.explain(&question, |charge| store.total(charge.account))
        };
        Ok(self.store.read(explain).await?)
    }
}

impl Step<'_, '_> {
    pub(super) fn standing(&mut self, proposal: &Proposal) -> Result<Standing, Refusal> {
        let now = self.now();
        if self.snapshot.policy.has_budgets() {
            self.tx.lapse_charges()?;
        }
        Ok(standing(proposal, self.snapshot, self.tx, now)?)
    }

    /// The block that a pause puts on this proposal, if one does.
    pub(super) fn paused(&mut self, proposal: &Proposal) -> Result<Option<Decision>, Refusal> {
        let pause = self.tx.pause_over(&proposal.intent)?;
        Ok(pause.map(|pause| {
            // A person's note is for other people.
            let cause = pause.note.filter(|_| pause.by == BREAKER).map(|why| format!(", after {why}"));
            let (what, cause) = (pause.scope.in_words(), cause.unwrap_or_default());
            Decision::block(format!("{what} is paused until a person resumes it{cause}"))
        }))
    }

    /// Ends a stored proposal that may no longer go ahead.
    pub(super) fn uphold(&mut self, proposal: &mut Proposal) -> Result<Option<Sound>, Refusal> {
        match self.standing(proposal)? {
            Standing::Sound(sound) => return Ok(Some(sound)),
            Standing::Blocked(decision) => self.block(proposal, decision)?,
            Standing::ActionChanged => {
                let why = "the action changed after it was proposed; propose it again";
                self.expire(proposal, Failure::new(ErrorCode::ActionChanged, why))?;
            }
        }
        Ok(None)
    }
}
