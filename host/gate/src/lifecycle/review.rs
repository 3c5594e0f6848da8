//! What a person can do: approve, edit, deny, and resolve.

use std::collections::BTreeSet;
use std::sync::Arc;

use actiond_config::settings::folded;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::proposal::{Proposal, Review, ReviewKind, State};
use actiond_store::audit::Event;
use serde_json::Value;

use super::standing::{Sound, Standing};
use super::{Step, approvals, edit};
use crate::requests::{Approve, Deny, Resolve};
use crate::views::Progress;
use crate::{Code, Gate, Refusal};

/// An authenticated person.
#[derive(Clone, Debug)]
pub struct Reviewer {
    pub name: String,
    pub groups: Vec<String>,
    pub read_only: bool,
    /// Came through single sign-on, rather than being named in the settings.
    pub sso: bool,
}

impl Reviewer {
    /// One who is named in the settings.
    pub(crate) fn named(name: &str, approver: &actiond_config::settings::Approver) -> Self {
        Self { name: name.into(), groups: approver.groups.clone(), read_only: approver.read_only, sso: false }
    }

    /// All that a policy's `approvers` could call this person.
    pub(crate) fn known_as(&self) -> Vec<String> {
        self.groups.iter().chain([&self.name]).cloned().collect()
    }

    pub(crate) fn actor(&self) -> String {
        format!("approver:{}", self.name)
    }

    pub(crate) fn check_may_act(&self) -> Result<(), Refusal> {
        if self.read_only {
            Err(Refusal::new(Code::Forbidden, format!("`{}` is read-only", self.name)))
        } else {
            Ok(())
        }
    }

    /// Whether this person is among those whom the proposal waits, or waited, for.
    pub(crate) fn check_may_deny(&self, proposal: &Proposal) -> Result<(), Refusal> {
        self.check_may_act()?;
        let escalations = &proposal.escalations;
        if escalations.is_empty() || escalations.iter().any(|escalation| escalation.admits(&self.name, &self.groups)) {
            return Ok(());
        }
        let wanted: Vec<_> = escalations.iter().flat_map(|it| it.approvers.iter().map(String::as_str)).collect();
        Err(Refusal::new(Code::Forbidden, format!("this is for {} to decide, not `{}`", wanted.join(", "), self.name)))
    }

    pub(crate) fn check_may_approve(&self, proposal: &Proposal) -> Result<(), Refusal> {
        self.check_may_deny(proposal)?;
        match proposal.intent.user.as_ref().is_some_and(|user| folded(user) == folded(&self.name)) {
            true => Err(Refusal::new(Code::Forbidden, "the agent acts for you, so someone else must decide")),
            false => Ok(()),
        }
    }
}

impl Gate {
    pub(crate) async fn approve(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Approve,
    ) -> Result<Proposal, Refusal> {
        self.review(reviewer, id, |step, reviewer, proposal| step.approve(reviewer, proposal, request)).await
    }

    pub(crate) async fn deny(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Deny,
    ) -> Result<Proposal, Refusal> {
        self.review(reviewer, id, |step, reviewer, proposal| {
            check_pending(proposal)?;
            if let Standing::Sound(sound) = step.standing(proposal)? {
                step.renew_demands(proposal, &sound.evaluation)?;
            }
            reviewer.check_may_deny(proposal)?;
            let event = step.note_review(reviewer, proposal, ReviewKind::Deny, request.note);
            step.advance(proposal, State::Denied, event)?;
            step.count_refusal(proposal)
        })
        .await
    }

    pub(crate) async fn resolve(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        request: Resolve,
    ) -> Result<Proposal, Refusal> {
        if !State::Unknown.may_become(request.state) {
            return Err(Refusal::new(Code::InvalidRequest, "`state` must be `succeeded` or `failed`"));
        }
        self.review(reviewer, id, move |step, reviewer, proposal| {
            reviewer.check_may_approve(proposal)?;
            if proposal.state != State::Unknown {
                let resolver =
                    proposal.reviews.last().filter(|it| it.verdict == ReviewKind::Resolve).map(|it| it.by.as_str());
                return Err(too_late(proposal, resolver, "only an unknown outcome can be resolved"));
            }
            let none_accepted = proposal.writes().accepted == 0;
            proposal.error = proposal.error.take().filter(|_| request.state == State::Failed).map(|error| {
                let was_doubt = error.code == ErrorCode::Unknown && none_accepted;
                let code = if was_doubt { ErrorCode::NothingWritten } else { error.code };
                Failure::new(code, format!("{} resolved it as failed", reviewer.name))
            });
            let event = step.note_review(reviewer, proposal, ReviewKind::Resolve, request.note);
            step.advance(proposal, request.state, event)
        })
        .await
    }

