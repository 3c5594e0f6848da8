//! `/metrics`. What comes from the store holds for every gate that shares it, and outlasts a restart.

use std::sync::atomic::Ordering;

use actiond_core::units::Timestamp;
use actiond_gate::monitoring::{Gauges, WAITS};
use actiond_gate::queries::Measure;
use actiond_gate::views::Status;
use prometheus::proto::MetricType::{COUNTER, GAUGE, HISTOGRAM};

use super::exposition::Exposition;
use super::line_queue::LOG;
use crate::Server;
use crate::notify::status::RouteStatus;

const STAGES: [(&str, Measure); 11] = [
    ("allowed", Measure::Allowed),
    ("escalated", Measure::Escalated),
    ("blocked", Measure::Blocked),
    ("approved", Measure::Approved),
    ("edited", Measure::Edited),
    ("denied", Measure::Denied),
    ("lapsed", Measure::Lapsed),
    ("succeeded", Measure::Succeeded),
    ("failed", Measure::Failed),
    ("unknown", Measure::Unresolved),
    ("incident", Measure::Incident),
];

impl Server {
    /// Answers even when the store does not, which is when it is needed most.
    pub(super) async fn metrics(&self) -> Exposition {
        let gauges = self.gate.gauges().await;
        let is_readable = gauges.is_ok();
        let mut out = gauges.map(|gauges| stored_metrics(&gauges, self.gate.now())).unwrap_or_default();
        out.family("store_readable", GAUGE, "Whether the store could be read.").sample(&[], f64::from(is_readable));
        out.family("build_info", GAUGE, "The version.").sample(&[("version", env!("CARGO_PKG_VERSION"))], 1.0);
        out.family("log_lines_dropped_total", COUNTER, "Log lines that standard error did not take.");
        out.sample(&[], LOG.dropped() as f64);
        out.family("login_failures_total", COUNTER, "Wrong tokens at the login page, and failed sign-ons.");
        out.sample(&[], self.failed_logins.total.load(Ordering::Relaxed) as f64);
        let snapshot = self.gate.snapshot();
        out.family("action_ready", GAUGE, "Whether an executor can run the action.");
        for action in self.gate.action_statuses().actions {
            out.sample(&[("action", &action.name)], f64::from(action.status == Status::Ready));
        }
        self.meters.write(&mut out, snapshot.catalog.actions.keys());
        if let Ok(list) = self.route_statuses().await {
            route_metrics(&mut out, &list.routes);
        }
        out
    }
}

fn age(since: Option<Timestamp>, now: Timestamp) -> f64 {
    since.map_or(0.0, |since| now.since(since).as_secs_f64())
}

fn stored_metrics(gauges: &Gauges, now: Timestamp) -> Exposition {
    let mut out = Exposition::default();
    let totals = &gauges.totals;
    out.family("proposals_total", COUNTER, "Proposals that were made. The action is empty if there is none such.");
    totals
        .iter()
        .for_each(|it| out.sample(&[("agent", &it.agent), ("action", &it.action)], it.count(Measure::Proposed) as f64));
    out.family("funnel", GAUGE, "Proposals that stand at a stage or have passed it.");
    for (tally, (stage, measure)) in totals.iter().flat_map(|tally| STAGES.map(|stage| (tally, stage))) {
        out.sample(
            &[("agent", &tally.agent), ("action", &tally.action), ("stage", stage)],
            tally.count(measure) as f64,
        );
    }
    let waits: Vec<u64> = (0..=WAITS.len()).map(|at| totals.iter().map(|tally| tally.waits()[at]).sum()).collect();
    out.family("decision_seconds", HISTOGRAM, "From a proposal to people's decision.");
    // The store keeps only the counts, so the sum is not known.
    out.buckets(&[], &WAITS.map(|bound| bound.as_secs_f64()), &waits, f64::NAN);

    out.family("open_proposals", GAUGE, "Proposals that have not ended, or whose outcome is unknown.");
    for (state, count) in &gauges.open {
        out.sample(&[("state", state.as_str())], *count as f64);
    }
    out.family("oldest_pending_age_seconds", GAUGE, "The longest present wait for people.");
    out.sample(&[], age(gauges.oldest_pending_at, now));
    out.family("oldest_grant_age_seconds", GAUGE, "The longest present wait for an executor.");
    out.sample(&[], age(gauges.oldest_grant_at, now));
    out.family("paused", GAUGE, "One for each pause that stands.");
    for pause in &gauges.pauses {
        out.sample(&[("scope", &String::from(pause.scope.clone()))], 1.0);
    }
    out.family("audit_entries", GAUGE, "The length of the audit chain.");
    out.sample(&[], gauges.audit_entries as f64);
    out
}

fn route_metrics(out: &mut Exposition, routes: &[RouteStatus]) {
    let mut gauge = |name, help, value: fn(&RouteStatus) -> f64| {
        out.family(name, GAUGE, help);
        for route in routes.iter() {
            out.sample(&[("route", &route.name)], value(route));
        }
    };
    gauge("notifications_healthy", "Whether the route has no problem.", |it| f64::from(it.problem.is_none()));
    gauge("notifications_waiting", "Notifications that have not been sent yet.", |it| it.waiting as f64);
    gauge("notifications_failed", "Notifications given up on in the last week.", |it| it.failed as f64);
    gauge("notifications_oldest_age_seconds", "The longest present wait to be sent.", |it| {
        age(it.oldest_waiting_at, Timestamp::now())
    });
}
