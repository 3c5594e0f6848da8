//! The audit chain. Each entry holds the hash of the one before, so none can be changed, removed or
//! moved without breaking every later hash.

use actiond_core::audit::{Content, Entry, Head};

use crate::chain_head::{HEAD, head};
use crate::large_values::{self, References};
use crate::packing::unpack;
use crate::sql::{Row, Value, statement};
use crate::{Result, Store, corrupt};

/// An entry exactly as it was hashed.
#[derive(Clone, Debug)]
pub struct Link {
    pub seq: i64,
    pub entry: String,
    pub content: Option<String>,
    pub hash: String,
}

impl Link {
    pub fn parse(&self) -> Result<Entry> {
        serde_json::from_str(&self.entry).map_err(corrupt)
    }

    /// Empty if it has none, or if retention has removed it.
    pub fn parse_content(&self) -> Content {
        self.content.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The columns are `seq`, `hash`, `entry` and `content`.
    pub(crate) fn read(row: &Row) -> Result<Self> {
        let entry = text(row, 2).unwrap_or_default();
        Ok(Self { seq: row.int(0)?, hash: row.text(1)?.into(), entry, content: text(row, 3) })
    }

    /// Puts back the large values that its content refers to.
    pub(crate) fn complete(&mut self, references: Result<References>, values: &[Row]) {
        if let Some(content) = &mut self.content {
            let whole = references.and_then(|references| large_values::join_content(content, &references, values));
            *content = whole.unwrap_or_else(|_| DAMAGED.into());
        }
    }
}

/// Stands for what cannot be read, so that verifying names the entry and an export still holds the rest.
const DAMAGED: &str = r#""damaged""#;

/// A store of 0.1, which can be verified without being migrated, holds plain text.
fn text(row: &Row, column: usize) -> Option<String> {
    match row.0.get(column)? {
        Value::Text(text) => Some(text.clone()),
        Value::Bytes(frame) => Some(unpack(frame).unwrap_or_else(|_| DAMAGED.into())),
        _ => None,
    }
}

impl Store {
    /// Where the chain ends. On PostgreSQL, entries of the last moment may have yet to join it.
    pub async fn audit_head(&self) -> Result<Option<Head>> {
        head(&self.look_up(statement!(HEAD)).await?)
    }

    /// Where the chain ends, once it holds every entry that was committed before the call.
    pub async fn sealed_head(&self) -> Result<Option<Head>> {
        self.database.seal().await?;
        self.audit_head().await
    }

    /// They come without their content.
    pub async fn audit_after(&self, seq: i64, limit: usize) -> Result<Vec<Link>> {
        let query = "SELECT seq, hash, entry FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2";
        self.database.scan(statement!(query, seq, limit)).await?.iter().map(Link::read).collect()
    }

    /// Of one entry, with `null` in place of each large value.
    pub async fn audit_content(&self, seq: i64) -> Result<Content> {
        let rows = self.look_up(statement!("SELECT seq, hash, entry, content FROM audit WHERE seq = $1", seq)).await?;
        Ok(rows.first().map(Link::read).transpose()?.map(|link| link.parse_content()).unwrap_or_default())
    }

    /// Their content has `null` in place of each large value.
    pub async fn audit_of(&self, proposal_id: &str) -> Result<Vec<Link>> {
        self.database.seal().await?;
        let query = "SELECT seq, hash, entry, content FROM audit WHERE proposal_id = $1 ORDER BY seq";
        self.database.scan(statement!(query, proposal_id)).await?.iter().map(Link::read).collect()
    }
}
