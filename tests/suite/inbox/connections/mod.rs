//! People's own accounts, with a stand-in for a provider whose refresh tokens work only once.

mod gitea;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use actiond_core::digest::Digest;
use parking_lot::Mutex;

use super::{Visit, browser};
use crate::support::*;

/// What the provider has done for each person.
#[derive(Default)]
struct Accounts {
    /// The number in each person's newest tokens.
    issued: BTreeMap<String, u32>,
    /// Whose newest access token the API refuses.
    expired: Vec<String>,
    is_down: bool,
    gives_no_refresh_token: bool,
}

impl Accounts {
    /// A code is the person's name, and a token is `KIND.PERSON.NUMBER`.
    fn answer(&mut self, seen: &Seen) -> Reply {
        let form = seen.form();
        if let Some(query) = seen.path.strip_prefix("/authorize?") {
            let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
            return Reply::json(302, json!({}))
                .with("location", format!("{}?state={}&code=lead", query["redirect_uri"], query["state"]));
        }
        if seen.path == "/lost" {
            return Reply::Hangup;
        }
        if seen.path == "/beyond-its-scope" {
            return Reply::json(401, json!({}));
        }
        if seen.path != "/token" {
            let holder = self.holder(seen.header("authorization")).filter(|it| !self.expired.contains(it));
            return holder.map_or(Reply::json(401, json!({})), |person| Reply::json(200, json!({ "by": person })));
        }
        if self.is_down {
            return Reply::json(503, json!({}));
        }
        let Some(person) = form.get("code").cloned().or_else(|| self.holder(&form["refresh_token"])) else {
            return Reply::json(400, json!({ "error": "invalid_grant" }));
        };
        self.expired.retain(|it| *it != person);
        let number = *self.issued.entry(person.clone()).and_modify(|it| *it += 1).or_default();
        let token = |kind: &str| format!("{kind}.{person}.{number}");
        Reply::json(
            200,
            json!({ "access_token": token("access"), "refresh_token": (!self.gives_no_refresh_token).then(|| token("refresh")), "token_type": "bearer", "expires_in": 3600 }),
        )
    }

    fn holder(&self, token: &str) -> Option<String> {
        let [_, person, number] = token.split('.').collect::<Vec<_>>()[..] else { return None };
        (self.issued.get(person)?.to_string() == number).then(|| person.into())
    }
}

/// The agents `for-lead` and `for-deputy` act for those two approvers.
fn site_for(api: &Upstream, url: &str, auth: &str) -> Site {
    let site = Site::new(api);
    site.replace("actiond.toml", &api.url, url);
    site.replace("actiond.toml", "kind = 'bearer'", &format!("kind = 'oauth2_user', {auth}"));
    for user in ["lead", "deputy"] {
        let name = format!("for-{user}");
        site.append(
            "actiond.toml",
            &format!("[agents.{name}]\ntoken_sha256 = '{}'\nuser = '{user}'", Digest::of(&name)),
        );
    }
    site.run(&["secret", "set", "connection_key", "--random"]).success();
    site
}

/// Policy allows `note`, and escalates `pay`.
fn scene() -> (Site, Upstream, Arc<Mutex<Accounts>>) {
    let accounts = Arc::new(Mutex::new(Accounts::default()));
    let provider = accounts.clone();
    let api = Upstream::start(move |seen| provider.lock().answer(seen));
    let auth = format!(
        "client_id = 'gate', scope = 'notes', authorize_url = '{0}/authorize', token_url = '{0}/token'",
        api.url
    );
    let site = site_for(&api, &api.url, &auth);
    site.allowed_without_code("note", &egress("POST /notes", ""))
        .write("handlers/pay.toml", no_code("pay", &egress("POST /pay", "")));
    (site, api, accounts)
}

fn executor(site: &Site, name: &str, gate_url: &str) -> Site {
    let own = site.executor(name, gate_url);
    own.write("secrets/connection_key", site.read("secrets/connection_key"));
    own
}

