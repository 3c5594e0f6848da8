//! How the gate is being used: what became of proposals, and how long people took over them.

use std::collections::BTreeMap;

use actiond_core::units::Timestamp;
use actiond_store::{Measure, Store, Tally, WAITS};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Gate, Refusal};

const USUAL_DAYS: u32 = 30;
const MOST_DAYS: u32 = 366;
/// Fewer decisions than this say nothing about a rule.
const ENOUGH_DECISIONS: u64 = 20;
const NEARLY_ALWAYS_PERCENT: u64 = 95;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    /// How many days (UTC) to cover, today included. The default is 30, and the most 366.
    pub days: Option<u32>,
}

/// A proposal counts on the day that it was made, as it stands now.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub since: Timestamp,
    pub funnel: Funnel,
    /// From the day of `since` to today.
    pub by_day: Vec<Funnel>,
    pub by_agent: BTreeMap<String, Funnel>,
    pub by_action: BTreeMap<String, Funnel>,
    /// By the rule that first decided.
    pub by_rule: BTreeMap<String, Funnel>,
    /// Those that `by_rule` leaves out: the default, a pause or an unknown action decided them.
    #[serde(default)]
    pub by_no_rule: Funnel,
    /// Those that `by_action` leaves out, since they named no action that was installed.
    #[serde(default)]
    pub by_no_action: Funnel,
    /// Rules of which people approved at least 95% unchanged, over 20 or more decisions with no incident.
    pub nearly_always_approved: Vec<String>,
    /// From the proposal to the approval or denial that settled it.
    pub time_to_decide: Vec<Wait>,
    /// Now, whenever they were made.
    pub pending: u64,
    pub oldest_pending_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Funnel {
    /// The sum of `allowed`, `escalated` and `blocked`.
    pub proposed: u64,
    pub allowed: u64,
    pub escalated: u64,
    pub blocked: u64,
    pub approved: u64,
    /// Those of `approved` whose parameters a person changed.
    pub edited: u64,
    pub denied: u64,
    /// Escalated, and then expired, cancelled or blocked before people had decided.
    pub lapsed: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub unknown: u64,
    pub incidents: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub from_seconds: u64,
    /// Absent for the last, which holds all that took longer.
    pub under_seconds: Option<u64>,
    pub count: u64,
}

impl Funnel {
    fn add(&mut self, tally: &Tally) {
        self.proposed += tally.count(Measure::Proposed);
        self.allowed += tally.count(Measure::Allowed);
        self.escalated += tally.count(Measure::Escalated);
        self.blocked += tally.count(Measure::Blocked);
        self.approved += tally.count(Measure::Approved);
        self.edited += tally.count(Measure::Edited);
        self.denied += tally.count(Measure::Denied);
        self.lapsed += tally.count(Measure::Lapsed);
        self.succeeded += tally.count(Measure::Succeeded);
        self.failed += tally.count(Measure::Failed);
        self.unknown += tally.count(Measure::Unresolved);
        self.incidents += tally.count(Measure::Incident);
    }

    pub fn decided(&self) -> u64 {
        self.approved + self.denied
    }

    pub fn approved_unchanged(&self) -> u64 {
        self.approved.saturating_sub(self.edited)
    }

    /// Escalated, and still pending.
    pub fn waiting(&self) -> u64 {
        self.escalated.saturating_sub(self.decided() + self.lapsed)
    }

    fn is_nearly_always_approved(&self) -> bool {
        self.decided() >= ENOUGH_DECISIONS
            && self.incidents == 0
            && self.approved_unchanged() * 100 >= self.decided() * NEARLY_ALWAYS_PERCENT
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let spell =
            |seconds: u64| if seconds < 3600 { format!("{}m", seconds / 60) } else { format!("{}h", seconds / 3600) };
        match (self.from_seconds, self.under_seconds) {
            (0, Some(under)) => write!(f, "under {}", spell(under)),
            (from, Some(under)) => write!(f, "{} to {}", spell(from), spell(under)),
            (from, None) => write!(f, "{} or more", spell(from)),
        }
    }
}

impl Stats {
    /// The range that holds the median time to decide.
    pub fn median_wait(&self) -> Option<&Wait> {
        let all = self.time_to_decide.iter().map(|wait| wait.count).sum::<u64>();
        let mut so_far = 0;
        self.time_to_decide.iter().find(|wait| {
            so_far += wait.count;
            so_far > 0 && so_far * 2 >= all
        })
    }

    async fn read(store: &Store, days: u32) -> actiond_store::Result<Self> {
        let first_day = Tally::day_of(Timestamp::now()) + 1 - i64::from(days);
        let bounds = WAITS.map(|bound| bound.as_secs());
        let ranges = [0].into_iter().chain(bounds).zip(bounds.map(Some).into_iter().chain([None]));
        let mut stats = Self {
            since: Tally::start_of(first_day),
            by_day: vec![Funnel::default(); days as usize],
            time_to_decide: ranges
                .map(|(from_seconds, under_seconds)| Wait { from_seconds, under_seconds, count: 0 })
                .collect(),
            pending: store.backlog().await?.pending,
            oldest_pending_at: store.oldest_pending_at().await?,
            ..Self::default()
        };
        for tally in store.tallies_since(first_day).await? {
            // A day ahead of this clock is left for when it comes.
            let Some(day) = stats.by_day.get_mut((tally.day - first_day) as usize) else { continue };
            day.add(&tally);
            stats.funnel.add(&tally);
            stats.time_to_decide.iter_mut().zip(tally.waits()).for_each(|(wait, count)| wait.count += count);
            if tally.rule.is_empty() {
                stats.by_no_rule.add(&tally);
            }
            if tally.action.is_empty() {
                stats.by_no_action.add(&tally);
            }
            let groups = [
                (&mut stats.by_agent, &tally.agent),
                (&mut stats.by_action, &tally.action),
                (&mut stats.by_rule, &tally.rule),
            ];
            for (group, name) in groups.into_iter().filter(|(_, name)| !name.is_empty()) {
                group.entry(name.clone()).or_default().add(&tally);
            }
        }
        let habitual = stats.by_rule.iter().filter(|(_, funnel)| funnel.is_nearly_always_approved());
        stats.nearly_always_approved = habitual.map(|(rule, _)| rule.clone()).collect();
        Ok(stats)
    }
}

impl Gate {
    pub async fn stats(&self, period: Period) -> Result<Stats, Refusal> {
        let days = period.days.unwrap_or(USUAL_DAYS);
        if !(1..=MOST_DAYS).contains(&days) {
            return Err(Refusal::new(Code::InvalidRequest, format!("`days` is from 1 to {MOST_DAYS}")));
        }
        Ok(Stats::read(&self.store, days).await?)
    }
}
