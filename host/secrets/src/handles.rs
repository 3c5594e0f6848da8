//! One handle for each role. None can be turned into another, or back into the whole.

use std::path::Path;

use actiond_config::secret_names::{CONNECTION_KEY, GRANT_KEY, GRANT_PUBLIC_KEY, STORE_PASSWORD};
use actiond_core::connection::ConnectionKey;
use actiond_core::keys::{SigningKey, VerifyingKey};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Problem, SecretError};
use crate::sources::Secrets;

/// For the engine: the signing key, the store's password and the advisor's token.
#[derive(Clone)]
pub struct GateSecrets(Secrets);

/// For the listeners and notifications: TLS keys, channel tokens and the sign-on secret.
#[derive(Clone)]
pub struct ServerSecrets(Secrets);

/// For an executor: upstreams' credentials, its own token, and the keys that verify grants.
#[derive(Clone)]
pub struct ExecutorSecrets(Secrets);

impl Secrets {
    pub fn for_gate(&self) -> GateSecrets {
        GateSecrets(self.clone())
    }

    pub fn for_server(&self) -> ServerSecrets {
        ServerSecrets(self.clone())
    }

    pub fn for_executor(&self) -> ExecutorSecrets {
        ExecutorSecrets(self.clone())
    }

    /// What is read by name is sent somewhere, so the signing key is never read that way.
    fn read_to_send(&self, name: &str) -> Result<SecretString, SecretError> {
        let file = self.source(name).and_then(|source| source.file);
        if Path::new(name).ends_with(GRANT_KEY) || file.is_some_and(|file| file.ends_with(GRANT_KEY)) {
            return Err(self.error(name, Problem::SigningKey));
        }
        self.read(name)
    }

    fn read_for_gate(&self, name: &str) -> Result<SecretString, SecretError> {
        let is_its_own = self.settings().gate_secrets().any(|own| own == name);
        if is_its_own { self.read_to_send(name) } else { Err(self.error(name, Problem::OfAnotherRole)) }
    }

    fn parsed<T>(
        &self,
        name: &str,
        form: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, SecretError> {
        parse(self.read(name)?.expose_secret()).ok_or_else(|| self.error(name, Problem::WrongForm(form)))
    }
}

impl GateSecrets {
    pub fn signing_key(&self) -> Result<SigningKey, SecretError> {
        self.0.parsed(GRANT_KEY, "64 hex digits, or lines as `actiond key add` writes them", SigningKey::parse)
    }

    /// For a reload, which must not miss a key that has just been replaced.
    pub async fn newest_signing_key(&self) -> Result<SigningKey, SecretError> {
        self.0.refresh(GRANT_KEY).await;
        self.signing_key()
    }

    /// `None` for a database that asks for no password.
    pub fn store_password(&self) -> Result<Option<SecretString>, SecretError> {
        self.0.has(STORE_PASSWORD).then(|| self.0.read(STORE_PASSWORD)).transpose()
    }

    pub fn advisor_token(&self, name: &str) -> Result<SecretString, SecretError> {
        self.0.read_for_gate(name)
    }

    /// Starts to fetch all that the gate has in Vault, so that an outage finds it in memory.
    pub fn prefetch(&self) {
        self.0.prefetch(self.0.settings().gate_secrets());
    }
}

impl ServerSecrets {
    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        self.0.read_for_gate(name)
    }

    /// Reads a secret that must have some `form`, which completes the sentence "it must be …".
    pub fn parse<T>(
        &self,
        name: &str,
        form: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, SecretError> {
        parse(self.read(name)?.expose_secret()).ok_or_else(|| self.0.error(name, Problem::WrongForm(form)))
    }
}

impl ExecutorSecrets {
    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        let settings = self.0.settings();
        // An upstream that is being imported is not in the settings yet, so only the gate's own are refused.
        if settings.gate_secrets().any(|it| it == name) && !settings.executor_secrets().any(|it| it == name) {
            return Err(self.0.error(name, Problem::OfAnotherRole));
        }
        self.0.read_to_send(name)
    }

    pub fn read_for(&self, name: &str, user: &str) -> Result<SecretString, SecretError> {
        self.0.folder.read_for(name, user)
    }

    /// For when an upstream has refused it, since it may just have been replaced.
    pub async fn refresh(&self, name: &str) {
        self.0.refresh(name).await;
    }

    pub fn connection_key(&self) -> Result<ConnectionKey, SecretError> {
        self.0.parsed(
            CONNECTION_KEY,
            "64 hex digits, as `actiond secret set connection_key --random` writes",
            ConnectionKey::parse,
        )
    }

    /// Starts to fetch all that an executor has in Vault.
    pub fn prefetch(&self) {
        self.0.prefetch(self.0.settings().executor_secrets());
    }

    /// The keys of `grant_public_key` and of `grant_key`, of which one must be there. An executor
    /// has both only while it moves from one kind to the other.
    pub fn verifying_key(&self) -> Result<VerifyingKey, SecretError> {
        let shared = || self.0.for_gate().signing_key().map(|key| key.verifying_key());
        let public = || self.0.parsed(GRANT_PUBLIC_KEY, "what `actiond key public` prints", VerifyingKey::parse_public);
        match (self.holds_signing_key(), self.0.has(GRANT_PUBLIC_KEY)) {
            (true, true) => Ok(shared()?.and(&public()?)),
            (true, false) => shared(),
            (false, _) => public(),
        }
    }

    /// Both roles may read one file of settings, so a table for `grant_key` counts only if there is no public key.
    pub fn holds_signing_key(&self) -> bool {
        match self.0.source(GRANT_KEY) {
            Some(_) => !self.0.has(GRANT_PUBLIC_KEY),
            None => self.0.folder.has(GRANT_KEY),
        }
    }
}

#[cfg(test)]
mod tests {
    use actiond_config::settings::Settings;
    use actiond_core::source::Source;

    use super::*;
    use crate::SecretFolder;

    #[test]
    fn each_handle_gives_only_its_roles_secrets_and_only_the_gates_gives_the_signing_key() {
        let root = tempfile::tempdir().unwrap();
        let folder = SecretFolder::at(root.path().into());
        for name in [GRANT_KEY, "api_key", "advisor_token"] {
            folder.write(name, &"07".repeat(32).into()).unwrap();
        }
        let settings = "advisor = { url = 'https://a.test', secret = 'advisor_token' }\n\
            upstreams.api = { url = 'https://b.test', auth = { kind = 'bearer', secret = 'api_key' } }\n\
            secrets.alias.file = 'grant_key'";
        let settings = Settings::parse(&Source::new("settings", settings).unwrap(), root.path()).unwrap();
        let secrets = Secrets::under(folder, settings.into());
        assert!(secrets.for_gate().signing_key().is_ok());
        for (name, to_server, to_executor) in [
            (GRANT_KEY, false, false),
            ("./grant_key", false, false),
            ("alias", false, false),
            ("api_key", false, true),
            ("advisor_token", true, false),
        ] {
            assert_eq!(secrets.for_server().read(name).is_ok(), to_server, "{name}");
            assert_eq!(secrets.for_executor().read(name).is_ok(), to_executor, "{name}");
        }
    }
}
