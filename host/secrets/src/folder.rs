//! The secrets folder. Each secret is one file, read when it is needed.

use std::io;
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_config::secret_names::CONNECTION_KEY;
use actiond_core::percent;
use cap_std::fs::Dir;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Problem, SecretError};
use crate::text;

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

    pub fn read(&self, name: &str) -> Result<SecretString, SecretError> {
        self.read_file(name, if name == CONNECTION_KEY { format!("{name} --random") } else { name.into() })
    }

    /// There is no shared fallback.
    pub(crate) fn read_for(&self, name: &str, user: &str) -> Result<SecretString, SecretError> {
        let set_as = format!("{name} --user USER");
        let [file, with_capitals] = files_of_user(name, user);
        match [&file, &with_capitals].into_iter().find(|file| self.has_exactly(file)) {
            Some(file) => self.read_file(file, set_as),
            None => Err(SecretError::new(&file, self.0.display(), Problem::Missing(Some(set_as)))),
        }
    }

    fn read_file(&self, name: &str, set_as: String) -> Result<SecretString, SecretError> {
        // The folder is opened afresh, since mounts swap it. Through `Dir`, no name or link leads out of it.
        let file = Dir::open_ambient_dir(&self.0, cap_std::ambient_authority()).and_then(|folder| folder.open(name));
        text::read(file, Some(set_as)).map_err(|problem| SecretError::new(name, self.0.display(), problem))
    }

    /// Where the file system ignores case, one user's name would otherwise open another's file.
    fn has_exactly(&self, file: &str) -> bool {
        let is_listed = || self.0.read_dir().into_iter().flatten().flatten().any(|entry| entry.file_name() == file);
        self.has(file) && (!self.has(&file.to_ascii_uppercase()) || is_listed())
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, secret: &SecretString) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        files::create_folder(&self.0, 0o700)?;
        files::write_atomically(&path, format!("{}\n", secret.expose_secret()).as_bytes(), 0o600).map(|()| path)
    }

    pub fn write_for(&self, name: &str, user: &str, secret: &SecretString) -> io::Result<PathBuf> {
        let [file, with_capitals] = files_of_user(name, user);
        // Units and mounts may name the file that is already there.
        if self.has_exactly(&with_capitals) && !self.has_exactly(&file) {
            return self.write(&with_capitals, secret);
        }
        if self.has(&file) && !self.has_exactly(&file) {
            let why = format!("another user's file differs from {file} only by case; remove it, and set theirs again");
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
        }
        self.write(&file, secret)
    }
}

/// A user's file has its capitals escaped, so that no two differ only by case. One that keeps them is read too.
/// No shared secret's name holds an `@`, and no user's name can lead to another file.
fn files_of_user(name: &str, user: &str) -> [String; 2] {
    let encode = |text: &str| percent::encode(text).replace("%40", "@");
    let escape = |letter: char| match letter {
        'A'..='Z' => format!("%{:02X}", letter as u8),
        _ => encode(&letter.to_string()),
    };
    [user.chars().map(escape).collect(), encode(user)].map(|user: String| format!("{name}@{user}"))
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

    #[test]
    fn users_whose_names_differ_by_case_get_files_that_differ_by_more() {
        let root = tempfile::tempdir().unwrap();
        let secrets = SecretFolder::at(root.path().into());
        let users = ["ana@x.test", "Ana@x.test", "%41na@x.test", "../ana"];
        let files = users.map(|user| secrets.write_for("key", user, &user.into()).unwrap());
        let folded: std::collections::BTreeSet<_> =
            files.iter().map(|it| it.to_str().unwrap().to_lowercase()).collect();
        assert_eq!(folded.len(), users.len());
        for user in users {
            assert_eq!(secrets.read_for("key", user).unwrap().expose_secret(), user);
        }

        let with_capitals = secrets.write("key@Bo", &"old".into()).unwrap();
        assert_eq!(secrets.read_for("key", "Bo").unwrap().expose_secret(), "old");
        assert!(secrets.read_for("key", "bo").is_err());
        assert_eq!(secrets.write_for("key", "Bo", &"new".into()).unwrap(), with_capitals);
    }
}
