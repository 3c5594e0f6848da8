//! A proposal as it is read: an outline, which lacks any large values until they are asked for.

use actiond_core::proposal::Proposal;
use serde::Deserialize;

use crate::large_values::{self, References, find};
use crate::packing::{unpack, unpacked_size};
use crate::sql::Row;
use crate::{Result, corrupt};

/// What [`Stored::read`] reads, from `proposals p` and `open_proposals o`. A closed record comes after them.
pub(crate) const COLUMNS: &str =
    "p.id, p.version, p.rule, p.measures, p.large, o.distinct_as, o.grant_token, o.grant_spent, o.record";

/// Subqueries rather than joins, so that every plan starts from `proposals`.
pub(crate) fn select(rest: &str) -> String {
    let open = |column| format!("(SELECT {column} FROM open_proposals WHERE id = p.id)");
    let open = ["distinct_as", "grant_token", "grant_spent", "record"].map(open).join(", ");
    format!(
        "SELECT p.id, p.version, p.rule, p.measures, p.large, {open},
            (SELECT record FROM closed_proposals WHERE id = p.id) FROM proposals p {rest}"
    )
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub proposal: Proposal,
    pub basis: Basis,
}

/// The row that a proposal was read from, on which a change to it rests. The default is for one that has none yet.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub(crate) version: i64,
    pub(crate) rule: String,
    pub(crate) measures: i64,
    pub(crate) large: References,
    /// The outline as it was read, for as long as the large values have not been put into the proposal.
    pub(crate) unread: Option<serde_json::Value>,
    pub(crate) distinct_as: Option<String>,
    pub(crate) grant_token: Option<String>,
    pub(crate) is_grant_spent: bool,
}

impl Basis {
    /// For a new proposal. With `match_intent` it conflicts with an open one of the same intent, even if it has a key.
    pub fn of_new(match_intent: bool) -> Self {
        Self { distinct_as: match_intent.then(String::new), ..Self::default() }
    }

    pub fn has_large_values(&self) -> bool {
        !self.large.is_empty()
    }

    /// Whether the proposal has stand-ins for some of its values, so that policy must not judge it.
    pub fn is_outline(&self) -> bool {
        self.unread.is_some()
    }
}

impl Stored {
    pub(crate) fn read(row: &Row) -> Result<Self> {
        let closed = row.optional_bytes(9).map(unpack).transpose()?;
        let record = row.optional_text(8).or(closed.as_deref()).ok_or_else(|| corrupt("a proposal has no record"))?;
        let large = large_values::from_column(row.optional_text(4))?;
        let unread: Option<serde_json::Value> =
            (!large.is_empty()).then(|| serde_json::from_str(record)).transpose().map_err(corrupt)?;
        let proposal = unread.as_ref().map_or_else(|| serde_json::from_str(record), Proposal::deserialize);
        let proposal = proposal.map_err(corrupt)?;
        if proposal.id != row.text(0)? {
            return Err(corrupt("a row holds the record of another proposal"));
        }
        let basis = Basis {
            version: row.int(1)?,
            rule: row.text(2)?.into(),
            measures: row.int(3)?,
            large,
            unread,
            distinct_as: row.optional_text(5).map(Into::into),
            grant_token: row.optional_text(6).map(Into::into),
            is_grant_spent: row.optional_int(7) != Some(0),
        };
        Ok(Self { proposal, basis })
    }

    /// Leaves out a record that cannot be read, so that one bad row does not stop all the others.
    pub(crate) fn read_all(rows: &[Row]) -> Vec<Self> {
        let read = |row: &Row| {
            let report = |error| tracing::error!(proposal_id = row.optional_text(0), %error, "a record cannot be read");
            Self::read(row).map_err(report).ok()
        };
        rows.iter().filter_map(read).collect()
    }
}

/// An outline with its large values as they are stored. Parsing them can take long, so the caller chooses where.
pub struct Unparsed {
    pub(crate) outline: Stored,
    pub(crate) values: Vec<Row>,
}

impl Unparsed {
    /// How many bytes of JSON there are to parse.
    pub fn size(&self) -> usize {
        self.values.iter().filter_map(|row| unpacked_size(row.optional_bytes(1)?).ok()).sum()
    }

    pub fn parse(self) -> Result<Stored> {
        let Stored { proposal, mut basis } = self.outline;
        let Some(mut record) = basis.unread.take() else { return Ok(Stored { proposal, basis }) };
        for (part, digest) in &basis.large {
            let place = record.pointer_mut(part).ok_or_else(|| corrupt(format_args!("a record has no {part}")))?;
            *place = serde_json::from_str(&find(&self.values, *digest)?).map_err(corrupt)?;
        }
        Ok(Stored { proposal: serde_json::from_value(record).map_err(corrupt)?, basis })
    }
}