impl Visit<'_> {
    async fn submit(&self, path: &str) -> Answer {
        let key = self.find("/connections", r#"name="form_key" value="(\w+)""#).await.remove(0);
        Answer::to(self.post(path, &[("form_key", &key)])).await
    }

    /// Where the person is sent to agree.
    async fn begin_connecting(&self) -> url::Url {
        let answer = self.submit("/connections/api/connect").await;
        answer.headers["refresh"].to_str().unwrap().split_once("url=").unwrap().1.parse().unwrap()
    }

    async fn come_back(&self, begun: &url::Url, code: &str) -> Answer {
        let state = begun.query_pairs().find(|(name, _)| name == "state").unwrap().1;
        self.get(&format!("/connections/api/callback?state={state}&code={code}")).await
    }
}

async fn connect<'a>(gate: &'a Gate, person: &str) -> Visit<'a> {
    let visit = Visit::start(gate, person).await;
    visit.come_back(&visit.begin_connecting().await, person).await.expect(303);
    visit
}

async fn propose(gate: &Gate, person: &str, action: &str) -> Answer {
    let body = json!({ "action": action, "params": { "number": fastrand::u32(..) } });
    Answer::to(gate.as_agent(&format!("for-{person}"), "POST /v1/proposals").json(&body)).await
}

async fn note(gate: &Gate, person: &str) -> Value {
    gate.ended(&propose(gate, person, "note").await.expect(202)).await
}

#[tokio::test]
async fn until_the_user_connects_nobody_is_asked_and_ending_it_voids_what_waits() {
    let (site, api, _) = scene();
    let gate = site.serve().await;
    let refused = propose(&gate, "lead", "pay").await;
    assert_eq!(refused.json["connect_url"], format!("{}/connections", gate.review_url));
    refused.problem(409, "not_connected");
    gate.post(json!({ "action": "pay" })).await.problem(403, "forbidden");
    assert_eq!(site.sql_value("SELECT count(*) FROM proposals", &[]), "0");

    connect(&gate, "lead").await;
    assert_eq!(note(&gate, "lead").await["result"]["body"]["by"], "lead");
    propose(&gate, "deputy", "note").await.problem(409, "not_connected");

    let before_reconnecting = propose(&gate, "lead", "pay").await.expect(202);
    let visit = connect(&gate, "lead").await;
    let before_ending = propose(&gate, "lead", "pay").await.expect(202);
    visit.submit("/connections/api/end").await.expect(303);
    for proposal in [before_reconnecting, before_ending] {
        assert_has(&gate.show(&proposal).await, json!({ "state": "expired", "error": { "code": "not_connected" } }));
    }
    propose(&gate, "lead", "note").await.problem(409, "not_connected");
    assert!(!api.lines().contains(&"POST /pay".into()));
    assert_says(site.run(&["audit", "export"]).success(), "disconnected");
}

#[tokio::test]
async fn only_the_login_that_began_a_connection_can_finish_it() {
    let (site, api, _) = scene();
    let gate = site.serve().await;
    let (lead, deputy) = (Visit::start(&gate, "lead").await, Visit::start(&gate, "deputy").await);
    let begun = lead.begin_connecting().await;
    assert_says(&begun, "code_challenge_method=S256");
    assert_says(deputy.come_back(&begun, "lead").await.expect(403), "begun under another login");
    assert_eq!(api.count(), 0);
    lead.come_back(&begun, "lead").await.expect(303);
    assert_eq!(api.count(), 1);
}

#[tokio::test]
async fn an_outage_keeps_a_connection_and_a_refused_refresh_ends_it() {
    let (site, _api, accounts) = scene();
    let gate = site.serve().await;
    let visit = connect(&gate, "lead").await;
    accounts.lock().expired.push("lead".into());
    accounts.lock().is_down = true;
    assert_eq!(note(&gate, "lead").await["state"], "failed");
    accounts.lock().is_down = false;
    assert_eq!(note(&gate, "lead").await["state"], "succeeded");

    let waiting = propose(&gate, "lead", "pay").await.expect(202);
    accounts.lock().issued.clear();
    assert_eq!(note(&gate, "lead").await["state"], "failed");
    assert_says(visit.get("/connections").await.expect(200), "Expired or revoked");
    assert_eq!(gate.show(&waiting).await["state"], "expired");
    propose(&gate, "lead", "note").await.problem(409, "not_connected");
}

