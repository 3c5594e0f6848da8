//! The chain to be checked, from a store or an export, with the checkpoints that it is held to.

use std::io::Read;
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_core::audit::{Checkpoint, Entry};
use actiond_core::keys::VerifyingKey;
use actiond_store::audit::Link;
use actiond_store::inspect::Inspection;
use actiond_store::verify::{Verified, Verifier};
use anyhow::{Context, ensure};

use super::export::{self, Line};
use crate::global::Global;

#[derive(clap::Args)]
pub struct Args {
    /// An export or a backup [default: the installation's store]
    file: Option<PathBuf>,
    /// Checkpoints that the chain must still hold, one or more in each file
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Start after this entry, as an export made with --after does
    #[arg(long, default_value_t = 0, value_name = "SEQ", value_parser = clap::value_parser!(i64).range(0..))]
    after: i64,
    /// Use no key: trust the --checkpoint files, and ignore an export's own checkpoints
    #[arg(long)]
    skip_signatures: bool,
}

enum Source {
    Store(Inspection),
    Export(PathBuf),
}

pub struct Record {
    source: Source,
    after: i64,
    checkpoints: Vec<Checkpoint>,
    /// Without it, checkpoints inside an export vouch for nothing.
    key: Option<VerifyingKey>,
}

impl Record {
    pub fn of_store(store: Inspection) -> Self {
        Self { source: Source::Store(store), after: 0, checkpoints: Vec::new(), key: None }
    }

    pub fn open(global: &Global, args: Args) -> anyhow::Result<Self> {
        let key = match global.secrets()?.for_executor().verifying_key() {
            _ if args.skip_signatures => None,
            Err(_) if args.checkpoint.is_empty() => None,
            key => Some(key.context("checkpoints cannot be checked without the key; see --skip-signatures")?),
        };
        let mut checkpoints = Vec::new();
        for path in &args.checkpoint {
            let found = read_checkpoints(path)?;
            if let Some(key) = &key {
                found.iter().try_for_each(|it| check_signature(it, key))?;
            }
            checkpoints.extend(found);
        }
        let source = match args.file {
            None => Source::Store(crate::store::inspect(global)?),
            Some(path) if is_sqlite(&path)? => Source::Store(Inspection::of_sqlite(&path)?),
            Some(path) => Source::Export(path),
        };
        Ok(Self { source, after: args.after, checkpoints, key })
    }

    /// Checks the whole chain, and shows each entry to `visit` on the way.
    pub fn verify(&mut self, mut visit: impl FnMut(Entry, Link)) -> anyhow::Result<Verified> {
        let mut verifier = Verifier::new(self.after, self.checkpoints.clone());
        let mut has_unchecked = false;
        match &mut self.source {
            Source::Store(store) => {
                if self.after > 0 {
                    verifier.start_at(store.link_after(self.after - 1)?.as_ref())?;
                }
                store.walk(self.after, |link| anyhow::Ok(verifier.pass(&link).map(|entry| visit(entry, link))?))?;
            }
            Source::Export(path) => export::read(path, |line| match (line, &self.key) {
                (Line::Link(link), _) => {
                    let start = link.seq - 1;
                    let is_partial = verifier.position() == 0 && start > 0;
                    ensure!(!is_partial, "entries 1 to {start} are missing; if that is intended, add --after {start}");
                    Ok(verifier.pass(&link).map(|entry| visit(entry, link))?)
                }
                (Line::Checkpoint(checkpoint), Some(key)) => {
                    check_signature(&checkpoint, key)?;
                    Ok(verifier.pass_checkpoint(checkpoint)?)
                }
                (Line::Checkpoint(_), None) => {
                    has_unchecked = true;
                    Ok(())
                }
            })?,
        }
        if has_unchecked {
            note!("The export's own checkpoints were passed over, since checking them needs the installation's key.");
        }
        Ok(verifier.finish()?)
    }
}

fn is_sqlite(path: &Path) -> anyhow::Result<bool> {
    let cannot = || format!("cannot read {}", path.display());
    ensure!(path.metadata().with_context(cannot)?.is_file(), "{} is not a regular file", path.display());
    let mut start = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(16).read_to_end(&mut start)).with_context(cannot)?;
    Ok(start == b"SQLite format 3\0")
}

fn read_checkpoints(path: &Path) -> anyhow::Result<Vec<Checkpoint>> {
    let advice = || format!("{} must hold what `actiond audit checkpoint` prints", path.display());
    let text = files::read_text(path)?;
    let found: Result<Vec<_>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    Some(found.with_context(advice)?).filter(|found| !found.is_empty()).with_context(advice)
}

fn check_signature(checkpoint: &Checkpoint, key: &VerifyingKey) -> anyhow::Result<()> {
    let Checkpoint { seq, at, .. } = checkpoint;
    ensure!(
        checkpoint.is_signed_by(key),
        "the checkpoint of {at} for entry {seq} was altered, or was not signed with this installation's key; \
         for one signed by a key that you have since removed, use --skip-signatures"
    );
    Ok(())
}
