//! The audit chain. Each entry holds the hash of the one before, so none can be changed, removed or
//! moved without breaking every later hash.

use actiond_core::audit::{Content, Entry, Head, Record};
use actiond_core::digest::Digest;
use actiond_core::json::canonical;

use crate::sql::{Row, params};
use crate::{Reader, Result, Tx, corrupt};

/// An entry exactly as it is stored.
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

    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let content = row.optional_text(2).map(String::from);
        Ok(Self { seq: row.int(0)?, entry: row.text(1)?.into(), content, hash: row.text(3)?.into() })
    }
}

impl Reader<'_> {
    pub fn audit_head(&mut self) -> Result<Option<Head>> {
        let rows = self.sql.query("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", &[])?;
        rows.first().map(|row| Ok(Head { seq: row.int(0)?, hash: row.text(1)?.parse().map_err(corrupt)? })).transpose()
    }

    pub fn audit_after(&mut self, seq: i64, limit: usize) -> Result<Vec<Link>> {
        let query = "SELECT seq, entry, content, hash FROM audit WHERE seq > ?1 ORDER BY seq LIMIT ?2";
        self.sql.query(query, params![seq, limit])?.iter().map(Link::from_row).collect()
    }

    pub fn audit_of(&mut self, proposal_id: &str) -> Result<Vec<Link>> {
        let query = "SELECT seq, entry, content, hash FROM audit WHERE proposal_id = ?1 ORDER BY seq";
        self.sql.query(query, params![proposal_id])?.iter().map(Link::from_row).collect()
    }
}

impl Tx<'_> {
    pub fn audit(&mut self, record: Record) -> Result<()> {
        let head = self.carried.head.map_or_else(|| self.audit_head(), |head| Ok(Some(head)))?;
        let (entry, content) = record.into_entry(head, self.now());
        let text = canonical(&entry);
        let hash = Digest::of(&text);
        self.sql.defer(
            "INSERT INTO audit (seq, proposal_id, entry, content, hash) VALUES (?1, ?2, ?3, ?4, ?5)",
            params![entry.seq, entry.proposal_id.as_deref(), &text, content.as_deref(), &String::from(hash)],
        )?;
        self.carried.head = Some(Head { seq: entry.seq, hash });
        self.effects.entries.push(entry);
        Ok(())
    }
}
