//! Every rule's verdict on one proposal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amount, Charge, Decision, Policy, Question, Ruling, Selector};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub decision: Decision,
    /// Rules, then budgets, in the order that they are written.
    pub rules: Vec<RuleVerdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuleVerdict {
    pub name: String,
    /// Absent when it has no say in this proposal.
    pub outcome: Option<Ruling>,
    pub why: String,
}

impl Policy {
    pub fn explain<E>(
        &self,
        question: &Question,
        mut spent: impl FnMut(&Charge) -> Result<Amount, E>,
    ) -> Result<Explanation, E> {
        let (vars, action) = (question.vars(&self.mentioned), &question.intent.action);
        let verdict = |selector: &Selector, outcome, why| RuleVerdict { name: selector.name.clone(), outcome, why };
        let elsewhere =
            |selector: &Selector| verdict(selector, None, format!("it is about {}", selector.actions.join(", ")));
        let condition = |selector: &Selector, holds: bool| match &selector.when {
            Some((when, _)) => format!("`{}` is {holds}", when.source()),
            None => "it has no condition".into(),
        };
        let mut rules = Vec::new();
        for rule in &self.rules {
            let selector = &rule.selector;
            rules.push(match selector.covers(action).then(|| selector.holds(&vars)) {
                None => elsewhere(selector),
                _ if rule.is_too_vague_for(question.manifest) => {
                    verdict(selector, None, "a glob cannot allow an irreversible action".into())
                }
                Some(Ok(holds)) => {
                    verdict(selector, holds.then_some(rule.consequence.ruling), condition(selector, holds))
                }
                Some(Err(why)) => verdict(selector, Some(Ruling::Block), why),
            });
        }
        for budget in &self.budgets {
            let selector = &budget.selector;
            rules.push(match selector.covers(action).then(|| budget.charge(question, &vars)) {
                None => elsewhere(selector),
                Some(Ok(None)) => verdict(selector, None, condition(selector, false)),
                Some(Ok(Some(charge))) => {
                    let spent = spent(&charge)?;
                    let why = format!("{spent} of {} is spent, and this adds {}", charge.max, charge.amount);
                    verdict(selector, charge.judge(spent).map(|excess| excess.decision.outcome), why)
                }
                Some(Err(why)) => verdict(selector, Some(Ruling::Block), why),
            });
        }
        Ok(Explanation { decision: self.judge_with_budgets(question, spent)?.0.decision, rules })
    }
}
