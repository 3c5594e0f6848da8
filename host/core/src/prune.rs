//! What is taken out of a proposal's record: by retention, or at once if it is blocked.

use serde::Serialize;
use serde_json::Value;

use crate::facts::Facts;
use crate::outcome::Failure;
use crate::policy::DecisionKind;
use crate::proposal::Proposal;
use crate::text::excerpt;

const REMOVED: &str = "(removed by retention)";

/// The most bytes of JSON that are kept of each part of a proposal that is blocked as it is made.
const MOST_KEPT: usize = 16 << 10;
const EXCERPT_CHARACTERS: usize = 1000;

impl Proposal {
    /// A refusal must cost the store little, however much was sent. The intent's hash still names all of it.
    pub(crate) fn drop_large_parts(&mut self) {
        if is_large(&self.intent.params) {
            self.intent.params = Value::Null;
        }
        self.facts.iter_mut().filter(|facts| is_large(&facts.values)).for_each(Facts::forget_values);
        keep_first_items(&mut self.origin.evidence);
        keep_first_items(&mut self.flags);
        for text in [&mut self.summary, &mut self.intent.target].into_iter().chain(&mut self.origin.reason) {
            if is_large(text) {
                *text = excerpt(text, EXCERPT_CHARACTERS).into();
            }
        }
    }

    /// No proposal is made with null parameters.
    pub fn is_pruned(&self) -> bool {
        self.intent.params.is_null()
    }

    /// Removes all that could hold a parameter or someone's words. Names, times, states, codes and
    /// hashes stay, and so does what recognises a repeated request.
    pub fn prune(&mut self) {
        self.intent.params = Value::Null;
        self.intent.target = String::new();
        self.summary = format!("{} {REMOVED}", self.intent.action);
        self.origin.reason = None;
        self.plan.iter_mut().for_each(|plan| plan.title = REMOVED.into());
        self.origin.claims.clear();
        self.origin.evidence = Vec::new();
        self.facts.iter_mut().for_each(Facts::forget_values);
        self.origin.undoes.iter_mut().for_each(|undoes| undoes.expected.clear());
        self.undo = None;
        self.advice = None;
        self.proposed_params = None;
        self.result = None;
        self.remarks.on_result = None;
        self.permits = Vec::new();
        // The reason for a block can quote the value that a rule failed on.
        let decisions = std::iter::once(&mut self.decision).chain(&mut self.first_decision);
        decisions.filter(|it| it.outcome == DecisionKind::Block).for_each(|it| it.reason = REMOVED.into());
        self.reviews.iter_mut().for_each(|review| review.note = None);
        self.incident.iter_mut().for_each(|incident| incident.note = REMOVED.into());
        self.error.iter_mut().for_each(prune_failure);
        for attempt in &mut self.attempts {
            attempt.logs.clear();
            attempt.error.iter_mut().for_each(prune_failure);
            for call in &mut attempt.calls {
                call.url = REMOVED.into();
                call.body = String::new();
                call.error = None;
                call.answer = None;
            }
        }
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(usize::MAX, |text| text.len())
}

fn is_large(value: &impl Serialize) -> bool {
    size(value) > MOST_KEPT
}

fn keep_first_items(items: &mut Vec<impl Serialize>) {
    let mut room = MOST_KEPT;
    let fitting = items.iter().map_while(|item| room.checked_sub(size(item)).map(|left| room = left)).count();
    items.truncate(fitting);
}

fn prune_failure(failure: &mut Failure) {
    *failure = Failure::new(failure.code, REMOVED);
}
