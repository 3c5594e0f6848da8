//! The sandbox of an installation, with its cache of compiled components.

use std::path::{Path, PathBuf};

use actiond_executor::Sandbox;

use crate::error::Result;

pub fn open(root: &Path) -> Result<Sandbox> {
    Ok(Sandbox::new(Some(cache_folder(root)))?)
}

/// systemd's `CacheDirectory=` if there is one, else `state/cache`.
pub(crate) fn cache_folder(root: &Path) -> PathBuf {
    std::env::var_os("CACHE_DIRECTORY").map_or_else(|| root.join("state/cache"), PathBuf::from)
}
