//! Handing a proposal to an executor, and what follows an attempt: an outcome, or another attempt.

use std::time::Duration;

use super::command::{Advice, Effect, Reply};
use super::ending::Outcome;
use super::step::{Step, Stepped, why};
use crate::audit::{Actor, AttemptEnd, Content, Event, Record};
use crate::authority::Authorization;
use crate::grant::{GrantError, VerifiedGrant};
use crate::outcome::{Attempt, ErrorCode, Failure, WriteStatus};
use crate::proposal::State;
use crate::refusal::Refused;
use crate::sent::EarlierWrites;
use crate::undo::{SignedUndo, UndoOffer};
use crate::work::{Abilities, Lease, Run, Work};

/// The wait before the second attempt. The third waits four times as long.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

/// Facts that are older than this are read again even for a proposal that runs as it is made.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// The record of an attempt's end, before it is known what follows.
pub(super) struct Ending {
    actor: Actor,
    event: fn(AttemptEnd) -> Event,
    end: AttemptEnd,
    content: Content,
}

impl Ending {
    pub fn record(self) -> Record {
        Record::new(self.actor, (self.event)(self.end)).with(self.content)
    }
}

impl Step<'_> {
    /// The grant is passed on unread, since the executor verifies it before anything runs.
    pub fn claim(&mut self, executor: String, abilities: Abilities, is_at_once: bool) -> Stepped {
        if self.proposal.state != State::Approved {
            return Ok(Reply::Done);
        }
        let Some(policy) = self.end_if_ineligible()? else { return Ok(Reply::Done) };
        if let Some(pause) = self.paused()? {
            return self.block(pause).map(|()| Reply::Done);
        }
        let repeatable = policy.action().is_repeatable() && abilities.can_repeat;
        // An upstream recognises a repeat only by the same key. The stored form can only stop a retry, never pick its key.
        let earlier_keys = self.proposal.attempts.last().map(|attempt| attempt.short_keys);
        let short_keys = abilities.has_short_keys;
        let keeps_keys = earlier_keys.is_none_or(|earlier| earlier == short_keys);
        if !(repeatable && keeps_keys) && self.proposal.writes().may_have_happened() {
            return self.call_off(State::Unknown, Record::new(Actor::Gate, Event::RetryRefused)).map(|()| Reply::Done);
        }
        let now = self.context.now;
        let grant_id = self.proposal.grant.as_ref().map(|grant| grant.id.clone()).unwrap_or_default();
        let token = match self.context.records.grant(&grant_id)? {
            None => Err(GrantError::Malformed),
            Some(stored) if stored.is_spent => Err(GrantError::Replayed),
            Some(stored) if stored.expires_at <= now => Err(GrantError::Expired),
            Some(stored) => Ok(stored.token),
        };
        let token = match token {
            Ok(token) => token,
            Err(error) => return self.refuse_grant(error).map(|()| Reply::Done),
        };
        let facts = self.proposal.facts.as_ref();
        let has_fresh_facts = is_at_once
            && self.proposal.covers.is_empty()
            && facts.is_some_and(|facts| now.since(facts.read_at) <= FRESH_FOR);
        let facts = facts.and_then(|facts| facts.unmasked(&self.proposal.id, self.context.key));
        self.effects.push(Effect::SpendGrant(grant_id.clone()));
        self.proposal.attempts.push(Attempt {
            grant_id: grant_id.clone(),
            executor: executor.clone(),
            started_at: now,
            could_write: policy.action().can_write(),
            repeatable,
            short_keys,
            facts_held: has_fresh_facts.then(|| self.context.key.sign(&facts_held(&grant_id))),
            ..Attempt::default()
        });
        let lease = self.context.rules.limits.lease;
        self.proposal.due_at = Some(now + lease);
        let waited_ms = self.proposal.grant.as_ref().map(|grant| now.since(grant.not_before).as_millis() as u64);
        let event = Event::Claimed { grant: grant_id.clone(), attempt: self.proposal.attempts.len(), waited_ms };
        self.advance(State::Running, Record::new(Actor::Executor(executor), event))?;
        Ok(Reply::Work(Box::new(Work {
            lease: Lease { proposal_id: self.proposal.id.clone(), grant_id, facts_hold: false },
            lease_ms: lease.as_millis() as u64,
            grant: token,
            intent: self.proposal.intent.clone(),
            trace: self.proposal.origin.trace.clone(),
            sensitive: self.proposal.sensitive_values(self.context.key),
            short_keys,
            facts,
            has_fresh_facts,
        })))
    }

    /// Deals with an approved proposal whose grant cannot be spent.
    pub fn refuse_grant(&mut self, error: GrantError) -> Stepped<()> {
        let is_harmless = !self.proposal.writes().may_have_happened();
        // The approval was for that moment, so people are asked again rather than it running long after.
        if let Some(grant) = self.proposal.grant.as_mut().filter(|grant| grant.by_people)
            && error == GrantError::Expired
            && is_harmless
        {
            grant.lapsed = true;
            self.proposal.due_at = Some(self.context.now + self.context.rules.limits.approval_ttl);
            return self.advance(State::Pending, grant_refused(error));
        }
        self.proposal.error = Some(match error {
            GrantError::Expired => {
                Failure::new(ErrorCode::GrantExpired, "no executor took it before its grant expired")
            }
            _ => error.into(),
        });
        // A grant that was spent has had a run, whatever the record says.
        let may_have_written = error == GrantError::Replayed && self.can_write();
        self.call_off(if may_have_written { State::Unknown } else { State::Expired }, grant_refused(error))
    }

    /// A renewed lease is no change of state, so it goes on no record.
    pub fn renew_lease(&mut self, executor: &str, lease: &Lease) -> Reply {
        let is_running = self.proposal.state == State::Running;
        let is_held = |it: &&mut Attempt| is_running && it.grant_id == lease.grant_id && it.executor == executor;
        let Some(attempt) = self.proposal.attempts.last_mut().filter(is_held) else { return Reply::Done };
        if lease.facts_hold {
            attempt.facts_held = Some(self.context.key.sign(&facts_held(&lease.grant_id)));
        }
        // It never moves earlier, since the executor still counts on the length that it was first given.
        self.proposal.due_at = self.proposal.due_at.max(Some(self.context.now + self.context.rules.limits.lease));
        self.has_changed = true;
        Reply::LeaseRenewed
    }

    pub fn report(&mut self, executor: String, grant_id: &str, run: Run, advice: Advice) -> Stepped {
        let now = self.context.now;
        let attempts = &mut self.proposal.attempts;
        let Some(index) = attempts.iter().position(|it| it.grant_id == grant_id && it.executor == executor) else {
            let refused = Refused::NotTheClaimant;
            let event = Event::ReportRefused { code: refused.code() };
            self.record(Record::new(Actor::Executor(executor), event).with(why(&refused)));
            return Err(refused.into());
        };
        let is_last = index + 1 == attempts.len();
        let attempt = &mut attempts[index];
        if attempt.ended_at.is_some() && !attempt.lost {
            return Ok(Reply::Done);
        }
        let error = run.ending.as_ref().err().cloned();
        let has_written = run.calls.iter().any(|call| call.write.is_some());
        let ending = Ending {
            actor: Actor::Executor(executor),
            event: if attempt.lost { Event::ReportedLate } else { Event::Reported },
            end: AttemptEnd {
                attempt: index + 1,
                action: self.proposal.intent.action.clone(),
                component: run.component,
                attempt_code: error.as_ref().map(|failure| failure.code),
                duration_ms: Some(now.since(attempt.started_at).as_millis() as u64),
                ..AttemptEnd::default()
            },
            content: Content {
                // A write's result holds the upstream's own name for what was made. A read's can be large.
                result: run.ending.as_ref().ok().filter(|_| has_written).cloned(),
                // Kept answers are for an author's cases, and the chain is exported.
                calls: Some(
                    run.calls.iter().map(|call| crate::outcome::Call { answer: None, ..call.clone() }).collect(),
                ),
                error: error.clone(),
                ..Content::default()
            },
        };
        let has_new_facts = error.as_ref().is_some_and(|failure| failure.code == ErrorCode::FactsChanged);
        *attempt = Attempt {
            facts_held: (has_written && run.facts.is_some())
                .then(|| self.context.key.sign(&facts_held(grant_id)))
                .or(attempt.facts_held.take()),
            ended_at: Some(now),
            lost: false,
            exhausted: run.exhausted,
            component: run.component,
            calls: run.calls,
            write_records: run.write_records,
            logs: run.logs,
            error,
            ..std::mem::take(attempt)
        };
        if is_last && matches!(self.proposal.state, State::Running | State::Unknown) {
            self.proposal.result = run.ending.ok();
            self.proposal.remarks = run.remarks;
            if let Some(offer) = run.undo {
                self.keep_undo(offer)?;
            }
        }
        match (self.proposal.state, run.facts) {
            (State::Running, Some(facts)) if is_last && has_new_facts => self.judge_again(ending, facts, advice),
            (State::Running, facts) if is_last => {
                // The next attempt must repeat any header that had an unheld fact in it.
                if let Some((facts, action)) = facts.zip(self.action_with_lookups()) {
                    self.proposal.take_facts(&action, (facts, now), false, self.context.key);
                }
                self.conclude(ending, Duration::from_millis(run.retry_after_ms.unwrap_or(0)))
            }
            (State::Unknown, _) => self.settle(ending),
            // Another attempt has taken over, or a person has decided. The calls still go on record.
            _ => {
                self.record_change(ending.record());
                Ok(Reply::Done)
            }
        }
    }

    fn keep_undo(&mut self, offer: UndoOffer) -> Stepped<()> {
        if let Ok(grant) = self.verify_last_grant()? {
            let intent_hash = grant.claims().intent_hash;
            self.proposal.undo = Some(SignedUndo::new(offer, &self.proposal.id, intent_hash, self.context.key));
        }
        Ok(())
    }

    /// The executor fell silent, so whatever the scope permits may have been sent.
    pub fn lose_executor(&mut self) -> Stepped {
        if self.proposal.state != State::Running {
            return Ok(Reply::Done);
        }
        let can_write = self.can_write();
        let Some(attempt) = self.proposal.attempts.last_mut() else { return self.disown_run(GrantError::Malformed) };
        attempt.ended_at = Some(self.context.now);
        attempt.lost = true;
        attempt.could_write = can_write;
        attempt.error = Some(Failure::new(ErrorCode::Interrupted, "the executor was lost during the run"));
        let end = AttemptEnd {
            attempt: self.proposal.attempts.len(),
            action: self.proposal.intent.action.clone(),
            ..AttemptEnd::default()
        };
        let ending = Ending { actor: Actor::Gate, event: Event::ExecutorLost, end, content: Content::default() };
        self.conclude(ending, Duration::ZERO)
    }

    /// Whether the action can write. This comes from the catalog while it has the action, not from the record.
    fn can_write(&self) -> bool {
        match self.context.rules.action_of(&self.proposal) {
            Some(action) => action.can_write(),
            None => self.proposal.attempts.last().is_none_or(|attempt| attempt.could_write),
        }
    }

    fn conclude(&mut self, mut ending: Ending, retry_after: Duration) -> Stepped {
        let Some(attempt) = self.proposal.attempts.last() else { return self.settle(ending) };
        let was_lost = attempt.lost;
        if !attempt.error.as_ref().is_some_and(|it| matches!(it.code, ErrorCode::Transient | ErrorCode::Interrupted)) {
            return self.settle(ending);
        }
        let last_grant = match self.verify_last_grant()? {
            Ok(grant) => grant,
            Err(error) if was_lost => return self.disown_run(error),
            Err(error) => {
                self.record(grant_refused(error));
                return self.settle(ending);
            }
        };
        let backoff = FIRST_BACKOFF * 4_u32.pow(last_grant.claims().try_number().saturating_sub(1).min(8));
        let not_before = self.context.now + backoff.max(retry_after);
        let Some(authorization) = self.authorize_retry(last_grant).filter(|it| not_before < it.expires_at()) else {
            return self.settle(ending);
        };
        let by_people = self.proposal.grant.as_ref().is_some_and(|grant| grant.by_people);
        ending.end.grant = Some(self.issue(authorization, not_before, by_people));
        self.advance(State::Approved, ending.record())?;
        Ok(Reply::RetryAt(not_before))
    }

    /// That a row says `running` proves nothing. Its grant must be one that was signed for this very attempt.
    pub fn verify_last_grant(&mut self) -> Stepped<Result<VerifiedGrant, GrantError>> {
        let proposal = &self.proposal;
        let id = proposal.attempts.last().map_or("", |attempt| &attempt.grant_id);
        let stored = self.context.records.grant(id)?.ok_or(GrantError::Malformed);
        Ok(stored.and_then(|stored| self.context.key.verifying_key().verify(&stored.token)).and_then(|grant| {
            let claims = grant.claims();
            if claims.id != id
                || claims.proposal_id != proposal.id
                || claims.attempt as usize != proposal.attempts.len()
            {
                return Err(GrantError::Mismatch("proposal"));
            }
            // A retry keeps these claims, and the executor holds the intent itself to them.
            if claims.intent_hash != proposal.intent_hash || Some(claims.action_digest) != proposal.action_digest() {
                return Err(GrantError::Mismatch("intent"));
            }
            Ok(grant)
        }))
    }

    /// What may have been written comes from the last grant and from this step, never from stored attempts.
    fn authorize_retry(&self, last_grant: VerifiedGrant) -> Option<Authorization> {
        let attempts = &self.proposal.attempts;
        let attempt = attempts.last()?;
        let action = self.context.rules.action_of(&self.proposal).map(|action| &**action);
        let mut earlier = last_grant.claims().earlier_writes();
        add_writes(&mut earlier, attempt);
        earlier.lost |= attempt.lost;
        earlier.lost &= action.is_none_or(|action| action.can_write());
        // An executor's settings can rule out a repeat that the gate's would permit.
        if earlier.any_may_have_happened() && !attempts.iter().all(|attempt| attempt.repeatable) {
            return None;
        }
        // An executor that was lost before it had said so may never have read them.
        let statement = facts_held(&last_grant.claims().id);
        let were_held =
            attempt.facts_held.as_ref().is_some_and(|it| self.context.key.verifying_key().has_signed(&statement, it));
        let held_facts = self.proposal.facts.as_ref().filter(|_| were_held).map(|facts| facts.hash_of_all);
        Authorization::by_retry(last_grant, action, earlier, held_facts)
    }

    /// Ends a run that no genuine grant accounts for. A removed key looks the same, so it may have written.
    fn disown_run(&mut self, error: GrantError) -> Stepped {
        self.proposal.error = Some(error.into());
        self.advance(if self.can_write() { State::Unknown } else { State::Failed }, grant_refused(error))?;
        Ok(Reply::Done)
    }

    pub fn settle(&mut self, mut ending: Ending) -> Stepped {
        let may_skip = self.proposal.action.as_ref().is_some_and(|action| action.may_skip);
        let (state, error) = match Outcome::of(&self.proposal.attempts, may_skip, self.proposal.facts.is_some()) {
            Outcome::Succeeded => (State::Succeeded, None),
            Outcome::Failed(failure) => (State::Failed, Some(failure)),
            Outcome::Unknown(failure) => (State::Unknown, Some(failure)),
        };
        self.proposal.error = error;
        if state == self.proposal.state {
            self.record_change(ending.record());
        } else {
            ending.end.writes = Some(self.proposal.writes());
            self.advance(state, ending.record())?;
        }
        Ok(Reply::Done)
    }
}

/// It spares a retry its second reading, so an edited row must not be able to claim it.
fn facts_held(grant_id: &str) -> serde_json::Value {
    serde_json::json!({ "v": "actiond.facts-held.1", "grant": grant_id })
}

fn add_writes(earlier: &mut EarlierWrites, attempt: &Attempt) {
    let calls = attempt.calls.iter().enumerate();
    for (index, _) in calls.filter(|(_, call)| call.write.is_some_and(|status| status != WriteStatus::Refused)) {
        match attempt.write_records.iter().find(|record| record.call == index) {
            Some(record) if earlier.writes.contains(&record.sent) => {}
            Some(record) => earlier.writes.push(record.sent.clone()),
            // An older executor does not say which of the scope's calls it used.
            None => earlier.lost = true,
        }
    }
}

fn grant_refused(error: GrantError) -> Record {
    Record::new(Actor::Gate, Event::GrantRefused { reason: error.reason().into() })
}
