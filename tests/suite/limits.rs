//! One agent, stranger or stalled stream cannot take the gate from the rest.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::probe::{self, send, steps};
use crate::support::*;

#[tokio::test]
async fn a_rule_that_passes_the_cost_limit_blocks_by_name() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    site.write("handlers/mail.toml", no_code("mail", &egress("POST /mail", "")));
    site.rule("no-overlap", "mail", "allow", "when = 'params.to.all(t, !params.cc.exists(c, c == t)) || true'");
    let gate = site.serve().await;
    let lists = |count| json!({ "to": Vec::from_iter(0..count), "cc": Vec::from_iter(count..2 * count) });
    let blocked = gate.post(json!({ "action": "mail", "params": lists(2000) })).await.json;
    assert_eq!(blocked["state"], "blocked", "{blocked:#}");
    let shown = gate.show(&blocked).await["decision"].to_string();
    assert_says(&shown, "Rule `no-overlap` could not be applied");
    assert_says(&shown, "cost limit of 10000000 steps");
    assert!(api.seen().is_empty());
    assert_eq!(gate.run("mail", lists(200)).await["state"], "succeeded");
}

#[tokio::test]
async fn a_manifests_expression_that_passes_the_cost_limit_refuses_the_proposal() {
    let site = Site::new(&Upstream::ok());
    let when = "when = 'params.to.all(t, !params.to.exists(c, c < 0))'";
    let gate = site.allowed_without_code("mail", &egress("POST /mail", when)).serve().await;
    let params = |count| json!({ "to": Vec::from_iter(0..count) });
    let refused = gate.post(json!({ "action": "mail", "params": params(2000) })).await;
    assert_says(refused.problem(422, "invalid_params"), "cost limit");
    assert_eq!(gate.run("mail", params(200)).await["state"], "succeeded");
}

#[tokio::test]
async fn many_runs_fit_at_once_under_a_limit_on_address_space() {
    for address_space_kib in [3 << 20, 16 << 20] {
        let api = Upstream::start(|_| Reply::ok().held());
        let site = Site::new(&api);
        site.set("limits", "runs_per_action = 64").install_probe("probe", "read", probe::READ);
        let mut serve = Command::new("sh");
        serve.args(["-c", &format!("ulimit -v {address_space_kib} && exec \"$0\" serve --json")]);
        serve.arg(env!("CARGO_BIN_EXE_actiond")).current_dir(site.path("")).env_clear();
        let gate = Gate::start(serve).await;
        let mut proposals = Vec::new();
        for at in 0..64 {
            proposals.push(gate.propose("probe", steps([send("send", &format!("GET /{at}"), "")])).await);
        }
        let has_all = async || {
            (api.seen().len() == proposals.len() || !gate.events("the run was stopped").is_empty()).then_some(())
        };
        eventually("every run to be in flight", has_all).await;
        api.release();
        for proposal in &proposals {
            assert_has(&gate.ended(proposal).await, json!({ "state": "succeeded" }));
        }
        let grown = gate.run("probe", steps([json!({ "do": "allocate", "size": 64 << 20 })])).await;
        assert_has(&grown, json!({ "state": "succeeded" }));
    }
}

#[tokio::test]
async fn among_many_manifests_a_new_an_edited_and_a_linked_one_take_effect() {
    let site = Site::new(&Upstream::ok());
    let manifest = |action: &str| no_code(action, &egress("GET /", ""));
    for at in 0..500 {
        site.write(&format!("handlers/a{at}.toml"), manifest(&format!("a{at}")));
    }
    site.write("elsewhere.toml", manifest("linked"));
    std::os::unix::fs::symlink(site.path("elsewhere.toml"), site.path("handlers/linked.toml")).unwrap();
    let gate = site.serve().await;
    for (file, action) in [("handlers/new.toml", "new"), ("handlers/a7.toml", "edited"), ("elsewhere.toml", "relinked")]
    {
        site.write(file, manifest(action));
        eventually(action, async || gate.events("action ready").into_iter().find(|it| it["action"] == action)).await;
    }
}

/// A gate whose standard error is read only when the test says so, and whose standard output never is.
struct UnreadGate {
    process: Child,
    log: BufReader<ChildStderr>,
    listening: Value,
}

