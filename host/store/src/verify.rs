//! Checks a chain, one link at a time, wherever the links come from.

use std::collections::BTreeMap;

use actiond_core::audit::{Checkpoint, Entry, Event, Head, VERSION};
use actiond_core::digest::Digest;

use crate::audit::Link;

/// The first thing that is wrong.
#[derive(Debug, thiserror::Error)]
#[error("the audit chain is broken at entry {seq}: {why}")]
pub struct Break {
    pub seq: i64,
    pub why: String,
}

/// What a sound chain holds.
#[derive(Debug, Default)]
pub struct Verified {
    pub entries: u64,
    pub head: Option<Head>,
    /// Entries whose content retention has removed.
    pub pruned: u64,
    /// The last entry that a checkpoint vouches for.
    pub vouched_through: Option<i64>,
}

pub struct Verifier {
    after: i64,
    /// Those not yet reached, by entry.
    checkpoints: BTreeMap<i64, Vec<Checkpoint>>,
    /// The last entry that lacks its content, until a `pruned` entry accounts for it.
    unexplained: Option<i64>,
    so_far: Verified,
}

fn broken<T>(seq: i64, why: impl Into<String>) -> Result<T, Break> {
    Err(Break { seq, why: why.into() })
}

impl Verifier {
    /// For a chain that starts after entry `after`. Checkpoints' signatures are the caller's to check.
    pub fn new(after: i64, checkpoints: impl IntoIterator<Item = Checkpoint>) -> Self {
        let mut verifier = Self { after, checkpoints: BTreeMap::new(), unexplained: None, so_far: Verified::default() };
        for checkpoint in checkpoints.into_iter().filter(|checkpoint| checkpoint.seq >= after) {
            verifier.checkpoints.entry(checkpoint.seq).or_default().push(checkpoint);
        }
        verifier
    }

    /// For a source that holds the whole chain: the entry that this one starts after must be there.
    pub fn start_at(&mut self, link: Option<&Link>) -> Result<(), Break> {
        match link.filter(|link| link.seq == self.after) {
            Some(link) => self.reach(Head { seq: link.seq, hash: Digest::of(&link.entry) }),
            None => broken(self.after, "it is not there, so the tail was cut off, or --after is too high"),
        }
    }

    /// The number of the last entry passed.
    pub fn position(&self) -> i64 {
        self.so_far.head.map_or(self.after, |head| head.seq)
    }

    pub fn pass(&mut self, link: &Link) -> Result<Entry, Break> {
        let seq = self.position() + 1;
        let hash = Digest::of(&link.entry);
        if link.hash != hash.to_string() {
            return broken(link.seq, "it does not match its hash, so it was edited");
        }
        let Ok(entry) = link.parse() else { return broken(link.seq, "it is not an audit entry") };
        if entry.v != VERSION {
            return broken(link.seq, "its format is unknown; a newer actiond may have written it");
        }
        if let Some(found) = [entry.seq, link.seq].into_iter().find(|found| *found != seq) {
            return broken(seq, format!("entry {found} stands in its place, so entries were removed or reordered"));
        }
        match (self.so_far.head, entry.previous) {
            (Some(head), previous) if previous == Some(head.hash) => {}
            (None, None) if self.after == 0 => {}
            (None, Some(hash)) if self.after > 0 => self.reach(Head { seq: self.after, hash })?,
            _ => return broken(seq, "it does not follow from the entry before, so one of the two was replaced"),
        }
        self.check_content(&entry, link.content.as_deref())?;
        self.so_far.entries += 1;
        self.so_far.head = Some(Head { seq, hash });
        self.reach(Head { seq, hash }).map(|()| entry)
    }

    /// For a checkpoint that stands in an export, straight after the entry that it names.
    pub fn pass_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), Break> {
        if checkpoint.seq != self.position() {
            let why = format!("a checkpoint for entry {} stands here, so entries were removed", checkpoint.seq);
            return broken(self.position() + 1, why);
        }
        self.checkpoints.entry(checkpoint.seq).or_default().push(checkpoint);
        self.so_far.head.map_or(Ok(()), |head| self.reach(head))
    }

    pub fn finish(self) -> Result<Verified, Break> {
        if let Some(seq) = self.unexplained {
            return broken(seq, "its content is gone, and retention did not remove it");
        }
        match self.checkpoints.range(self.position() + 1..).next_back() {
            Some((seq, _)) => broken(
                self.position() + 1,
                format!("the chain ends before it, but a checkpoint names entry {seq}, so the tail was cut off"),
            ),
            None => Ok(self.so_far),
        }
    }

    fn check_content(&mut self, entry: &Entry, content: Option<&str>) -> Result<(), Break> {
        match (entry.content_sha256, content.map(Digest::of)) {
            (Some(_), None) => {
                self.unexplained = Some(entry.seq);
                self.so_far.pruned += 1;
            }
            (expected, found) if expected == found => {}
            _ => return broken(entry.seq, "its content does not match its hash, so it was edited"),
        }
        if let Event::Pruned { through, .. } = entry.event() {
            self.unexplained = self.unexplained.filter(|seq| *seq > through);
        }
        Ok(())
    }

    fn reach(&mut self, head: Head) -> Result<(), Break> {
        for Checkpoint { hash, at, .. } in self.checkpoints.remove(&head.seq).unwrap_or_default() {
            if hash != head.hash {
                let why =
                    format!("it is not what the checkpoint of {at} names, so it or an earlier entry was rewritten");
                return broken(head.seq, why);
            }
            self.so_far.vouched_through = Some(head.seq);
        }
        Ok(())
    }
}
