//! `actiond backup` and `actiond restore`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_core::audit::Head;
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::units::Timestamp;
use actiond_store::inspect::{Inspection, copy_sqlite, flush_sqlite};
use actiond_store::{Store, StoreError};
use anyhow::{Context, ensure};
use serde_json::json;

use super::audit::verify_store;
use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// A new file, or a folder to make one in
    to: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `actiond backup` wrote
    from: PathBuf,
    /// Start with everything paused, since pauses and spending after the backup are forgotten
    #[arg(long)]
    paused: bool,
    /// Restore it even if its audit chain does not verify
    #[arg(long)]
    accept_broken_chain: bool,
}

/// A copy that is not in its place yet. It is removed if dropped.
struct Draft {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Draft {
    /// Beside `place`, so that it can be moved there in one step.
    fn of(store: &Path, place: &Path) -> anyhow::Result<Self> {
        let parent = files::folder_of(place);
        let cannot = || format!("cannot write in {}", parent.display());
        files::create_folder(parent, 0o700).with_context(cannot)?;
        let folder = tempfile::Builder::new().prefix(".actiond-").tempdir_in(parent).with_context(cannot)?;
        let path = std::path::absolute(folder.path().join("store"))?;
        files::write_atomically(&path, b"", 0o600).with_context(cannot)?;
        copy_sqlite(store, &path)?;
        Ok(Self { path, _folder: folder })
    }

    fn move_to(self, place: &Path) -> anyhow::Result<()> {
        let parent = files::folder_of(place);
        let finish = || {
            files::hand_over(&self.path, &fs::metadata(place).or_else(|_| fs::metadata(parent))?)?;
            File::open(&self.path)?.sync_all()?;
            fs::rename(&self.path, place)?;
            File::open(parent)?.sync_all()
        };
        finish().with_context(|| format!("cannot write {}", place.display()))
    }
}

fn stamp() -> String {
    Timestamp::now().date_time().format("%Y%m%dT%H%M%S%.3fZ").to_string()
}

pub fn backup(global: &Global, BackupArgs { mut to }: BackupArgs) -> anyhow::Result<()> {
    if to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/") {
        to.push(format!("actiond-{}.db", stamp()));
    }
    ensure!(
        to.symlink_metadata().is_err(),
        "{} exists, and is never overwritten; name a new file or a folder",
        to.display()
    );
    let draft = Draft::of(&crate::store::path(global)?, &to)?;
    let chain = verify_store(&draft.path);
    draft.move_to(&to)?;
    let entries = chain.with_context(|| format!("{} is written, but does not verify", to.display()))?.entries;
    if global.json {
        terminal::say_json(&json!({ "path": to, "entries": entries }))
    } else {
        say!("Wrote {}, with {entries} audit entries. It holds no settings or secrets.", to.display())
    }
    Ok(())
}

pub async fn restore(global: &Global, args: RestoreArgs) -> anyhow::Result<()> {
    let store = crate::store::path(global)?;
    // Writing through a link keeps the link.
    let store = store.canonicalize().unwrap_or(store);
    let _lock = lock(&store)?;
    let draft = Draft::of(&args.from, &store)?;
    if let (Err(error), false) = (verify_store(&draft.path), args.accept_broken_chain) {
        return Err(error.context("nothing was restored; use another backup, or add --accept-broken-chain"));
    }
    // The store being replaced may be missing, or damaged.
    let replaced = Inspection::of_sqlite(&store).and_then(|mut old| old.audit_head()).ok().flatten();
    let unknown = prepare(&draft.path, replaced, args.paused).await?;
    let kept = set_aside(&store).with_context(|| format!("cannot set {} aside", store.display()))?;
    draft.move_to(&store)?;
    if global.json {
        terminal::say_json(&json!({ "path": store, "unknown": unknown, "replaced": kept, "paused": args.paused }));
        return Ok(());
    }
    say!("Restored {}.", store.display());
    if let Some(kept) = &kept {
        say!("The store that it replaces is kept as {}.", kept.display());
    }
    say_what_is_held(unknown, args.paused);
    Ok(())
}

/// Keeps a gate from running, or starting, during the swap.
fn lock(store: &Path) -> anyhow::Result<File> {
    let path = store.with_added_extension("lock");
    let open = || {
        files::create_folder(files::folder_of(store), 0o700)?;
        files::create_empty(&path, &fs::metadata(store).or_else(|_| fs::metadata(files::folder_of(store)))?)?;
        File::open(&path)
    };
    let file = open().with_context(|| format!("cannot open {}", path.display()))?;
    ensure!(file.try_lock().is_ok(), "a gate is using {}; stop it first", store.display());
    Ok(file)
}

/// Returns how many proposals became unknown.
async fn prepare(draft: &Path, replaced: Option<Head>, paused: bool) -> Result<usize, StoreError> {
    let unknown = mark_restored(Store::open_sqlite(draft)?, replaced, paused).await?;
    flush_sqlite(draft).map(|()| unknown)
}

/// Closes the store afterwards. Returns how many proposals became unknown.
pub async fn mark_restored(store: Store, replaced: Option<Head>, paused: bool) -> Result<usize, StoreError> {
    let pause =
        Pause { scope: PauseScope::Everything, by: "a restore".into(), note: None, at: store.now(), until: None };
    store.mark_restored(replaced, paused.then_some(pause)).await
}

/// Gives the present store a second name, so that there is no moment without one, and takes away
/// the side files that SQLite would otherwise apply to its replacement.
fn set_aside(store: &Path) -> std::io::Result<Option<PathBuf>> {
    let kept = store.with_added_extension(format!("before-{}", stamp()));
    let exists = store.exists();
    if exists {
        // A damaged store cannot be flushed, and keeps its log beside it instead.
        _ = flush_sqlite(store);
        fs::hard_link(store, &kept).or_else(|_| fs::rename(store, &kept))?;
    }
    for suffix in ["-wal", "-shm", "-journal"] {
        let beside = |path: &Path| PathBuf::from([path.as_os_str(), suffix.as_ref()].join("".as_ref()));
        if beside(store).exists() {
            fs::rename(beside(store), beside(&kept))?;
        }
    }
    Ok(exists.then_some(kept))
}

pub fn say_what_is_held(unknown: usize, paused: bool) {
    if unknown > 0 {
        say!("{unknown} proposal(s) had not ended and may have run since, so are now unknown: see `actiond list`.");
    }
    if paused {
        say!("Everything is paused until `actiond resume`.");
    }
}
