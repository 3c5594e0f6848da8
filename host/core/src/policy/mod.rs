//! Deterministic policy: allow, escalate or block.
//!
//! Every matching rule counts, and block beats escalate beats allow, so neither the order of rules
//! nor another file can loosen one.

mod breaker;
mod budget;
mod check;
mod decision;
mod explain;
mod file;
mod index;
#[cfg(test)]
mod properties;
mod question;
mod rule;
mod simulate;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::breaker::{Breaker, RefusalKind};
use self::budget::Budget;
pub use self::budget::{Amount, Charge};
pub use self::check::Installed;
pub use self::decision::{Decision, DecisionKind, Escalation, Evaluation, StandingTerms, THE_USER};
pub use self::explain::{Explanation, RuleResult};
pub use self::file::PolicyFile;
use self::index::Index;
pub use self::question::{History, Question};
use self::rule::{Consequence, NO_RULE, Rule};
pub use self::simulate::Simulation;
use crate::digest::Digest;
use crate::expr::Vars;
use crate::intent::Intent;
use crate::manifest::{Effect, Manifest};

#[derive(Debug, Default)]
pub struct Policy {
    rules: Vec<Rule>,
    rule_index: Index,
    budgets: Vec<Budget>,
    default: Option<Consequence>,
    breaker: Option<Breaker>,
    offers_standing: bool,
    /// Every variable that an expression names.
    mentioned: BTreeSet<String>,
}

impl Policy {
    /// Evaluates the rules, and then the budgets. Also returns what a grant would have to reserve.
    pub fn evaluate_with_budgets<E>(
        &self,
        question: &Question,
        mut spent: impl FnMut(&Charge) -> Result<Amount, E>,
    ) -> Result<(Evaluation, Vec<Charge>), E> {
        let vars = question.vars(&self.mentioned);
        let mut evaluation = self.evaluate_rules(question, &vars);
        let mut charges = Vec::new();
        for budget in self.budgets.iter().filter(|budget| budget.selector.covers(&question.intent.action)) {
            match budget.charge(question, &vars) {
                Ok(None) => {}
                Ok(Some(charge)) => {
                    let excess = charge.excess_over(spent(&charge)?);
                    charges.push(Charge { fits: excess.is_none(), ..charge });
                    evaluation = excess.into_iter().fold(evaluation, Evaluation::and);
                }
                Err(_) if question.facts.is_none() && budget.reads_facts() => {}
                Err(why) => evaluation = evaluation.and(budget.selector.fails(&why)),
            }
        }
        Ok((evaluation, charges))
    }

    /// For a question whose facts have yet to be looked up: the block that no fact could change, if there is one.
    pub fn certain_block<E>(
        &self,
        question: &Question,
        spent: impl FnMut(&Charge) -> Result<Amount, E>,
    ) -> Result<Option<Decision>, E> {
        let (evaluation, _) = self
            .evaluate_with_budgets(&Question { facts: None, history: question.history.clone(), ..*question }, spent)?;
        Ok(Some(evaluation.decision).filter(|decision| decision.outcome == DecisionKind::Block))
    }

    /// Every account whose total could be asked for. Finding them evaluates nothing, so they can be read beforehand.
    pub fn accounts(&self, intent: &Intent, session: Option<&str>) -> Vec<Digest> {
        let budgets = self.budgets.iter().filter(|budget| budget.selector.covers(&intent.action));
        budgets.map(|budget| budget.account(intent, session)).collect()
    }

    /// Evaluates the rules alone, and leaves budgets out.
    pub fn evaluate(&self, question: &Question) -> Evaluation {
        self.evaluate_rules(question, &question.vars(&self.mentioned))
    }

    fn evaluate_rules(&self, question: &Question, vars: &Vars) -> Evaluation {
        let manifest = question.manifest;
        let rules: Vec<_> = self.rule_index.covering(&manifest.action).into_iter().map(|at| &self.rules[at]).collect();
        let mut matched = Vec::new();
        let mut replaces_default = false;
        let user = question.intent.user.as_deref();
        for rule in rules.iter().filter(|rule| !rule.is_too_vague_for(manifest)) {
            matched.push(match rule.selector.holds(vars) {
                Ok(false) => continue,
                Ok(true) => rule.consequence.evaluation(Some(&rule.selector.name)).for_user(user),
                // Until the facts are known, a rule that turns on them is taken to come out as mildly as it can.
                Err(_) if question.facts.is_none() && rule.selector.reads_facts() => {
                    if rule.consequence.kind == DecisionKind::Block {
                        continue;
                    }
                    rule.consequence.evaluation(Some(&rule.selector.name))
                }
                Err(why) => rule.selector.fails(&why),
            });
            replaces_default |= !rule.tightens;
        }
        // An escalation that needs an approver each time gains nothing from a default that asks no more.
        let needs_an_approver = |it: &Evaluation| it.escalations.iter().any(Escalation::always_needs_an_approver);
        let asks_one_of_anyone = |default: &Evaluation| matches!(&default.escalations[..], [only] if only.quorum == 1 && only.approvers.is_empty());
        match matched.into_iter().reduce(Evaluation::and) {
            Some(evaluation) if replaces_default => evaluation,
            Some(tightening) => match self.default_for(manifest, &rules).for_user(user) {
                default if asks_one_of_anyone(&default) && needs_an_approver(&tightening) => tightening,
                default => tightening.and(default),
            },
            None => self.default_for(manifest, &rules).for_user(user),
        }
    }

