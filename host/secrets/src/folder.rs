//! The secrets folder. Each secret is one file, read when it is needed.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use actiond_config::files;
use cap_std::fs::Dir;
use secrecy::{ExposeSecret, SecretString};

const LARGEST_SECRET: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("secret `{name}` in {} {problem}", folder.display())]
pub struct SecretError {
    name: String,
    folder: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("is missing; run `actiond secret set {0}`")]
    Missing(String),
    #[error("is empty; run `actiond secret set {0}`")]
    Empty(String),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is not text")]
    NotText,
    #[error("is the gate's signing key; use a secret of its own")]
    SigningKey,
    #[error("must be {0}")]
    WrongForm(&'static str),
}

/// The whole folder, for the operator's commands and for the code that starts each role.
#[derive(Clone, Debug)]
pub struct SecretFolder(PathBuf);

impl SecretFolder {
    /// `$CREDENTIALS_DIRECTORY` when that is set, else `secrets/` in the installation.
    pub fn of(installation: &Path) -> Self {
        let given = std::env::var_os("CREDENTIALS_DIRECTORY").filter(|folder| !folder.is_empty());
        Self(given.map_or_else(|| installation.join("secrets"), PathBuf::from))
    }

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    /// The file's text, less any byte order mark and surrounding white space.
    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        let bytes = self.read_bytes(name).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.error(name, Problem::Missing(set_arguments(name))),
            _ => self.error(name, Problem::Unreadable(error)),
        })?;
        match files::decode(&bytes).ok_or_else(|| self.error(name, Problem::NotText))?.trim() {
            "" => Err(self.error(name, Problem::Empty(set_arguments(name)))),
            text => Ok(text.into()),
        }
    }

    fn read_bytes(&self, name: &str) -> io::Result<Vec<u8>> {
        // The folder is opened afresh, since mounts swap it. Through `Dir`, no name or link leads out of it.
        let folder = Dir::open_ambient_dir(&self.0, cap_std::ambient_authority())?;
        let mut bytes = Vec::new();
        folder.open(name)?.take(LARGEST_SECRET + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > LARGEST_SECRET { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
    }

    pub fn write(&self, name: &str, secret: &SecretString) -> io::Result<()> {
        files::create_folder(&self.0, 0o700)?;
        files::write_atomically(&self.0.join(name), format!("{}\n", secret.expose_secret()).as_bytes(), 0o600)
    }

    pub(crate) fn error(&self, name: &str, problem: Problem) -> SecretError {
        SecretError { name: name.into(), folder: self.0.clone(), problem }
    }
}

/// What follows `actiond secret set` to write this file.
fn set_arguments(file: &str) -> String {
    file.split_once('@').map_or(file.into(), |(name, _)| format!("{name} --user USER"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_as_saved_and_only_from_inside_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let secrets = SecretFolder::at(root.path().join("secrets"));
        secrets.write("key", &"\u{feff}sk_1\r".into()).unwrap();
        std::fs::write(root.path().join("outside"), "x").unwrap();
        std::os::unix::fs::symlink("../outside", secrets.path().join("escape")).unwrap();
        std::os::unix::fs::symlink("key", secrets.path().join("alias")).unwrap();
        assert_eq!(secrets.read("alias").unwrap().expose_secret(), "sk_1");
        assert!(secrets.read("escape").is_err());
        assert!(secrets.read("../outside").is_err());
        assert!(secrets.read("absent").unwrap_err().to_string().contains("actiond secret set absent"));
    }
}
