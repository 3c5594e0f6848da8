//! Whether a proposal may still go ahead. This is asked when it is proposed, approved and claimed.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::rules::{Ineligible, Memory, RecordsError, Rules};
use super::standing::{Covering, covering, likeness};
use crate::action::Action;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::keys::SigningKey;
use crate::policy::{Charge, Decision, DecisionKind, Escalation, Evaluation, Explanation, History, Question};
use crate::proposal::{Proposal, State};
use crate::scope::Permit;
use crate::standing::Cover;
use crate::units::Timestamp;

pub type Eligibility = Result<NotBlocked, Ineligible>;

/// Proof that policy allows or escalates one intent. Only [`eligibility`] makes one.
pub struct NotBlocked {
    action: Arc<Action>,
    intent_hash: Digest,
    facts_hash: Option<Digest>,
    /// Without the demands that standing approvals meet.
    evaluation: Evaluation,
    /// What policy said before any standing approval was looked for.
    own_decision: Decision,
    coverings: Vec<Covering>,
    /// By rule, for the demands that offer standing approvals.
    likenesses: Vec<(Option<String>, Digest)>,
    charges: Vec<Charge>,
}

impl NotBlocked {
    pub fn action(&self) -> &Arc<Action> {
        &self.action
    }

    pub fn evaluation(&self) -> &Evaluation {
        &self.evaluation
    }

    pub(crate) fn own_decision(&self) -> &Decision {
        &self.own_decision
    }

    pub(crate) fn coverings(&self) -> &[Covering] {
        &self.coverings
    }

    /// `None` unless a standing approval can be given for the demand.
    pub(crate) fn likeness_under(&self, demand: &Escalation) -> Option<Digest> {
        self.likenesses.iter().find(|(rule, _)| *rule == demand.rule).map(|(_, likeness)| *likeness)
    }

    fn take_covering(&mut self, covering: Covering) {
        let Evaluation { decision, escalations } = &mut self.evaluation;
        let Cover { rule, given_by, .. } = &covering.cover;
        escalations.retain(|demand| demand.rule.as_ref() != Some(rule));
        *decision = match escalations.first() {
            Some(Escalation { rule, reason, .. }) => {
                Decision { outcome: DecisionKind::Escalate, rule: rule.clone(), reason: reason.clone() }
            }
            None => {
                let reason = format!("A standing approval by {} covers this", given_by.join(" and "));
                Decision { outcome: DecisionKind::Allow, rule: Some(rule.clone()), reason }
            }
        };
        self.coverings.push(covering);
    }

    /// What a grant must reserve from the budgets.
    pub fn charges(&self) -> &[Charge] {
        &self.charges
    }

    /// Computed from the intent that policy saw, and never taken from a stored hash.
    pub(super) fn intent_hash(&self) -> Digest {
        self.intent_hash
    }

    /// Likewise from the facts that policy saw.
    pub(super) fn facts_hash(&self) -> Option<Digest> {
        self.facts_hash
    }
}

