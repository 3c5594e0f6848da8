//! What policy says of a proposal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::units::Span;

/// In `approvers`, it stands for the person for whom the agent acts.
pub const THE_USER: &str = "$user";

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Ruling")]
pub enum DecisionKind {
    Allow,
    Escalate,
    Block,
}

/// What a rule lets its approvers give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandingTerms {
    pub max_for: Span,
    /// Absent if only time limits it.
    pub max_uses: Option<u32>,
    /// Expressions whose values a later proposal must share. Absent for every parameter.
    pub same: Option<Vec<String>>,
    /// Of the rule as it is written.
    pub rule_digest: Digest,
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
    /// Groups, names, or `$user`. Empty means any approver.
    pub approvers: Vec<String>,
    /// How many distinct people must approve.
    pub quorum: usize,
    /// Present if its rule offers standing approvals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<StandingTerms>,
}

impl Escalation {
    /// Whether it asks this approver. No name or group passes for `$user`.
    pub fn admits(&self, name: &str, groups: &[String]) -> bool {
        let mut named = self.approvers.iter().filter(|wanted| *wanted != THE_USER);
        self.approvers.is_empty() || named.any(|wanted| wanted == name || groups.contains(wanted))
    }

    pub fn asks_the_user(&self) -> bool {
        self.approvers.iter().any(|wanted| wanted == THE_USER)
    }

    pub fn asks_only_the_user(&self) -> bool {
        self.asks_the_user() && self.approvers.iter().all(|wanted| wanted == THE_USER)
    }

    pub(super) fn always_needs_an_approver(&self) -> bool {
        !self.asks_the_user() && self.standing.is_none()
    }

    /// Such as "finance or legal".
    pub fn approvers_in_words(&self) -> String {
        if self.approvers.is_empty() {
            return "any approver".into();
        }
        let names = self.approvers.iter().map(|name| if name == THE_USER { "the agent's user" } else { name });
        names.collect::<Vec<_>>().join(" or ")
    }
}

/// A decision, with all the approvals that it asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    pub decision: Decision,
    /// Empty unless the decision is to escalate.
    pub escalations: Vec<Escalation>,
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
            standing: None,
        });
        Self { decision: Decision { outcome, rule, reason }, escalations: escalation.into_iter().collect() }
    }

    /// A demand that only the agent's user could meet is a block if it has none.
    pub(super) fn for_user(self, user: Option<&str>) -> Self {
        if user.is_some() || !self.escalations.iter().any(Escalation::asks_only_the_user) {
            return self;
        }
        let reason = "This needs its user's confirmation, and the agent acts for nobody".into();
        Self::plain(DecisionKind::Block, self.decision.rule.as_deref(), reason)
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
