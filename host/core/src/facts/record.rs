//! A proposal's facts as they are stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::definition::FactList;
use super::values::FactValues;
use crate::digest::Digest;
use crate::keys::SigningKey;
use crate::sensitive::MASK;
use crate::units::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// A sensitive fact reads `[sensitive]`.
    pub values: Map<String, Value>,
    /// Of the held ones.
    pub hash: Digest,
    pub(crate) hash_of_all: Digest,
    pub read_at: Timestamp,
    /// The labels of those that the agent may see, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revealed: BTreeMap<String, String>,
    /// The sensitive ones, encrypted, until the proposal ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_sensitive: bool,
    /// The labels that were not in the agent's history until this proposal's own lookup put them there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) own_labels: Vec<String>,
    /// Absent until a held fact has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// What each changed fact was when people last had it before them. `null` stands for one that was not there.
    pub previous: Map<String, Value>,
    /// The facts that it was proposed with.
    pub first: Map<String, Value>,
    /// How often the held facts have changed.
    pub count: u32,
    /// How many of those changes have come since a person last had a say.
    pub(crate) unattended: u32,
    /// How many reviews were given before the last change.
    pub(crate) earlier_reviews: usize,
}

fn purpose(proposal_id: &str) -> String {
    format!("facts of {proposal_id}")
}

impl Facts {
    /// `salt` is that of the proposal's earlier facts, so that the same values keep their hash under a new key.
    pub(crate) fn new(
        by_name: Map<String, Value>,
        read_at: Timestamp,
        salt: Option<Digest>,
        list: &FactList,
        proposal_id: &str,
        key: &SigningKey,
    ) -> Self {
        let has_sensitive = list.iter().any(|fact| fact.is_sensitive);
        let new_salt = || Digest::of_json(&("actiond.facts-salt.1", key.sealing_keys()[0], proposal_id));
        let salt = has_sensitive.then(|| salt.unwrap_or_else(new_salt));
        let all = FactValues { by_name: list.pick(&by_name, |_| true), salt };
        let sensitive = FactValues { by_name: list.pick(&by_name, |fact| fact.is_sensitive), salt };
        let mut values = all.by_name.clone();
        values.extend(sensitive.by_name.keys().map(|name| (name.clone(), MASK.into())));
        Self {
            hash: all.hash(list),
            hash_of_all: all.hash_of_all(),
            revealed: list.iter().filter(|it| it.is_revealed).map(|it| (it.name.clone(), it.label.clone())).collect(),
            sealed: has_sensitive.then(|| key.seal(&purpose(proposal_id), &sensitive)).flatten(),
            values,
            read_at,
            has_sensitive,
            own_labels: Vec::new(),
            drift: None,
        }
    }

    /// `None` if there are none, if they have been erased, or if the key that sealed them is gone.
    pub fn sensitive_values(&self, proposal_id: &str, key: &SigningKey) -> Option<FactValues> {
        key.open(&purpose(proposal_id), self.sealed.as_ref()?)
    }

    /// `None` if the sensitive ones cannot be had.
    pub fn unmasked(&self, proposal_id: &str, key: &SigningKey) -> Option<FactValues> {
        let mut all = FactValues { by_name: self.values.clone(), salt: None };
        if self.has_sensitive {
            let sensitive = self.sensitive_values(proposal_id, key)?;
            all.by_name.extend(sensitive.by_name);
            all.salt = sensitive.salt;
        }
        Some(all)
    }

    pub fn changes(&self) -> u32 {
        self.drift.as_ref().map_or(0, |drift| drift.count)
    }

    /// Carries the history of `earlier` over to these newer facts. `changed` names the held ones that differ, and
    /// `were_seen` says whether people had the earlier ones before them.
    pub(crate) fn follow(&mut self, earlier: Self, changed: Vec<String>, were_seen: bool, reviews: usize) {
        self.own_labels = earlier.own_labels;
        self.drift = earlier.drift;
        if self.hash == earlier.hash {
            return;
        }
        let drift = self.drift.get_or_insert_with(|| Drift { first: earlier.values.clone(), ..Drift::default() });
        if were_seen {
            drift.previous.clear();
            drift.unattended = 0;
        }
        for name in changed {
            let was = earlier.values.get(&name).cloned().unwrap_or_default();
            drift.previous.entry(name).or_insert(was);
        }
        drift.previous.retain(|name, was| *was == MASK || self.values.get(name).unwrap_or(&Value::Null) != was);
        drift.count += 1;
        drift.unattended += 1;
        drift.earlier_reviews = reviews;
    }

    /// The hashes stay.
    pub(crate) fn forget_values(&mut self) {
        self.values.clear();
        if let Some(drift) = &mut self.drift {
            drift.previous.clear();
            drift.first.clear();
        }
    }
}
