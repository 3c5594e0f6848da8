//! Holds what an agent sent to its action: first by itself, and again once the facts are known.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::Manifest;
use crate::expr::Vars;
use crate::intent::Intent;
use crate::params::FieldError;
use crate::scope::BindError;
use crate::text::excerpt;

/// A proposal that fits its action.
pub struct Accepted {
    pub intent: Intent,
    pub summary: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    BeforeFacts,
    WithFacts,
}

fn refusal(field: &str, why: &dyn Display) -> Vec<FieldError> {
    vec![FieldError::new(field, why)]
}

impl Manifest {
    /// Turns what an agent sent into the one value that is judged, shown, hashed and run.
    pub fn accept(
        &self,
        proposal_id: &str,
        agent: &str,
        user: Option<&str>,
        params: Value,
        claimed_target: Option<&str>,
    ) -> Result<Accepted, Vec<FieldError>> {
        let mut intent = Intent {
            agent: agent.into(),
            user: user.map(Into::into),
            action: self.action.clone(),
            target: String::new(),
            params: self.params.normalise(params, &self.sensitive)?,
            sensitive_hash: None,
            connections: Default::default(),
        };
        let mut vars = self.vars(&intent, proposal_id);
        intent.target = self.target.text(&vars).map_err(|why| refusal("target", &why))?;
        if claimed_target.is_some_and(|claimed| claimed != intent.target) {
            let why = format!("the parameters give `{}`; send that, or leave it out", excerpt(&intent.target, 200));
            return Err(refusal("target", &why));
        }
        vars.set_text("target", Some(&intent.target));
        self.check_requirements(&vars, Stage::BeforeFacts)?;
        self.check_requests(&mut vars, Stage::BeforeFacts)?;
        let summary = self.summary.sentence(&vars).map_err(|why| refusal("params", &why))?;
        Ok(Accepted { intent, summary: summary.trim().to_owned() })
    }

    /// Refuses parameters that do not suit these held facts. No error quotes a fact that is not revealed.
    pub fn check_against_facts(
        &self,
        intent: &Intent,
        facts: &Map<String, Value>,
        proposal_id: &str,
    ) -> Result<(), Vec<FieldError>> {
        let mut vars = self.vars(intent, proposal_id);
        vars.set_facts(facts);
        self.check_requirements(&vars, Stage::WithFacts)?;
        if !self.egress.iter().any(|rule| rule.reads_facts()) {
            return Ok(());
        }
        self.check_requests(&mut vars, Stage::WithFacts)
    }

    /// For trying policy out, where only some facts are given: applies each `require` whose facts are among them.
    pub fn check_given_facts(&self, intent: &Intent, facts: &Map<String, Value>) -> Result<(), Vec<FieldError>> {
        let mut vars = self.vars(intent, "trial");
        vars.set_facts(facts);
        let unmet = self.requirements.iter().find(|(that, _)| that.mentions("facts") && that.holds(&vars) == Ok(false));
        unmet.map_or(Ok(()), |(_, message)| Err(refusal("params", message)))
    }

    fn check_requirements(&self, vars: &Vars, stage: Stage) -> Result<(), Vec<FieldError>> {
        let due = self.requirements.iter().filter(|(that, _)| that.mentions("facts") == (stage == Stage::WithFacts));
        for (that, message) in due {
            if !that.holds(vars).map_err(|why| refusal("params", &format!("{message} ({why})")))? {
                return Err(refusal("params", message));
            }
        }
        Ok(())
    }

    /// Refuses parameters with which the run is sure to fail, so that nobody is asked to approve them.
    fn check_requests(&self, vars: &mut Vars, stage: Stage) -> Result<(), Vec<FieldError>> {
        let unsendable = |why| vec![self.field_error(why, stage)];
        for lookup in self.lookups.iter().filter(|_| stage == Stage::BeforeFacts) {
            lookup.rule.rehearse(vars).map_err(unsendable)?;
        }
        let mut may_send = !self.has_no_code() || self.is_advisory;
        for rule in &self.egress {
            if stage == Stage::BeforeFacts && self.has_lookups() && rule.reads_facts() {
                may_send = true;
                continue;
            }
            rule.check_list(vars).map_err(unsendable)?;
            if self.has_no_code() {
                may_send |= rule.rehearse(vars).map_err(unsendable)?;
            } else {
                rule.check_path(vars).map_err(unsendable)?;
            }
        }
        if !may_send {
            return Err(refusal("params", &"no [[egress]] rule applies to these, so nothing would be sent"));
        }
        Ok(())
    }

    fn field_error(&self, why: BindError, stage: Stage) -> FieldError {
        if let BindError::Expr(cause) = &why
            && let Some(name) = cause.missing_param()
        {
            return FieldError::new(&format!("params.{name}"), "is needed for this action's request");
        }
        match (why, stage) {
            (BindError::TooManyItems { expression, most, .. }, Stage::WithFacts) => FieldError::new(
                "params",
                format!("`{expression}` has more than the {most} items that the action takes"),
            ),
            (BindError::BoundTwice(_) | BindError::Header(_), Stage::WithFacts) => {
                FieldError::new("params", "a fact cannot be put into this action's request")
            }
            (why, Stage::BeforeFacts) if self.sensitive.is_empty() => FieldError::new("params", why),
            (why, _) => FieldError::new("params", why.without_values()),
        }
    }
}
