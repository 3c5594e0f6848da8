//! Puts an action into `handlers/` so that a running gate sees the old version or the new, never a mix.

use std::path::{Path, PathBuf};

use actiond_config::catalog::read_component;
use actiond_config::trust::Receipt;
use actiond_config::{edit, files};
use actiond_core::digest::Digest;
use actiond_core::manifest::{Component, Manifest};
use actiond_core::units::Size;

use crate::error::Result;
use crate::project;

/// A file is named by its content, so that it replaces nothing, and actions that share a component store it once.
pub(crate) fn component_name(sha256: Digest) -> String {
    format!("{sha256}.wasm")
}

/// Installs `manifest` as `ACTION.toml`, pinned to `component`, which is empty for `builtin:request`.
pub fn install(folder: &Path, action: &str, manifest: &str, component: &[u8]) -> Result<PathBuf> {
    let path = folder.join(format!("{action}.toml"));
    let mut manifest = edit::parse(manifest)?;
    if !component.is_empty() {
        let sha256 = Digest::of(component);
        let name = name_in_use(&path, sha256).unwrap_or_else(|| component_name(sha256));
        if read_component(&folder.join(&name), sha256, Size(component.len())).is_err() {
            project::write(&folder.join(&name), component)?;
        }
        edit::set(&mut manifest["component"], name);
        edit::set(&mut manifest["sha256"], sha256.to_string());
    }
    // Renaming the manifest makes the switch.
    project::write(&path, manifest.to_string().as_bytes()).map(|()| path)
}

/// It comes before the pack's actions, so that a gate finds their signatures.
pub fn install_receipt(folder: &Path, receipt: &Receipt) -> Result<()> {
    let path = folder.join(Receipt::file_name(receipt.digest()));
    let mut receipt = receipt.clone();
    // Other actions of the pack may rest on signatures that this copy of it lacks.
    let earlier = Receipt::read(&path).unwrap_or_default().signatures;
    receipt.signatures.retain(|signature| !earlier.contains(signature));
    receipt.signatures.extend(earlier);
    project::write(&path, serde_json::json!(receipt).to_string().as_bytes())
}

/// An approval binds the file's name too, so the same component keeps the name that it has.
fn name_in_use(manifest: &Path, wanted: Digest) -> Option<String> {
    match Manifest::parse(&files::read_source(manifest).ok()?).ok()?.component {
        Component::File { path, sha256 } if sha256 == wanted => Some(path),
        _ => None,
    }
}
