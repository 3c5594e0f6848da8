//! What each step's facts will be when its turn comes, if the steps before it do what their `to` shows.

use serde_json::{Map, Value};

use crate::authority::Rules;
use crate::digest::Digest;
use crate::facts::Fact;
use crate::keys::SigningKey;
use crate::manifest::Manifest;
use crate::proposal::{Proposal, State};

#[derive(Clone, Debug, Default)]
pub struct Foresight {
    /// The masked facts after the earlier steps. `None` if those change none of them.
    pub values: Option<Map<String, Value>>,
    /// Of the facts as they were read, and then after each earlier step that changes one.
    pub(crate) hashes: Vec<Digest>,
}

/// What one step makes of its target's facts.
struct Change<'a> {
    step: &'a Proposal,
    to: Map<String, Value>,
}

/// One for each step. Only a step that has yet to end has any foresight.
pub fn foresee(steps: &[&Proposal], rules: Rules, key: &SigningKey) -> Vec<Foresight> {
    let mut changes: Vec<Change> = Vec::new();
    let foresee_next = |step: &&'_ Proposal, changes: &[Change]| -> Option<(Foresight, Map<String, Value>)> {
        let manifest = &rules.action_of(step)?.manifest;
        let foresight =
            if step.state.has_ended() { Foresight::default() } else { after(changes, step, manifest, key)? };
        let to = to_of(step, foresight.values.as_ref().unwrap_or(&step.facts.as_ref()?.values), manifest);
        Some((foresight, to))
    };
    let mut all = Vec::new();
    for step in steps {
        let (foresight, to) = foresee_next(step, &changes).unwrap_or_default();
        if !step.state.has_ended() || step.state == State::Succeeded {
            changes.push(Change { step, to });
        }
        all.push(foresight);
    }
    all
}

fn after(changes: &[Change], step: &Proposal, manifest: &Manifest, key: &SigningKey) -> Option<Foresight> {
    let facts = step.facts.as_ref()?;
    let mut unmasked = step.fact_values(key)?;
    let mut foresight = Foresight { values: None, hashes: vec![facts.hash] };
    // What was done before the facts were read is in them already.
    let bears_on_it = |Change { step: earlier, .. }: &&Change| {
        is_about_the_same(earlier, step, manifest) && (!earlier.state.has_ended() || earlier.updated_at > facts.read_at)
    };
    for Change { to, .. } in changes.iter().filter(bears_on_it) {
        let open = manifest.facts.iter().filter(|fact| fact.is_held && !fact.is_sensitive);
        let mut moved: Vec<_> = open.filter_map(|fact| to.get_key_value(&fact.name)).collect();
        moved.retain(|(name, value)| unmasked.by_name.get(*name) != Some(value));
        for (name, value) in &moved {
            unmasked.by_name.insert((*name).clone(), (*value).clone());
            foresight.values.get_or_insert_with(|| facts.values.clone()).insert((*name).clone(), (*value).clone());
        }
        foresight.hashes.extend((!moved.is_empty()).then(|| unmasked.hash(&manifest.facts)));
    }
    Some(foresight)
}

/// Two things can share a target's name, so the steps must also have been proposed with the same facts.
fn is_about_the_same(earlier: &Proposal, step: &Proposal, manifest: &Manifest) -> bool {
    fn first_reading(step: &Proposal) -> Option<&Map<String, Value>> {
        step.facts.as_ref().map(|facts| facts.drift.as_ref().map_or(&facts.values, |drift| &drift.first))
    }
    let Some((theirs, ours)) = first_reading(earlier).zip(first_reading(step)) else { return false };
    let agree = |fact: &Fact| theirs.get(&fact.name).zip(ours.get(&fact.name)).is_none_or(|(one, other)| one == other);
    earlier.intent.target == step.intent.target && manifest.facts.iter().filter(|fact| fact.is_held).all(agree)
}

/// A `to` that is masked, or that cannot be worked out, showed nothing.
fn to_of(step: &Proposal, facts: &Map<String, Value>, manifest: &Manifest) -> Map<String, Value> {
    let mut vars = manifest.vars(&step.intent, &step.id);
    vars.set_facts(facts);
    let shown = |fact: &Fact| {
        let to = fact
            .to
            .as_ref()
            .filter(|to| facts.contains_key(&fact.name) && !fact.is_sensitive && !manifest.sensitive.is_read_by(to))?;
        Some((fact.name.clone(), to.eval(&vars).ok()??))
    };
    manifest.facts.iter().filter_map(shown).collect()
}
