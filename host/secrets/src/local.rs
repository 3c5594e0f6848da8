//! Secrets from a file or a variable.

use actiond_config::secret_sources::SecretSource;
use secrecy::SecretString;

use crate::error::{Problem, SecretError};
use crate::folder::SecretFolder;
use crate::text;

/// A secret that is on this machine.
#[derive(Clone)]
pub(crate) struct LocalSecret {
    pub name: String,
    pub source: Option<SecretSource>,
    pub folder: SecretFolder,
}

impl LocalSecret {
    pub fn read(&self) -> Result<SecretString, SecretError> {
        let Some(source) = &self.source else { return self.folder.read(&self.name) };
        let found = match (&source.env, &source.file) {
            (Some(variable), _) => text::of_variable(variable),
            (_, Some(file)) => text::of_file(file),
            _ => Err(Problem::Missing(None)),
        };
        found.map_err(|problem| SecretError::new(&self.name, source.in_words(), problem))
    }
}
