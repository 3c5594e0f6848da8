//! `[secrets.NAME]`: a secret that comes from somewhere other than the secrets folder.

use std::path::{Path, PathBuf};

use actiond_core::units::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// It takes just one of these keys.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSource {
    /// The name of an environment variable.
    pub env: Option<String>,
    /// Any file. It is read at each use.
    pub file: Option<PathBuf>,
    pub vault: Option<VaultSecret>,
}

/// One field of a secret in a KV version 2 engine.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultSecret {
    #[schemars(with = "String")]
    pub url: Url,
    /// As `vault kv get` takes it, such as `secret/stripe`.
    pub path: String,
    /// For an engine whose mount has several segments. `path` is then what follows it.
    pub mount: Option<String>,
    pub field: String,
    /// The name of the secret that holds a Vault token.
    pub token_secret: Option<String>,
    /// In place of `token_secret`: the role to log in as, with the pod's service account.
    pub kubernetes_role: Option<String>,
    /// Where the Kubernetes auth method is mounted. The default is `kubernetes`.
    pub kubernetes_mount: Option<String>,
    /// The service account's token. The default is where Kubernetes mounts it.
    pub kubernetes_token_file: Option<PathBuf>,
    pub namespace: Option<String>,
    /// How often it is read again.
    #[serde(default = "usual_refresh")]
    pub refresh: Span,
    /// How long the last value is still used while Vault gives no answer.
    #[serde(default = "usual_keep")]
    pub keep: Span,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// Permits a private address in `url`, and plain `http` beyond loopback.
    #[serde(default)]
    pub allow_private: bool,
}

fn usual_refresh() -> Span {
    Span::seconds(30)
}

fn usual_keep() -> Span {
    Span::seconds(3600)
}

impl VaultSecret {
    /// The engine's mount, and the secret's path within it.
    pub fn place(&self) -> (&str, &str) {
        let path = self.path.trim_matches('/');
        match &self.mount {
            Some(mount) => (mount.trim_matches('/'), path),
            None => path.split_once('/').unwrap_or((path, "")),
        }
    }

    /// `None` unless it logs in as a pod.
    pub fn service_account_file(&self) -> Option<&Path> {
        let usual = Path::new("/var/run/secrets/kubernetes.io/serviceaccount/token");
        self.kubernetes_role.as_ref().map(|_| self.kubernetes_token_file.as_deref().unwrap_or(usual))
    }
}

impl SecretSource {
    /// Completes "it comes from …".
    pub fn in_words(&self) -> String {
        match (&self.env, &self.file, &self.vault) {
            (Some(variable), ..) => format!("the variable {variable}"),
            (_, Some(file), _) => file.display().to_string(),
            (.., vault) => format!("Vault's `{}`", vault.as_ref().map_or("", |vault| &vault.path)),
        }
    }

    /// The file that holds it, or that holds what it logs in with.
    pub fn mounted_file(&self) -> Option<&Path> {
        self.file.as_deref().or_else(|| self.vault.as_ref()?.service_account_file())
    }
}
