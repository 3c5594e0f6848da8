//! When an agent, or one of its users, has been refused often enough to be paused.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::intent::Intent;
use crate::pause::PauseScope;
use crate::units::Span;

/// Pauses an agent or a user whose proposals keep being refused.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    pub in_a_row: Option<NonZeroUsize>,
    pub per_day: Option<NonZeroUsize>,
    /// Whose refusals are counted together, and who is paused.
    #[serde(default)]
    per: Counted,
    /// The pause ends by itself after this long. Without it, a person must resume.
    pub cool_down: Option<Span>,
    /// The kinds of refusal that count. The default is all.
    counts: Option<Vec<RefusalKind>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Counted {
    #[default]
    Agent,
    /// A proposal that has no user counts against its agent.
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    Blocked,
    OverBudget,
    Denied,
}

impl Breaker {
    /// Why there is to be a pause, if there is.
    pub fn trips(&self, in_a_row: usize, today: usize) -> Option<String> {
        match (self.in_a_row, self.per_day) {
            (Some(most), _) if in_a_row >= most.get() => Some(format!("{in_a_row} refusals in a row")),
            (_, Some(most)) if today >= most.get() => Some(format!("{today} refusals in a day")),
            _ => None,
        }
    }

    pub fn counts(&self, kind: RefusalKind) -> bool {
        self.counts.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    /// Whom a refusal of this intent counts against.
    pub fn scope_of(&self, intent: &Intent) -> PauseScope {
        match (&intent.user, self.per) {
            (Some(user), Counted::User) => PauseScope::User(user.clone()),
            _ => PauseScope::Agent(intent.agent.clone()),
        }
    }

    pub(super) fn counts_nothing(&self) -> bool {
        self.counts.as_ref().is_some_and(Vec::is_empty)
    }

    /// Neither way of counting is always the stricter, so two files must agree on it.
    pub(super) fn counts_alike(&self, other: &Self) -> bool {
        self.per == other.per
    }

    /// The stricter of each key stands, so that another file cannot loosen it.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            in_a_row: self.in_a_row.into_iter().chain(other.in_a_row).min(),
            per_day: self.per_day.into_iter().chain(other.per_day).min(),
            per: self.per,
            cool_down: self.cool_down.zip(other.cool_down).map(|(one, another)| one.max(another)),
            counts: self.counts.zip(other.counts).map(|(some, more)| [some, more].concat()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_second_breaker_can_only_tighten_the_first() {
        let breaker = |keys| serde_json::from_value::<Breaker>(keys).unwrap();
        let mild = || breaker(json!({ "in_a_row": 5, "per": "user", "cool_down": "1m", "counts": ["blocked"] }));
        let both = mild().and(breaker(json!({ "per": "user", "cool_down": "2m", "counts": ["denied"] })));
        assert_eq!((both.per, both.cool_down.unwrap().0.as_secs()), (Counted::User, 120));
        let kinds = [RefusalKind::Blocked, RefusalKind::Denied, RefusalKind::OverBudget];
        assert_eq!(kinds.map(|kind| both.counts(kind)), [true, true, false]);

        let strict = mild().and(breaker(json!({ "in_a_row": 2, "per": "user" })));
        assert!(mild().counts_alike(&strict) && !mild().counts_alike(&breaker(json!({ "per_day": 1000 }))));
        assert_eq!((strict.cool_down, strict.trips(2, 2).is_some()), (None, true));
        assert_eq!(kinds.map(|kind| strict.counts(kind)), [true; 3]);
    }
}
