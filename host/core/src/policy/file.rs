//! A policy file as it is written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::budget::{Budget, Per};
use super::rule::{Consequence, NO_RULE, Rule, Selector};
use super::standing::StandingFile;
use super::{Amount, Breaker, DecisionKind, Policy};
use crate::digest::Digest;
use crate::expr::Expr;
use crate::policy::StandingTerms;
use crate::source::{Fault, Place, Source};
use crate::units::Span;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "actiond policy")]
pub struct PolicyFile {
    #[serde(default)]
    rule: Vec<RuleFile>,
    /// What happens when no rule matches. Without it, any one approver is asked.
    default: Option<DefaultFile>,
    #[serde(default)]
    budget: Vec<BudgetFile>,
    breaker: Option<Breaker>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BudgetFile {
    name: String,
    /// An action's name, a glob, or a list of them.
    action: Names,
    /// An expression that must be true for a proposal to count.
    when: Option<String>,
    /// An expression for how much a proposal counts. The default is one.
    sum: Option<String>,
    /// Who has a total of their own.
    #[serde(default)]
    per: Per,
    /// How long a proposal counts, from its grant.
    window: Span,
    /// The most that the total may reach, this proposal included.
    max: serde_json::Number,
    /// `escalate` or `block`.
    decision: DecisionKind,
    reason: Option<String>,
    approvers: Option<Names>,
    quorum: Option<usize>,
    #[serde(default)]
    if_present: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    name: String,
    /// An action's name, a glob, or a list of them.
    action: Names,
    /// An expression that must be true for the rule to match.
    when: Option<String>,
    decision: DecisionKind,
    /// Shown to the agent and the approver.
    reason: Option<String>,
    /// With `escalate`: the groups or names that may approve, or `$user` for the agent's own user. The default is any approver.
    approvers: Option<Names>,
    /// With `escalate`: how many distinct people must approve.
    quorum: Option<usize>,
    /// With `escalate`: it only adds to what would be decided without it, the default included. A rule that reads `flags` or `session` always does.
    tighten: Option<bool>,
    /// With `escalate`: lets an approval also cover later proposals like the approved one.
    standing: Option<StandingFile>,
    /// Lets the rule name an action that is not installed.
    #[serde(default)]
    if_present: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DefaultFile {
    /// `escalate` or `block`.
    decision: DecisionKind,
    reason: Option<String>,
    approvers: Option<Names>,
    quorum: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name in quotes, or a list of names")]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        match names {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        }
    }
}

impl Policy {
    /// Adds one file's rules. [`Policy::check`] then holds them to the catalog.
    pub fn add(&mut self, source: &Source) -> Result<(), Fault> {
        let file: PolicyFile = source.parse()?;
        for (index, rule) in file.rule.into_iter().enumerate() {
            let at = Table { source, path: &["rule", &index.to_string()] };
            let reason = rule.reason.unwrap_or_else(|| format!("Rule `{}` matched", rule.name));
            let selector = self.selector(&at, rule.name, rule.action, rule.when, rule.if_present)?;
            let standing = rule.standing;
            let mut rule = Rule {
                tightens: at.tightens(rule.tighten, rule.decision, &selector)?,
                selector,
                consequence: at.consequence(rule.decision, reason, rule.approvers, rule.quorum)?,
                same: None,
            };
            if let Some(standing) = standing {
                at.offer_standing(&mut rule, standing)?;
                self.offers_standing = true;
            }
            self.rule_index.add(self.rules.len(), &rule.selector.actions);
            self.rules.push(rule);
        }
        for (index, budget) in file.budget.into_iter().enumerate() {
            let budget = self.budget(&Table { source, path: &["budget", &index.to_string()] }, budget)?;
            self.budgets.push(budget);
        }
        if let Some(breaker) = file.breaker {
            if breaker.counts_nothing() {
                let why = "with an empty list nothing would count; name a kind, or remove the [breaker]";
                return Err(source.fault(&["breaker", "counts"], why));
            }
            if self.breaker.as_ref().is_some_and(|earlier| !earlier.counts_alike(&breaker)) {
                let why =
                    "another file's [breaker] has a different `per` (the default is \"agent\"); give both the same";
                return Err(source.fault(&["breaker"], why));
            }
            self.breaker = self.breaker.take().into_iter().chain([breaker]).reduce(Breaker::and);
        }
        let sums = self.budgets.iter().filter_map(|budget| budget.sum.as_ref());
        let same = self.rules.iter().flat_map(|rule| rule.same.iter().flatten());
        let expressions = self.selectors().filter_map(|it| it.when.as_ref()).chain(sums).chain(same);
        self.mentioned = expressions.flat_map(|(it, _)| it.variables()).collect();
        if let Some(default) = file.default {
            let at = Table { source, path: &["default"] };
            if let Some(first) = &self.default {
                return Err(at.fault("decision", format!("there is already a [default], at {}", first.place)));
            }
            if default.decision == DecisionKind::Allow {
                return Err(at.fault("decision", "the default is `escalate` or `block`; write a rule to allow"));
            }
            let reason = default.reason.unwrap_or_else(|| NO_RULE.into());
            self.default = Some(at.consequence(default.decision, reason, default.approvers, default.quorum)?);
        }
        Ok(())
    }

