//! What this process has seen since it started. It is counted from committed audit entries, so the
//! numbers cannot disagree with the record. No label is of an agent's choosing.

use std::collections::BTreeMap;
use std::time::Duration;

use actiond_core::audit::{Entry, Event};
use actiond_core::outcome::ErrorCode;
use actiond_gate::monitoring::Observer;
use parking_lot::Mutex;
use prometheus::proto::MetricType::{COUNTER, HISTOGRAM};

use super::exposition::{Exposition, Histogram};

/// Shown from the start, since `increase` misses the first count of a series that is born with it.
const REFUSALS: [&str; 4] = ["proposal_refused", "review_refused", "grant_refused", "report_refused"];

#[derive(Default)]
pub(crate) struct Meters(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    /// By action, the state that followed, and error code.
    runs: BTreeMap<[String; 3], u64>,
    /// By action.
    violations: BTreeMap<String, u64>,
    run_times: BTreeMap<String, Histogram>,
    start_delays: Histogram,
    refusals: BTreeMap<String, u64>,
    commits: Histogram,
    failed_commits: u64,
    is_store_failing: bool,
}

impl Observer for Meters {
    fn committed(&self, entries: &[(Entry, Event)], took: Duration) {
        // A commit that changed nothing says nothing about the disk.
        if !entries.is_empty() {
            let mut counts = self.0.lock();
            counts.is_store_failing = false;
            counts.commits.observe(took.as_secs_f64());
            for (entry, event) in entries {
                counts.count(entry, event);
            }
        }
    }

    fn failed(&self) {
        let mut counts = self.0.lock();
        counts.failed_commits += 1;
        counts.is_store_failing = true;
    }
}

impl Counts {
    fn count(&mut self, entry: &Entry, event: &Event) {
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
        if event.is_refusal() {
            *self.refusals.entry(entry.event.clone()).or_default() += 1;
        }
        if let Event::Claimed { waited_ms: Some(waited), .. } = event {
            self.start_delays.observe(seconds(*waited));
        }
        let Some(end) = event.attempt_end() else { return };
        // An attempt that is reported late was counted when it was lost.
        if !matches!(event, Event::ReportedLate(_)) {
            let state = entry.state().map(|state| state.to_string()).unwrap_or_default();
            let code = entry.error_code().map(|code| code.to_string()).unwrap_or_default();
            *self.runs.entry([end.action.clone(), state, code]).or_default() += 1;
        }
        if end.attempt_code == Some(ErrorCode::ScopeViolation) {
            *self.violations.entry(end.action.clone()).or_default() += 1;
        }
        if let Some(duration) = end.duration_ms {
            self.run_times.entry(end.action.clone()).or_default().observe(seconds(duration));
        }
    }
}

impl Meters {
    pub(super) fn is_store_failing(&self) -> bool {
        self.0.lock().is_store_failing
    }

    pub(super) fn note_store_recovered(&self) {
        self.0.lock().is_store_failing = false;
    }

    pub(super) fn write<'a>(&self, out: &mut Exposition, actions: impl Iterator<Item = &'a String>) {
        let mut counts = self.0.lock().clone();
        actions.for_each(|action| _ = counts.violations.entry(action.clone()).or_default());
        out.family("runs_total", COUNTER, "Attempts that ended, by the state that followed and its error code.");
        for ([action, state, code], count) in &counts.runs {
            out.sample(&[("action", action), ("state", state), ("code", code)], *count as f64);
        }
        out.family("scope_violations_total", COUNTER, "Runs stopped for a request outside their scope.");
        for (action, count) in &counts.violations {
            out.sample(&[("action", action)], *count as f64);
        }
        out.family("refusals_total", COUNTER, "Refusals that went on record.");
        for event in REFUSALS {
            _ = counts.refusals.entry(event.into()).or_default();
        }
        for (event, count) in &counts.refusals {
            out.sample(&[("event", event)], *count as f64);
        }
        out.family("run_seconds", HISTOGRAM, "From an attempt's claim to its report.");
        for (action, times) in &counts.run_times {
            out.histogram(&[("action", action)], times);
        }
        out.family("start_delay_seconds", HISTOGRAM, "From a grant to its claim.").histogram(&[], &counts.start_delays);
        out.family("commit_seconds", HISTOGRAM, "Commits to the store.").histogram(&[], &counts.commits);
        out.family("commit_failures_total", COUNTER, "Commits that failed.").sample(&[], counts.failed_commits as f64);
    }
}