pub fn eligibility(
    proposal: &Proposal,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Eligibility, RecordsError> {
    let (action, intent) = match may_act(proposal, rules, key) {
        Ok(found) => found,
        Err(ineligible) => return Ok(Err(ineligible)),
    };
    let Some(facts) = proposal.fact_values(key) else { return Ok(Err(sealed_with_a_lost_key())) };
    let facts_hash = action.manifest.has_lookups().then(|| facts.hash(&action.manifest.facts));
    let facts = facts.held(&action.manifest.facts);
    if facts_hash != proposal.facts_hash()
        || (proposal.state == State::Pending && !is_shown_truly(proposal, &intent, &facts, action))
    {
        return Ok(Err(Ineligible::ActionChanged));
    }
    let question = question(proposal, &intent, Some(&facts), action, rules, memory, now)?;
    let (evaluation, charges) = match proposal.state {
        // Its share of each budget was reserved with its grant.
        State::Approved => (rules.policy.evaluate(&question), Vec::new()),
        _ => rules.policy.evaluate_with_budgets(&question, |charge| memory.total(charge.account))?,
    };
    if evaluation.decision.outcome == DecisionKind::Block {
        return Ok(Err(Ineligible::Blocked(evaluation.decision)));
    }
    let likeness_of =
        |demand: &Escalation| Some((demand.rule.clone(), likeness(demand, &question, action, rules, key)?));
    let mut policy = NotBlocked {
        action: action.clone(),
        intent_hash: proposal.intent.hash(),
        facts_hash,
        own_decision: evaluation.decision.clone(),
        coverings: Vec::new(),
        likenesses: evaluation.escalations.iter().filter_map(likeness_of).collect(),
        evaluation,
        charges,
    };
    for (rule, likeness) in policy.likenesses.clone() {
        // What people have been asked already stays theirs to decide.
        let is_asked = (proposal.state == State::Pending || proposal.plan.is_some())
            && proposal.escalations.iter().any(|demand| demand.rule == rule);
        if proposal.flags.is_empty()
            && !is_asked
            && let Some(covering) = covering(likeness, proposal, rules, &key.verifying_key(), memory, now)?
        {
            policy.take_covering(covering);
        }
    }
    Ok(Ok(policy))
}

/// The action and the unmasked intent, if the agent may still use that version of the action.
pub(super) fn may_act<'a, 'p>(
    proposal: &'p Proposal,
    rules: Rules<'a>,
    key: &SigningKey,
) -> Result<(&'a Arc<Action>, Cow<'p, Intent>), Ineligible> {
    Ok((rules.usable_action(proposal)?, proposal.unmasked_intent(key).ok_or_else(sealed_with_a_lost_key)?))
}

fn sealed_with_a_lost_key() -> Ineligible {
    Ineligible::Blocked(Decision::block(
        "Its sensitive values were sealed with a key that has been removed; propose it again",
    ))
}

/// Whether the stored words and requests are what the parameters give now. A new version of actiond may
/// calculate otherwise, and an edited row may say anything, while people approve what they read.
fn is_shown_truly(proposal: &Proposal, intent: &Intent, facts: &Map<String, Value>, action: &Action) -> bool {
    let accepted =
        action.manifest.accept(&proposal.id, &intent.agent, intent.user.as_deref(), intent.params.clone(), None);
    accepted.is_ok_and(|accepted| accepted.intent.target == intent.target && accepted.summary == proposal.summary)
        && (Permit::of_intent(action, intent, facts, &proposal.id).into_iter().map(Permit::without_words)).eq(proposal
            .permits
            .iter()
            .cloned()
            .map(Permit::without_words))
}

/// What each rule would say if this were proposed now, with `action` as it is now.
pub fn explain(
    proposal: &Proposal,
    action: &Action,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Explanation, RecordsError> {
    let unmasked = proposal.unmasked_intent(key);
    let intent = unmasked.as_deref().unwrap_or(&proposal.intent);
    let masked = || proposal.facts.as_ref().map(|facts| facts.values.clone()).unwrap_or_default();
    let facts = proposal.fact_values(key).map_or_else(masked, |facts| facts.by_name);
    let facts = action.manifest.facts.pick(&facts, |fact| fact.is_held);
    // One that was blocked before its lookups has no facts.
    let are_known = proposal.facts.is_some() || !action.manifest.has_lookups();
    let question = question(proposal, intent, are_known.then_some(&facts), action, rules, memory, now)?;
    rules.policy.explain(&question, |charge| memory.total(charge.account))
}

pub(super) fn question<'a>(
    proposal: &'a Proposal,
    intent: &'a Intent,
    facts: Option<&'a Map<String, Value>>,
    action: &'a Action,
    rules: Rules,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Question<'a>, RecordsError> {
    let session = proposal.origin.session.as_deref();
    let mut history = History::default();
    if rules.policy.reads_history() {
        // A proposal's own lookup is no part of the history that it is judged by.
        let mut own = proposal.facts.as_ref().map(|facts| facts.own_labels.clone()).unwrap_or_default();
        if !own.is_empty() {
            let later = memory.labels_since(&intent.agent, proposal.created_at)?;
            own.retain(|label| !later.contains(label));
        }
        // The window starts before the proposal was made, so what went into it is not forgotten while it waits.
        history.labels = memory.labels_since(&intent.agent, proposal.created_at - rules.limits.history_window)?;
        history.labels.retain(|label| !own.contains(label));
        // The age is taken as of the proposal, since the time that a person takes to decide is not the session's doing.
        let started = session.map_or(Ok(None), |session| memory.session_start(intent, session))?;
        history.session_age = proposal.created_at.since(started.unwrap_or(proposal.created_at));
    }
    Ok(Question {
        intent,
        manifest: &action.manifest,
        now,
        session,
        flags: &proposal.flags,
        claims: &proposal.origin.claims,
        history,
        facts,
    })
}
