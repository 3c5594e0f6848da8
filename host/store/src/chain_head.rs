//! The newest entry of the audit chain, which the next one follows.

use actiond_core::audit::Head;

use crate::sql::Row;
use crate::{Result, corrupt};

pub(crate) const HEAD: &str = "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1";

pub(crate) fn head(rows: &[Row]) -> Result<Option<Head>> {
    rows.first().map(|row| Ok(Head { seq: row.int(0)?, hash: row.text(1)?.parse().map_err(corrupt)? })).transpose()
}
