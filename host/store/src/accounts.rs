//! Running totals over sliding windows. A charge is added once and taken off once, so the cost of
//! a check does not grow with history.

use std::collections::HashMap;

use actiond_core::digest::Digest;
use actiond_core::policy::Amount;
use actiond_core::units::Timestamp;

use crate::sql::{Param, params};
use crate::{Reader, Result, Tx, corrupt};

impl Reader<'_> {
    /// Exact only after [`Tx::lapse_charges`]; before it, perhaps too high.
    pub fn total(&mut self, account: Digest) -> Result<Amount> {
        self.total_of(&account.to_string()).map(Amount)
    }

    fn total_of(&mut self, account: &str) -> Result<i128> {
        let rows = self.sql.query("SELECT total FROM accounts WHERE account = ?1", params![account])?;
        rows.first().map_or(Ok(0), |row| row.text(0)?.parse().map_err(corrupt))
    }
}

impl Tx<'_> {
    /// Returns the new total.
    pub fn charge(
        &mut self,
        proposal_id: &str,
        account: Digest,
        amount: Amount,
        lapses_at: Timestamp,
    ) -> Result<Amount> {
        let account = account.to_string();
        let text = amount.0.to_string();
        let insert = "INSERT INTO charges (proposal_id, account, amount, lapses_at) VALUES (?1, ?2, ?3, ?4)";
        self.sql.execute(insert, params![proposal_id, &account, &text, lapses_at])?;
        self.adjust(&account, amount.0).map(Amount)
    }

    pub fn release_charges(&mut self, proposal_id: &str) -> Result<()> {
        self.take_off("proposal_id = ?1", proposal_id.into())
    }

    /// Takes off every charge whose window has passed.
    pub fn lapse_charges(&mut self) -> Result<()> {
        self.take_off("lapses_at <= ?1", self.now().into())
    }

    fn take_off(&mut self, condition: &str, value: Param) -> Result<()> {
        let rows =
            self.sql.query(&format!("DELETE FROM charges WHERE {condition} RETURNING account, amount"), &[value])?;
        let mut sums: HashMap<&str, i128> = HashMap::new();
        for row in &rows {
            *sums.entry(row.text(0)?).or_default() += row.text(1)?.parse::<i128>().map_err(corrupt)?;
        }
        sums.into_iter().try_for_each(|(account, sum)| self.adjust(account, -sum).map(drop))
    }

    fn adjust(&mut self, account: &str, by: i128) -> Result<i128> {
        let total = self.total_of(account)? + by;
        let save =
            "INSERT INTO accounts (account, total) VALUES (?1, ?2) ON CONFLICT (account) DO UPDATE SET total = ?2";
        match total {
            ..=0 => self.sql.execute("DELETE FROM accounts WHERE account = ?1", params![account])?,
            _ => self.sql.execute(save, params![account, &total.to_string()])?,
        };
        Ok(total)
    }
}
