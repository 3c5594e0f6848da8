//! Which of an approval's calls have been used, so that a count holds across attempts.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// One write, by its place in the scope and by what it sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentWrite {
    /// The index of its `[[egress]]` rule.
    pub rule: usize,
    /// The last part of its idempotency key.
    pub place: usize,
    /// The hash of its method, path, query, headers and body.
    pub request: Digest,
    /// The hash of its `for_each` item.
    pub item: Option<Digest>,
}

/// The writes of earlier attempts that may have happened. A retry's grant carries them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlierWrites {
    pub writes: Vec<SentWrite>,
    /// An attempt never said what it sent, so any write that the scope permits may have happened.
    pub lost: bool,
}

impl EarlierWrites {
    pub fn any_may_have_happened(&self) -> bool {
        self.lost || !self.writes.is_empty()
    }
}

/// What the scope knew of one write in an attempt's calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteRecord {
    /// Its index among the attempt's calls.
    pub call: usize,
    pub sent: SentWrite,
    pub group: Option<String>,
    pub optional: bool,
}

impl WriteRecord {
    pub(crate) fn stands_in_for(&self, refused: &Self) -> bool {
        let is_for_another_item = self.sent.item.zip(refused.sent.item).is_some_and(|(own, other)| own != other);
        let shares_group = self.group.is_some() && self.group == refused.group;
        (self.sent.rule == refused.sent.rule || shares_group) && !is_for_another_item
    }
}
