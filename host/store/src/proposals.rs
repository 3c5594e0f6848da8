//! Reading proposals. Each comes as an outline, which lacks any large values until they are asked for.

use actiond_core::proposal::{Proposal, State};
use actiond_core::units::Timestamp;
use serde::Deserialize;

use crate::large_values::{self, References};
use crate::packing::unpack;
use crate::sql::{Row, Statement, statement, values};
use crate::{Result, Store, corrupt};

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

/// Which proposals to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all.
    pub states: Vec<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// The id of the last proposal of the page before.
    pub after: Option<String>,
    pub newest_first: bool,
    pub limit: usize,
}

impl Store {
    pub async fn proposal(&self, id: &str) -> Result<Option<Stored>> {
        self.look_up(statement!(select("WHERE id = $1"), id)).await?.first().map(Stored::read).transpose()
    }

    /// Proposals whose present state has run out.
    pub async fn overdue(&self, now: Timestamp, limit: usize) -> Result<Vec<Stored>> {
        let query = format!(
            "SELECT {COLUMNS} FROM open_proposals o CROSS JOIN proposals p
             WHERE o.due_at <= $1 AND p.id = o.id ORDER BY o.due_at LIMIT $2"
        );
        Ok(Stored::read_all(&self.database.scan(statement!(query, now, limit)).await?))
    }

    pub async fn proposals(&self, filter: &Filter) -> Result<Vec<Stored>> {
        let (beyond, order) = if filter.newest_first { ("id <", "DESC") } else { ("id >", "ASC") };
        let mut conditions = vec!["1 = 1".to_owned()];
        let mut values = values![filter.limit];
        for (test, value) in [("agent =", &filter.agent), ("action =", &filter.action), (beyond, &filter.after)] {
            if let Some(value) = value {
                values.push(value.into());
                conditions.push(format!("{test} ${}", values.len()));
            }
        }
        if !filter.states.is_empty() {
            let states: Vec<_> = filter.states.iter().map(|state| format!("'{state}'")).collect();
            conditions.push(format!("state IN ({})", states.join(", ")));
        }
        let page = format!("SELECT id FROM proposals WHERE {} ORDER BY id {order} LIMIT $1", conditions.join(" AND "));
        let sql = select(&format!("WHERE id IN ({page}) ORDER BY id {order}")).into();
        Ok(Stored::read_all(&self.database.scan(Statement { sql, values }).await?))
    }
}
