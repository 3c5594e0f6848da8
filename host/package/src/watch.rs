//! Notices when an author has saved one of a project's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::project::MANIFEST;

const POLL: Duration = Duration::from_millis(200);
/// Tools write in these.
const TOOLS_FOLDERS: [&str; 4] = ["build", "node_modules", "target", "__pycache__"];
const DEEPEST: usize = 8;

type Stamps = BTreeMap<PathBuf, (SystemTime, u64)>;

pub struct Watcher {
    paths: Vec<PathBuf>,
    seen: Stamps,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// The component must be built again.
    Code,
    ManifestOrCases,
}

fn stamp(path: &Path, depth: usize, stamps: &mut Stamps) {
    let Ok(metadata) = path.metadata() else { return };
    if metadata.is_file() {
        stamps.extend(metadata.modified().map(|time| (path.into(), (time, metadata.len()))));
    }
    for entry in path.read_dir().into_iter().flatten().flatten().filter(|_| depth < DEEPEST) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_an_editors = name.starts_with(['.', '#']) || name.ends_with('~');
        if !is_an_editors && !name.ends_with(".wasm") && !TOOLS_FOLDERS.contains(&name.as_str()) {
            stamp(&entry.path(), depth + 1, stamps);
        }
    }
}

impl Watcher {
    /// Each path is a folder or a file.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let mut watcher = Self { paths, seen: Stamps::new() };
        watcher.seen = watcher.look();
        watcher
    }

    fn look(&self) -> Stamps {
        let mut stamps = Stamps::new();
        for path in &self.paths {
            stamp(path, 0, &mut stamps);
        }
        stamps
    }

    /// A build writes the manifest's pin and any missing files, which is no reason for another.
    pub fn ignore_what_a_build_wrote(&mut self) {
        for (path, stamp) in self.look() {
            if path.ends_with(MANIFEST) || !self.seen.contains_key(&path) {
                self.seen.insert(path, stamp);
            }
        }
    }

    /// Waits until something has changed, and has then held still for a moment.
    pub async fn next_change(&mut self) -> Change {
        let mut before = self.seen.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let now = self.look();
            if now == before && now != self.seen {
                break;
            }
            before = now;
        }
        let earlier = std::mem::replace(&mut self.seen, before);
        let mut changed =
            earlier.keys().chain(self.seen.keys()).filter(|path| earlier.get(*path) != self.seen.get(*path));
        let is_code = |path: &PathBuf| path.extension().is_none_or(|it| it != "toml") || path.ends_with("Cargo.toml");
        if changed.any(is_code) { Change::Code } else { Change::ManifestOrCases }
    }
}
