//! The facts of one reading, with nothing masked.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::definition::FactList;
use crate::digest::Digest;
use crate::json;
use crate::sensitive::MASK;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FactValues {
    pub by_name: Map<String, Value>,
    /// Present if the action has sensitive facts. It is as secret as they are, so no hash lets anyone test a guess.
    pub(crate) salt: Option<Digest>,
}

impl std::fmt::Debug for FactValues {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(MASK)
    }
}

impl FactValues {
    pub fn held(&self, facts: &FactList) -> Map<String, Value> {
        facts.pick(&self.by_name, |fact| fact.is_held)
    }

    /// Covers the held ones.
    pub fn hash(&self, facts: &FactList) -> Digest {
        self.hash_of(self.held(facts))
    }

    pub fn hash_of_all(&self) -> Digest {
        self.hash_of(self.by_name.clone())
    }

    fn hash_of(&self, values: Map<String, Value>) -> Digest {
        let mut values = Value::from(values);
        // Canonical JSON would round them, and two ids could then share a hash.
        json::quote_wide_integers(&mut values);
        Digest::of_json(&("actiond.facts.1", self.salt, values))
    }

    pub(crate) fn sensitive<'a>(&'a self, facts: &'a FactList) -> impl Iterator<Item = &'a Value> {
        facts.iter().filter(|fact| fact.is_sensitive).filter_map(|fact| self.by_name.get(&fact.name))
    }
}
