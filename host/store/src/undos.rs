//! Finds the undos of a proposal. Each has a numbered idempotency key, so the store's own rule that a key is
//! used once keeps two reviewers from making two at the same time.

use actiond_core::proposal::{Proposal, State};

use crate::sql::{Row, statement};
use crate::{Result, Store, corrupt};

#[derive(Clone, Debug)]
pub struct Undos {
    /// The id and state of the newest. Only that one can be open, or have succeeded.
    pub newest: Option<(String, State)>,
    /// The idempotency key for another.
    pub next_key: String,
}

impl Store {
    pub async fn undos_of(&self, proposal: &Proposal) -> Result<Undos> {
        // No agent's key can hold a control character.
        let prefix = format!("\tundo {} ", proposal.id);
        let query = "SELECT id, state FROM proposals
            WHERE agent = $1 AND acting_for = $2 AND idempotency_key > $3 AND idempotency_key < $4
            ORDER BY idempotency_key";
        let user = proposal.intent.user.as_deref().unwrap_or_default();
        let rows = self.look_up(statement!(query, &proposal.intent.agent, user, &prefix, format!("{prefix}~"))).await?;
        let read = |row: &Row| -> Result<_> { Ok((row.text(0)?.into(), row.text(1)?.parse().map_err(corrupt)?)) };
        Ok(Undos { next_key: format!("{prefix}{:09}", rows.len()), newest: rows.last().map(read).transpose()? })
    }
}
