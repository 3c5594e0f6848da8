//! Facts as people and agents are shown them. Only masked values are used here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::definition::Fact;
use super::record::Facts;
use crate::expr::Vars;
use crate::manifest::Manifest;
use crate::proposal::Proposal;
use crate::sensitive::MASK;
use crate::template::Template;

/// By name.
pub type ShownFacts = BTreeMap<String, ShownFact>;

/// A value that the gate read from the upstream. It is the upstream's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShownFact {
    pub label: String,
    pub value: Value,
    /// What the action will make it.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    /// What it was when people last had the proposal before them, if it has changed since.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    pub previous: Option<Value>,
    /// In an undo: what the first proposal made it, if it has changed since.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    pub left_as: Option<Value>,
    /// What the manifest's `show` makes of `value`, `to`, `previous` and `left_as`, under those names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shown: BTreeMap<String, String>,
    /// It is free to change, and no approval binds it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unheld: bool,
    /// Its place in the manifest.
    pub position: usize,
}

fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

impl ShownFact {
    /// Whether the action will make it something else. Two masks can hide different values.
    pub fn will_change(&self) -> bool {
        self.to.as_ref().is_some_and(|to| *to != self.value || *to == MASK)
    }

    pub fn readable_value(&self) -> Value {
        self.readable("value", &self.value)
    }

    pub fn readable_to(&self) -> Option<Value> {
        Some(self.readable("to", self.to.as_ref()?))
    }

    pub fn readable_previous(&self) -> Option<Value> {
        Some(self.readable("previous", self.previous.as_ref()?))
    }

    pub fn readable_left_as(&self) -> Option<Value> {
        Some(self.readable("left_as", self.left_as.as_ref()?))
    }

    fn readable(&self, key: &str, raw: &Value) -> Value {
        self.shown.get(key).map_or_else(|| raw.clone(), |words| words.as_str().into())
    }
}

/// As the manifest lists them.
pub fn in_order(facts: &ShownFacts) -> Vec<&ShownFact> {
    let mut facts: Vec<_> = facts.values().collect();
    facts.sort_by_key(|fact| fact.position);
    facts
}

impl Facts {
    /// `to` and `show` can read other facts, so the agent gets neither.
    pub fn for_the_agent(&self) -> ShownFacts {
        let shown = |(position, (name, label)): (usize, (&String, &String))| {
            let value = self.values.get(name)?.clone();
            Some((name.clone(), ShownFact { label: label.clone(), value, position, ..ShownFact::default() }))
        };
        self.revealed.iter().enumerate().filter_map(shown).collect()
    }
}

impl Proposal {
    /// `manifest` is `None` once the action has changed, and then only names and values are left.
    pub fn facts_for_people(&self, manifest: Option<&Manifest>) -> ShownFacts {
        let Some(facts) = &self.facts else { return ShownFacts::new() };
        let previous = facts.drift.as_ref().map(|drift| drift.previous.clone()).unwrap_or_default();
        let expected = self.origin.undoes.as_ref().map(|undoes| undoes.expected.clone()).unwrap_or_default();
        let plain = |name: &String| {
            let value = facts.values.get(name).cloned().unwrap_or_default();
            let left_as = expected.get(name).filter(|expected| **expected != value && value != MASK).cloned();
            let previous = previous.get(name).cloned();
            (name.clone(), ShownFact { label: name.clone(), value, previous, left_as, ..ShownFact::default() })
        };
        let mut shown: ShownFacts = facts.values.keys().chain(previous.keys()).map(plain).collect();
        let Some(manifest) = manifest else { return shown };
        let mut vars = manifest.vars(&self.intent, &self.id);
        for (position, fact) in manifest.facts.iter().enumerate() {
            let Some(shown) = shown.get_mut(&fact.name) else { continue };
            if fact.is_sensitive && facts.values.contains_key(&fact.name) {
                shown.value = MASK.into();
            }
            shown.label = fact.label.clone();
            shown.position = position;
            shown.unheld = !fact.is_held;
            if fact.to.is_some() && facts.values.contains_key(&fact.name) {
                vars.set_facts(&facts.values);
                shown.to = fact.value_after(manifest, &vars);
            }
            shown.shown = fact.formatted(shown, &facts.values, manifest, &mut vars);
        }
        shown
    }
}

impl Fact {
    /// Its `to`, or a mask if that could give a sensitive value away.
    pub(crate) fn value_after(&self, manifest: &Manifest, vars: &Vars) -> Option<Value> {
        let to = self.to.as_ref()?;
        let is_hidden = self.is_sensitive || manifest.sensitive.is_read_by(to);
        match to.eval(vars) {
            // Inside a masked table nothing can be found, so the fact's own `when` says that it is sent.
            Ok(None) if !(self.when.is_some() && manifest.sensitive.is_read_by(to)) => None,
            _ if is_hidden => Some(MASK.into()),
            Ok(value) => value,
            // Saying nothing would look as though the action left it alone.
            Err(_) => Some("(cannot be worked out)".into()),
        }
    }

    /// Applies `show` to each of the fact's values in turn.
    fn formatted(
        &self,
        shown: &ShownFact,
        values: &Map<String, Value>,
        manifest: &Manifest,
        vars: &mut Vars,
    ) -> BTreeMap<String, String> {
        let is_usable = |show: &&Template| !show.expressions().any(|it| manifest.sensitive.is_read_by(it));
        let Some(show) = self.show.as_ref().filter(is_usable) else { return BTreeMap::new() };
        let mut values = values.clone();
        let mut format = |value: Option<&Value>| {
            values.insert(self.name.clone(), value?.clone());
            vars.set_facts(&values);
            show.sentence(vars).ok()
        };
        let all = [
            ("value", Some(&shown.value)),
            ("to", shown.to.as_ref()),
            ("previous", shown.previous.as_ref()),
            ("left_as", shown.left_as.as_ref()),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.into(), format(value)?))).collect()
    }
}
