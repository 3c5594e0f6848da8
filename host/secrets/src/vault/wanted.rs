//! What is asked of Vault.

use actiond_config::secret_sources::VaultSecret;
use actiond_config::settings::Settings;

use crate::local::LocalSecret;

/// A secret, and the token that it is read with.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub secret: VaultSecret,
    pub token: Option<LocalSecret>,
}

impl Wanted {
    pub fn is_in(&self, settings: &Settings) -> bool {
        settings.secrets.values().any(|source| source.vault.as_ref() == Some(&self.secret))
            && self.token.iter().all(|token| settings.secrets.get(&token.name) == token.source.as_ref())
    }

    /// Whether one login serves both.
    pub fn logs_in_like(&self, other: &Self) -> bool {
        let login = |it: &Self| {
            let VaultSecret { url, namespace, ca_file, token_secret, kubernetes_role, kubernetes_mount, .. } =
                it.secret.clone();
            (
                url,
                namespace,
                ca_file,
                token_secret,
                kubernetes_role,
                kubernetes_mount,
                it.secret.kubernetes_token_file.clone(),
            )
        };
        login(self) == login(other)
    }
}