    pub(super) async fn review(
        self: &Arc<Self>,
        reviewer: Reviewer,
        id: String,
        act: impl FnOnce(&mut Step, &Reviewer, &mut Proposal) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<Proposal, Refusal> {
        self.step(move |step| {
            let mut proposal = step.current(&id)?.ok_or_else(Refusal::no_such_proposal)?;
            match reviewer.check_may_act().and_then(|()| act(step, &reviewer, &mut proposal)) {
                Ok(()) => Ok(proposal),
                Err(fault) if fault.is_fault() => Err(fault),
                Err(refusal) => step.refuse(Event::new("review_refused", reviewer.actor()).about(&proposal), refusal),
            }
        })
        .await
    }
}

fn check_pending(proposal: &Proposal) -> Result<(), Refusal> {
    if proposal.state == State::Pending {
        return Ok(());
    }
    let why = match (proposal.state, &proposal.error) {
        (State::Blocked, _) => &proposal.decision.reason,
        (State::Expired, Some(error)) => &error.message,
        _ => "it no longer waits for a decision",
    };
    Err(too_late(proposal, proposal.deciding_review().map(|review| review.by.as_str()), why))
}

fn too_late(proposal: &Proposal, decider: Option<&str>, otherwise: &str) -> Refusal {
    let state = proposal.state;
    match decider {
        Some(decider) => Refusal::new(Code::AlreadyDecided, format!("{decider} decided first, and it is now {state}")),
        None => Refusal::new(Code::WrongState, format!("the proposal is {state}: {otherwise}")),
    }
    .about(proposal, decider)
}

impl Step<'_, '_> {
    fn approve(&mut self, reviewer: &Reviewer, proposal: &mut Proposal, request: Approve) -> Result<(), Refusal> {
        check_pending(proposal)?;
        // Recomputed, so that the approval is of the parameters and not of a hash stored beside them.
        if request.intent_hash != proposal.intent.hash() || request.intent_hash != proposal.intent_hash {
            let detail = "the proposal is not the one that `intent_hash` names; read it again";
            return Err(Refusal::new(Code::IntentChanged, detail).about(proposal, None));
        }
        let Some(mut sound) = self.uphold(proposal)? else { return check_pending(proposal) };
        self.renew_demands(proposal, &sound.evaluation)?;
        reviewer.check_may_approve(proposal)?;
        // It stays pending, so that lifting the pause loses nothing.
        if let Some(pause) = self.paused(proposal)? {
            return Err(Refusal::new(Code::Paused, pause.reason).about(proposal, None));
        }
        let mut judged = proposal.clone();
        if let Some(params) = request.params {
            sound = self.edit(reviewer, &mut judged, sound, params)?;
        }
        let progress = |proposal: &Proposal| approvals::progress(proposal, &self.snapshot.settings, &self.gate.key);
        let is_met = |progress: &[Progress]| progress.iter().all(Progress::is_met);
        let before = progress(&judged);
        if before.iter().any(|it| it.approved_by.contains(&reviewer.name)) && !is_met(&before) {
            let refusal =
                Refusal::new(Code::AlreadyDecided, "you have already approved this; it waits for someone else");
            return Err(refusal.about(proposal, Some(&reviewer.name)));
        }
        *proposal = judged;
        let event = self.note_review(reviewer, proposal, ReviewKind::Approve, request.note);
        let after = progress(proposal);
        if is_met(&after) {
            let counted: BTreeSet<_> = after.iter().flat_map(|it| &it.approved_by).chain([&reviewer.name]).collect();
            let event = event.fact("approved_by", counted);
            let grant = self.first_grant(proposal, &sound.charges, true)?;
            return self.advance(proposal, State::Approved, event.fact("grant", grant));
        }
        self.advance(proposal, State::Pending, event)
    }

    /// Replaces the parameters, unless they come to the same intent. Returns how the result stands.
    fn edit(
        &mut self,
        reviewer: &Reviewer,
        proposal: &mut Proposal,
        before: Sound,
        params: Value,
    ) -> Result<Sound, Refusal> {
        if !edit::apply(proposal, &before.action, params)? {
            return Ok(before);
        }
        let after = match self.standing(proposal)? {
            Standing::Sound(sound) => sound,
            Standing::Blocked(decision) => return Err(edit::blocked(&decision)),
            Standing::ActionChanged => return Err(Refusal::internal("the action changed within one step")),
        };
        proposal.escalations = after.evaluation.escalations.clone();
        if !proposal.escalations.is_empty() {
            proposal.decision = after.evaluation.decision.clone();
        }
        let event = self.note_review(reviewer, proposal, ReviewKind::Edit, None);
        let event = event.content("params", &proposal.intent.params).content("summary", &proposal.summary);
        self.advance(proposal, State::Pending, event)?;
        Ok(after)
    }

    fn note_review(
        &self,
        reviewer: &Reviewer,
        proposal: &mut Proposal,
        verdict: ReviewKind,
        note: Option<String>,
    ) -> Event {
        let name = match verdict {
            ReviewKind::Approve => "approved",
            ReviewKind::Deny => "denied",
            ReviewKind::Edit => "edited",
            ReviewKind::Resolve => "resolved",
        };
        let note = note.filter(|note| !note.trim().is_empty());
        let event = Event::new(name, reviewer.actor()).fact("intent_hash", proposal.intent_hash).content("note", &note);
        let Reviewer { name: by, groups, sso, .. } = reviewer.clone();
        let mut review = Review { by, groups, sso, verdict, note, at: self.now(), signature: None };
        review.signature =
            (verdict == ReviewKind::Approve).then(|| self.gate.key.sign(&proposal.approval_statement(&review)));
        proposal.reviews.push(review);
        event
    }
}
