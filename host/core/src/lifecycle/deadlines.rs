//! What happens to a waiting proposal as time passes, or as the configuration changes.

use super::command::Reply;
use super::step::{Step, Stepped};
use crate::audit::{Actor, Event, Record};
use crate::authority::NotBlocked;
use crate::grant::GrantError;
use crate::outcome::{ErrorCode, Failure};
use crate::policy::{Escalation, Evaluation};
use crate::proposal::State;

impl Step<'_> {
    /// Commands call this first, so that none slips in between a deadline and the sweep that notices it.
    pub fn meet_deadline(&mut self) -> Stepped {
        match self.proposal.state {
            _ if self.proposal.due_at.is_none_or(|due| due > self.context.now) => {}
            State::Pending => self.expire(Failure::new(ErrorCode::ApprovalExpired, "nobody decided in time"))?,
            State::Approved if self.proposal.waits_its_turn() => {
                self.expire(Failure::new(ErrorCode::GrantExpired, "its plan did not reach it in time"))?
            }
            State::Approved => self.refuse_grant(GrantError::Expired)?,
            State::Running => return self.lose_executor(),
            _ => {}
        }
        Ok(Reply::Done)
    }

    pub fn end_if_waiting_in_vain(&mut self) -> Stepped {
        let reply = self.meet_deadline()?;
        if matches!(self.proposal.state, State::Pending | State::Approved) {
            self.end_if_ineligible()?;
        }
        Ok(reply)
    }

    pub fn lose_connection(&mut self) -> Stepped {
        if matches!(self.proposal.state, State::Pending | State::Approved) {
            let why = "the user's connection that it would have used has lapsed, or was ended or replaced";
            self.expire(Failure::new(ErrorCode::NotConnected, why))?;
        }
        Ok(Reply::Done)
    }

    /// Takes no escalation away, and adds none that would outlast its cause, so that undoing a bad reload
    /// undoes all of it.
    pub fn add_escalations(&mut self) -> Stepped {
        if self.proposal.state == State::Pending
            && let Ok(policy) = self.eligibility()?
        {
            self.note_accounts(&policy);
            let had_default = self.proposal.escalations.iter().any(|old| old.rule.is_none());
            let mut fresh = policy.evaluation().clone();
            fresh.escalations.retain(|new| new.rule.is_some() || had_default);
            self.merge_escalations(&fresh, |_| true)?;
        }
        Ok(Reply::Done)
    }

    /// For when someone decides. An earlier escalation stands for as long as its rule does, even if its
    /// condition has lapsed, since waiting must not turn a quorum into one click.
    pub fn renew_escalations(&mut self, fresh: &NotBlocked) -> Stepped<()> {
        self.note_accounts(fresh);
        self.note_covers(fresh);
        let policy = self.context.rules.policy;
        self.merge_escalations(fresh.evaluation(), |rule| rule.is_none_or(|rule| policy.escalates_under(rule)))
    }

    /// A record from 0.1.0 names no accounts, so it is held to those that it is first seen under.
    fn note_accounts(&mut self, policy: &NotBlocked) {
        let accounts = policy.action().accounts;
        if let Some(action) = self.proposal.action.as_mut().filter(|action| action.accounts != accounts) {
            action.accounts = accounts;
            self.has_changed = true;
        }
    }

    fn merge_escalations(&mut self, fresh: &Evaluation, stands: impl Fn(Option<&str>) -> bool) -> Stepped<()> {
        let is_kept =
            |old: &&Escalation| fresh.escalations.iter().all(|new| new.rule != old.rule) && stands(old.rule.as_deref());
        let merged: Vec<_> =
            fresh.escalations.iter().chain(self.proposal.escalations.iter().filter(is_kept)).cloned().collect();
        if merged == self.proposal.escalations {
            return Ok(());
        }
        if !fresh.escalations.is_empty() {
            self.proposal.decision = fresh.decision.clone();
        }
        self.proposal.escalations = merged;
        let event = Event::Rejudged { rule: self.proposal.decision.rule.clone() };
        self.advance(State::Pending, Record::new(Actor::Gate, event))
    }
}
