//! Makes an action's lookups, and takes its facts from their answers.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::error::{BindError, Mismatch};
use super::lookups::Lookup;
use super::message::{Admitted, Answer};
use super::request::Parsed;
use super::rule::Rule;
use crate::action::Action;
use crate::digest::Digest;
use crate::expr::Vars;
use crate::intent::Intent;
use crate::json;
use crate::lookup::{LookupFailure, LookupOutcome};
use crate::masking::Masking;
use crate::sensitive::MASK;
use crate::sent::SentWrite;
use crate::units::Size;

/// One pass through an action's lookups. It takes no request from outside, so it can send nothing else.
pub struct LookupRun {
    action: Arc<Action>,
    vars: Vars,
    masking: Masking,
    /// The lookup whose turn it is.
    next: usize,
    answers: Map<String, Value>,
    bytes: usize,
}

impl LookupRun {
    pub(crate) fn new(action: Arc<Action>, intent: &Intent, proposal_id: &str, masking: Masking) -> Self {
        let mut vars = action.manifest.vars(intent, proposal_id);
        vars.set_lookups(&Map::new(), 0);
        Self { action, vars, masking, next: 0, answers: Map::new(), bytes: 0 }
    }

    /// Ask again only once the request that it gave has been answered.
    pub fn next_request(&mut self) -> Result<Option<Admitted>, LookupFailure> {
        let action = self.action.clone();
        while let Some(Lookup { name, rule, .. }) = action.manifest.lookups.get(self.next) {
            let request = self.request(rule).map_err(|why| {
                let cause = format!("{} {}", rule.place, why.without_values());
                LookupFailure::refused(format!("the lookup `{name}` cannot be filled in"), cause)
            })?;
            if request.is_some() {
                return Ok(request.map(|request| Admitted { lookup: Some(name.clone()), ..request }));
            }
            self.next += 1;
        }
        Ok(None)
    }

    /// What is built is held to its rule like any other request.
    fn request(&mut self, rule: &Rule) -> Result<Option<Admitted>, Mismatch> {
        if !rule.when.as_ref().map_or(Ok(true), |when| when.holds(&self.vars))? {
            return Ok(None);
        }
        let upstream = &self.action.upstreams[&rule.upstream];
        let request = rule.build(upstream.base_url(), &mut self.vars)?;
        let parsed = Parsed::new(&request).map_err(|_| BindError::NoSegment(rule.path.describe(None, &|_| false)))?;
        let checked = rule.check(&parsed, &parsed.below(upstream)?, upstream, &mut self.vars).map_err(|miss| miss.1)?;
        Ok(Some(Admitted {
            rule: self.next,
            lookup: None,
            upstream: rule.upstream.clone(),
            writes: false,
            key: String::new(),
            method: rule.method.clone(),
            path: checked.path,
            query: checked.query,
            headers: checked.headers,
            sent: SentWrite { rule: self.next, place: 0, request: Digest::of(&checked.body), item: None },
            body: checked.body,
            item: None,
        }))
    }

    pub fn answered(&mut self, answer: &Answer) -> Result<(), LookupFailure> {
        let action = self.action.clone();
        let Some(Lookup { name, rule, statuses }) = action.manifest.lookups.get(self.next) else { return Ok(()) };
        let status = answer.status;
        let message = format!("the lookup `{name}` was answered with {status}");
        // An error can quote a sensitive fact, whose value is not known yet.
        let has_secrets = action.manifest.facts.iter().any(|fact| fact.is_sensitive);
        let hide = |text: &str| if has_secrets { MASK.into() } else { self.masking.text(text) };
        if !(200..300).contains(&status) && !statuses.contains(&status) {
            let is_transient = matches!(status, 408 | 429 | 500..);
            let cause = format!("{}: {}", rule.place, answer.reason(hide));
            return Err(LookupFailure { is_transient, ..LookupFailure::refused(message, cause) });
        }
        if rule.tool.is_some() && answer.is_tool_error() {
            let cause = format!("{}: {}", rule.place, answer.reason(hide));
            return Err(LookupFailure::refused(format!("the tool of the lookup `{name}` failed"), cause));
        }
        let response = answer.for_expressions(true);
        if let Some(refused_when) = &rule.refused_when {
            self.vars.set_response(&response, answer.body.len());
            if refused_when.holds(&self.vars) != Ok(false) {
                // The data beside the errors may hold a sensitive fact.
                let cause = format!("{}: {}", rule.place, answer.reason_without_data(hide));
                return Err(LookupFailure::refused(format!("{message}, and refused"), cause));
            }
        }
        self.answers.insert(name.clone(), response);
        self.bytes += answer.body.len();
        self.vars.set_lookups(&self.answers, self.bytes);
        self.next += 1;
        Ok(())
    }

    /// A fact in which an upstream has given a sensitive parameter back. Masking it instead would let the agent
    /// choose what policy and people see.
    fn echo_among(&self, facts: &Map<String, Value>) -> Option<&str> {
        let manifest = &self.action.manifest;
        let mut sent = manifest.lookups.iter().flat_map(|lookup| lookup.rule.request_expressions());
        if !sent.any(|expr| manifest.sensitive.is_read_by(expr)) {
            return None;
        }
        let is_echo = |value: &Value| {
            let mut masked = value.clone();
            self.masking.value(&mut masked);
            masked != *value
        };
        let mut open = manifest.facts.iter().filter(|fact| !fact.is_sensitive);
        open.find(|fact| facts.get(&fact.name).is_some_and(is_echo)).map(|fact| fact.name.as_str())
    }

    /// For when no answer came.
    pub fn unanswered(&self, why: &str) -> LookupFailure {
        let name = self.action.manifest.lookups.get(self.next).map_or("", |lookup| &lookup.name);
        LookupFailure::unanswered(format!("the lookup `{name}` got no answer"), self.masking.text(why))
    }

    /// The facts, once every lookup is answered. Together they are no larger than `limit`.
    pub fn facts(mut self, limit: Size) -> LookupOutcome {
        let facts = self.action.manifest.facts.evaluate(&mut self.vars).map_err(|(name, why)| {
            LookupFailure::of_values(format!("the upstream's answer does not hold the fact `{name}`"), why)
        })?;
        if let Some(name) = self.echo_among(&facts) {
            let message = format!("the fact `{name}` would hold a sensitive parameter");
            return Err(LookupFailure::of_values(message, "give that fact `sensitive = true`"));
        }
        let whole = serde_json::json!([[facts]]);
        if whole.to_string().len() > limit.0 || !json::fits_in_a_record(&whole) {
            let message = format!("the facts are over the `proposal` limit of {limit}, or are nested too deeply");
            return Err(LookupFailure::refused(message, "take less of the answers into [facts], or raise the limit"));
        }
        Ok(facts)
    }
}
