//! How much of a budget is spent.

use actiond_core::policy::Amount;
use actiond_core::units::Timestamp;

use crate::sql::{Row, Statement, Value, statement};
use crate::{Result, corrupt};

/// An account's total, and then each charge in it that has lapsed and has yet to be swept.
const TOTAL: &str = "SELECT total FROM accounts WHERE account = $1
    UNION ALL SELECT '-' || amount FROM charges WHERE lapses_at <= $2 AND account = $1";

const LESS_ONE_PROPOSAL: &str =
    "UNION ALL SELECT '-' || amount FROM charges WHERE proposal_id = $3 AND account = $1 AND lapses_at > $2";

/// `apart_from` names a proposal whose charges are about to be released.
pub(crate) fn total(account: impl Into<Value>, now: Timestamp, apart_from: Option<&str>) -> Statement {
    match apart_from {
        Some(proposal_id) => statement!(format!("{TOTAL} {LESS_ONE_PROPOSAL}"), account.into(), now, proposal_id),
        None => statement!(TOTAL, account.into(), now),
    }
}

/// Adds up the rows of [`total`].
pub(crate) fn sum(rows: &[Row]) -> Result<Amount> {
    rows.iter().map(|row| row.text(0)?.parse::<i128>().map_err(corrupt)).sum::<Result<_>>().map(Amount)
}
