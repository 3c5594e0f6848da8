//! Budgets: limits on a total over a sliding window.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::decision::Evaluation;
use super::question::Question;
use super::rule::{Consequence, Selector};
use crate::digest::Digest;
use crate::expr::{Expr, ExprError, Vars};
use crate::intent::Intent;
use crate::source::Place;

/// A quantity in millionths, so that totals are exact. Finer fractions round up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(pub i128);

impl Amount {
    const SCALE: i128 = 1_000_000;
    pub const ONE: Self = Self(Self::SCALE);

    /// `None` unless it is a number from zero to 2^64.
    pub fn of(value: &Value) -> Option<Self> {
        if let Some(whole) = value.as_u64() {
            return Some(Self(i128::from(whole) * Self::SCALE));
        }
        // It goes through the shortest decimal spelling, because 0.07 × 10^6 is not a whole number in binary.
        let decimal = value.as_f64().filter(|number| (0.0..=u64::MAX as f64).contains(number))?.abs().to_string();
        let (whole, fraction) = decimal.split_once('.').unwrap_or((&decimal, ""));
        let millionths: i128 = format!("{whole}{fraction:0<6.6}").parse().ok()?;
        Some(Self(millionths + i128::from(fraction.len() > 6)))
    }

    pub fn whole(self) -> i128 {
        self.0 / Self::SCALE
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimal = format!("{}.{:06}", self.whole(), self.0 % Self::SCALE);
        f.write_str(decimal.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Per {
    #[default]
    Agent,
    User,
    Session,
    Target,
    All,
}

#[derive(Debug)]
pub(super) struct Budget {
    pub selector: Selector,
    /// Without it, each proposal counts as one.
    pub sum: Option<(Expr, Place)>,
    pub per: Per,
    pub window: Duration,
    pub max: Amount,
    pub consequence: Consequence,
}

/// What one proposal would take from one budget.
#[derive(Clone, Debug)]
pub struct Charge {
    /// The total that it adds to: one budget's, for one agent, user, session or target.
    pub account: Digest,
    pub amount: Amount,
    pub window: Duration,
    pub max: Amount,
    /// Whether the total had room for it when it was judged.
    pub fits: bool,
    pub(super) excess: Evaluation,
}

impl Charge {
    /// The budget's evaluation, if this charge on top of `spent` is too much.
    pub fn excess_over(&self, spent: Amount) -> Option<Evaluation> {
        (spent.0 + self.amount.0 > self.max.0).then(|| self.excess.clone())
    }
}

impl Budget {
    pub fn charge(&self, question: &Question, vars: &Vars) -> Result<Option<Charge>, ExprError> {
        if !self.selector.holds(vars)? {
            return Ok(None);
        }
        let amount = match &self.sum {
            None => Amount::ONE,
            Some((sum, _)) => (sum.eval(vars)?.as_ref().and_then(Amount::of))
                .ok_or_else(|| ExprError::NotAnAmount { expression: sum.source().into() })?,
        };
        Ok(Some(Charge {
            account: self.account(question.intent, question.session),
            amount,
            window: self.window,
            max: self.max,
            fits: true,
            excess: self.consequence.evaluation(Some(&self.selector.name)).for_user(question.intent.user.as_deref()),
        }))
    }

    pub fn reads_facts(&self) -> bool {
        self.selector.reads_facts() || self.sum.as_ref().is_some_and(|(sum, _)| sum.mentions("facts"))
    }

    pub fn account(&self, intent: &Intent, session: Option<&str>) -> Digest {
        // Proposals with no user, or no session, share one total; leaving it out escapes nothing.
        let holder = match self.per {
            Per::Agent => json!(["agent", intent.agent]),
            Per::User => json!(["user", intent.user]),
            Per::Session => json!(["session", intent.agent, intent.user, session]),
            Per::Target => json!(["target", intent.target]),
            Per::All => json!(["all"]),
        };
        Digest::of_json(&json!(["budget", self.selector.name, holder]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact_and_never_negative() {
        let amounts = [json!(7), json!(0.07), json!(1e-9), json!(-1), json!(-0.5), json!("7"), json!(1e30)];
        let shown = amounts.map(|value| Amount::of(&value).map_or("none".into(), |amount| amount.to_string()));
        assert_eq!(shown, ["7", "0.07", "0.000001", "none", "none", "none", "none"]);
    }
}
