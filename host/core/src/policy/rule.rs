//! One rule: which proposals it is about, and what it says of them.

use super::decision::{DecisionKind, Evaluation, StandingTerms, THE_USER};
use crate::expr::{Expr, ExprError, Vars};
use crate::glob;
use crate::manifest::{Effect, Manifest};
use crate::source::Place;

pub(super) const NO_RULE: &str = "No rule allows this";

#[derive(Debug)]
pub(super) struct Rule {
    pub selector: Selector,
    pub consequence: Consequence,
    /// It only adds to what would be decided without it, the default included.
    pub tightens: bool,
    /// The `same` of its standing approvals.
    pub same: Option<Vec<(Expr, Place)>>,
}

/// Which proposals a rule is about.
#[derive(Debug)]
pub(super) struct Selector {
    pub name: String,
    pub actions: Vec<String>,
    pub actions_place: Place,
    pub if_present: bool,
    pub when: Option<(Expr, Place)>,
}

#[derive(Debug)]
pub(super) struct Consequence {
    pub kind: DecisionKind,
    pub reason: String,
    pub approvers: Vec<String>,
    pub quorum: usize,
    pub standing: Option<StandingTerms>,
    pub place: Place,
}

impl Selector {
    pub fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| glob::matches(pattern, action))
    }

    pub fn holds(&self, vars: &Vars) -> Result<bool, ExprError> {
        self.when.as_ref().map_or(Ok(true), |(when, _)| when.holds(vars))
    }

    /// Whether its condition reads something that the agent sets as it likes, apart from the parameters.
    pub fn reads_the_agents_words(&self) -> bool {
        // The session's age follows from the session that the agent names.
        self.when.as_ref().is_some_and(|(when, _)| {
            when.mentions("flags") || when.mentions("session") || when.mentions_more_than("history", "labels")
        })
    }

    pub fn reads_facts(&self) -> bool {
        self.when.as_ref().is_some_and(|(when, _)| when.mentions("facts"))
    }

    pub fn fails(&self, why: &ExprError) -> Evaluation {
        let reason = format!("Rule `{}` could not be applied: {why}", self.name);
        Evaluation::plain(DecisionKind::Block, Some(&self.name), reason)
    }
}

impl Rule {
    /// A glob cannot allow an irreversible action, so that a new handler inherits nothing from an old rule.
    pub fn is_too_vague_for(&self, manifest: &Manifest) -> bool {
        self.consequence.kind == DecisionKind::Allow
            && manifest.effect == Effect::Irreversible
            && !self.selector.actions.contains(&manifest.action)
    }
}

impl Consequence {
    /// Whether this escalation could let through what `other` would not.
    pub fn is_milder_than(&self, other: &Self) -> bool {
        let admits_others = !other.approvers.is_empty()
            && (self.approvers.is_empty() || self.approvers.iter().any(|name| !other.approvers.contains(name)));
        let adds_the_user = self.asks_the_user() && !other.asks_the_user();
        other.kind == DecisionKind::Block || self.quorum < other.quorum || admits_others || adds_the_user
    }

    pub fn asks_the_user(&self) -> bool {
        self.approvers.iter().any(|wanted| wanted == THE_USER)
    }

    pub fn evaluation(&self, rule: Option<&str>) -> Evaluation {
        let mut evaluation = Evaluation::plain(self.kind, rule, self.reason.clone());
        if let Some(escalation) = evaluation.escalations.first_mut() {
            escalation.approvers = self.approvers.clone();
            escalation.quorum = self.quorum;
            escalation.standing = self.standing.clone();
        }
        evaluation
    }
}
