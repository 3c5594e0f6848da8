//! The sandbox of an installation, with its cache of compiled components.

use std::path::{Path, PathBuf};

use actiond_executor::Sandbox;
use rustix::fs::{Access, access};

use crate::error::Result;

pub fn open(root: &Path) -> Result<Sandbox> {
    Ok(Sandbox::new(Some(cache_folder(root)))?)
}

/// systemd's `CacheDirectory=` if there is one, else `state/cache`, or the user's own cache where that is read-only.
pub(crate) fn cache_folder(root: &Path) -> PathBuf {
    if let Some(folder) = std::env::var_os("CACHE_DIRECTORY").filter(|folder| !folder.is_empty()) {
        return folder.into();
    }
    let beside = root.join("state/cache");
    let nearest = beside.ancestors().map(|path| Path::new(".").join(path)).find(|path| path.exists());
    if nearest.is_some_and(|path| access(&path, Access::WRITE_OK).is_ok()) {
        return beside;
    }
    actiond_config::files::user_cache_folder().unwrap_or(beside)
}
