//! What every rule says of one proposal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rule::Selector;
use super::{Amount, Charge, Decision, DecisionKind, Policy, Question};

/// What each rule says of one proposal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub decision: Decision,
    /// Rules, then budgets, in the order that they are written.
    pub rules: Vec<RuleResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RuleVerdict")]
pub struct RuleResult {
    pub name: String,
    /// Absent when it has no say in this proposal.
    pub outcome: Option<DecisionKind>,
    pub why: String,
}

impl Policy {
    pub fn explain<E>(
        &self,
        question: &Question,
        mut spent: impl FnMut(&Charge) -> Result<Amount, E>,
    ) -> Result<Explanation, E> {
        let vars = question.vars(&self.mentioned);
        let action = &question.intent.action;
        let result = |selector: &Selector, outcome, why| RuleResult { name: selector.name.clone(), outcome, why };
        let elsewhere =
            |selector: &Selector| result(selector, None, format!("it is about {}", selector.actions.join(", ")));
        let condition = |selector: &Selector, holds: bool| match &selector.when {
            Some((when, _)) => format!("`{}` is {holds}", when.source()),
            None => "it has no condition".into(),
        };
        let without_facts =
            |selector: &Selector| result(selector, None, "it turns on facts, which were not looked up".into());
        let mut rules = Vec::new();
        for rule in &self.rules {
            let selector = &rule.selector;
            rules.push(match selector.covers(action).then(|| selector.holds(&vars)) {
                None => elsewhere(selector),
                _ if rule.is_too_vague_for(question.manifest) => {
                    result(selector, None, "a glob cannot allow an irreversible action".into())
                }
                Some(Err(_)) if question.facts.is_none() && selector.reads_facts() => without_facts(selector),
                Some(Ok(holds)) => {
                    let evaluation = rule.consequence.evaluation(None).for_user(question.intent.user.as_deref());
                    result(selector, holds.then_some(evaluation.decision.outcome), condition(selector, holds))
                }
                Some(Err(why)) => result(selector, Some(DecisionKind::Block), why.to_string()),
            });
        }
        for budget in &self.budgets {
            let selector = &budget.selector;
            rules.push(match selector.covers(action).then(|| budget.charge(question, &vars)) {
                None => elsewhere(selector),
                Some(Err(_)) if question.facts.is_none() && budget.reads_facts() => without_facts(selector),
                Some(Ok(None)) => result(selector, None, condition(selector, false)),
                Some(Ok(Some(charge))) => {
                    let spent = spent(&charge)?;
                    let why = format!("{spent} of {} is spent, and this adds {}", charge.max, charge.amount);
                    result(selector, charge.excess_over(spent).map(|excess| excess.decision.outcome), why)
                }
                Some(Err(why)) => result(selector, Some(DecisionKind::Block), why.to_string()),
            });
        }
        Ok(Explanation { decision: self.evaluate_with_budgets(question, spent)?.0.decision, rules })
    }
}
