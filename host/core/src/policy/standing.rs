//! A rule's offer of standing approvals, and what makes two proposals alike under it.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::rule::Rule;
use super::{Escalation, Policy, Question};
use crate::expr::{ExprError, Vars};
use crate::standing::Shared;
use crate::units::Span;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StandingFile {
    /// The longest that an approver may let it stand.
    pub max_for: Span,
    /// The most later proposals that it may cover. Without this, only time limits it.
    pub max_uses: Option<NonZeroU32>,
    /// Expressions whose values a later proposal must share with the approved one. The default is every parameter.
    pub same: Option<Vec<String>>,
}

impl Rule {
    /// `same`, and then the facts that the condition reads. A value is `Err` if it cannot be worked out.
    fn shared(&self, question: &Question, vars: &Vars) -> Vec<(String, Result<Option<Value>, ExprError>)> {
        let mut shared: Vec<_> = match &self.same {
            Some(same) => same.iter().map(|(expr, _)| (expr.source().to_owned(), expr.eval(vars))).collect(),
            None => vec![("params".into(), Ok(Some(question.intent.params.clone())))],
        };
        if let Some((when, _)) = &self.selector.when {
            let read = question.manifest.facts.iter().filter(|fact| fact.is_held && when.may_read("facts", &fact.name));
            let value = |name: &str| question.facts.and_then(|facts| facts.get(name)).cloned();
            shared.extend(read.map(|fact| (format!("facts.{}", fact.name), Ok(value(&fact.name)))));
        }
        shared
    }
}

impl Policy {
    fn rule_named(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.selector.name == name)
    }

    pub fn offers_standing_for(&self, action: &str) -> bool {
        self.offers_standing
            && self.rules.iter().any(|it| it.consequence.standing.is_some() && it.selector.covers(action))
    }

    pub fn offers_standing(&self) -> bool {
        self.offers_standing
    }

    /// What the rule of this name asks, if it offers standing approvals.
    pub(crate) fn standing_demand(&self, name: &str) -> Option<Escalation> {
        let demand = self.rule_named(name)?.consequence.evaluation(Some(name)).escalations.pop();
        demand.filter(|demand| demand.standing.is_some())
    }

    /// The values that make proposals alike under the rule. `None` if one cannot be worked out.
    pub(crate) fn likeness_under(&self, name: &str, question: &Question) -> Option<Value> {
        let shared = self.rule_named(name)?.shared(question, &question.vars(&self.mentioned));
        // A list tells a value that is missing from one that is null.
        let values = shared.into_iter().map(|(_, value)| Some(Value::from_iter(value.ok()?)));
        let mut values = values.collect::<Option<Value>>()?;
        crate::json::quote_wide_integers(&mut values);
        Some(values)
    }

    /// The same, for people.
    pub(crate) fn shared_under(&self, name: &str, question: &Question) -> Vec<Shared> {
        let shared = self.rule_named(name).map(|rule| rule.shared(question, &question.vars(&self.mentioned)));
        let shown = |(expression, value): (_, Result<_, _>)| Shared { expression, value: value.ok().flatten() };
        shared.into_iter().flatten().map(shown).collect()
    }
}
