//! Facts as lines of text, for terminals and messages. The lines are not yet inert.

use actiond_core::facts::{ShownFact, ShownFacts, in_order};
use serde_json::Value;

use super::ProposalDetail;

/// Text keeps its quotes, so that none can pass for an arrow or a number. What `show` made is the manifest's own.
fn words(fact: &ShownFact, key: &str, value: &Value) -> String {
    match (fact.shown.get(key), value) {
        (Some(shown), _) => shown.clone(),
        (None, Value::Null) => "(none)".into(),
        (None, value) => value.to_string(),
    }
}

fn change(fact: &ShownFact, (from_key, from): (&str, &Value), (to_key, to): (&str, &Value)) -> String {
    format!("{}: {} → {}", fact.label, words(fact, from_key, from), words(fact, to_key, to))
}

pub(super) fn moved(facts: &ShownFacts) -> Vec<String> {
    in_order(facts)
        .into_iter()
        .filter_map(|it| Some(change(it, ("previous", it.previous.as_ref()?), ("value", &it.value))))
        .collect()
}

pub(super) fn changes(facts: &ShownFacts) -> Vec<String> {
    let changing = in_order(facts).into_iter().filter(|it| it.will_change());
    changing.filter_map(|it| Some(change(it, ("value", &it.value), ("to", it.to.as_ref()?)))).collect()
}

pub(super) fn unchanged(facts: &ShownFacts) -> Vec<String> {
    let line = |it: &ShownFact| {
        let note = if it.unheld { " (free to change)" } else { "" };
        format!("{}: {}{note}", it.label, words(it, "value", &it.value))
    };
    in_order(facts).into_iter().filter(|it| !it.will_change()).map(line).collect()
}

impl ProposalDetail {
    /// Each heading with its lines. A heading with none is left out.
    pub fn facts_in_words(&self) -> Vec<(&'static str, Vec<String>)> {
        let facts = in_order(&self.proposal.facts);
        let lines = |line: &dyn Fn(&ShownFact) -> Option<String>| facts.iter().filter_map(|it| line(it)).collect();

        let since = lines(&|it| Some(change(it, ("left_as", it.left_as.as_ref()?), ("value", &it.value))));

        let mut others = unchanged(&self.proposal.facts);
        others
            .extend(self.facts_read_at.map(|at| format!("Read at {}", at.date_time().format("%Y-%m-%d %H:%M:%S UTC"))));
        others.extend(self.link.as_ref().map(|link| format!("See it at {link}")));
        let sections = [
            ("Warning: the target has changed since it was last shown", moved(&self.proposal.facts)),
            ("Warning: the target has changed since the action that this undoes", since),
            (
                if self.proposal.state.has_ended() { "The change" } else { "What will change" },
                changes(&self.proposal.facts),
            ),
            (if self.facts_read_at.is_some() { "Facts, as the gate read them" } else { "The target" }, others),
        ];
        sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
    }
}
