//! Compiled code on disk. Whoever can write these files runs native code as the executor, so the
//! folder is used only when it belongs to this user alone.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const KEPT_UNUSED: Duration = Duration::from_secs(7 * 86_400);

pub(crate) struct Cache {
    folder: PathBuf,
    /// Differs between builds and processors whose code is not interchangeable.
    engine_tag: String,
}

/// A file of compiled code that matches its checksum.
pub(crate) struct Entry(PathBuf);

impl Entry {
    pub fn load(&self, engine: &Engine) -> wasmtime::Result<Component> {
        #[expect(unsafe_code, reason = "wasmtime cannot validate native code")]
        // SAFETY: `save` wrote these bytes, as their checksum shows, in a folder that no other user
        // can write. Entries are replaced by renaming, so the mapped file never changes.
        unsafe {
            Component::deserialize_file(engine, &self.0)
        }
    }
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> Option<Self> {
        let user = rustix::process::geteuid().as_raw();
        // This is done only under a folder of our own, so that root leaves nothing in a service's way.
        let above = folder.ancestors().map(|path| Path::new(".").join(path)).find_map(|path| fs::metadata(path).ok());
        if above.is_some_and(|above| above.uid() == user) {
            _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        }
        let fault = match fs::metadata(&folder) {
            Err(_) => Some("this user cannot make its folder; name another in CACHE_DIRECTORY"),
            Ok(it) if it.uid() != user || it.mode() & 0o022 != 0 => Some("it is not this user's alone"),
            Ok(_) => None,
        };
        if let Some(fault) = fault {
            tracing::warn!(folder = %folder.display(), "the compile cache is off: {fault}");
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder, engine_tag: format!("{:016x}", hasher.finish()) })
    }

    /// Any fault is a miss.
    pub fn find(&self, sha256: &str) -> Option<Entry> {
        let path = self.path(sha256);
        let is_whole = fs::read_to_string(path.with_extension("sha256")).ok()? == hash_file(&path).ok()?;
        is_whole.then_some(Entry(path))
    }

    pub fn save(&self, sha256: &str, code: &[u8]) {
        let path = self.path(sha256);
        let checksum = hex::encode(Sha256::digest(code));
        let saved =
            self.replace(&path, code).and_then(|()| self.replace(&path.with_extension("sha256"), checksum.as_bytes()));
        if let Err(error) = saved {
            tracing::warn!(%error, "compiled code could not be cached");
        }
    }

    /// Takes an entry from another cache of this user's, unless it has one. Any fault leaves a miss.
    pub fn copy_from(&self, other: &Self, sha256: &str) {
        if self.path(sha256).exists() {
            return;
        }
        if let Some(code) = other.find(sha256).and_then(|entry| fs::read(entry.0).ok()) {
            self.save(sha256, &code);
        }
    }

    pub fn prune(&self, in_use: &[String]) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            let used = in_use.iter().any(|sha256| self.path(sha256) == entry.path().with_extension("cwasm"));
            if !used && age.is_some_and(|age| age > KEPT_UNUSED) {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.folder.join(format!("{sha256}-{}.cwasm", self.engine_tag))
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(Into::into)
    }
}

fn hash_file(path: &Path) -> io::Result<String> {
    let mut file = fs::File::open(path)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 128 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            count => hash.update(&buffer[..count]),
        }
    }
}