#[tokio::test]
async fn a_write_that_may_have_happened_is_not_repeated_after_connecting_anew() {
    let (site, api, _) = scene();
    let gate = site.allowed_without_code("lose", &egress("POST /lost", "")).serve().await;
    let mut answers = Vec::new();
    for _ in 0..2 {
        connect(&gate, "lead").await;
        let request = gate.as_agent("for-lead", "POST /v1/proposals?wait=60").json(&json!({ "action": "lose" }));
        answers.push(Answer::to(request).await.expect(200));
    }
    assert_has(&answers[1], json!({ "proposal_id": id(&answers[0]), "state": "unknown" }));
    assert_eq!(api.lines(), ["POST /token", "POST /lost", "POST /token"]);
}

#[tokio::test]
async fn one_routes_refusal_does_not_end_a_connection_that_cannot_be_refreshed() {
    let (site, _api, accounts) = scene();
    accounts.lock().gives_no_refresh_token = true;
    let gate = site.allowed_without_code("reach", &egress("POST /beyond-its-scope", "")).serve().await;
    connect(&gate, "lead").await;
    assert_eq!(gate.ended(&propose(&gate, "lead", "reach").await.expect(202)).await["state"], "failed");
    assert_eq!(note(&gate, "lead").await["state"], "succeeded");
}

#[tokio::test]
async fn tokens_that_are_moved_to_another_connection_do_not_open() {
    let (site, api, _) = scene();
    let gate = site.serve().await;
    connect(&gate, "lead").await;
    connect(&gate, "deputy").await;
    site.sql("UPDATE connections SET sealed = (SELECT sealed FROM connections WHERE acting_for = 'lead')", &[]);
    assert_has(&note(&gate, "deputy").await, json!({ "state": "failed", "writes": { "accepted": 0 } }));
    assert_eq!(api.lines(), ["POST /token"; 2]);
    assert_eq!(note(&gate, "lead").await["state"], "succeeded");
}

#[tokio::test]
#[ignore = "needs root, to act as two users"]
async fn as_two_users_the_gate_can_open_no_stored_token() {
    const USERS: [u32; 2] = [54324, 54325];
    let (site, _api, accounts) = scene();
    let own = executor(&site, "own", &site.on_sqlite().split());
    let mut running = Vec::new();
    for (site, user, role) in [(&site, USERS[0], "gate"), (&own, USERS[1], "executor")] {
        let unneeded = if role == "gate" { "secrets/connection_key secrets/api_key" } else { "" };
        let binary = env!("CARGO_BIN_EXE_actiond");
        let script = format!(
            "rm state/cache {unneeded} && install {binary:?} . && chown -R {user} . && chmod 755 . && chmod 700 secrets"
        );
        Output::of(Command::new("sh").args(["-c", &script]).current_dir(site.path("")), "").success();
        let mut command = Command::new(site.path("actiond"));
        command.args(["serve", "--json", "--role", role]).current_dir(site.path("")).uid(user).gid(user).env_clear();
        running.push(Gate::start(command).await);
    }
    let gate = &running[0];
    connect(gate, "lead").await;
    accounts.lock().expired.push("lead".into());
    assert_eq!(note(gate, "lead").await["state"], "succeeded");

    for token in ["access.lead", "refresh.lead"] {
        assert!(!site.has_on_disk(token) && !gate.log().contains(token), "{token}");
    }
    let read_key_as =
        |user| Output::of(Command::new("/bin/cat").arg(own.path("secrets/connection_key")).uid(user).gid(user), "");
    assert_says(read_key_as(USERS[0]).failure(), "Permission denied");
    read_key_as(USERS[1]).success();
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_person_connects_and_disconnects_in_a_browser() {
    let (site, api, _) = scene();
    let gate = site.serve().await;
    browser::run_script("inbox/scenarios.js", browser::scene("connections", &gate, &[]));
    assert_eq!(api.writes().len(), 1);
    propose(&gate, "lead", "note").await.problem(409, "not_connected");
}
