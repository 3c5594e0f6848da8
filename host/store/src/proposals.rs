//! Reading proposals.

use actiond_core::people::folded;
use actiond_core::proposal::State;
use actiond_core::units::Timestamp;

use crate::large_values::values_of;
use crate::search::is_for_user;
use crate::sql::{Statement, statement, values};
use crate::stored::{COLUMNS, Stored, Unparsed, select};
use crate::{Result, Store};

/// Which proposals to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Empty for all.
    pub states: Vec<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// The person for whom the agent acted.
    pub user: Option<String>,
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
        if let Some(user) = &filter.user {
            values.push(folded(user).into());
            conditions.push(is_for_user(values.len()));
        }
        if !filter.states.is_empty() {
            let states: Vec<_> = filter.states.iter().map(|state| format!("'{state}'")).collect();
            conditions.push(format!("state IN ({})", states.join(", ")));
        }
        let page = format!("SELECT id FROM proposals WHERE {} ORDER BY id {order} LIMIT $1", conditions.join(" AND "));
        let sql = select(&format!("WHERE id IN ({page}) ORDER BY id {order}")).into();
        Ok(Stored::read_all(&self.database.scan(Statement { sql, values }).await?))
    }

    pub async fn large_values(&self, outline: Stored) -> Result<Unparsed> {
        if !outline.basis.is_outline() {
            return Ok(Unparsed { outline, values: Vec::new() });
        }
        let id = outline.proposal.id.clone();
        let values = self.database.scan(values_of(&id)).await?;
        let is_there = |digest: String| values.iter().any(|row| row.optional_text(0) == Some(&digest));
        if outline.basis.large.values().map(ToString::to_string).all(is_there) {
            return Ok(Unparsed { outline, values });
        }
        // Retention may have removed them since the outline was read, and has then written a newer one.
        let outline = self.proposal(&id).await?.unwrap_or(outline);
        Ok(Unparsed { outline, values: self.database.scan(values_of(&id)).await? })
    }
}
