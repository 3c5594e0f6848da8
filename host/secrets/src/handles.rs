//! One handle for each role. None can be turned into another, or back into the folder.

use std::path::Path;

use actiond_config::secret_names::{GRANT_KEY, GRANT_PUBLIC_KEY, STORE_PASSWORD};
use actiond_core::keys::{SigningKey, VerifyingKey};
use secrecy::{ExposeSecret, SecretString};

use crate::folder::{Problem, SecretError, SecretFolder};

/// For the engine: the signing key, the store's password and the advisor's token.
#[derive(Clone, Debug)]
pub struct GateSecrets(SecretFolder);

/// For the listeners and notifications: TLS keys, channel tokens and the sign-on secret.
#[derive(Clone, Debug)]
pub struct ServerSecrets(SecretFolder);

/// For an executor: upstreams' credentials, its own token, and the keys that verify grants.
#[derive(Clone, Debug)]
pub struct ExecutorSecrets(SecretFolder);

impl SecretFolder {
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
        if Path::new(name).ends_with(GRANT_KEY) { Err(self.error(name, Problem::SigningKey)) } else { self.read(name) }
    }
}

impl GateSecrets {
    pub fn signing_key(&self) -> Result<SigningKey, SecretError> {
        let wrong_form = Problem::WrongForm("64 hex digits, or lines as `actiond key add` writes them");
        SigningKey::parse(self.0.read(GRANT_KEY)?.expose_secret()).ok_or_else(|| self.0.error(GRANT_KEY, wrong_form))
    }

    /// `None` for a database that asks for no password.
    pub fn store_password(&self) -> Result<Option<SecretString>, SecretError> {
        self.0.has(STORE_PASSWORD).then(|| self.0.read(STORE_PASSWORD)).transpose()
    }

    pub fn advisor_token(&self, name: &str) -> Result<SecretString, SecretError> {
        self.0.read_to_send(name)
    }
}

impl ServerSecrets {
    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        self.0.read_to_send(name)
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
        self.0.read_to_send(name)
    }

    /// The keys of `grant_public_key` and of `grant_key`, of which one must be there. An executor
    /// has both only while it moves from one kind to the other.
    pub fn verifying_key(&self) -> Result<VerifyingKey, SecretError> {
        let shared = || self.0.for_gate().signing_key().map(|key| key.verifying_key());
        let public = || {
            let keys = VerifyingKey::parse_public(self.0.read(GRANT_PUBLIC_KEY)?.expose_secret());
            keys.ok_or_else(|| self.0.error(GRANT_PUBLIC_KEY, Problem::WrongForm("what `actiond key public` prints")))
        };
        match (self.0.has(GRANT_KEY), self.0.has(GRANT_PUBLIC_KEY)) {
            (true, true) => Ok(shared()?.and(&public()?)),
            (true, false) => shared(),
            (false, _) => public(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gates_handle_gives_the_signing_key() {
        let root = tempfile::tempdir().unwrap();
        let folder = SecretFolder::at(root.path().into());
        for name in [GRANT_KEY, "api_key"] {
            folder.write(name, &"07".repeat(32).into()).unwrap();
        }
        assert!(folder.for_gate().signing_key().is_ok());
        for (name, is_given) in [(GRANT_KEY, false), ("./grant_key", false), ("api_key", true)] {
            assert_eq!(folder.for_server().read(name).is_ok(), is_given);
            assert_eq!(folder.for_executor().read(name).is_ok(), is_given);
        }
    }
}