impl UnreadGate {
    fn start(site: &Site) -> Self {
        let mut command = site.command(&["serve", "--json"]);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap());
        let mut gate = Self { process, log, listening: Value::Null };
        gate.listening = gate.read_until("listening").pop().unwrap();
        gate
    }

    fn read_until(&mut self, message: &str) -> Vec<Value> {
        let mut lines: Vec<Value> = Vec::new();
        while !lines.last().is_some_and(|line| line["message"].as_str().unwrap().starts_with(message)) {
            let mut line = String::new();
            self.log.read_line(&mut line).unwrap();
            lines.push(serde_json::from_str(&line).unwrap());
        }
        lines
    }

    async fn call(&self, listener: &str, token: &str, line: &str, body: Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let url = format!("http://{}{path}", self.listening[listener].as_str().unwrap());
        let http = actiond_net::client_builder(false, None).unwrap().timeout(PATIENCE).build().unwrap();
        Answer::to(http.request(method.parse().unwrap(), url).bearer_auth(token).json(&body)).await
    }

    /// Each refused reload logs one line of over 100 kB.
    async fn log_long_lines(&self, site: &Site, count: usize) {
        let settings = site.read("actiond.toml");
        site.set("gate", &format!("policy = ['{}']", "p".repeat(100_000)));
        for _ in 0..count {
            self.call("review", "lead", "POST /v1/reload", json!({})).await.expect(422);
        }
        site.write("actiond.toml", settings);
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }
}

impl Drop for UnreadGate {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[tokio::test]
async fn a_gate_whose_log_is_not_read_goes_on_and_says_how_many_lines_it_dropped() {
    let site = Site::new(&Upstream::ok());
    site.allowed_without_code("ping", &egress("POST /ping", ""));
    let mut gate = UnreadGate::start(&site);
    gate.log_long_lines(&site, 60).await;
    let proposal = gate.call("agent", "bot", "POST /v1/proposals?wait=60", json!({ "action": "ping" })).await.json;
    assert_eq!(proposal["state"], "succeeded", "{proposal:#}");
    let metrics = gate.call("review", "auditor", "GET /metrics", json!({})).await.expect(200);
    let counted =
        metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix("actiond_log_lines_dropped_total "));
    let counted: u64 = counted.unwrap().parse().unwrap();
    assert!(counted > 0);
    let lines = gate.read_until("log lines were dropped");
    assert!(lines.last().unwrap()["lines"].as_u64().unwrap() >= counted);
}

#[tokio::test]
async fn a_gate_whose_log_is_not_read_still_stops() {
    let site = Site::new(&Upstream::ok());
    let mut gate = UnreadGate::start(&site);
    gate.log_long_lines(&site, 2).await;
    gate.terminate();
    assert!(eventually("the gate to exit", async || gate.process.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn lines_that_waited_are_all_written_before_the_gate_exits() {
    let site = Site::new(&Upstream::ok());
    let mut gate = UnreadGate::start(&site);
    gate.log_long_lines(&site, 20).await;
    gate.terminate();
    let mut log = String::new();
    gate.log.read_to_string(&mut log).unwrap();
    assert_eq!(log.matches("reload refused; the last good state stays").count(), 20);
    assert_says(log.lines().last().unwrap(), "stopped");
}

#[tokio::test]
async fn every_thread_of_an_executor_is_confined() {
    let site = Site::new(&Upstream::ok());
    site.allowed_without_code("ping", &egress("POST /ping", ""));
    let own = site.executor("own", &site.split());
    let executor = own.serve_as("executor").await;
    for thread in std::fs::read_dir(format!("/proc/{}/task", executor.pid().as_raw_pid())).unwrap() {
        // The flag is set with the Landlock rules, and inherited in the same way.
        if let Ok(status) = std::fs::read_to_string(thread.unwrap().path().join("status")) {
            assert_says(status, "NoNewPrivs:\t1");
        }
    }
}

#[tokio::test]
async fn wrong_tokens_at_the_login_page_are_limited_and_the_right_one_still_gets_in() {
    let site = Site::new(&Upstream::ok());
    let gate = site.serve().await;
    let log_in = |token: &str| gate.http.post(format!("{}/login", gate.review_url)).body(format!("token={token}"));
    let mut answers = Vec::new();
    for _ in 0..50 {
        answers.push(Answer::to(log_in("wrong")).await);
        Answer::to(gate.as_agent("wrong", "GET /v1/actions")).await.expect(401);
        Answer::to(gate.as_reviewer("wrong", "GET /v1/proposals")).await.expect(401);
    }
    assert!(answers[..10].iter().all(|answer| answer.status == 403));
    let limited = answers.iter().find(|answer| answer.status == 429).unwrap();
    assert_says(&limited.json, "the limit of 10 wrong tokens a minute");
    assert!(limited.headers.contains_key("retry-after"));
    assert!(Answer::to(log_in("lead")).await.headers.contains_key("set-cookie"));

    gate.event("logged_in").await;
    let unlimited = answers.iter().filter(|answer| answer.status == 403).count();
    assert_eq!(gate.log().matches("\"WARN\"").count(), unlimited, "{}", gate.log());
    let metrics = Answer::to(gate.as_reviewer("auditor", "GET /metrics")).await.expect(200);
    assert_says(metrics.as_str().unwrap(), "actiond_login_failures_total 50");
}
