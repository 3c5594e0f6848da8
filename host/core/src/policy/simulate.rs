//! A policy with its memory held in this process, for trying it out away from a gate.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use super::{Amount, Charge, Decision, DecisionKind, Explanation, History, Policy, Question};
use crate::digest::Digest;
use crate::intent::Intent;
use crate::units::Timestamp;

pub struct Simulation<'a> {
    policy: &'a Policy,
    history_window: Duration,
    totals: HashMap<Digest, i128>,
    /// By when they stop counting.
    charges: BTreeMap<Timestamp, Vec<Charge>>,
    /// For each agent, when it last ran something with each label.
    labels: HashMap<String, BTreeMap<String, Timestamp>>,
    sessions: HashMap<(String, Option<String>, String), Timestamp>,
}

impl<'a> Simulation<'a> {
    pub fn new(policy: &'a Policy, history_window: Duration) -> Self {
        let (totals, charges, labels, sessions) = Default::default();
        Self { policy, history_window, totals, charges, labels, sessions }
    }

    /// Judges proposals in order of time, filling in their history. `runs` says, given the kind,
    /// whether this one goes on to run and so to be remembered.
    pub fn propose(&mut self, question: Question, runs: impl FnOnce(DecisionKind) -> bool) -> Decision {
        let question = self.recall(question);
        let Ok((evaluation, charges)) = self.policy.evaluate_with_budgets(&question, |charge| self.spent(charge));
        let runs = runs(evaluation.decision.outcome);
        if runs {
            for charge in charges {
                *self.totals.entry(charge.account).or_default() += charge.amount.0;
                self.charges.entry(question.now + charge.window).or_default().push(charge);
            }
        }
        if runs || (question.manifest.has_lookups() && question.facts.is_some()) {
            let labels = question.manifest.labels.iter().map(|label| (label.clone(), question.now));
            self.labels.entry(question.intent.agent.clone()).or_default().extend(labels);
        }
        evaluation.decision
    }

    pub fn explain(&mut self, question: Question) -> Explanation {
        let question = self.recall(question);
        let Ok(explanation) = self.policy.explain(&question, |charge| self.spent(charge));
        explanation
    }

    /// For a question with no facts: whether they could make a difference.
    pub fn turns_on_facts(&mut self, question: Question) -> bool {
        let question = self.recall(question);
        let Ok(block) = self.policy.certain_block(&question, |charge| self.spent(charge));
        block.is_none()
            && question.manifest.facts.iter().any(|it| self.policy.reads_fact(&question.intent.action, &it.name))
    }

    fn spent(&self, charge: &Charge) -> Result<Amount, Infallible> {
        Ok(Amount(self.totals.get(&charge.account).copied().unwrap_or(0)))
    }

    fn recall<'q>(&mut self, question: Question<'q>) -> Question<'q> {
        let Intent { agent, user, .. } = question.intent;
        let now = question.now;
        while let Some(lapsed) = self.charges.first_entry().filter(|first| *first.key() <= now) {
            lapsed
                .remove()
                .iter()
                .for_each(|charge| *self.totals.entry(charge.account).or_default() -= charge.amount.0);
        }
        let ran = self.labels.get(agent).into_iter().flatten();
        let labels =
            ran.filter(|(_, at)| now.since(**at) < self.history_window).map(|(label, _)| label.clone()).collect();
        let started =
            question.session.map(|id| *self.sessions.entry((agent.clone(), user.clone(), id.into())).or_insert(now));
        Question { history: History { labels, session_age: now.since(started.unwrap_or(now)) }, ..question }
    }
}
