//! Deterministic policy: allow, escalate or block.
//!
//! Every matching rule counts, and block beats escalate beats allow, so neither the order of rules
//! nor another file can loosen one.

mod budget;
mod check;
mod explain;
mod file;
mod index;
mod simulate;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::budget::Budget;
pub use self::budget::{Amount, Charge};
pub use self::check::Installed;
pub use self::explain::{Explanation, RuleResult};
pub use self::file::PolicyFile;
use self::index::Index;
pub use self::simulate::Simulation;
use crate::canary::Flag;
use crate::expr::{Expr, Vars};
use crate::glob;
use crate::intent::Intent;
use crate::manifest::{Effect, Manifest};
use crate::source::Place;
use crate::units::Timestamp;

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Ruling")]
pub enum DecisionKind {
    Allow,
    Escalate,
    Block,
}

impl std::fmt::Display for DecisionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub outcome: DecisionKind,
    /// The rule that decided. Absent when none did.
    pub rule: Option<String>,
    pub reason: String,
}

impl Decision {
    /// A block that the gate itself imposes.
    pub fn block(reason: impl Into<String>) -> Self {
        Self { outcome: DecisionKind::Block, rule: None, reason: reason.into() }
    }
}

/// A demand for approval. Every one must be met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Escalation {
    pub rule: Option<String>,
    pub reason: String,
    /// Groups or names. Empty means any approver.
    pub approvers: Vec<String>,
    /// How many distinct people must approve.
    pub quorum: usize,
}

impl Escalation {
    pub fn admits(&self, name: &str, groups: &[String]) -> bool {
        self.approvers.is_empty() || self.approvers.iter().any(|wanted| wanted == name || groups.contains(wanted))
    }

    /// Such as "finance or legal".
    pub fn approvers_in_words(&self) -> String {
        if self.approvers.is_empty() { "any approver".into() } else { self.approvers.join(" or ") }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    pub decision: Decision,
    /// Empty unless the decision is to escalate.
    pub escalations: Vec<Escalation>,
}

/// What policy is asked about.
pub struct Question<'a> {
    pub intent: &'a Intent,
    pub manifest: &'a Manifest,
    pub now: Timestamp,
    pub session: Option<&'a str>,
    pub flags: &'a [Flag],
    pub history: History,
}

/// What is remembered of the agent.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Of the actions that it has lately run.
    pub labels: Vec<String>,
    /// Since the session's first proposal; zero without a session.
    pub session_age: Duration,
}

/// Pauses an agent whose proposals keep being blocked or denied.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    pub in_a_row: Option<NonZeroUsize>,
    pub per_day: Option<NonZeroUsize>,
}

#[derive(Debug, Default)]
pub struct Policy {
    rules: Vec<Rule>,
    rule_index: Index,
    budgets: Vec<Budget>,
    default: Option<Consequence>,
    breaker: Option<Breaker>,
    /// Every variable that an expression names.
    mentioned: BTreeSet<String>,
}

#[derive(Debug)]
struct Rule {
    selector: Selector,
    consequence: Consequence,
}

/// Which proposals a rule is about.
#[derive(Debug)]
struct Selector {
    name: String,
    actions: Vec<String>,
    actions_place: Place,
    if_present: bool,
    when: Option<(Expr, Place)>,
}

#[derive(Debug)]
struct Consequence {
    kind: DecisionKind,
    reason: String,
    approvers: Vec<String>,
    quorum: usize,
    place: Place,
}

impl Selector {
    fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| glob::matches(pattern, action))
    }

    fn holds(&self, vars: &Vars) -> Result<bool, String> {
        self.when.as_ref().map_or(Ok(true), |(when, _)| when.holds(vars))
    }

    fn fails(&self, why: &str) -> Evaluation {
        let reason = format!("Rule `{}` could not be applied: {why}", self.name);
        Evaluation::plain(DecisionKind::Block, Some(&self.name), reason)
    }
}

impl Rule {
    /// So that a new handler inherits nothing from an old glob.
    fn is_too_vague_for(&self, manifest: &Manifest) -> bool {
        self.consequence.kind == DecisionKind::Allow
            && manifest.effect == Effect::Irreversible
            && !self.selector.actions.contains(&manifest.action)
    }
}