    /// `rules` are those that cover the action, whether or not they matched.
    fn default_for(&self, manifest: &Manifest, rules: &[&Rule]) -> Evaluation {
        let is_restricted = rules.iter().any(|rule| rule.consequence.kind == DecisionKind::Allow);
        match &self.default {
            _ if manifest.effect == Effect::Read && !is_restricted => {
                Evaluation::plain(DecisionKind::Allow, None, "The action only reads, and no rule restricts it".into())
            }
            Some(default) => default.evaluation(None),
            None => Evaluation::plain(DecisionKind::Escalate, None, NO_RULE.into()),
        }
    }

    /// The `when` of a rule or budget, as it is written.
    pub fn condition_of(&self, name: &str) -> Option<&str> {
        Some(self.selectors().find(|selector| selector.name == name)?.when.as_ref()?.0.source())
    }

    /// The names of the rules and budgets that are about the action.
    pub fn names_covering(&self, action: &str) -> impl Iterator<Item = &str> {
        let rules = self.rule_index.covering(action).into_iter().map(|at| &self.rules[at].selector);
        let budgets = self.budgets.iter().map(|budget| &budget.selector).filter(move |it| it.covers(action));
        rules.chain(budgets).map(|selector| selector.name.as_str())
    }

    pub fn rule_count(&self) -> usize {
        self.rules.len() + self.budgets.len()
    }

    /// Whether a rule or budget of this name can send a proposal to people.
    pub fn escalates_under(&self, name: &str) -> bool {
        let rules = self.rules.iter().map(|rule| (&rule.selector, &rule.consequence));
        let mut all = rules.chain(self.budgets.iter().map(|budget| (&budget.selector, &budget.consequence)));
        all.any(|(selector, consequence)| selector.name == name && consequence.kind == DecisionKind::Escalate)
    }

    /// Whether it can ask anyone to confirm what their own agent proposes.
    pub fn asks_users(&self) -> bool {
        let of_rules = self.rules.iter().map(|rule| &rule.consequence);
        let mut all = of_rules.chain(self.budgets.iter().map(|budget| &budget.consequence)).chain(&self.default);
        all.any(Consequence::asks_the_user)
    }

    /// Whether the rule or budget of this name reads facts.
    pub fn reads_facts_under(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.selector.name == name && rule.selector.reads_facts())
            || self.budgets.iter().any(|budget| budget.selector.name == name && budget.reads_facts())
    }

    /// Whether any rule or budget for the action may read this fact.
    pub fn reads_fact(&self, action: &str, fact: &str) -> bool {
        let conditions = self.selectors().filter(|it| it.covers(action)).filter_map(|it| it.when.as_ref());
        let sums = self.budgets.iter().filter(|it| it.selector.covers(action)).filter_map(|it| it.sum.as_ref());
        self.mentioned.contains("facts") && conditions.chain(sums).any(|(expr, _)| expr.may_read("facts", fact))
    }

    pub fn has_budgets(&self) -> bool {
        !self.budgets.is_empty()
    }

    /// Whether [`Question::history`] can make a difference, and so is worth looking up.
    pub fn reads_history(&self) -> bool {
        self.mentioned.contains("history")
    }

    pub fn breaker(&self) -> Option<&Breaker> {
        self.breaker.as_ref()
    }

    pub(crate) fn is_budget(&self, name: &str) -> bool {
        self.budgets.iter().any(|budget| budget.selector.name == name)
    }

    /// What a block counts as, for the breaker.
    pub fn kind_of_block(&self, block: &Decision) -> RefusalKind {
        let is_budget = block.rule.as_ref().is_some_and(|rule| self.is_budget(rule));
        if is_budget { RefusalKind::OverBudget } else { RefusalKind::Blocked }
    }
}
