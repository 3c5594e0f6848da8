//! One command in progress, and the moves that several commands share.

use super::command::{Context, Effect, LifecycleError, Reply, Transition};
use crate::audit::{Actor, Content, Event, Record};
use crate::authority::{Authorization, Eligibility, Ineligible, NotBlocked, RecordsError, eligibility};
use crate::outcome::{Attempt, ErrorCode, Failure};
use crate::pause::BREAKER;
use crate::policy::{Decision, Evaluation, RefusalKind};
use crate::proposal::{NewestGrant, Proposal, State};
use crate::refusal::Refused;
use crate::units::Timestamp;

pub(super) struct Step<'a> {
    pub proposal: Proposal,
    pub context: Context<'a>,
    pub effects: Vec<Effect>,
    pub records: Vec<Record>,
    /// These go after all the others.
    pub closing_records: Vec<Record>,
    pub has_changed: bool,
}

/// Why a command went no further.
pub(super) enum Stop {
    Refused(Refused),
    Error(LifecycleError),
}

pub(super) type Stepped<T = Reply> = Result<T, Stop>;

impl From<Refused> for Stop {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

impl From<RecordsError> for Stop {
    fn from(error: RecordsError) -> Self {
        Self::Error(error.into())
    }
}

impl<'a> Step<'a> {
    pub fn new(proposal: Proposal, context: Context<'a>) -> Self {
        Self {
            proposal,
            context,
            effects: Vec::new(),
            records: Vec::new(),
            closing_records: Vec::new(),
            has_changed: false,
        }
    }

    pub fn finish(mut self, outcome: Stepped) -> Result<Transition, LifecycleError> {
        let outcome = match outcome {
            Ok(reply) => Ok(reply),
            Err(Stop::Refused(refused)) => Err(refused),
            Err(Stop::Error(error)) => return Err(error),
        };
        for record in std::mem::take(&mut self.closing_records) {
            self.record(record);
        }
        if self.has_changed {
            self.effects.push(Effect::Update);
        }
        Ok(Transition { proposal: self.proposal, effects: self.effects, records: self.records, outcome })
    }

    /// Puts a record on the proposal's timeline.
    pub fn record(&mut self, record: Record) {
        self.records.push(Record { proposal: Some((self.proposal.id.clone(), self.proposal.state)), ..record });
    }

    /// Records a change that leaves the state as it is.
    pub fn record_change(&mut self, record: Record) {
        self.proposal.updated_at = self.context.now;
        self.has_changed = true;
        self.record(record);
    }

    /// The one place where a stored proposal changes state.
    pub fn advance(&mut self, next: State, record: Record) -> Stepped<()> {
        let from = self.proposal.state;
        if !from.may_become(next) {
            return Err(Stop::Error(LifecycleError::IllegalTransition {
                id: self.proposal.id.clone(),
                from,
                to: next,
            }));
        }
        // Labels are noted at both ends of a run, since what it reads reaches the agent only at the end.
        // A lookup has noted them for the start, and an attempt that met new facts read nothing more.
        let has_read = match self.proposal.facts {
            Some(_) => from == State::Running && !self.proposal.attempts.last().is_some_and(Attempt::met_new_facts),
            None => [from, next].contains(&State::Running),
        };
        if let Some(action) = self.proposal.action.as_ref().filter(|_| has_read) {
            self.effects.push(Effect::NoteLabels(action.labels.clone()));
        }
        let came_to_nothing = !matches!(next, State::Approved | State::Running | State::Succeeded | State::Unknown);
        // A person may call it failed although part of it was written, and then its charges stay.
        if from != State::Pending && came_to_nothing && self.proposal.writes().accepted == 0 {
            self.effects.push(Effect::ReleaseCharges);
        }
        self.proposal.state = next;
        if let Some(plan) = self.proposal.plan.as_mut().filter(|_| next == State::Pending) {
            plan.release = None;
        }
        if next.has_ended() {
            self.proposal.due_at = None;
            self.proposal.erase_sealed_values();
        }
        self.record_change(Record { code: self.proposal.error.as_ref().map(|error| error.code), ..record });
        Ok(())
    }

    /// Signs the grant for the next attempt, and returns its id. The caller then makes the proposal approved.
    pub fn issue(&mut self, authorization: Authorization, not_before: Timestamp, by_people: bool) -> String {
        let grant = self.context.key.issue(authorization, (self.context.new_id)());
        let id = grant.id.clone();
        let expires_at = grant.expires_at;
        self.proposal.grant = Some(NewestGrant { id: id.clone(), not_before, expires_at, by_people, lapsed: false });
        self.proposal.due_at = Some(expires_at);
        self.effects.push(Effect::IssueGrant(grant));
        id
    }

