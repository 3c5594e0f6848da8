//! Puts an action into `handlers/` so that a running gate sees the old version or the new, never a mix.

use std::path::{Path, PathBuf};

use actiond_config::edit;
use actiond_core::digest::Digest;

use crate::error::Result;
use crate::project;

/// Installs `manifest` as `ACTION.toml`, pinned to `component`, which is empty for `builtin:request`.
pub fn install(folder: &Path, action: &str, manifest: &str, component: &[u8]) -> Result<PathBuf> {
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        project::write(&path, bytes).map(|()| path)
    };
    let mut manifest = edit::parse(manifest)?;
    if !component.is_empty() {
        // The file is named by its content, so it replaces nothing. Renaming the manifest makes the switch.
        let sha256 = Digest::of(component).to_string();
        let name = format!("{action}-{}.wasm", &sha256[..12]);
        write(&name, component)?;
        edit::set(&mut manifest["component"], name);
        edit::set(&mut manifest["sha256"], sha256);
    }
    write(&format!("{action}.toml"), manifest.to_string().as_bytes())
}
