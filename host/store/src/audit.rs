//! The audit chain. Each entry holds the hash of the one before, so none can be changed, removed or
//! moved without breaking every later hash.

use std::borrow::Cow;
use std::collections::BTreeMap;

use actiond_core::digest::Digest;
use actiond_core::json::canonical;
use actiond_core::proposal::Proposal;
use actiond_core::units::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sql::{Row, params};
use crate::{Reader, Result, Tx, corrupt};

pub(crate) const VERSION: &str = "actiond.audit.1";

/// Keys are plain ASCII names.
pub type Facts = BTreeMap<Cow<'static, str>, Value>;

/// Something that happened, before it has its place in the chain.
#[derive(Clone, Debug)]
pub struct Event {
    name: &'static str,
    actor: String,
    proposal_id: Option<String>,
    facts: Facts,
    content: Facts,
}

impl Event {
    /// `actor` is `gate`, or a kind and a name such as `agent:support-bot`.
    pub fn new(name: &'static str, actor: impl Into<String>) -> Self {
        Self { name, actor: actor.into(), proposal_id: None, facts: Facts::new(), content: Facts::new() }
    }

    /// Adds something that is kept for good, and logged. Never parameters or other people's words.
    pub fn fact(mut self, key: &'static str, value: impl Serialize) -> Self {
        put(&mut self.facts, key, value);
        self
    }

    /// Adds something that the chain holds only by its hash, so that it can be removed later.
    pub fn content(mut self, key: &'static str, value: impl Serialize) -> Self {
        put(&mut self.content, key, value);
        self
    }

    pub fn about(self, proposal: &Proposal) -> Self {
        Self { proposal_id: Some(proposal.id.clone()), ..self }.fact("state", proposal.state)
    }
}

fn put(table: &mut Facts, key: &'static str, value: impl Serialize) {
    table.extend(Some(json!(value)).filter(|value| !value.is_null()).map(|value| (key.into(), value)));
}

/// What is hashed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub actor: String,
    pub at: Timestamp,
    pub content_sha256: Option<Digest>,
    pub event: String,
    pub facts: Facts,
    /// Absent only in the first entry.
    pub previous: Option<Digest>,
    pub proposal_id: Option<String>,
    pub seq: i64,
    pub v: String,
}

impl Entry {
    pub(crate) fn log(&self) {
        let Self { event, actor, proposal_id, .. } = self;
        let fact = |key| self.facts.get(key).and_then(Value::as_str);
        let (state, action, rule, code, reason) = ["state", "action", "rule", "code", "reason"].map(fact).into();
        if event.ends_with("refused") || state == Some("unknown") {
            tracing::warn!(proposal_id, actor, state, action, rule, code, reason, "{event}");
        } else {
            tracing::info!(proposal_id, actor, state, action, rule, code, reason, "{event}");
        }
    }
}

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

    fn from_row(row: &Row) -> Result<Self> {
        let content = row.optional_text(2).map(String::from);
        Ok(Self { seq: row.int(0)?, entry: row.text(1)?.into(), content, hash: row.text(3)?.into() })
    }
}

/// The newest entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub seq: i64,
    pub hash: Digest,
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
    pub fn audit(&mut self, event: Event) -> Result<()> {
        let head = self.carried.head.map_or_else(|| self.audit_head(), |head| Ok(Some(head)))?;
        let content = (!event.content.is_empty()).then(|| canonical(&event.content));
        let entry = Entry {
            v: VERSION.into(),
            seq: head.map_or(1, |head| head.seq + 1),
            at: self.now(),
            event: event.name.into(),
            actor: event.actor,
            proposal_id: event.proposal_id,
            facts: event.facts,
            content_sha256: content.as_ref().map(Digest::of),
            previous: head.map(|head| head.hash),
        };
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
