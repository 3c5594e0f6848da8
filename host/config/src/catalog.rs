//! The `handlers/` folder.
//!
//! It is polled rather than watched: comparing file stamps works alike for renames, links, editors
//! and mounted volumes, and change notifications do not. Those only say when a poll is worth making.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::digest::Digest;
use actiond_core::manifest::{Component, Manifest};
use actiond_core::search::Index;
use actiond_core::source::Fault;
use actiond_core::units::Size;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::files;
use crate::trust::{Distrust, Provenance, Receipt, TrustedKeys, needs_a_signature};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub folder: PathBuf,
    pub actions: BTreeMap<String, Arc<Action>>,
    pub refused: Vec<Refused>,
    pub(crate) index: Arc<Index>,
}

/// A manifest that cannot be used. An earlier version of it may still be in [`Catalog::actions`].
#[derive(Clone, Debug, PartialEq)]
pub struct Refused {
    /// The action that it names, if that much could be read.
    pub action: Option<String>,
    pub fault: Fault,
}

impl Refused {
    /// A manifest too broken to name its action is taken to be named after it.
    pub fn name(&self) -> Option<&str> {
        self.action.as_deref().or_else(|| Path::new(&self.fault.file).file_stem()?.to_str())
    }

    pub fn concerns(&self, action: &Action) -> bool {
        self.action.as_deref() == Some(action.name()) || self.fault.file == action.manifest.place.file
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ComponentError {
    #[error("{} is larger than the `component` limit of {limit}", path.display())]
    TooLarge { path: PathBuf, limit: Size },
    #[error("{} cannot be read: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} has SHA-256 {actual}, but the manifest pins {pin}", path.display())]
    WrongHash { path: PathBuf, actual: Digest, pin: Digest },
}

/// Reads a component file and holds it to its pin.
pub fn read_component(path: &Path, pin: Digest, limit: Size) -> Result<Vec<u8>, ComponentError> {
    let bytes = files::read_bytes(path, limit).map_err(|cause| match cause.kind() {
        io::ErrorKind::FileTooLarge => ComponentError::TooLarge { path: path.into(), limit },
        _ => ComponentError::Unreadable { path: path.into(), cause },
    })?;
    match Digest::of(&bytes) {
        actual if actual == pin => Ok(bytes),
        actual => Err(ComponentError::WrongHash { path: path.into(), actual, pin }),
    }
}

/// What has been read from the folder so far.
#[derive(Clone, Default)]
pub(crate) struct Scanner {
    entries: BTreeMap<PathBuf, Entry>,
    /// Whether the last scan left a change for the next to read.
    pub is_unsettled: bool,
    pub trusted_keys: Option<TrustedKeys>,
}

#[derive(Clone, Default)]
struct Entry {
    /// Of the manifest, its component and its receipt, when they were last read.
    read: Stamps,
    /// The same, at the last poll.
    seen: Stamps,
    is_stale: bool,
    component: Option<PathBuf>,
    receipt: Option<PathBuf>,
    action: Option<String>,
    newest: Option<Result<Version, Fault>>,
    serving: Option<Version>,
}

/// A version keeps its signatures, so that it is held to the keys of each reload whatever has become of its files.
#[derive(Clone)]
struct Version {
    manifest: Arc<Manifest>,
    provenance: Result<Arc<Provenance>, Distrust>,
}

impl Version {
    fn trusted_by(&self, keys: Option<&TrustedKeys>) -> Result<Arc<Manifest>, Fault> {
        if let Some(keys) = keys.filter(|_| needs_a_signature(&self.manifest)) {
            let signer = self.provenance.clone().and_then(|provenance| keys.signer(&provenance));
            signer.map_err(|why| self.manifest.place.fault(why))?;
        }
        Ok(self.manifest.clone())
    }
}

pub(crate) type Stamp = Option<(u64, u64, i64, i64)>;
type Stamps = [Stamp; 3];

pub(crate) fn stamp(path: &Path) -> Stamp {
    std::fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Scanner {
    pub fn manifest_count(&self) -> usize {
        self.entries.len()
    }

    /// Reads what has changed, and says whether anything had. With `settle`, a file is read only
    /// once it has looked the same on two polls, so that one being written is left alone.
    pub fn scan(&mut self, folder: &Path, limit: Size, settle: bool) -> Result<bool, Fault> {
        let listed = manifests_in(folder).map_err(|error| Fault::in_file(folder.display(), error.to_string()))?;
        // Paths are slow to compare, and nearly always the folder lists what it did before.
        let is_as_before =
            listed.iter().map(|path| path.as_os_str()).eq(self.entries.keys().map(|path| path.as_os_str()));
        if !is_as_before {
            for path in &listed {
                self.entries.entry(path.clone()).or_default();
            }
        }
        let mut changed = false;
        self.is_unsettled = false;
        self.entries.retain(|path, entry| {
            let stamps =
                [stamp(path), entry.component.as_deref().and_then(stamp), entry.receipt.as_deref().and_then(stamp)];
            let settled = std::mem::replace(&mut entry.seen, stamps) == stamps || !settle;
            self.is_unsettled |= !settled;
            let present = is_as_before || listed.contains(path);
            if settled && (!settle || !present || entry.newest.is_none() || entry.read != stamps) {
                changed = true;
                entry.is_stale = true;
                return present;
            }
            true
        });
        let stale: Vec<_> = self.entries.iter_mut().filter(|(_, entry)| entry.is_stale).collect();
        stale.into_par_iter().for_each(|(path, entry)| entry.read(path, folder, limit));
        Ok(changed)
    }

    /// The catalog of the newest manifests that `admit` takes, or else of their last good versions.
    pub fn catalog(&mut self, folder: &Path, admit: impl Fn(Arc<Manifest>) -> Result<Action, Fault>) -> Catalog {
        let mut catalog = Catalog { folder: folder.into(), ..Catalog::default() };
        let mut claims: BTreeMap<String, Vec<(u8, &mut Entry, Version, Action)>> = BTreeMap::new();
        let keys = self.trusted_keys.as_ref();
        let admit = |version: Version| Ok((admit(version.trusted_by(keys)?)?, version));
        for (path, entry) in &mut self.entries {
            let Some(newest) = entry.newest.clone() else { continue };
            let before = entry.serving.take();
            let action = newest.and_then(admit).map(Some).unwrap_or_else(|fault| {
                catalog.refused.push(Refused { action: entry.action.clone(), fault });
                before.clone().and_then(|version| admit(version).ok())
            });
            if let Some((action, version)) = action {
                // Of two files that name one action, the one already serving keeps it; failing
                // that, the one named after it.
                let incumbent = before.is_some_and(|version| version.manifest.action == action.name());
                let rank = 2 * u8::from(incumbent) + u8::from(path.file_stem().is_some_and(|it| it == action.name()));
                claims.entry(action.name().into()).or_default().push((rank, entry, version, action));
            }
        }
        for (name, rivals) in claims {
            let files: Vec<_> = rivals.iter().map(|(.., action)| action.manifest.place.file.clone()).collect();
            let best = rivals.iter().map(|(rank, ..)| *rank).max();
            for (rank, entry, version, action) in rivals {
                if files.len() == 1 || (rank > 0 && Some(rank) == best) {
                    entry.serving = Some(version);
                    catalog.actions.insert(name.clone(), Arc::new(action));
                } else {
                    let fault =
                        action.manifest.place.fault(format!("{} name one action; keep one", files.join(" and ")));
                    catalog.refused.push(Refused { action: Some(name.clone()), fault });
                }
            }
        }
        catalog.index = Arc::new(Index::new(catalog.actions.values().map(|action| &*action.manifest)));
        catalog
    }
}

impl Entry {
    fn read(&mut self, path: &Path, folder: &Path, limit: Size) {
        // The file is stamped before it is read, so that a write which races the read shows at the next poll.
        self.read = [stamp(path), None, None];
        self.receipt = None;
        self.component = None;
        let manifest = files::read_source(path).and_then(|source| {
            self.action = source.to_json().ok().and_then(|file| Some(file.get("action")?.as_str()?.into()));
            let manifest = Manifest::parse(&source)?;
            if let Component::File { path, sha256 } = &manifest.component {
                let path = self.component.insert(folder.join(path));
                self.read[1] = stamp(path);
                read_component(path, *sha256, limit).map_err(|why| source.fault(&["sha256"], why))?;
            }
            let provenance = manifest.origin.as_ref().ok_or(Distrust::NotFromAPack).and_then(|origin| {
                let path = self.receipt.insert(folder.join(Receipt::file_name(origin.digest)));
                self.read[2] = stamp(path);
                Ok(Receipt::read(path)?.provenance_of(&manifest).into())
            });
            Ok(Version { manifest: Arc::new(manifest), provenance })
        });
        self.seen = self.read;
        self.is_stale = false;
        self.newest = Some(manifest);
    }
}

pub fn manifests_in(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let is_manifest = |entry: &&std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // A handler's cases may sit beside it, but `support.cases.toml` can be a manifest too.
        let names_action =
            || files::read_source(&entry.path()).and_then(|it| it.to_json()).is_ok_and(|it| it.get("action").is_some());
        // Editors' temporary files start with these.
        name.ends_with(".toml")
            && !name.starts_with(['.', '#', '~'])
            && (!name.ends_with("cases.toml") || names_action())
    };
    // A link whose target has gone is a removed file.
    let exists =
        |entry: &&std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().exists();
    Ok(entries.iter().filter(is_manifest).filter(exists).map(std::fs::DirEntry::path).collect())
}
