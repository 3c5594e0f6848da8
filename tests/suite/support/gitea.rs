//! A real Gitea on loopback, with one administrator, `owner`. It is killed when dropped.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Answer, Gate, Output, Site, Upstream, Value, eventually, json, repository};

const NOBODY: u32 = 65534;

pub struct Gitea {
    pub url: String,
    /// It has all of `owner`'s rights.
    pub token: String,
    http: reqwest::Client,
    process: Child,
    _folder: tempfile::TempDir,
}

impl Gitea {
    pub async fn start() -> Self {
        Self::with_settings("").await
    }

    /// `more` is added to its `app.ini`.
    pub async fn with_settings(more: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let port = super::free_port();
        std::fs::write(home.join("app.ini"), settings(home, port) + more).unwrap();
        // Another user may be unable to reach the checkout.
        let mut copy = Command::new("cp");
        Output::of(copy.arg(repository().join(".tools/gitea/bin/gitea")).arg(home), "").success();
        if rustix::process::getuid().is_root() {
            Output::of(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(home), "").success();
        }
        let run = |line: &str| Output::of(&mut command(home, line), "").success();
        run("migrate");
        run("admin user create --username owner --email owner@example.com --random-password --admin \
             --must-change-password=false");
        let token = run("admin user generate-access-token --username owner --scopes all --raw").trim().to_owned();
        let process = command(home, "web").stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        let http = actiond_net::client_builder(false, None).unwrap().build().unwrap();
        let mut gitea = Self { url: format!("http://127.0.0.1:{port}"), token, http, process, _folder: folder };
        eventually("Gitea to listen", async || {
            assert!(gitea.process.try_wait().unwrap().is_none(), "Gitea did not start");
            gitea.http.get(format!("{}/api/v1/version", gitea.url)).send().await.ok()
        })
        .await;
        gitea
    }

    /// Calls its API directly. `line` is a method and a path below `/api/v1`, and a null `body` is none.
    pub async fn call(&self, line: &str, body: Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.http.request(method.parse().unwrap(), format!("{}/api/v1{path}", self.url));
        let request = request.bearer_auth(&self.token);
        Answer::to(if body.is_null() { request } else { request.json(&body) }).await
    }
}

/// Gitea refuses to run as root.
fn command(home: &Path, line: &str) -> Command {
    let mut command = Command::new(home.join("gitea"));
    command.args(["--config", "app.ini", "--work-path"]).arg(home).args(line.split_whitespace());
    command.current_dir(home).env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin").env("USER", "gitea");
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn settings(home: &Path, port: u16) -> String {
    let home = home.display();
    format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
         OFFLINE_MODE = true\nDISABLE_SSH = true\n\
         [database]\nDB_TYPE = sqlite3\nPATH = {home}/gitea.db\n\
         [security]\nINSTALL_LOCK = true\n\
         [cron.update_checker]\nENABLED = false\n\
         [log]\nLEVEL = Error\n"
    )
}

impl Drop for Gitea {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

const REPO: &str = "/repos/owner/shop";

/// The actions in `examples/gitea`, served for the repository `owner/shop`.
pub struct Scene {
    pub gitea: Gitea,
    pub gate: Gate,
    pub site: Site,
}

impl Scene {
    pub async fn new() -> Self {
        let gitea = Gitea::start().await;
        let repo = json!({ "name": "shop", "private": true, "auto_init": true, "default_branch": "main" });
        gitea.call("POST /user/repos", repo).await.expect(201);
        let site = Site::new(&Upstream::ok());
        site.add_example("gitea", "http://127.0.0.1:3000", &gitea.url).write("secrets/gitea_token", &gitea.token);
        let checked = site.run(&["check"]);
        assert!(!checked.stderr.contains("handlers/"), "{}", checked.stderr);
        checked.success();
        Self { gate: site.serve().await, gitea, site }
    }

    pub async fn propose(&self, action: &str, mut params: Value) -> Value {
        (params["owner"], params["repo"]) = ("owner".into(), "shop".into());
        self.gate.propose(&format!("gitea.{action}"), params).await
    }

    /// Approves it if it waits for that.
    pub async fn finish(&self, proposal: Value) -> Value {
        if proposal["state"] == "pending" {
            self.gate.approve("lead", &proposal).await.expect(200);
        }
        self.gate.ended(&proposal).await
    }

    pub async fn result(&self, action: &str, params: Value) -> Value {
        let mut ended = self.finish(self.propose(action, params).await).await;
        assert_eq!(ended["state"], "succeeded", "{ended:#}");
        ended["result"].take()
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.gitea.call(&format!("GET {REPO}{path}"), Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.gitea.call(&format!("POST {REPO}{path}"), body).await.expect(201)
    }
}
