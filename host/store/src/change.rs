//! All that one commit stores, already serialised, with the conditions on which it may be stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use actiond_core::audit::{Entry, Event, Record, Unsealed};
use actiond_core::policy::Amount;
use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;

use crate::Result;
use crate::large_values::{self, References};
use crate::packing::pack;
use crate::sql::{Statement, Value, values};
use crate::tallies::Movement;

#[derive(Default)]
pub struct Change {
    /// The agent whose proposal this is. Empty for the gate's own changes.
    pub(crate) agent: String,
    /// None of these scopes may be paused, nor `everything`.
    pub(crate) unless_paused: BTreeSet<[String; 3]>,
    pub(crate) makes_a_pause: bool,
    /// Afterwards the agent may have at most this many proposals in this state.
    pub(crate) at_most: Option<(State, usize)>,
    /// Each must find no row, once the agent's earlier changes have been stored.
    pub(crate) unless_found: Vec<Statement>,
    /// Each must change a row.
    pub(crate) guards: Vec<Statement>,
    pub(crate) proposals: Vec<ProposalRows>,
    /// The proposals whose charges stop counting.
    pub(crate) releases: Vec<String>,
    pub(crate) charges: Vec<Charge>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) entries: Vec<NewEntry>,
    pub(crate) movements: Vec<Movement>,
    pub(crate) news: News,
}

/// How many columns of `proposals`, from the first, a later version can change.
pub(crate) const CHANGING_COLUMNS: usize = 7;

pub(crate) struct ProposalRows {
    pub id: String,
    /// The version that must be there. Zero for a new proposal.
    pub replaces: i64,
    /// The columns of `proposals`.
    pub listing: Vec<Value>,
    pub record: RecordRow,
}

pub(crate) enum RecordRow {
    /// The columns of `open_proposals`.
    Open(Vec<Value>),
    /// The columns of `closed_proposals`.
    Closed(Vec<Value>),
}

pub(crate) struct Charge {
    pub proposal_id: String,
    pub account: String,
    pub amount: Amount,
    pub at: Timestamp,
    pub lapses_at: Timestamp,
    /// What the account's total may be after the whole change. `None` if the decision knew that it would be over.
    pub at_most: Option<Amount>,
}

/// An audit entry that has yet to get its place in the chain.
pub(crate) struct NewEntry {
    pub entry: Unsealed,
    pub is_configuration: bool,
    /// The columns `proposal_id`, `content` and `large`.
    pub rest: Vec<Value>,
}

/// What is made known once the change is durable.
#[derive(Default)]
pub(crate) struct News {
    pub entries: Vec<(Entry, Event)>,
    /// What has ended, by id. A proposal comes with it, unless it lacks its large values.
    pub ended: Vec<(String, Option<Arc<Proposal>>)>,
    pub has_work: bool,
}

impl Change {
    /// A change that only puts something on record.
    pub fn recording(record: Record, now: Timestamp) -> Result<Self> {
        let mut change = Self::default();
        change.record(record, now, &References::new())?;
        Ok(change)
    }

    /// Says which agent caused it, so that it waits its turn with that agent's other changes.
    pub fn for_agent(self, agent: String) -> Self {
        Self { agent, ..self }
    }

    /// Adds a change of the same agent's, which was decided as though this one had been stored.
    pub fn absorb(&mut self, later: Self) {
        for charge in &later.charges {
            let earlier = self.charges.iter_mut().filter(|earlier| earlier.account == charge.account);
            earlier.filter_map(|earlier| earlier.at_most.as_mut()).for_each(|most| most.0 += charge.amount.0);
        }
        self.unless_paused.extend(later.unless_paused);
        self.makes_a_pause |= later.makes_a_pause;
        self.at_most = self.at_most.or(later.at_most);
        self.unless_found.extend(later.unless_found);
        self.guards.extend(later.guards);
        self.proposals.extend(later.proposals);
        self.releases.extend(later.releases);
        self.charges.extend(later.charges);
        self.statements.extend(later.statements);
        self.entries.extend(later.entries);
        self.movements.extend(later.movements);
        self.news.entries.extend(later.news.entries);
        self.news.ended.extend(later.news.ended);
        self.news.has_work |= later.news.has_work;
    }

    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.proposals.is_empty() && self.entries.is_empty() && self.statements.is_empty() && self.guards.is_empty()
    }

    /// The entry's content refers to any of `shared` that it would otherwise repeat.
    pub(crate) fn record(&mut self, record: Record, now: Timestamp, shared: &References) -> Result<()> {
        let is_configuration = matches!(record.event, Event::Configured { .. });
        let event = record.event.clone();
        let (entry, content) = record.into_entry(now);
        let (content, large) = content.map(|content| large_values::split_content(content, shared)).transpose()?.unzip();
        let content = content.as_deref().map(pack).transpose()?;
        let rest = values![entry.proposal_id.clone(), content, large.as_ref().and_then(large_values::to_column)];
        self.entries.push(NewEntry { entry: Unsealed::of(&entry), is_configuration, rest });
        self.news.entries.push((entry, event));
        Ok(())
    }

    /// The bytes of its statements, among which are any large values.
    pub(crate) fn bulk(&self) -> usize {
        let values = self.statements.iter().flat_map(|statement| &statement.values);
        values.map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }).sum()
    }
}
