//! `[secrets.NAME]`: a secret that comes from somewhere other than the secrets folder.

use std::path::{Path, PathBuf};

use actiond_core::address::check_url;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name, suggestion};
use actiond_core::units::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::secret_names::CONNECTION_KEY;
use crate::settings::Settings;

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

    fn fault(&self, settings: &Settings) -> Option<String> {
        let (mount, path) = self.place();
        let is_path = |text: &str| text.split('/').all(|segment| !matches!(segment, "" | "." | ".."));
        let token = self.token_secret.as_deref();
        let has_pod_keys = self.kubernetes_mount.is_some() || self.kubernetes_token_file.is_some();
        let faults = [
            (!is_path(mount) || !is_path(path), r#"write `path` with its mount, as in "secret/stripe""#),
            (self.url.query().is_some(), "`url` takes no query"),
            (
                token.is_some() == self.kubernetes_role.is_some(),
                "`vault` takes one of `token_secret` and `kubernetes_role`",
            ),
            (has_pod_keys && token.is_some(), "`kubernetes_mount` and `kubernetes_token_file` need `kubernetes_role`"),
            (
                token.is_some_and(|name| !is_name(name) || name.starts_with("hvs.")),
                "`token_secret` is the name of a secret, not its value",
            ),
            (
                token.is_some_and(|name| settings.secrets.get(name).is_some_and(|it| it.vault.is_some())),
                "Vault's own token cannot come from Vault",
            ),
            (
                token.is_some_and(|name| {
                    settings.gate_secrets().chain(settings.executor_secrets()).any(|it| it == name)
                }),
                "`token_secret` is also used for something else; Vault's token needs a secret of its own",
            ),
            (self.refresh < Span::seconds(1), "`refresh` is at least 1s"),
        ];
        let fault = faults.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why.to_owned());
        fault.or_else(|| check_url(&self.url, self.allow_private).err().map(|why| why.to_string()))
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

    fn fault(&self, name: &str, settings: &Settings) -> Option<String> {
        let is_variable = |text: &String| {
            !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        };
        let mut upstreams = settings.upstreams.values();
        let given = [self.env.is_some(), self.file.is_some(), self.vault.is_some()];
        if !is_name(name) {
            Some(format!("this cannot name a secret; {NAME_RULE}"))
        } else if given.into_iter().filter(|is_given| *is_given).count() != 1 {
            Some("a secret takes exactly one of `env`, `file` and `vault`".into())
        } else if !self.env.iter().all(is_variable) {
            // The text is not repeated, since a common slip is to paste the value here.
            Some("`env` is the name of a variable, in capitals, digits and `_`".into())
        } else if upstreams.any(|upstream| upstream.users_secrets().any(|secret| secret == name)) {
            Some(format!(
                "each user has their own `{name}`, and those are files in the secrets folder; remove this table"
            ))
        } else {
            self.vault.as_ref()?.fault(settings)
        }
    }
}

impl Settings {
    /// Validates the sources, and makes their paths relative to `root`.
    pub(crate) fn prepare_secrets(&mut self, source: &Source, root: &Path) -> Result<(), Fault> {
        if let Some((name, why)) = self.secrets.iter().find_map(|(name, it)| Some((name, it.fault(name, self)?))) {
            return Err(source.fault(&["secrets", name], why));
        }
        let uses = self.executor_secrets().chain(self.gate_secrets()).filter(|name| *name == CONNECTION_KEY).count();
        if self.has_connections() && uses > 1 {
            let why =
                format!("`{CONNECTION_KEY}` seals people's connections; give the other secret of that name another");
            return Err(source.fault(&["upstreams"], why));
        }
        for SecretSource { file, vault, .. } in self.secrets.values_mut() {
            let of_vault = vault.iter_mut().flat_map(|it| it.ca_file.iter_mut().chain(&mut it.kubernetes_token_file));
            file.iter_mut().chain(of_vault).for_each(|path| *path = root.join(&*path));
        }
        Ok(())
    }

    pub(crate) fn unused_secrets(&self, source: &Source) -> Vec<Fault> {
        let used = self.secret_names();
        let unused = self.secrets.keys().filter(|name| !used.contains(&name.as_str()));
        let warn = |name: &String| {
            let why = format!("nothing in the settings uses `{name}`{}", suggestion(name, used.clone()));
            source.fault(&["secrets", name], why)
        };
        unused.map(warn).collect()
    }

    /// The sources of these secrets, and of the Vault tokens that they need.
    pub fn sources_of<'a>(&'a self, names: impl Iterator<Item = &'a str>) -> Vec<&'a SecretSource> {
        let direct: Vec<_> = names.filter_map(|name| self.secrets.get(name)).collect();
        let tokens = direct.iter().filter_map(|it| self.secrets.get(it.vault.as_ref()?.token_secret.as_ref()?));
        tokens.chain(direct.iter().copied()).collect()
    }
}
