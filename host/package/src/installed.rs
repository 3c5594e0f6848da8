//! The actions already in `handlers/`, and the rules that name them.

use std::path::{Path, PathBuf};

use actiond_config::settings::Settings;
use actiond_config::trust::Receipt;
use actiond_config::{catalog, files};
use actiond_core::manifest::{Manifest, Origin};
use actiond_core::source::{Fault, Place, Source};
use actiond_core::text::is_name;
use serde_json::{Value, json};

use crate::error::{Result, cannot};

/// A manifest file, read leniently: a broken one must still be replaceable and removable.
pub struct Installed {
    pub path: PathBuf,
    /// The file's name, if it is too broken to name an action.
    pub action: String,
    pub written: Value,
}

impl Installed {
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let paths = catalog::manifests_in(folder).map_err(cannot("read", folder))?;
        let read = |path: PathBuf| {
            let written = files::read_source(&path).and_then(|source| source.to_json()).unwrap_or_default();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            Self { action: written["action"].as_str().unwrap_or(&stem).into(), written, path }
        };
        Ok(paths.into_iter().map(read).collect())
    }

    pub fn origin(&self) -> Option<Origin> {
        serde_json::from_value(self.written["origin"].clone()).ok()
    }

    /// Whether it has a bundled action's name, and differs from that in more than its settings.
    pub fn differs_from_bundled(&self) -> bool {
        let signed_digest = |source: Result<Source, Fault>| Some(Manifest::parse(&source.ok()?).ok()?.signed_digest());
        let bundled = crate::bundled::ALL.iter().find(|bundled| bundled.action == self.action);
        bundled.is_some_and(|it| {
            signed_digest(Source::new(it.action, it.manifest)) != signed_digest(files::read_source(&self.path))
        })
    }

    /// Those beside it that it needs, and that others may share.
    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let receipt = self.origin().map(|origin| self.path.with_file_name(Receipt::file_name(origin.digest)));
        self.component().into_iter().chain(receipt)
    }

    fn component(&self) -> Option<PathBuf> {
        let name = self.written["component"].as_str()?;
        (name.ends_with(".wasm") && name.split('/').all(is_name)).then(|| self.path.with_file_name(name))
    }
}

/// Deletes these manifests, other than those in `keep`, then those of their components and receipts that no manifest names.
pub fn discard(folder: &Path, manifests: &[Installed], keep: &[PathBuf]) -> Result<()> {
    for path in manifests.iter().map(|it| &it.path).filter(|path| !keep.contains(path)) {
        std::fs::remove_file(path).map_err(cannot("remove", path))?;
    }
    let in_use: Vec<_> = Installed::all(folder)?.iter().flat_map(Installed::files).collect();
    for file in manifests.iter().flat_map(Installed::files).filter(|it| !in_use.contains(it)) {
        // Without a manifest it is inert, so failing to delete it is no failure.
        _ = std::fs::remove_file(file);
    }
    Ok(())
}

/// A rule or budget that names an action exactly.
pub struct Mention {
    pub place: Place,
    pub if_present: bool,
}

pub fn policy_mentions(root: &Path, settings: &Settings, action: &str) -> Result<Vec<Mention>> {
    let mut mentions = Vec::new();
    for file in &settings.gate.policy {
        let source = files::read_source(&root.join(file))?;
        let policy = source.to_json()?;
        for table in ["rule", "budget"] {
            for (at, entry) in policy[table].as_array().into_iter().flatten().enumerate() {
                let named = &entry["action"];
                if named == action || named.as_array().is_some_and(|names| names.contains(&json!(action))) {
                    let place = source.place(&[table, &at.to_string(), "action"]);
                    mentions.push(Mention { place, if_present: entry["if_present"] == true });
                }
            }
        }
    }
    Ok(mentions)
}
