//! The actions already in `handlers/`, and the rules that name them.

use std::path::{Path, PathBuf};

use actiond_config::settings::Settings;
use actiond_config::{catalog, files};
use actiond_core::source::Place;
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

    fn component(&self) -> Option<PathBuf> {
        let name = self.written["component"].as_str()?;
        (name.ends_with(".wasm") && name.split('/').all(is_name)).then(|| self.path.with_file_name(name))
    }
}

/// Deletes these manifests, other than `keep`, then those of their components that no manifest names.
pub fn discard(folder: &Path, manifests: &[Installed], keep: Option<&Path>) -> Result<()> {
    for path in manifests.iter().map(|it| &it.path).filter(|path| Some(path.as_path()) != keep) {
        std::fs::remove_file(path).map_err(cannot("remove", path))?;
    }
    let in_use: Vec<_> = Installed::all(folder)?.iter().filter_map(Installed::component).collect();
    for component in manifests.iter().filter_map(Installed::component).filter(|it| !in_use.contains(it)) {
        // Without a manifest it is inert, so failing to delete it is no failure.
        _ = std::fs::remove_file(component);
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
