//! Holds each `[secrets.NAME]` to the rest of the settings.

use std::path::Path;

use actiond_core::address::check_url;
use actiond_core::source::{Fault, Source};
use actiond_core::text::{NAME_RULE, is_name, suggestion};
use actiond_core::units::Span;

use crate::secret_names::CONNECTION_KEY;
use crate::secret_sources::{SecretSource, VaultSecret};
use crate::settings::Settings;

impl VaultSecret {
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
