//! What a plan's steps add up to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::authority::Rules;
use crate::manifest::{Effect, Manifest};
use crate::money;
use crate::proposal::Proposal;

/// The steps of one action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Total {
    pub action: String,
    pub effect: Option<Effect>,
    pub count: usize,
    /// For each parameter that the action's summary shows as money, its sum in each currency.
    pub amounts: Vec<String>,
}

/// In the order in which the actions first occur. Steps that were left out do not count.
pub fn totals(steps: &[&Proposal], rules: Rules) -> Vec<Total> {
    let counted: Vec<_> = steps.iter().copied().filter(|step| step.left_out_by().is_none()).collect();
    let mut totals: Vec<Total> = Vec::new();
    for first in &counted {
        let action = &first.intent.action;
        if totals.iter().all(|total| total.action != *action) {
            let alike: Vec<_> = counted.iter().copied().filter(|step| step.intent.action == *action).collect();
            let amounts = rules.action_of(first).and_then(|it| amounts(&alike, &it.manifest)).unwrap_or_default();
            let effect = first.action.as_ref().map(|action| action.effect);
            totals.push(Total { action: action.clone(), effect, count: alike.len(), amounts });
        }
    }
    totals
}

/// `None` if any step lacks an amount that another has, since the sum would then understate the plan.
fn amounts(steps: &[&Proposal], manifest: &Manifest) -> Option<Vec<String>> {
    let mut sums: BTreeMap<(&String, String), i64> = BTreeMap::new();
    for name in manifest.params.as_json()["properties"].as_object()?.keys() {
        let currency = |step: &Proposal| manifest.currency_of(name, &step.intent.params);
        if steps.iter().all(|step| currency(step).is_none()) {
            continue;
        }
        for step in steps {
            let sum = sums.entry((name, currency(step)?)).or_default();
            // A negative amount must not offset the others.
            *sum = sum.checked_add(step.intent.params.get(name)?.as_i64().filter(|amount| *amount >= 0)?)?;
        }
    }
    sums.into_iter().map(|((_, currency), sum)| money::format(sum, &currency)).collect()
}
