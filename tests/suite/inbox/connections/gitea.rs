//! Connections to a real Gitea, which lets a refresh token be used only once.

use std::collections::BTreeSet;

use super::{Visit, executor, note, site_for};
use crate::support::gitea::Gitea;
use crate::support::*;

const PASSWORD: &str = "a long enough password";

/// `lead` and `deputy` have accounts, and only `lead` may see the repository in which `note` opens an issue.
async fn scene(token_life: u32) -> (Gitea, Site) {
    let oauth = format!("[oauth2]\nINVALIDATE_REFRESH_TOKENS = true\nACCESS_TOKEN_EXPIRATION_TIME = {token_life}\n");
    let gitea = Gitea::with_settings(&oauth).await;
    for name in ["lead", "deputy"] {
        let user = json!({ "username": name, "email": format!("{name}@example.com"), "password": PASSWORD, "must_change_password": false });
        gitea.call("POST /admin/users", user).await.expect(201);
    }
    gitea.call("POST /admin/users/lead/repos", json!({ "name": "shop", "private": true })).await.expect(201);
    let inbox = format!("{}:7002", split::own_address());
    let application = json!({ "name": "gate", "confidential_client": true, "redirect_uris": [format!("http://{inbox}/connections/api/callback")] });
    let application = gitea.call("POST /user/applications/oauth2", application).await.expect(201);
    let auth = format!(
        "client_id = {}, scope = 'write:issue', authorize_url = '{1}/login/oauth/authorize', token_url = '{1}/login/oauth/access_token'",
        application["client_id"], gitea.url
    );
    let site = site_for(&Upstream::ok(), &format!("{}/api/v1", gitea.url), &auth);
    site.replace("actiond.toml", "review_listen = '127.0.0.1:0'", &format!("review_listen = '{inbox}'"));
    site.write("secrets/api_key", application["client_secret"].as_str().unwrap());
    site.allowed_without_code(
        "note",
        &egress("POST /repos/lead/shop/issues", "json.title = 'Note {{ params.number }}'"),
    );
    (gitea, site)
}

/// Logs in at Gitea and agrees there, as a browser would.
async fn connect(gate: &Gate, gitea: &Gitea, person: &str) {
    let mut cookies = Cookies::default();
    let mut send = async |request: reqwest::RequestBuilder| {
        cookies.send(request.header("content-type", "application/x-www-form-urlencoded")).await
    };
    let post = |path: &str, fields: &[(&str, &str)]| {
        gate.http
            .post(format!("{}{path}", gitea.url))
            .body(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
    };
    send(post("/user/login", &[("user_name", person), ("password", PASSWORD)])).await.expect(303);

    let visit = Visit::start(gate, person).await;
    let consent = send(gate.http.get(visit.begin_connecting().await)).await.expect(200);
    let hidden = regex::Regex::new(r#"type="hidden" name="(\w+)" value="([^"]*)""#).unwrap();
    let fields = hidden.captures_iter(consent.as_str().unwrap()).map(|found| found.extract().1.into());
    let fields: Vec<(&str, &str)> = fields.chain([("granted", "true")]).collect();
    let agreed = send(post("/login/oauth/grant", &fields)).await;
    visit.get(agreed.headers["location"].to_str().unwrap().strip_prefix(&gate.review_url).unwrap()).await.expect(303);
}

async fn authors(gitea: &Gitea) -> Vec<String> {
    let issues = gitea.call("GET /repos/lead/shop/issues?limit=50", Value::Null).await.expect(200);
    issues.as_array().unwrap().iter().map(|issue| issue["user"]["login"].as_str().unwrap().into()).collect()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn two_people_connect_and_each_acts_with_only_their_own_rights() {
    let (gitea, site) = scene(3600).await;
    let gate = site.serve().await;
    connect(&gate, &gitea, "lead").await;
    connect(&gate, &gitea, "deputy").await;
    assert_eq!(note(&gate, "lead").await["state"], "succeeded");
    assert_has(&note(&gate, "deputy").await, json!({ "state": "failed", "calls": [{ "status": 404 }] }));

    gitea.call("PUT /repos/lead/shop/collaborators/deputy", json!({ "permission": "write" })).await.expect(204);
    assert_eq!(note(&gate, "deputy").await["state"], "succeeded");
    assert_eq!(authors(&gitea).await, ["deputy", "lead"]);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_refresh_that_two_executors_race_for_loses_no_connection() {
    let (gitea, site) = scene(15).await;
    let url = site.split();
    let sites = ["one", "two"].map(|name| executor(&site, name, &url));
    let gate = site.serve_as("gate").await;
    let mut running = Vec::new();
    for own in &sites {
        running.push(own.set("limits", "runs_per_action = 2").serve_as("executor").await);
    }
    connect(&gate, &gitea, "lead").await;

    let mut executors = BTreeSet::new();
    for _ in 0..2 {
        // The access token expires meanwhile, so every run of the burst needs a new one.
        tokio::time::sleep(std::time::Duration::from_secs(15)).await;
        for ended in futures_util::future::join_all((0..6).map(|_| note(&gate, "lead"))).await {
            assert_eq!(ended["state"], "succeeded", "{ended:#}");
            executors.insert(ended["attempts"][0]["executor"].to_string());
        }
    }
    assert_eq!(executors.len(), 2);
    assert_eq!(authors(&gitea).await.len(), 12);
}
