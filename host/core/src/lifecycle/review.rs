//! What a person can do: approve, edit, deny, resolve, and mark an incident.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::command::{Effect, Reply};
use super::step::{Step, Stepped, Stop, why};
use crate::action::Action;
use crate::audit::{Actor, Content, Event, Record};
use crate::authority::{
    Authorization, Eligibility, Memory, NotBlocked, Progress, RecordsError, Rules, eligibility, progress, sign_approval,
};
use crate::digest::Digest;
use crate::keys::SigningKey;
use crate::outcome::{ErrorCode, Failure};
use crate::params::FieldError;
use crate::people::{Person, Reviewer, folded};
use crate::proposal::{Incident, Proposal, Review, ReviewKind, State};
use crate::refusal::Refused;
use crate::sensitive::MASK;
use crate::units::Timestamp;

impl Reviewer {
    pub fn actor(&self) -> Actor {
        Actor::Approver(self.name.clone())
    }

    pub fn check_may_act(&self) -> Result<(), Refused> {
        if self.read_only { Err(Refused::ReadOnly(self.name.clone())) } else { Ok(()) }
    }

    /// Whether this person is among those whom the proposal waits, or waited, for.
    pub fn check_may_deny(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_act()?;
        let escalations = &proposal.escalations;
        if escalations.is_empty() || escalations.iter().any(|escalation| escalation.admits(&self.name, &self.groups)) {
            return Ok(());
        }
        let wanted = escalations.iter().flat_map(|escalation| escalation.approvers.clone()).collect();
        Err(Refused::NotAsked { name: self.name.clone(), wanted })
    }

    pub fn check_may_approve(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_deny(proposal)?;
        let own_names: Vec<_> = self.aliases.iter().chain([&self.name]).map(|name| folded(name)).collect();
        let mut user_names = proposal.intent.user.iter().chain(&proposal.origin.user_aliases);
        if user_names.any(|name| own_names.contains(&folded(name))) { Err(Refused::OwnProposal) } else { Ok(()) }
    }
}

/// The proposal's action, if the proposal can still be edited.
pub fn editable<'a>(proposal: &Proposal, rules: Rules<'a>) -> Result<&'a Arc<Action>, Refused> {
    if proposal.state != State::Pending {
        return Err(Refused::NotEditable(proposal.state));
    }
    rules.action_of(proposal).ok_or(Refused::ActionChanged)
}

