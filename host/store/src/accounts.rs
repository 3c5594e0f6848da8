//! How much of a budget is spent.

use actiond_core::policy::Amount;

use crate::sql::Row;
use crate::{Result, corrupt};

/// An account's total, and then each charge in it that has lapsed and has yet to be swept.
pub(crate) const TOTAL: &str = "SELECT total FROM accounts WHERE account = $1
    UNION ALL SELECT '-' || amount FROM charges WHERE lapses_at <= $2 AND account = $1";

/// Adds up the rows of [`TOTAL`].
pub(crate) fn sum(rows: &[Row]) -> Result<Amount> {
    rows.iter().map(|row| row.text(0)?.parse::<i128>().map_err(corrupt)).sum::<Result<_>>().map(Amount)
}
