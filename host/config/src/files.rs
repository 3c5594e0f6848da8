//! Reading files as people save them, and replacing them safely.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use actiond_core::source::{Fault, Source};
use actiond_core::units::Size;

const LARGEST_TEXT: Size = Size::mib(16);

pub fn read_source(path: &Path) -> Result<Source, Fault> {
    Source::new(path.display(), &read_text(path)?)
}

pub fn read_text(path: &Path) -> Result<String, Fault> {
    let bytes = read_bytes(path, LARGEST_TEXT).map_err(|error| Fault::in_file(path.display(), error.to_string()))?;
    decode(&bytes).ok_or_else(|| Fault::in_file(path.display(), "this is not UTF-8 text; save it as UTF-8"))
}

pub fn read_bytes(path: &Path, limit: Size) -> io::Result<Vec<u8>> {
    // It is opened without blocking, or else a named pipe left in the folder would hang the loader.
    let file = fs::File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("this is not a regular file"));
    }
    if metadata.len() > limit.0 as u64 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("the file is larger than {limit}")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limit.0 as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (!had_errors).then(|| text.into())
}

/// Replaces a file whole or not at all. It keeps its mode and owner; a new file gets `mode` and its
/// folder's owner, so that root leaves nothing that the service cannot use.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    // Writing through a link keeps the link.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = folder_of(path);
    let mut file = tempfile::Builder::new().prefix(".actiond-").tempfile_in(folder)?;
    file.write_all(bytes)?;
    let existing = fs::metadata(path).ok();
    file.as_file()
        .set_permissions(existing.as_ref().map_or(Permissions::from_mode(mode), fs::Metadata::permissions))?;
    hand_over(file.path(), &existing.map_or_else(|| fs::metadata(folder), Ok)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}

/// Makes any missing folders, each owned like its parent. The last gets `mode`.
pub fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = folder_of(path);
    create_folder(parent, 0o755)?;
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), mode).create(path)?;
    hand_over(path, &fs::metadata(parent)?)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes an empty private file that is owned like another, unless there is one already.
pub fn create_empty(path: &Path, like: &fs::Metadata) -> io::Result<()> {
    match fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.and_then(|_| hand_over(path, like)),
    }
}

/// When run as root, gives a file the owner of another.
pub fn hand_over(path: &Path, like: &fs::Metadata) -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::lchown(path, Some(like.uid()), Some(like.gid()))?;
    }
    Ok(())
}

/// The user's own folder for compiled code. That runs natively, so it is never taken from a project.
pub fn user_cache_folder() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("actiond"))
}
