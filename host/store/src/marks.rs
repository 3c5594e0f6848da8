//! Single numbers, by name.

use crate::sql::{Statement, number, statement};
use crate::{Result, Store};

/// A guard that holds only while the mark is still `from`.
pub(crate) fn advance(name: &str, from: i64, to: i64) -> Statement {
    let save = "INSERT INTO marks VALUES ($1, $3) ON CONFLICT (name) DO UPDATE SET value = $3 WHERE marks.value = $2";
    statement!(save, name, from, to)
}

impl Store {
    /// Zero until it is set.
    pub(crate) async fn mark(&self, name: &str) -> Result<i64> {
        Ok(number(&self.look_up(statement!("SELECT value FROM marks WHERE name = $1", name)).await?).unwrap_or(0))
    }

    /// Changes something of no consequence, since an empty transaction commits even on a full disk.
    pub async fn probe(&self) -> Result<()> {
        let save = "INSERT INTO marks VALUES ('probed_at', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        self.execute(statement!(save, self.now())).await.map(drop)
    }
}
