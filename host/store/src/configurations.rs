//! Puts each configuration on record, as its changes from the one before.

use std::collections::BTreeMap;

use actiond_core::audit::{Actor, Change, Event, Record};
use actiond_core::digest::Digest;
use serde_json::Value;

use crate::audit::Link;
use crate::sql::params;
use crate::{Result, Tx};

const ENTRIES: &str =
    "SELECT audit.seq, entry, content, hash FROM configurations JOIN audit ON audit.seq = configurations.seq";

impl Tx<'_> {
    /// Does nothing if this is the newest configuration on record.
    pub fn record_configuration(&mut self, digest: Digest, parts: &BTreeMap<String, Value>) -> Result<()> {
        let newest = self.configured("ORDER BY configurations.seq DESC LIMIT 1")?.pop();
        if matches!(newest, Some(Event::Configured { configuration, .. }) if configuration == digest) {
            return Ok(());
        }
        let before = self.recorded_parts()?;
        let mut changes = BTreeMap::new();
        for name in before.keys().chain(parts.keys()) {
            let was = before.get(name).cloned().unwrap_or_default();
            let now = parts.get(name).cloned().unwrap_or_default();
            if was != now {
                changes.insert(name.clone(), Change { was, now });
            }
        }
        self.audit(Record::new(Actor::Gate, Event::Configured { configuration: digest, changes }))?;
        let seq = self.carried.head.map_or(0, |head| head.seq);
        self.sql.defer("INSERT INTO configurations (seq) VALUES (?1)", params![seq])
    }

    fn recorded_parts(&mut self) -> Result<BTreeMap<String, Value>> {
        let mut parts = BTreeMap::new();
        for event in self.configured("ORDER BY configurations.seq")? {
            if let Event::Configured { changes, .. } = event {
                parts.extend(changes.into_iter().map(|(name, change)| (name, change.now)));
            }
        }
        Ok(parts)
    }

    /// A damaged entry is left out, since `audit verify` reports it and the gate must still start.
    fn configured(&mut self, order: &str) -> Result<Vec<Event>> {
        let rows = self.sql.query(&format!("{ENTRIES} {order}"), &[])?;
        Ok(rows.iter().filter_map(|row| Some(Link::from_row(row).ok()?.parse().ok()?.event())).collect())
    }
}
