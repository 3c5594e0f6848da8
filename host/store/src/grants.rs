//! The ledger that makes a grant single-use.

use actiond_core::authority::SignedGrant;
use actiond_core::lifecycle::StoredGrant;
use actiond_core::units::Timestamp;

use crate::sql::params;
use crate::{Result, Tx, corrupt};

impl Tx<'_> {
    pub(crate) fn insert_grant(&mut self, grant: &SignedGrant) -> Result<()> {
        let insert = "INSERT INTO grants (id, proposal_id, token, expires_at) VALUES (?1, ?2, ?3, ?4)";
        self.sql.defer(insert, params![&grant.id, &grant.proposal_id, &grant.token, grant.expires_at])
    }

    pub(crate) fn stored_grant(&mut self, id: &str) -> Result<Option<StoredGrant>> {
        let rows = self.sql.query("SELECT token, expires_at, spent_at FROM grants WHERE id = ?1", params![id])?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some(StoredGrant {
            token: row.text(0)?.into(),
            expires_at: Timestamp(row.int(1)?),
            is_spent: row.optional_int(2).is_some(),
        }))
    }

    /// The update is conditional, so that of any number of claims at most one is stored.
    pub(crate) fn spend_grant(&mut self, id: &str) -> Result<()> {
        let now = self.now();
        let spend = "UPDATE grants SET spent_at = ?2 WHERE id = ?1 AND spent_at IS NULL AND expires_at > ?2";
        match self.sql.execute(spend, params![id, now])? {
            1 => Ok(()),
            _ => Err(corrupt(format_args!("grant {id} cannot be spent"))),
        }
    }
}