impl Consequence {
    fn evaluation(&self, rule: Option<&str>) -> Evaluation {
        let mut evaluation = Evaluation::plain(self.kind, rule, self.reason.clone());
        if let Some(escalation) = evaluation.escalations.first_mut() {
            (escalation.approvers, escalation.quorum) = (self.approvers.clone(), self.quorum);
        }
        evaluation
    }
}

impl Evaluation {
    /// If it escalates, any one approver will do.
    pub fn plain(outcome: DecisionKind, rule: Option<&str>, reason: String) -> Self {
        let rule = rule.map(String::from);
        let escalation = (outcome == DecisionKind::Escalate).then(|| Escalation {
            rule: rule.clone(),
            reason: reason.clone(),
            approvers: Vec::new(),
            quorum: 1,
        });
        Self { decision: Decision { outcome, rule, reason }, escalations: escalation.into_iter().collect() }
    }

    /// The stricter of the two; between equals the first is named, and all escalations stand.
    pub fn and(mut self, other: Self) -> Self {
        if other.decision.outcome > self.decision.outcome {
            return other;
        }
        if other.decision.outcome == self.decision.outcome {
            self.escalations.extend(other.escalations);
        }
        self
    }
}

impl Question<'_> {
    /// Only those that are `mentioned`, since making them costs more than judging does.
    fn vars(&self, mentioned: &BTreeSet<String>) -> Vars {
        let (mut vars, History { labels, session_age }) = (Vars::default(), &self.history);
        for name in mentioned {
            match name.as_str() {
                "agent" => vars.set_text(name, Some(&self.intent.agent)),
                "user" => vars.set_text(name, self.intent.user.as_deref()),
                "action" => vars.set_text(name, Some(&self.intent.action)),
                "effect" => vars.set_text(name, Some(self.manifest.effect.as_str())),
                "labels" => vars.set(name, &self.manifest.labels.as_slice().into()),
                "target" => vars.set_text(name, Some(&self.intent.target)),
                "params" => vars.set(name, &self.intent.params),
                "now" => vars.set_time(name, self.now),
                "session" => vars.set_text(name, self.session),
                "flags" => {
                    let kinds: BTreeSet<_> = self.flags.iter().map(|flag| flag.kind.as_str()).collect();
                    vars.set(name, &kinds.into_iter().collect());
                }
                "history" => {
                    vars.set_table(name, &[("labels", labels.as_slice().into())], &[("session_age", *session_age)]);
                }
                // A macro's own variable.
                _ => {}
            }
        }
        vars
    }
}

impl Policy {
    /// By the rules alone, leaving budgets out.
    pub fn evaluate(&self, question: &Question) -> Evaluation {
        self.evaluate_rules(question, &question.vars(&self.mentioned))
    }

    fn evaluate_rules(&self, question: &Question, vars: &Vars) -> Evaluation {
        let manifest = question.manifest;
        let rules = self.rule_index.covering(&manifest.action).into_iter().map(|at| &self.rules[at]);
        let matched = rules.clone().filter(|rule| !rule.is_too_vague_for(manifest)).filter_map(|rule| {
            match rule.selector.holds(vars) {
                Ok(holds) => holds.then(|| rule.consequence.evaluation(Some(&rule.selector.name))),
                Err(why) => Some(rule.selector.fails(&why)),
            }
        });
        matched.reduce(Evaluation::and).unwrap_or_else(|| {
            let named = rules.clone().any(|rule| rule.consequence.kind == DecisionKind::Allow);
            match &self.default {
                _ if manifest.effect == Effect::Read && !named => Evaluation::plain(
                    DecisionKind::Allow,
                    None,
                    "The action only reads, and no rule restricts it".into(),
                ),
                Some(default) => default.evaluation(None),
                None => Evaluation::plain(DecisionKind::Escalate, None, file::NO_RULE.into()),
            }
        })
    }

    /// The `when` of a rule or budget, as it is written.
    pub fn condition_of(&self, name: &str) -> Option<&str> {
        Some(self.selectors().find(|selector| selector.name == name)?.when.as_ref()?.0.source())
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

    pub fn has_budgets(&self) -> bool {
        !self.budgets.is_empty()
    }

    /// Whether [`Question::history`] can make a difference, and so is worth looking up.
    pub fn reads_history(&self) -> bool {
        self.mentioned.contains("history")
    }

    pub fn breaker(&self) -> Option<Breaker> {
        self.breaker
    }
}
