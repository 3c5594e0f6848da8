//! A running `actiond serve`. It is killed when dropped.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::{Output, PATIENCE, Site, Value, assert_has, eventually, json};

pub struct Gate {
    pub agent_url: String,
    pub review_url: String,
    pub http: reqwest::Client,
    process: Child,
    log: Arc<Mutex<String>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub json: Value,
}

impl Answer {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        Self { status, headers, json: serde_json::from_str(&body).unwrap_or(body.into()) }
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:#}", self.json);
        self.json
    }

    /// The problem's detail.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> String {
        assert_has(&self.json, json!({ "status": status, "code": code }));
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.expect(status)["detail"].as_str().unwrap().into()
    }
}

pub fn id(proposal: &Value) -> &str {
    proposal["proposal_id"].as_str().unwrap_or_else(|| panic!("not a proposal: {proposal:#}"))
}

impl Gate {
    /// `command` must log JSON.
    pub async fn start(mut command: Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let (lines, kept) = (BufReader::new(process.stderr.take().unwrap()).lines(), log.clone());
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| kept.lock().extend([&*line, "\n"])));
        let http = actiond_net::client_builder(false, None).unwrap().pool_max_idle_per_host(0);
        let http = http.timeout(PATIENCE).build().unwrap();
        let mut gate = Self { agent_url: String::new(), review_url: String::new(), http, process, log };
        let line = eventually("the gate to listen", async || {
            assert!(gate.process.try_wait().unwrap().is_none(), "the gate did not start");
            gate.events("listening").pop()
        });
        let line = line.await;
        let url = |key: &str| format!("http://{}", line[key].as_str().unwrap_or_default());
        (gate.agent_url, gate.review_url) = (url("agent"), url("review"));
        gate
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    /// The log lines whose message starts so.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let lines: Vec<Value> = self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        lines.into_iter().filter(|line| line["message"].as_str().is_some_and(|it| it.starts_with(message))).collect()
    }

    pub async fn event(&self, message: &str) -> Value {
        eventually(message, async || self.events(message).pop()).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }

    /// Waits for the process to end, and says whether it ended well.
    pub async fn exit(&mut self) -> bool {
        eventually("the gate to exit", async || self.process.try_wait().unwrap()).await.success()
    }

    /// A request to the agent listener. `line` is a method and a path.
    pub fn as_agent(&self, token: &str, line: &str) -> reqwest::RequestBuilder {
        self.request(&self.agent_url, token, line)
    }

    pub fn as_reviewer(&self, token: &str, line: &str) -> reqwest::RequestBuilder {
        self.request(&self.review_url, token, line)
    }

    fn request(&self, base: &str, token: &str, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.http.request(method.parse().unwrap(), format!("{base}{path}")).bearer_auth(token)
    }

    /// Proposes as `bot`, without waiting.
    pub async fn post(&self, body: Value) -> Answer {
        Answer::to(self.as_agent("bot", "POST /v1/proposals").json(&body)).await
    }

    /// Proposes as `bot`, expecting it to be taken.
    pub async fn propose(&self, action: &str, params: Value) -> Value {
        self.post(json!({ "action": action, "params": params })).await.expect(202)
    }

    /// Proposes something that needs no person, and returns how it ended, as reviewers see it.
    pub async fn run(&self, action: &str, params: Value) -> Value {
        let proposal = self.propose(action, params).await;
        assert_eq!(proposal["state"], "approved", "{proposal:#}");
        self.ended(&proposal).await
    }

    /// As reviewers see it now.
    pub async fn show(&self, proposal: &Value) -> Value {
        Answer::to(self.as_reviewer("auditor", &format!("GET /v1/proposals/{}", id(proposal)))).await.expect(200)
    }

    pub async fn reaches(&self, proposal: &Value, state: &str) -> Value {
        eventually(state, async || Some(self.show(proposal).await).filter(|it| it["state"] == state)).await
    }

    pub async fn ended(&self, proposal: &Value) -> Value {
        let has_ended = |it: &Value| !matches!(it["state"].as_str(), Some("pending" | "approved" | "running"));
        eventually("the proposal to end", async || Some(self.show(proposal).await).filter(has_ended)).await
    }

    /// `verb` is `approve`, `deny` or `resolve`.
    pub async fn review(&self, token: &str, proposal: &Value, verb: &str, body: Value) -> Answer {
        Answer::to(self.as_reviewer(token, &format!("POST /v1/proposals/{}/{verb}", id(proposal))).json(&body)).await
    }

    pub async fn approve(&self, token: &str, proposal: &Value) -> Answer {
        self.review(token, proposal, "approve", json!({ "intent_hash": proposal["intent_hash"] })).await
    }

    pub async fn reload(&self) -> Answer {
        Answer::to(self.as_reviewer("lead", "POST /v1/reload")).await
    }

    /// Runs a command against this gate, as an agent if it is `propose` and otherwise as a reviewer.
    pub fn cli(&self, site: &Site, token: &str, args: &[&str]) -> Output {
        let url = if args[0] == "propose" { &self.agent_url } else { &self.review_url };
        Output::of(site.command(args).env("ACTIOND_URL", url).env("ACTIOND_TOKEN", token), "")
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            // Lets the last lines arrive.
            std::thread::sleep(std::time::Duration::from_millis(100));
            let log = self.log();
            eprintln!(
                "the end of the gate's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
