//! Finds secrets and stores that other users of this machine can read.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use actiond_config::Installation;
use actiond_secrets::{GRANT_PUBLIC_KEY, SecretFolder};

pub fn warnings(installation: &Installation) -> Vec<String> {
    let secrets = std::fs::read_dir(SecretFolder::of(installation.root()).path()).into_iter().flatten().flatten();
    let secrets = secrets.filter(|entry| entry.file_name() != GRANT_PUBLIC_KEY && entry.file_name() != ".gitignore");
    let store = installation.root().join(&installation.snapshot().settings.gate.store);
    let journal = format!("{}-wal", store.display()).into();
    let warn = |path: std::path::PathBuf| {
        Some(format!("{} can read {}; run `chmod 600` on it", readers(&path)?, path.display()))
    };
    secrets.map(|entry| entry.path()).chain([store, journal]).filter_map(warn).collect()
}

fn readers(path: &Path) -> Option<&'static str> {
    let path = path.canonicalize().ok()?;
    let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let folders: Vec<_> = path.ancestors().skip(1).filter_map(|folder| folder.metadata().ok()).collect();
    if file.mode() & 0o004 != 0 && folders.iter().all(|folder| folder.mode() & 0o001 != 0) {
        return Some("every user");
    }
    let group_enters =
        |folder: &std::fs::Metadata| folder.mode() & if folder.gid() == file.gid() { 0o010 } else { 0o001 } != 0;
    // systemd hands credentials over as root:root 0440, with an ACL for the service.
    (file.mode() & 0o044 != 0 && file.gid() != 0 && folders.iter().all(group_enters)).then_some("its whole group")
}
