//! `/metrics`, the example alerts, and `/readyz`.

use std::process::Command;

use crate::support::probe::{PAY, pay, send, steps, with};
use crate::support::*;

fn promtool(args: &[&str], input: &str) -> String {
    let mut command = Command::new("promtool");
    Output::of(command.args(args).current_dir(repository().join("examples/prometheus")), input).success()
}

async fn scrape(gate: &Gate) -> String {
    Answer::to(gate.as_reviewer("auditor", "GET /metrics")).await.expect(200).as_str().unwrap().into()
}

#[track_caller]
fn sample(metrics: &str, series: &str) -> f64 {
    let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("actiond_{series} ")));
    value.unwrap_or_else(|| panic!("no {series} in:\n{metrics}")).parse().unwrap()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn metrics_count_what_happened_pass_promtool_and_hold_all_that_the_alerts_use() {
    let (api, receiver) = (Upstream::ok(), Upstream::start(|_| Reply::json(410, json!({}))));
    let site = Site::new(&api);
    site.probe("pay", PAY).install_probe("ask", "irreversible", PAY).write("handlers/say \"no\".toml", "=");
    let route =
        format!("name = 'hook'\nevents = ['paused']\nwebhook = {{ url = '{}', secret = 'hook' }}", receiver.url);
    site.append("actiond.toml", &format!("[[notify]]\n{route}")).write("secrets/hook", "A".repeat(32));
    let gate = site.serve().await;
    assert_eq!(sample(&scrape(&gate).await, "scope_violations_total{action=\"pay\"}"), 0.0);
    gate.run("pay", steps([pay("send")])).await;
    gate.run("pay", steps([send("send", "POST /pay", "amount=7500")])).await;
    let denied = gate.propose("ask", json!({ "n": 1 })).await;
    gate.propose("ask", json!({ "n": 2 })).await;
    gate.review("lead", &denied, "deny", json!({})).await.expect(200);
    gate.approve("lead", &denied).await.expect(409);
    gate.post(json!({ "action": "made\"up" })).await.expect(403);
    gate.cli(&site, "lead", &["pause", "--agent", "rival"]).success();
    gate.event("notification given up").await;

    let metrics = scrape(&gate).await;
    for (series, expected) in [
        (r#"proposals_total{agent="bot",action="pay"}"#, 2),
        (r#"proposals_total{agent="bot",action=""}"#, 1),
        (r#"funnel{agent="bot",action="ask",stage="escalated"}"#, 2),
        (r#"funnel{agent="bot",action="ask",stage="denied"}"#, 1),
        (r#"runs_total{action="pay",state="succeeded",code=""}"#, 1),
        (r#"scope_violations_total{action="pay"}"#, 1),
        (r#"refusals_total{event="review_refused"}"#, 1),
        (r#"open_proposals{state="pending"}"#, 1),
        (r#"run_seconds_bucket{action="pay",le="+Inf"}"#, 2),
        ("start_delay_seconds_count", 2),
        ("decision_seconds_count", 1),
        (r#"action_ready{action="pay"}"#, 1),
        (r#"paused{scope="agent:rival"}"#, 1),
        (r#"notifications_failed{route="hook"}"#, 1),
        (r#"notifications_healthy{route="hook"}"#, 0),
    ] {
        assert_eq!(sample(&metrics, series), f64::from(expected), "{series}");
    }
    assert!(sample(&metrics, "oldest_pending_age_seconds") > 0.0 && !metrics.contains("made\\\"up"));
    promtool(&["check", "metrics"], &metrics);
    let alerts = std::fs::read_to_string(repository().join("examples/prometheus/alerts.yml")).unwrap();
    for name in regex::Regex::new("actiond_[a-z_]+").unwrap().find_iter(&alerts) {
        assert_says(&metrics, &format!("# TYPE {} ", name.as_str()));
    }
    Answer::to(gate.as_reviewer("bot", "GET /metrics")).await.problem(401, "unauthorized");
    Answer::to(gate.as_agent("bot", "GET /metrics")).await.problem(404, "not_found");

    drop(gate);
    assert_eq!(sample(&scrape(&site.serve().await).await, r#"proposals_total{agent="bot",action="pay"}"#), 2.0);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn each_example_alert_is_silent_on_a_healthy_gate_and_fires_on_its_fault() {
    promtool(&["check", "config", "--syntax-only", "prometheus.yml"], "");
    promtool(&["check", "rules", "alerts.yml"], "");
    assert_says(promtool(&["test", "rules", "alerts.test.yml"], ""), "SUCCESS");
}

#[tokio::test]
async fn a_gate_is_not_ready_while_its_store_is_locked_and_recovers_without_traffic() {
    let site = Site::new(&Upstream::ok());
    let gate = site.serve().await;
    let status = async |base: &str, path| Answer::to(gate.http.get(format!("{base}{path}"))).await.status;
    assert_eq!((status(&gate.agent_url, "/readyz").await, status(&gate.review_url, "/readyz").await), (200, 200));

    let intruder = site.lock_store();
    eventually("it to be unready", async || (status(&gate.agent_url, "/readyz").await == 503).then_some(())).await;
    assert_eq!(status(&gate.agent_url, "/healthz").await, 200);
    assert!(sample(&scrape(&gate).await, "commit_failures_total") > 0.0);
    drop(intruder);
    eventually("it to be ready", async || (status(&gate.agent_url, "/readyz").await == 200).then_some(())).await;
}

#[tokio::test]
async fn an_idle_executor_shares_the_proposals_commit_and_gets_a_whole_lease_however_long_it_waited() {
    let site = Site::new(&Upstream::ok());
    let gate = site.probe("pay", PAY).set("gate", "lease = '1s'").serve().await;
    gate.event("action ready").await;
    let commits = async || sample(&scrape(&gate).await, "commit_seconds_count");
    // A proposal can arrive between two of the executor's waits, and then takes a third commit.
    eventually("a run in two commits", async || {
        let before = commits().await;
        tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
        let params = with(steps([pay("send")]), "round", before);
        let succeeded = gate.run("pay", params).await["state"] == "succeeded";
        (succeeded && commits().await == before + 2.0).then_some(())
    })
    .await;
}
