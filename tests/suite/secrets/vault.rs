//! Credentials from a real Vault.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{sent, site};
use crate::support::kubernetes::Kubernetes;
use crate::support::vault::Vault;
use crate::support::*;

async fn site_with_token(api: &Upstream, vault: &Vault, period: &str, rest: &str) -> Site {
    let site = site(api);
    vault.put("api_key", "first-key").await;
    site.append("actiond.toml", &vault.table("api_key", &format!("token_secret = 'vault_token'\n{rest}")));
    site.write("secrets/vault_token", vault.token_for("api_key", period).await);
    site
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_credential_is_rotated_under_load_and_every_action_is_done_once() {
    let valid = Arc::new(Mutex::new(vec!["Bearer first-key".to_owned()]));
    let accepted = Arc::new(Mutex::new(Vec::new()));
    let (keys, taken) = (valid.clone(), accepted.clone());
    let api = Upstream::start(move |seen| {
        if !keys.lock().iter().any(|key| key == seen.header("authorization")) {
            return Reply::json(401, json!({}));
        }
        taken.lock().push(seen.header("authorization").to_owned());
        Reply::ok()
    });
    let vault = Vault::start().await;
    let site = site_with_token(&api, &vault, "1h", "refresh = '1h'").await;
    let gate = site.serve().await;

    let client = async |client: u32| {
        for number in 0..25 {
            let ended = gate.run("pay", json!({ "client": client, "number": number })).await;
            assert_eq!(ended["state"], "succeeded", "{ended:#}");
        }
    };
    let rotate = async {
        api.has_writes(40).await;
        valid.lock().push("Bearer second-key".into());
        vault.put("api_key", "second-key").await;
        valid.lock().remove(0);
    };
    tokio::join!(futures_util::future::join_all((0..8).map(client)), rotate);

    assert_eq!(accepted.lock().len(), 200);
    assert_eq!(accepted.lock().last().unwrap(), "Bearer second-key");
    for secret in ["first-key", "second-key", site.read("secrets/vault_token").as_str()] {
        assert!(!gate.log().contains(secret) && !site.has_on_disk(secret), "{secret}");
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn an_outage_is_bridged_and_then_nothing_leaves() {
    let (api, vault) = (Upstream::ok(), Vault::start().await);
    let site = site_with_token(&api, &vault, "1h", "refresh = '1s'").await;
    let gate = site.serve().await;
    assert_eq!(sent(&gate, &api).await.unwrap(), "first-key");
    let brief = site_with_token(&api, &vault, "1h", "refresh = '1s'\nkeep = '1s'").await;
    let impatient = brief.serve().await;
    assert_eq!(sent(&impatient, &api).await.unwrap(), "first-key");

    vault.call("PUT sys/seal", json!({})).await;
    assert_has(&gate.event("a secret cannot be read from Vault").await, json!({ "is_kept": true }));
    gate.reload().await.expect(200);
    assert_eq!(sent(&gate, &api).await.unwrap(), "first-key");
    eventually("the value to lapse", async || sent(&impatient, &api).await.is_none().then_some(())).await;

    drop(gate);
    assert_eq!(sent(&site.serve().await, &api).await, None);
    assert_says(site.run(&["check"]).failure(), "it may be sealed");
    assert!(api.seen().iter().all(|seen| seen.header("authorization") == "Bearer first-key"));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_token_is_renewed_a_new_value_is_noticed_and_a_revoked_token_ends_its_use() {
    let (api, vault) = (Upstream::ok(), Vault::start().await);
    let site = site_with_token(&api, &vault, "1h", "refresh = '1s'").await;
    let gate = site.serve().await;
    let token = vault.token_for("api_key", "8s").await;
    site.write("secrets/vault_token", &token);

    tokio::time::sleep(Duration::from_secs(10)).await;
    vault.put("api_key", "second-key").await;
    eventually("the new value", async || sent(&gate, &api).await.filter(|key| key == "second-key")).await;

    vault.call("POST auth/token/revoke", json!({ "token": token })).await;
    assert_has(&gate.event("a secret cannot be read from Vault").await, json!({ "is_kept": false }));
    assert_eq!(sent(&gate, &api).await, None);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn with_one_file_of_settings_each_role_reads_only_its_own() {
    let (api, vault) = (Upstream::ok(), Vault::start().await);
    let site = site(&api);
    let url = site.on_sqlite().split();
    site.write("executor/executor_token", site.run(&["executor", "add", "own"]).success());
    site.write("executor/grant_public_key", site.run(&["key", "public"]).success());
    site.append("actiond.toml", &format!("[executor]\ngate_url = '{url}'"));
    for (name, value, folder) in
        [("api_key", "first-key", "executor"), ("grant_key", &*site.read("secrets/grant_key"), "gate")]
    {
        vault.put(name, value).await;
        site.append("actiond.toml", &vault.table(name, "token_secret = 'vault_token'"));
        site.write(&format!("{folder}/vault_token"), vault.token_for(name, "1h").await);
    }
    let serve_as = |role: &str| {
        let mut command = site.command(&["serve", "--json", "--role", role]);
        command.env("CREDENTIALS_DIRECTORY", site.path(role));
        Gate::start(command)
    };
    let (gate, executor) = (serve_as("gate").await, serve_as("executor").await);

    assert_eq!(sent(&gate, &api).await.unwrap(), "first-key");
    // Vault would have refused either of them the other's secret.
    assert!(!(gate.log() + &executor.log()).contains("Vault"));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_pod_logs_in_with_its_service_account_and_another_is_refused() {
    let api = Upstream::ok();
    let (vault, cluster) = tokio::join!(Vault::start(), Kubernetes::start());
    vault.put("api_key", "first-key").await;
    vault.permit("api_key").await;
    vault.call("POST sys/auth/kubernetes", json!({ "type": "kubernetes" })).await;
    let trust = json!({ "kubernetes_host": cluster.url, "kubernetes_ca_cert": cluster.certificate(), "token_reviewer_jwt": Kubernetes::TOKEN });
    vault.call("POST auth/kubernetes/config", trust).await;
    let role = json!({ "bound_service_account_names": "executor", "bound_service_account_namespaces": "default", "token_policies": "api_key" });
    vault.call("POST auth/kubernetes/role/actiond", role).await;

    let site = site(&api);
    site.append(
        "actiond.toml",
        &vault.table("api_key", "kubernetes_role = 'actiond'\nkubernetes_token_file = 'pod/token'"),
    );
    let become_account = async |name: &str| {
        let accounts = "POST /api/v1/namespaces/default/serviceaccounts";
        cluster.call(accounts, json!({ "metadata": { "name": name } })).await.expect(201);
        let issued = cluster.call(&format!("{accounts}/{name}/token"), json!({ "spec": {} })).await.expect(201);
        site.write("pod/token", issued["status"]["token"].as_str().unwrap());
    };
    become_account("stranger").await;
    assert_says(site.run(&["check"]).failure(), "check `kubernetes_role`");
    become_account("executor").await;
    assert_eq!(sent(&site.serve().await, &api).await.unwrap(), "first-key");
}
