//! What a change, or a query, is handed.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use actiond_core::audit::{Entry, Head};
use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;

use crate::Result;
use crate::changes::{Changes, Saved};
use crate::sql::Connection;

pub struct Reader<'a> {
    pub(crate) sql: &'a mut dyn Connection,
}

/// A write transaction. It can also do all that a [`Reader`] can, and sees its own changes, except that
/// lists and tallies may lag until the commit.
pub struct Tx<'a> {
    reader: Reader<'a>,
    now: Timestamp,
    begun: Instant,
    pub(crate) carried: Carried,
    pub(crate) effects: Effects,
}

/// What one change leaves for the next in the same transaction. Each gets a copy, which is dropped
/// if the change is undone.
#[derive(Clone, Default)]
pub(crate) struct Carried {
    pub head: Option<Head>,
    pub has_pauses: Option<bool>,
    /// New proposals that are approved and have no row yet, oldest first.
    pub unwritten: Vec<Arc<Proposal>>,
}

/// What changes add up to. None of it is made known before the commit is durable.
#[derive(Default)]
pub(crate) struct Effects {
    pub movements: Vec<Movement>,
    pub entries: Vec<Entry>,
    /// By proposal id, as each was last saved.
    pub saved: HashMap<String, Saved>,
}

impl<'a> Tx<'a> {
    pub(crate) fn new(sql: &'a mut dyn Connection, now: Timestamp, begun: Instant, carried: Carried) -> Self {
        Self { reader: Reader { sql }, now, begun, carried, effects: Effects::default() }
    }

    /// Writes what has been put off, by this change and those `before` it, and commits.
    pub(crate) fn commit(mut self, before: Effects) -> Result<Effects> {
        let own = std::mem::replace(&mut self.effects, before);
        self.effects.append(own);
        std::mem::take(&mut self.carried.unwritten).iter().try_for_each(|proposal| self.write_new(proposal))?;
        self.write_tallies()?;
        self.reader.sql.commit(self.effects.wakes_others())?;
        Ok(self.effects)
    }

    /// The database's clock, which is the only one that deadlines are measured by.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// On this process's clock, a moment no later than [`Tx::now`].
    pub fn begun(&self) -> Instant {
        self.begun
    }
}

impl<'a> Deref for Tx<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Self::Target {
        &self.reader
    }
}

impl DerefMut for Tx<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.reader
    }
}

impl Effects {
    pub fn append(&mut self, later: Self) {
        self.movements.extend(later.movements);
        self.entries.extend(later.entries);
        self.saved.extend(later.saved);
    }

    /// Whether a proposal is left waiting for an executor.
    pub fn has_work(&self) -> bool {
        self.saved.values().any(|saved| saved.state == State::Approved)
    }

    fn wakes_others(&self) -> bool {
        self.has_work() || self.saved.values().any(|saved| saved.state.has_ended())
    }

    pub fn announce(&mut self, changes: &Changes) {
        changes.announce(self.saved.drain(), self.entries.last().map_or(0, |entry| entry.seq));
    }
}

/// One proposal's move from the columns that counted it `before` to those that count it `now`.
pub(crate) struct Movement {
    /// Day, agent, action and rule.
    pub row: (i64, String, String, String),
    pub before: i64,
    pub now: i64,
}