    fn budget(&self, at: &Table, file: BudgetFile) -> Result<Budget, Fault> {
        if file.decision == DecisionKind::Allow {
            return Err(at.fault("decision", "a budget's `decision` is `escalate` or `block`"));
        }
        let max = Amount::of(&file.max.into()).ok_or_else(|| at.fault("max", "`max` must be zero or more"))?;
        let reason = file.reason.unwrap_or_else(|| format!("Budget `{}` allows {max} in {}", file.name, file.window));
        Ok(Budget {
            selector: self.selector(at, file.name, file.action, file.when, file.if_present)?,
            sum: file.sum.map(|text| Ok((at.expression("sum", &text)?, at.place("sum")))).transpose()?,
            per: file.per,
            window: file.window.0,
            max,
            consequence: at.consequence(file.decision, reason, file.approvers, file.quorum)?,
        })
    }

    fn selector(
        &self,
        at: &Table,
        name: String,
        action: Names,
        when: Option<String>,
        if_present: bool,
    ) -> Result<Selector, Fault> {
        if name.trim().is_empty() || name.contains(char::is_control) {
            return Err(at.fault("name", "give it a name, on one line"));
        }
        if let Some(first) = self.selectors().find(|other| other.name == name) {
            return Err(at.fault("name", format!("the name `{name}` is already used, near {}", first.actions_place)));
        }
        let actions = Vec::from(action);
        if actions.is_empty() {
            return Err(at.fault("action", "name at least one action; \"*\" is all of them"));
        }
        let when = when.map(|text| Ok((at.expression("when", &text)?, at.place("when")))).transpose()?;
        Ok(Selector { name, actions, actions_place: at.place("action"), if_present, when })
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.rules.iter().map(|rule| &rule.selector).chain(self.budgets.iter().map(|budget| &budget.selector))
    }
}

/// One table of a policy file.
struct Table<'a> {
    source: &'a Source,
    path: &'a [&'a str],
}

impl Table<'_> {
    fn place(&self, key: &str) -> Place {
        self.source.place(&[self.path, &[key]].concat())
    }

    fn fault(&self, key: &str, message: impl std::fmt::Display) -> Fault {
        self.place(key).fault(message)
    }

    fn expression(&self, key: &str, text: &str) -> Result<Expr, Fault> {
        Expr::parse(text).map_err(|why| self.fault(key, why))
    }

    fn offer_standing(
        &self,
        rule: &mut Rule,
        StandingFile { max_for, max_uses, same }: StandingFile,
    ) -> Result<(), Fault> {
        let Rule { selector, consequence, tightens, .. } = &*rule;
        if consequence.kind != DecisionKind::Escalate {
            return Err(self.fault("standing", "`standing` needs `decision = \"escalate\"`"));
        }
        let max_uses = max_uses.map(u32::from);
        let when = selector.when.as_ref().map(|(when, _)| when.source());
        let demand = (&consequence.reason, &consequence.approvers, consequence.quorum, tightens);
        let rule_digest = Digest::of_json(&(&selector.name, &selector.actions, when, demand, max_for, max_uses, &same));
        let parse = |text: &String| Ok((self.expression("standing", text)?, self.place("standing")));
        rule.same = same.as_ref().map(|same| same.iter().map(parse).collect()).transpose()?;
        rule.consequence.standing = Some(StandingTerms { max_for, max_uses, same, rule_digest });
        Ok(())
    }

    fn tightens(&self, written: Option<bool>, kind: DecisionKind, selector: &Selector) -> Result<bool, Fault> {
        let escalates = kind == DecisionKind::Escalate;
        let must = escalates && selector.reads_the_agents_words();
        match written {
            Some(_) if !escalates => Err(self.fault("tighten", "`tighten` needs `decision = \"escalate\"`")),
            Some(false) if must => {
                let why = "a rule that reads `flags` or the session always tightens, \
                    since the agent controls those; remove this key";
                Err(self.fault("tighten", why))
            }
            _ => Ok(written.unwrap_or(must)),
        }
    }

    fn consequence(
        &self,
        kind: DecisionKind,
        reason: String,
        approvers: Option<Names>,
        quorum: Option<usize>,
    ) -> Result<Consequence, Fault> {
        if kind != DecisionKind::Escalate && (approvers.is_some() || quorum.is_some()) {
            return Err(self.fault("decision", "`approvers` and `quorum` need `decision = \"escalate\"`"));
        }
        let approvers = approvers.map(Vec::from);
        if approvers.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                self.fault("approvers", "name at least one group or person, or leave `approvers` out for anyone")
            );
        }
        if quorum == Some(0) {
            return Err(self.fault("quorum", "a quorum is at least 1"));
        }
        let approvers = approvers.unwrap_or_default();
        let quorum = quorum.unwrap_or(1);
        Ok(Consequence { kind, reason, approvers, quorum, standing: None, place: self.place("approvers") })
    }
}
