//! What a person can do: approve, edit, deny, resolve, undo, and mark an incident.

use super::command::{Approval, Reply};
use super::edit::{Edited, edited};
use super::step::{Step, Stepped, Stop, why};
use crate::audit::{Content, Event, Record};
use crate::authority::{Authorization, NotBlocked, Progress, progress, sign_approval};
use crate::digest::Digest;
use crate::outcome::{ErrorCode, Failure};
use crate::people::{Person, Reviewer};
use crate::policy::RefusalKind;
use crate::proposal::{Incident, Proposal, Review, ReviewKind, State};
use crate::refusal::Refused;
use crate::standing::StandingConsent;

impl Step<'_> {
    /// Runs what a person asked for, after any deadline that has passed, and records a refusal.
    pub fn review(&mut self, reviewer: &Reviewer, act: impl FnOnce(&mut Self) -> Stepped) -> Stepped {
        self.meet_deadline()?;
        let outcome = self.check_still_admitted(reviewer).and_then(|()| act(self));
        if let Err(Stop::Refused(refused)) = &outcome {
            let event = Event::ReviewRefused { code: refused.code() };
            self.record(Record::new(reviewer.actor(), event).with(why(refused)));
        }
        outcome
    }

    /// The settings may have been reloaded while the request waited for its turn.
    pub fn check_still_admitted(&self, reviewer: &Reviewer) -> Stepped<()> {
        reviewer.check_not_read_only()?;
        let person =
            Person { sso_groups: reviewer.sso.then(|| reviewer.groups.clone()), ..Person::named(&reviewer.name) };
        match self.context.rules.people.reviewer(&person) {
            Some(present) if present.groups == reviewer.groups && present.own_only == reviewer.own_only => {
                Ok(present.check_not_read_only()?)
            }
            _ => Err(Refused::NotAnApprover(reviewer.name.clone()).into()),
        }
    }

    pub fn approve(&mut self, reviewer: &Reviewer, approval: Approval) -> Stepped {
        let Approval { intent_hash, facts_hash, note, edit, standing } = approval;
        self.check_pending()?;
        // The hash is computed again, so that the approval is of the parameters and not of a hash stored beside them.
        if intent_hash != self.proposal.intent.hash() || intent_hash != self.proposal.intent_hash {
            return Err(Refused::IntentChanged.into());
        }
        let Some(mut policy) = self.end_if_ineligible()? else { return self.check_pending().map(|()| Reply::Done) };
        self.renew_escalations(&policy)?;
        reviewer.check_may_approve(&self.proposal)?;
        // It stays pending, so that lifting the pause loses nothing.
        if let Some(pause) = self.paused()? {
            return Err(Refused::Paused(pause.reason).into());
        }
        let rules = self.context.rules;
        let were_seen = |proposal: &Proposal| match facts_hash {
            Some(_) => facts_hash == proposal.facts_hash_for(reviewer, rules),
            None => proposal.facts.as_ref().is_none_or(|facts| facts.changes() == 0),
        };
        let consent = |proposal: &Proposal, policy: &NotBlocked| {
            standing.as_ref().map(|wish| Self::consent(wish, reviewer, proposal, policy)).transpose()
        };
        if let Some(edit) = edit {
            reviewer.check_may_edit(&self.proposal)?;
            let context = &mut self.context;
            match edited(&self.proposal, edit, context.rules, context.key, context.records, context.now)?? {
                Edited::Unchanged => {}
                Edited::NeedsFacts(permission) => return Ok(self.ask_for_facts(*permission)),
                Edited::Changed(proposal, _) if !were_seen(&proposal) && !were_seen(&self.proposal) => {}
                Edited::Changed(proposal, judged) => {
                    consent(&proposal, &judged)?;
                    self.take_edit(reviewer, *proposal)?;
                    if !were_seen(&self.proposal) {
                        return Err(Refused::EditHasOtherFacts.into());
                    }
                    policy = *judged;
                }
            }
        }
        if !were_seen(&self.proposal) {
            return Err(Refused::FactsChanged.into());
        }
        let consent = consent(&self.proposal, &policy)?;
        self.add_approval(reviewer, &policy, note, consent).map(|()| Reply::Done)
    }

    fn add_approval(
        &mut self,
        reviewer: &Reviewer,
        policy: &NotBlocked,
        note: Option<String>,
        standing: Option<StandingConsent>,
    ) -> Stepped<()> {
        let rules = self.context.rules;
        let key = self.context.key.verifying_key();
        let so_far = progress(&self.proposal, rules, &key);
        // If the settings have since lowered the bar, an approval that is repeated completes it.
        if so_far.iter().any(|it| it.includes(&reviewer.name)) && !so_far.iter().all(Progress::is_met) {
            return Err(Refused::AlreadyApproved { by: reviewer.name.clone() }.into());
        }
        let content = self.add_signed_approval(reviewer, note, standing);
        let (next, approved_by, grant) =
            match Authorization::by_approvals(&self.proposal, policy, rules, &key, self.grant_expiry()) {
                Some((authorization, mut counted)) => {
                    counted.insert(reviewer.name.clone());
                    self.give_standing(policy);
                    (State::Approved, Some(counted), Some(self.issue_first(authorization, policy, true)))
                }
                None => (State::Pending, None, None),
            };
        let event = Event::Approved {
            intent_hash: self.proposal.intent_hash,
            facts_hash: self.proposal.facts_hash(),
            approved_by,
            grant,
        };
        self.advance(next, Record::new(reviewer.actor(), event).with(content))
    }

    fn take_edit(&mut self, reviewer: &Reviewer, proposal: Proposal) -> Stepped<()> {
        self.proposal = proposal;
        self.add_review(reviewer, ReviewKind::Edit, None);
        let content = Content {
            params: Some(self.proposal.intent.params.clone()),
            summary: Some(self.proposal.summary.clone()),
            ..self.proposal.facts_content()
        };
        let event = Event::Edited { intent_hash: self.proposal.intent_hash, facts_hash: self.proposal.facts_hash() };
        self.advance(State::Pending, Record::new(reviewer.actor(), event).with(content))
    }

    pub fn deny(
        &mut self,
        reviewer: &Reviewer,
        (intent_hash, facts_hash): (Option<Digest>, Option<Digest>),
        note: Option<String>,
    ) -> Stepped {
        self.check_pending()?;
        if intent_hash.is_some_and(|seen| seen != self.proposal.intent_hash) {
            return Err(Refused::IntentChanged.into());
        }
        if facts_hash.is_some() && facts_hash != self.proposal.facts_hash_for(reviewer, self.context.rules) {
            return Err(Refused::FactsChanged.into());
        }
        if let Ok(policy) = self.eligibility()? {
            self.renew_escalations(&policy)?;
        }
        reviewer.check_may_deny(&self.proposal)?;
        let content = self.add_review(reviewer, ReviewKind::Deny, note);
        let event = Event::Denied { intent_hash: self.proposal.intent_hash };
        self.count_refusal(RefusalKind::Denied);
        self.advance(State::Denied, Record::new(reviewer.actor(), event).with(content)).map(|()| Reply::Done)
    }

    pub fn resolve(&mut self, reviewer: &Reviewer, state: State, note: Option<String>) -> Stepped {
        if !State::Unknown.may_become(state) {
            return Err(Refused::NotAResolution.into());
        }
        reviewer.check_may_settle(&self.proposal)?;
        if self.proposal.state != State::Unknown {
            return Err(self.too_late(self.proposal.resolution(), "only an unknown outcome can be resolved"));
        }
        let none_accepted = self.proposal.writes().accepted == 0;
        self.proposal.error = self.proposal.error.take().filter(|_| state == State::Failed).map(|error| {
            let was_doubt = error.code == ErrorCode::Unknown && none_accepted;
            let code = if was_doubt { ErrorCode::NothingWritten } else { error.code };
            let cause = error.message.trim_end_matches('.');
            Failure { code, message: format!("{cause}; {} resolved it as failed", reviewer.name), detail: error.detail }
        });
        let content = self.add_review(reviewer, ReviewKind::Resolve, note);
        let event = Event::Resolved { intent_hash: self.proposal.intent_hash };
        self.advance(state, Record::new(reviewer.actor(), event).with(content)).map(|()| Reply::Done)
    }

    /// The record of it is stored before the values are shown.
    pub fn reveal(&mut self, reviewer: &Reviewer) -> Stepped {
        let proposal = &self.proposal;
        let key = self.context.key;
        reviewer.check_may_deny(proposal)?;
        let mut values = proposal.sensitive_values(key).map(|values| values.by_name()).unwrap_or_default();
        let facts = proposal.facts.as_ref().filter(|_| proposal.shows_facts_to(reviewer, self.context.rules));
        let facts = facts.and_then(|facts| facts.sensitive_values(&proposal.id, key));
        values.extend(facts.into_iter().flat_map(|it| it.by_name).map(|(name, it)| (format!("facts.{name}"), it)));
        if values.is_empty() {
            let why = "it has no sensitive parameters or facts, or they were erased when it ended".into();
            return Err(Refused::WrongState { state: proposal.state, why }.into());
        }
        self.record(Record::new(reviewer.actor(), Event::Revealed { intent_hash: self.proposal.intent_hash }));
        Ok(Reply::Revealed(values))
    }

    /// It grants nothing: the undo is a proposal like any other.
    pub fn request_undo(&mut self, reviewer: &Reviewer) -> Stepped {
        let proposal = &self.proposal;
        reviewer.check_may_settle(proposal)?;
        let why = match proposal.verified_undo(&self.context.key.verifying_key()).cloned() {
            _ if proposal.state != State::Succeeded => "only one that has succeeded can be undone".into(),
            Some(offer) => {
                self.record(Record::new(reviewer.actor(), Event::UndoRequested));
                return Ok(Reply::Undo(offer));
            }
            None if proposal.undo.is_some() => "its undo was signed with a key that has been removed".into(),
            None if proposal.is_pruned() => "retention has removed what an undo would need".into(),
            None => match &proposal.remarks.on_undo {
                Some(why) => format!("it cannot be undone: {why}"),
                None if proposal.writes().accepted == 0 => "it changed nothing that could be undone".into(),
                None => "its action has no [undo]".into(),
            },
        };
        Err(Refused::WrongState { state: proposal.state, why }.into())
    }

    pub fn mark_incident(&mut self, reviewer: &Reviewer, note: Option<String>) -> Stepped {
        reviewer.check_may_act()?;
        if note.as_ref().is_some_and(|note| note.trim().is_empty()) {
            return Err(Refused::NoNote.into());
        }
        if !self.proposal.state.has_ended() {
            return Err(Refused::NotEnded(self.proposal.state).into());
        }
        let event = match (&note, &self.proposal.incident) {
            (Some(_), _) => Event::IncidentMarked,
            (None, Some(_)) => Event::IncidentCleared,
            (None, None) => return Ok(Reply::Done),
        };
        self.proposal.incident =
            note.clone().map(|note| Incident { by: reviewer.name.clone(), note, at: self.context.now });
        self.record_change(Record::new(reviewer.actor(), event).with(Content { note, ..Content::default() }));
        Ok(Reply::Done)
    }

    /// Returns the content for the review's record.
    pub fn add_review(&mut self, reviewer: &Reviewer, verdict: ReviewKind, note: Option<String>) -> Content {
        let note = note.filter(|note| !note.trim().is_empty());
        let review = Review {
            by: reviewer.name.clone(),
            groups: reviewer.groups.clone(),
            sso: reviewer.sso,
            verdict,
            note: note.clone(),
            at: self.context.now,
            signature: None,
            binds_settings: true,
            standing: None,
        };

        self.proposal.reviews.push(review);
        Content { note, ..Content::default() }
    }

    pub fn add_signed_approval(
        &mut self,
        reviewer: &Reviewer,
        note: Option<String>,
        standing: Option<StandingConsent>,
    ) -> Content {
        let content = self.add_review(reviewer, ReviewKind::Approve, note);
        if let Some(mut review) = self.proposal.reviews.pop() {
            review.standing = standing;
            review.signature = Some(sign_approval(&self.proposal, &review, self.context.rules, self.context.key));
            self.proposal.reviews.push(review);
        }
        content
    }

    /// For what is done to one proposal by itself.
    pub fn check_pending(&self) -> Stepped<()> {
        self.proposal.check_stands_alone()?;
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
