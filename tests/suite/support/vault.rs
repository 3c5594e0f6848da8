//! A real Vault on loopback, in its development mode. It is killed when dropped.

use std::process::{Child, Command, Stdio};

use super::split::own_address;
use super::{Answer, Value, eventually, json, repository};

const ROOT_TOKEN: &str = "root-of-the-test-vault";

pub struct Vault {
    pub url: String,
    http: reqwest::Client,
    process: Child,
}

impl Vault {
    pub async fn start() -> Self {
        // It also takes the next port, so it has an address to itself.
        let address = format!("{}:7200", own_address());
        let mut command = Command::new(repository().join(".tools/vault/bin/vault"));
        command.args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-root-token-id",
            ROOT_TOKEN,
            "-dev-listen-address",
            &address,
        ]);
        command.env_clear().env("CHECKPOINT_DISABLE", "1").env("HOME", "/nonexistent");
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let http = actiond_net::client_builder(false, None).unwrap().build().unwrap();
        let mut vault = Self { url: format!("http://{address}"), http, process };
        eventually("Vault to have its engine", async || {
            assert!(vault.process.try_wait().unwrap().is_none(), "Vault did not start");
            vault.request("GET secret/config").send().await.ok().filter(|answer| answer.status().is_success())
        })
        .await;
        vault
    }

    fn request(&self, line: &str) -> reqwest::RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.http
            .request(method.parse().unwrap(), format!("{}/v1/{path}", self.url))
            .header("x-vault-token", ROOT_TOKEN)
    }

    /// Calls it as root, and expects success. `line` is a method and a path below `/v1/`.
    pub async fn call(&self, line: &str, body: Value) -> Value {
        let answer = Answer::to(self.request(line).json(&body)).await;
        assert!(answer.status < 300, "{line}: {}", answer.json);
        answer.json
    }

    /// Sets the field `key` of a secret.
    pub async fn put(&self, name: &str, value: &str) {
        self.call(&format!("POST secret/data/{name}"), json!({ "data": { "key": value } })).await;
    }

    /// Makes a policy that reads only the secret of its own name.
    pub async fn permit(&self, name: &str) {
        let policy = json!({ "path": { format!("secret/data/{name}"): { "capabilities": ["read"] } } });
        self.call(&format!("PUT sys/policies/acl/{name}"), json!({ "policy": policy.to_string() })).await;
    }

    /// A token that reads only that secret, and lapses unless it is renewed within `period`.
    pub async fn token_for(&self, name: &str, period: &str) -> String {
        self.permit(name).await;
        let made = self.call("POST auth/token/create", json!({ "policies": [name], "period": period })).await;
        made["auth"]["client_token"].as_str().unwrap().into()
    }

    /// The table that takes the secret `name` from the Vault secret of that name. `rest` says how to log in.
    pub fn table(&self, name: &str, rest: &str) -> String {
        format!("[secrets.{name}.vault]\nurl = '{}'\npath = 'secret/{name}'\nfield = 'key'\n{rest}", self.url)
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