/// The proposal as an edit would leave it, with what policy would then ask for.
pub fn preview_edit(
    proposal: Proposal,
    params: Value,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Result<Proposal, Refused>, RecordsError> {
    // The preview's hash would say whether a guess was right, and nothing of a preview goes on record.
    let sensitive = rules.action_of(&proposal).map(|action| action.manifest.sensitive.mask(&mut params.clone()));
    if let Some((place, _)) = sensitive.into_iter().flatten().find(|(_, value)| *value != MASK) {
        let why = format!("is sensitive, so a preview takes only `{MASK}` for it");
        return Ok(Err(Refused::InvalidParams(vec![FieldError::new(
            &format!("params{}", place.replace('/', ".")),
            why,
        )])));
    }
    Ok(edited(&proposal, params, rules, key, memory, now)?.map(|edited| match edited {
        Some((edited, policy)) => Proposal { decision: policy.evaluation().decision.clone(), ..edited },
        None => proposal,
    }))
}

/// `None` if the parameters come to the same intent.
type Edited = Result<Option<(Proposal, NotBlocked)>, Refused>;

/// A preview and the edit itself both come through here, so they cannot disagree.
fn edited(
    proposal: &Proposal,
    params: Value,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Edited, RecordsError> {
    let intent = proposal.unmasked_intent(key).unwrap_or(Cow::Borrowed(&proposal.intent));
    let accepted = editable(proposal, rules).and_then(|action| {
        let mut params = params;
        if let Some(stray) = action.manifest.sensitive.unmask_edit(&mut params, &intent.params) {
            let field = format!("params{}", stray.replace('/', "."));
            return Err(Refused::InvalidParams(vec![FieldError::new(
                &field,
                "had no value for the mask to stand for",
            )]));
        }
        let edit = action.manifest.accept(&proposal.id, &intent.agent, intent.user.as_deref(), params, None);
        Ok((action, edit.map_err(Refused::InvalidParams)?))
    });
    let mut edited = proposal.clone();
    match accepted {
        Ok((_, edit)) if edit.intent.params == intent.params && edit.intent.target == intent.target => {
            return Ok(Ok(None));
        }
        Ok((action, edit)) => edited.apply_edit(action, edit, key),
        Err(refused) => return Ok(Err(refused)),
    }
    Ok(match eligibility(&edited, rules, key, memory, now)? {
        Eligibility::NotBlocked(policy) => {
            edited.escalations = policy.evaluation().escalations.clone();
            if !edited.escalations.is_empty() {
                edited.decision = policy.evaluation().decision.clone();
            }
            Ok(Some((edited, policy)))
        }
        Eligibility::Blocked(decision) => Err(Refused::EditBlocked(decision.reason)),
        Eligibility::ActionChanged => Err(Refused::ActionChanged),
    })
}

impl Step<'_> {
    /// Runs what a person asked for, after any deadline that has passed, and records a refusal.
    pub fn review(&mut self, reviewer: &Reviewer, act: impl FnOnce(&mut Self) -> Stepped<()>) -> Stepped {
        self.meet_deadline()?;
        let outcome = self.check_still_admitted(reviewer).and_then(|()| act(self));
        if let Err(Stop::Refused(refused)) = &outcome {
            let event = Event::ReviewRefused { code: refused.code() };
            self.record(Record::new(reviewer.actor(), event).with(why(refused)));
        }
        outcome.map(|()| Reply::Done)
    }

    /// The settings may have been reloaded while the request waited for its turn.
    fn check_still_admitted(&self, reviewer: &Reviewer) -> Stepped<()> {
        reviewer.check_may_act()?;
        let person =
            Person { sso_groups: reviewer.sso.then(|| reviewer.groups.clone()), ..Person::named(&reviewer.name) };
        match self.context.rules.people.reviewer(&person) {
            Some(present) if present.groups == reviewer.groups => Ok(present.check_may_act()?),
            _ => Err(Refused::NotAnApprover(reviewer.name.clone()).into()),
        }
    }

    pub fn approve(
        &mut self,
        reviewer: &Reviewer,
        seen: Digest,
        note: Option<String>,
        params: Option<Value>,
    ) -> Stepped<()> {
        self.check_pending()?;
        // The hash is computed again, so that the approval is of the parameters and not of a hash stored beside them.
        if seen != self.proposal.intent.hash() || seen != self.proposal.intent_hash {
            return Err(Refused::IntentChanged.into());
        }
        let Some(mut policy) = self.end_if_ineligible()? else { return self.check_pending() };
        self.renew_escalations(&policy)?;
        reviewer.check_may_approve(&self.proposal)?;
        // It stays pending, so that lifting the pause loses nothing.
        if let Some(pause) = self.paused()? {
            return Err(Refused::Paused(pause.reason).into());
        }
        if let Some(params) = params {
            policy = self.edit(reviewer, params)?.unwrap_or(policy);
        }
        let rules = self.context.rules;
        let key = self.context.key.verifying_key();
        let so_far = progress(&self.proposal, rules, &key);
        // If the settings have since lowered the bar, an approval that is repeated completes it.
        if so_far.iter().any(|it| it.includes(&reviewer.name)) && !so_far.iter().all(Progress::is_met) {
            return Err(Refused::AlreadyApproved { by: reviewer.name.clone() }.into());
        }
        let content = self.add_review(reviewer, ReviewKind::Approve, note);
        let (next, approved_by, grant) =
            match Authorization::by_approvals(&self.proposal, &policy, rules, &key, self.grant_expiry()) {
                Some((authorization, mut counted)) => {
                    counted.insert(reviewer.name.clone());
                    (State::Approved, Some(counted), Some(self.issue_first(authorization, &policy, true)))
                }
                None => (State::Pending, None, None),
            };
        let event = Event::Approved { intent_hash: self.proposal.intent_hash, approved_by, grant };
        self.advance(next, Record::new(reviewer.actor(), event).with(content))
    }

    /// Replaces the parameters, and returns what policy says of them. `None` means that nothing changed.
    fn edit(&mut self, reviewer: &Reviewer, params: Value) -> Stepped<Option<NotBlocked>> {
        let edited = edited(
            &self.proposal,
            params,
            self.context.rules,
            self.context.key,
            self.context.records,
            self.context.now,
        )??;
        let Some((proposal, policy)) = edited else { return Ok(None) };
        self.proposal = proposal;
        self.add_review(reviewer, ReviewKind::Edit, None);
        let content = Content {
            params: Some(self.proposal.intent.params.clone()),
            summary: Some(self.proposal.summary.clone()),
            ..Content::default()
        };
        let event = Event::Edited { intent_hash: self.proposal.intent_hash };
        self.advance(State::Pending, Record::new(reviewer.actor(), event).with(content))?;
        Ok(Some(policy))
    }

    pub fn deny(&mut self, reviewer: &Reviewer, note: Option<String>) -> Stepped<()> {
        self.check_pending()?;
        if let Eligibility::NotBlocked(policy) = self.eligibility()? {
            self.renew_escalations(&policy)?;
        }
        reviewer.check_may_deny(&self.proposal)?;
        let content = self.add_review(reviewer, ReviewKind::Deny, note);
        let event = Event::Denied { intent_hash: self.proposal.intent_hash };
        self.effects.push(Effect::CountRefusal);
        self.advance(State::Denied, Record::new(reviewer.actor(), event).with(content))
    }

    pub fn resolve(&mut self, reviewer: &Reviewer, state: State, note: Option<String>) -> Stepped<()> {
        if !State::Unknown.may_become(state) {
            return Err(Refused::NotAResolution.into());
        }
        reviewer.check_may_approve(&self.proposal)?;
        if self.proposal.state != State::Unknown {
            return Err(self.too_late(self.proposal.resolution(), "only an unknown outcome can be resolved"));
        }
        let none_accepted = self.proposal.writes().accepted == 0;
        self.proposal.error = self.proposal.error.take().filter(|_| state == State::Failed).map(|error| {
            let was_doubt = error.code == ErrorCode::Unknown && none_accepted;
            let code = if was_doubt { ErrorCode::NothingWritten } else { error.code };
            Failure::new(code, format!("{} resolved it as failed", reviewer.name))
        });
        let content = self.add_review(reviewer, ReviewKind::Resolve, note);
        let event = Event::Resolved { intent_hash: self.proposal.intent_hash };
        self.advance(state, Record::new(reviewer.actor(), event).with(content))
    }

    /// The record of it is stored before the values are shown.
    pub fn reveal(&mut self, reviewer: &Reviewer) -> Stepped {
        let mut revealed = Reply::Done;
        self.review(reviewer, |step| {
            reviewer.check_may_deny(&step.proposal)?;
            let state = step.proposal.state;
            let why = "it has no sensitive parameters, or they were erased when it ended".into();
            let values = step.proposal.sensitive_values(step.context.key).ok_or(Refused::WrongState { state, why })?;
            step.record(Record::new(reviewer.actor(), Event::Revealed { intent_hash: step.proposal.intent_hash }));
            revealed = Reply::Revealed(values);
            Ok(())
        })?;
        Ok(revealed)
    }

    pub fn mark_incident(&mut self, reviewer: &Reviewer, note: Option<String>) -> Stepped<()> {
        if note.as_ref().is_some_and(|note| note.trim().is_empty()) {
            return Err(Refused::NoNote.into());
        }
        if !self.proposal.state.has_ended() {
            return Err(Refused::NotEnded(self.proposal.state).into());
        }
        let event = match (&note, &self.proposal.incident) {
            (Some(_), _) => Event::IncidentMarked,
            (None, Some(_)) => Event::IncidentCleared,
            (None, None) => return Ok(()),
        };
        self.proposal.incident =
            note.clone().map(|note| Incident { by: reviewer.name.clone(), note, at: self.context.now });
        self.record_change(Record::new(reviewer.actor(), event).with(Content { note, ..Content::default() }));
        Ok(())
    }

    /// Returns the content for the review's record.
    fn add_review(&mut self, reviewer: &Reviewer, verdict: ReviewKind, note: Option<String>) -> Content {
        let note = note.filter(|note| !note.trim().is_empty());
        let mut review = Review {
            by: reviewer.name.clone(),
            groups: reviewer.groups.clone(),
            sso: reviewer.sso,
            verdict,
            note: note.clone(),
            at: self.context.now,
            signature: None,
            binds_settings: true,
        };
        if verdict == ReviewKind::Approve {
            review.signature = Some(sign_approval(&self.proposal, &review, self.context.rules, self.context.key));
        }
        self.proposal.reviews.push(review);
        Content { note, ..Content::default() }
    }

    fn check_pending(&self) -> Stepped<()> {
        let why = match (self.proposal.state, &self.proposal.error) {
            (State::Pending, _) => return Ok(()),
            (State::Blocked, _) => &self.proposal.decision.reason,
            (State::Expired, Some(error)) => &error.message,
            _ => "it no longer waits for a decision",
        };
        Err(self.too_late(self.proposal.deciding_review(), why))
    }

    fn too_late(&self, decider: Option<&Review>, otherwise: &str) -> Stop {
        let state = self.proposal.state;
        Stop::Refused(match decider {
            Some(review) => Refused::AlreadyDecided { by: review.by.clone(), state },
            None => Refused::WrongState { state, why: otherwise.into() },
        })
    }
}
