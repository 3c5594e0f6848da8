//! Puts each configuration on record, as its changes from the one before.

use std::collections::BTreeMap;

use actiond_core::audit::{self, Actor, Event, Record};
use actiond_core::digest::Digest;
use serde_json::Value;

use crate::audit::Link;
use crate::change::Change;
use crate::sql::statement;
use crate::{Result, Store, marks};

/// It counts the configurations, so that two gates never both record their changes from the same one.
const COUNT: &str = "configurations";
/// The count at which every pending proposal had last been judged again.
const REJUDGED: &str = "rejudged";

impl Store {
    /// Does nothing if this is the newest configuration on record. Returns its number among them.
    pub async fn record_configuration(&self, digest: Digest, parts: &BTreeMap<String, Value>) -> Result<i64> {
        loop {
            let count = self.mark(COUNT).await?;
            self.database.seal().await?;
            let newest = self.configured("DESC LIMIT 1").await?.pop();
            if matches!(newest, Some(Event::Configured { configuration, .. }) if configuration == digest) {
                return Ok(count);
            }
            let changes = differences(&self.recorded_parts().await?, parts);
            let record = Record::new(Actor::Gate, Event::Configured { configuration: digest, changes });
            let guards = vec![marks::advance(COUNT, count, count + 1)];
            if self.commit_if_guard_holds(Change { guards, ..Change::recording(record, self.now())? }).await? {
                return Ok(count + 1);
            }
        }
    }

    /// Whether the pending proposals have been judged under the configuration of this number.
    pub async fn has_rejudged_under(&self, number: i64) -> Result<bool> {
        Ok(number > 0 && self.mark(REJUDGED).await? == number)
    }

    pub async fn note_rejudged_under(&self, number: i64) -> Result<()> {
        let guards = vec![marks::advance(REJUDGED, self.mark(REJUDGED).await?, number)];
        self.commit_if_guard_holds(Change { guards, ..Change::default() }).await.map(drop)
    }

    async fn recorded_parts(&self) -> Result<BTreeMap<String, Value>> {
        let mut parts = BTreeMap::new();
        for event in self.configured("ASC").await? {
            if let Event::Configured { changes, .. } = event {
                parts.extend(changes.into_iter().map(|(name, change)| (name, change.now)));
            }
        }
        Ok(parts)
    }

    /// A damaged entry is left out, since `audit verify` reports it and the gate must still start.
    async fn configured(&self, order: &str) -> Result<Vec<Event>> {
        let query = format!(
            "SELECT seq, '', (SELECT entry FROM audit WHERE seq = configurations.seq) FROM configurations ORDER BY seq {order}"
        );
        let rows = self.database.scan(statement!(query)).await?;
        Ok(rows.iter().filter_map(|row| Some(Link::read(row).ok()?.parse().ok()?.event())).collect())
    }
}

fn differences(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> BTreeMap<String, audit::Change> {
    let mut changes = BTreeMap::new();
    for name in before.keys().chain(after.keys()) {
        let was = before.get(name).cloned().unwrap_or_default();
        let now = after.get(name).cloned().unwrap_or_default();
        if was != now {
            changes.insert(name.clone(), audit::Change { was, now });
        }
    }
    changes
}