    /// Budgets are reserved in the step that checked them, so no two proposals can share the last of one.
    pub fn issue_first(&mut self, authorization: Authorization, policy: &NotBlocked, by_people: bool) -> String {
        self.reserve(policy);
        self.issue(authorization, self.context.now, by_people)
    }

    /// Takes the proposal's share of each budget, and a use of each standing approval that covers it.
    pub fn reserve(&mut self, policy: &NotBlocked) {
        self.effects.push(Effect::Reserve(policy.charges().to_vec()));
        if self.context.rules.policy.breaker().is_some() {
            self.effects.push(Effect::EndRunOfRefusals);
        }
        self.use_covers(policy);
    }

    /// Sets all that a pending proposal needs but its state.
    pub fn hold_for_people(&mut self, evaluation: Evaluation, policy: &NotBlocked) {
        self.proposal.decision = evaluation.decision;
        self.proposal.escalations = evaluation.escalations;
        self.note_covers(policy);
        self.proposal.describe_permits(policy.action(), self.context.key);
        self.proposal.due_at = Some(self.context.now + self.context.rules.limits.approval_ttl);
    }

    /// Counts the proposal for the breaker, unless it is a reviewer's undo.
    pub fn count_refusal(&mut self, kind: RefusalKind) {
        let counts = self.context.rules.policy.breaker().is_some_and(|breaker| breaker.counts(kind));
        if counts && self.proposal.origin.undoes.is_none() {
            self.effects.push(Effect::CountRefusal);
        }
    }

    /// When a grant that is signed now expires.
    pub fn grant_expiry(&self) -> Timestamp {
        self.context.now + self.context.rules.limits.grant_ttl
    }

    /// Ends a proposal that is not running. If an earlier attempt may have written, no state that
    /// says "nothing was done" is true, and it ends `unknown` instead.
    pub fn call_off(&mut self, end: State, record: Record) -> Stepped<()> {
        if self.proposal.state == State::Approved && self.proposal.writes().may_have_happened() {
            let why = "a retry was called off after an earlier attempt may have written";
            self.proposal.error.get_or_insert_with(|| Failure::new(ErrorCode::Interrupted, why));
            return self.advance(State::Unknown, record);
        }
        self.advance(end, record)
    }

    pub fn expire(&mut self, why: Failure) -> Stepped<()> {
        self.proposal.error = Some(why);
        self.call_off(State::Expired, Record::new(Actor::Gate, Event::Expired))
    }

    pub fn block(&mut self, decision: Decision) -> Stepped<()> {
        let record = Record::new(Actor::Gate, Event::Blocked { rule: decision.rule.clone() });
        let content = Content { why: Some(decision.reason.clone()), ..Content::default() };
        self.proposal.decision = decision;
        self.call_off(State::Blocked, record.with(content))
    }

    pub fn eligibility(&mut self) -> Stepped<Eligibility> {
        Ok(eligibility(&self.proposal, self.context.rules, self.context.key, self.context.records, self.context.now)?)
    }

    /// Ends a stored proposal that may no longer go ahead, and otherwise returns the proof that it may.
    pub fn end_if_ineligible(&mut self) -> Stepped<Option<NotBlocked>> {
        match self.eligibility()? {
            Ok(policy) => Ok(Some(policy)),
            Err(ineligible) => self.end_as(ineligible).map(|()| None),
        }
    }

    pub fn end_as(&mut self, ineligible: Ineligible) -> Stepped<()> {
        let why = "the action changed after it was proposed; propose it again";
        match ineligible {
            Ineligible::Blocked(decision) => self.block(decision),
            Ineligible::ActionChanged if self.proposal.state == State::Running => self.block(Decision::block(why)),
            Ineligible::ActionChanged => self.expire(Failure::new(ErrorCode::ActionChanged, why)),
        }
    }

    /// The block that a pause puts on this proposal, if one does.
    pub fn paused(&mut self) -> Stepped<Option<Decision>> {
        let Some(pause) = self.context.records.pause_over(&self.proposal.intent)? else { return Ok(None) };
        let end = pause.end_in_words();
        // The agent is told the breaker's reason, but a person's note is for other people.
        let cause = pause.note.filter(|_| pause.by == BREAKER).map(|why| format!(", after {why}")).unwrap_or_default();
        Ok(Some(Decision::block(format!("{} is paused {end}{cause}", pause.scope.in_words()))))
    }
}

/// The content of a refusal's record.
pub(super) fn why(refused: &Refused) -> Content {
    let why = refused.cause().map_or(refused.to_string(), |cause| format!("{refused}: {cause}"));
    Content { why: Some(why), ..Content::default() }
}
