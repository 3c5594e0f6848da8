//! Finds a secret where the settings say that it is.

use std::sync::Arc;

use actiond_config::Installation;
use actiond_config::secret_sources::{SecretSource, VaultSecret};
use actiond_config::settings::Settings;
use secrecy::SecretString;

use crate::error::{Problem, SecretError};
use crate::folder::SecretFolder;
use crate::local::LocalSecret;
use crate::vault::{Vaults, Wanted};

/// All of an installation's secrets, for the operator's commands and for the code that starts each role.
#[derive(Clone)]
pub struct Secrets {
    pub(crate) folder: SecretFolder,
    settings: Arc<dyn Fn() -> Arc<Settings> + Send + Sync>,
    vaults: Arc<Vaults>,
}

impl Secrets {
    /// It follows the installation's reloads.
    pub fn following(folder: SecretFolder, installation: &Installation) -> Self {
        let snapshots = installation.subscribe();
        Self { folder, settings: Arc::new(move || snapshots.borrow().settings.clone()), vaults: Arc::default() }
    }

    pub fn under(folder: SecretFolder, settings: Arc<Settings>) -> Self {
        Self { folder, settings: Arc::new(move || settings.clone()), vaults: Arc::default() }
    }

    pub fn folder(&self) -> &SecretFolder {
        &self.folder
    }

    /// `None` for a file in the folder.
    pub fn source(&self, name: &str) -> Option<SecretSource> {
        self.settings().secrets.get(name).cloned()
    }

    /// Whether it has a source, or a file in the folder. It may still be unreadable.
    pub fn has(&self, name: &str) -> bool {
        self.settings().secrets.contains_key(name) || self.folder.has(name)
    }

    /// The first read from Vault blocks until Vault has answered. Later ones are from memory.
    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        let settings = self.settings();
        match settings.secrets.get(name).and_then(|source| source.vault.as_ref()) {
            Some(vault) => {
                let cached = self.vaults.follow(&settings, self.wanted(&settings, vault));
                cached.value().map_err(|why| self.error(name, Problem::Vault(why)))
            }
            None => self.local(&settings, name).read(),
        }
    }

    /// Asks Vault for all of these at once, so that reading them in turn waits only once.
    pub(crate) fn prefetch<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let settings = self.settings();
        for vault in names.filter_map(|name| settings.secrets.get(name)?.vault.as_ref()) {
            self.vaults.follow(&settings, self.wanted(&settings, vault));
        }
    }

    /// Returns once the next read gives what its source holds now, if that can be found out.
    pub(crate) async fn refresh(&self, name: &str) {
        let settings = self.settings();
        if let Some(vault) = settings.secrets.get(name).and_then(|source| source.vault.as_ref()) {
            self.vaults.follow(&settings, self.wanted(&settings, vault)).refresh().await;
        }
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        (self.settings)()
    }

    pub(crate) fn error(&self, name: &str, problem: Problem) -> SecretError {
        let place = self.source(name).map_or_else(|| self.folder.path().display().to_string(), |it| it.in_words());
        SecretError::new(name, place, problem)
    }

    fn wanted(&self, settings: &Settings, vault: &VaultSecret) -> Wanted {
        Wanted { secret: vault.clone(), token: vault.token_secret.as_ref().map(|name| self.local(settings, name)) }
    }

    fn local(&self, settings: &Settings, name: &str) -> LocalSecret {
        LocalSecret { name: name.into(), source: settings.secrets.get(name).cloned(), folder: self.folder.clone() }
    }
}
