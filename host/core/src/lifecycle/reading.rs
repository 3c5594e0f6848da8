//! Taking facts into a proposal: when it is made, and when a person asks for them again.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::command::Reply;
use super::step::{Step, Stepped};
use crate::action::Action;
use crate::audit::{Content, Event, Record};
use crate::authority::{Ineligible, LookupPermission, NotBlocked, permission_to_look_up};
use crate::facts::Facts;
use crate::keys::SigningKey;
use crate::lookup::Reading;
use crate::params::FieldError;
use crate::people::Reviewer;
use crate::policy::Decision;
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;
use crate::units::Timestamp;

/// The facts by name, and when they were read.
pub(super) type Found = (Map<String, Value>, Timestamp);

impl Reading {
    /// `None` if it was made for other parameters, as it is when someone edits meanwhile.
    pub(super) fn facts_for(self, proposal: &Proposal) -> Option<Result<Found, Refused>> {
        let outcome = self.outcome.map(|values| (values, self.at)).map_err(Refused::LookupFailed);
        (self.intent_hash == proposal.intent.hash()).then_some(outcome)
    }
}

impl Proposal {
    /// Replaces the facts, and says whether a held one changed. `were_seen` says whether people had the earlier
    /// ones before them.
    pub(super) fn take_facts(
        &mut self,
        action: &Action,
        (values, read_at): Found,
        were_seen: bool,
        key: &SigningKey,
    ) -> bool {
        let list = &action.manifest.facts;
        let known = self.fact_values(key).unwrap_or_default();
        let held = list.iter().filter(|fact| fact.is_held).map(|fact| fact.name.clone());
        let changed = held.filter(|name| known.by_name.get(name) != values.get(name)).collect();
        let mut facts = Facts::new(values, read_at, known.salt, list, &self.id, key);
        let has_changed = self.facts.as_ref().is_some_and(|earlier| earlier.hash != facts.hash);
        if let Some(earlier) = self.facts.take() {
            facts.follow(earlier, changed, were_seen, self.reviews.len());
        }
        self.facts = Some(facts);
        self.scan_for_injection();
        has_changed
    }

    /// Holds the parameters to each `require`, and each request, that reads facts.
    pub(super) fn check_against_facts(&self, action: &Action, key: &SigningKey) -> Result<(), Vec<FieldError>> {
        let known = self.unmasked_intent(key).zip(self.fact_values(key));
        let (intent, facts) = known.ok_or_else(|| vec![FieldError::new("params", "the facts cannot be read")])?;
        action.manifest.check_against_facts(&intent, &facts.held(&action.manifest.facts), &self.id)
    }

    pub(super) fn facts_content(&self) -> Content {
        Content { facts: self.facts.as_ref().map(|facts| facts.values.clone()), ..Content::default() }
    }
}

impl Step<'_> {
    /// The proposal's action, if it has lookups.
    pub fn action_with_lookups(&self) -> Option<Arc<Action>> {
        self.context.rules.action_of(&self.proposal).filter(|action| action.manifest.has_lookups()).cloned()
    }

    pub fn permission_to_look_up(&mut self) -> Stepped<Result<LookupPermission, Ineligible>> {
        let context = &mut self.context;
        Ok(permission_to_look_up(&self.proposal, context.rules, context.key, context.records, context.now)?)
    }

    pub fn ask_for_facts(&mut self, permission: LookupPermission) -> Reply {
        Reply::NeedsFacts(Box::new(self.context.key.issue_lookup(permission, (self.context.new_id)())))
    }

    /// What the manifest and policy say of facts that have just changed.
    pub fn judge_new_facts(&mut self, action: &Action) -> Stepped<Result<NotBlocked, Ineligible>> {
        if let Err(errors) = self.proposal.check_against_facts(action, self.context.key) {
            let reasons: Vec<_> = errors.into_iter().map(|error| error.message).collect();
            let why = format!("The target has changed, and the action no longer suits it: {}", reasons.join("; "));
            return Ok(Err(Ineligible::Blocked(Decision::block(why))));
        }
        if self.proposal.state == State::Pending {
            self.proposal.describe_permits(action, self.context.key);
        }
        self.eligibility()
    }

    /// It never starts a run: whoever asked only wanted to look.
    pub fn refresh(&mut self, reviewer: &Reviewer, reading: Option<Reading>) -> Stepped {
        self.check_pending()?;
        reviewer.check_may_act()?;
        reviewer.check_may_deny(&self.proposal)?;
        if let Some(pause) = self.paused()? {
            return Err(Refused::Paused(pause.reason).into());
        }
        let Some(action) = self.action_with_lookups() else {
            let why = "its action has no lookups, or has changed since it was proposed".into();
            return Err(Refused::WrongState { state: self.proposal.state, why }.into());
        };
        let Some(found) = reading.and_then(|reading| reading.facts_for(&self.proposal)) else {
            return match self.permission_to_look_up()? {
                Ok(permission) => Ok(self.ask_for_facts(permission)),
                Err(ineligible) => self.end_as(ineligible).and_then(|()| self.check_pending()).map(|()| Reply::Done),
            };
        };
        if !self.proposal.take_facts(&action, found?, true, self.context.key) {
            let event = Event::FactsRead { facts_hash: self.proposal.facts_hash() };
            self.record_change(Record::new(reviewer.actor(), event));
            return Ok(Reply::Done);
        }
        let verdict = self.judge_new_facts(&action)?;
        if let Ok(policy) = &verdict {
            self.follow_new_facts(policy);
        }
        let rule = self.proposal.decision.rule.clone();
        let event = Event::FactsChanged { facts_hash: self.proposal.facts_hash(), rule, grant: None };
        let record = Record::new(reviewer.actor(), event).with(self.proposal.facts_content());
        self.record_change(record);
        verdict.err().map_or(Ok(()), |ineligible| self.end_as(ineligible)).map(|()| Reply::Done)
    }

    /// A demand that rested on the old facts goes with them. Any other stands, as it does when someone decides.
    pub fn follow_new_facts(&mut self, policy: &NotBlocked) {
        let fresh = policy.evaluation();
        let rules = self.context.rules.policy;
        let mut kept = std::mem::take(&mut self.proposal.escalations);
        kept.retain(|old| {
            fresh.escalations.iter().all(|new| new.rule != old.rule)
                && old.rule.as_ref().is_none_or(|rule| rules.escalates_under(rule) && !rules.reads_facts_under(rule))
        });
        if kept.is_empty() || !fresh.escalations.is_empty() {
            self.proposal.decision = fresh.decision.clone();
        }
        self.proposal.escalations = [fresh.escalations.clone(), kept].concat();
    }
}
