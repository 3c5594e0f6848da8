//! What retention takes out of a proposal's record.

use serde_json::Value;

use crate::outcome::Failure;
use crate::policy::DecisionKind;
use crate::proposal::Proposal;

const REMOVED: &str = "(removed by retention)";

impl Proposal {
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
        self.origin.evidence = Vec::new();
        self.advice = None;
        self.proposed_params = None;
        self.result = None;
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
            }
        }
    }
}

fn prune_failure(failure: &mut Failure) {
    *failure = Failure::new(failure.code, REMOVED);
}
