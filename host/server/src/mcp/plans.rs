//! Plans over MCP: `propose_action` with `steps`, and `check_proposal` with a plan's id.

use std::time::Duration;

use actiond_config::Snapshot;
use actiond_core::params::FieldError;
use actiond_core::proposal::State;
use actiond_gate::requests::ProposePlan;
use actiond_gate::views::PlanView;
use actiond_gate::{Code, Refusal};
use rmcp::model::CallToolResult;
use serde_json::{Map, Value, json};

use super::results;
use super::session::{LONGEST_WAIT, Session};

/// Models fill an optional list with an empty one as readily as with null.
fn is_given(value: &Value) -> bool {
    !value.is_null() && *value != json!([]) && *value != json!({})
}

pub(super) fn is_plan(arguments: &Map<String, Value>) -> bool {
    arguments.get("steps").is_some_and(is_given)
}

impl Session {
    pub(super) async fn propose_plan(&self, arguments: Map<String, Value>, snapshot: &Snapshot) -> CallToolResult {
        let steps = arguments["steps"].as_array().into_iter().flatten();
        let actions: Vec<_> = steps.map(|step| step["action"].as_str().unwrap_or_default().to_owned()).collect();
        match self.submit_plan(arguments, snapshot.settings.limits.nesting).await {
            Ok(plan) => {
                let is_unknown = |name: &&String| snapshot.action(name).is_none() || !self.caller.may_use(name);
                results::plan(&plan, actions.iter().find(is_unknown).map(|name| self.help(name, snapshot)))
            }
            Err(refusal) => {
                let position =
                    |error: &FieldError| error.field.strip_prefix("steps[")?.split_once(']')?.0.parse::<usize>().ok();
                let at_fault = refusal.errors.first().and_then(position).and_then(|at| actions.get(at));
                results::refusal(refusal, at_fault.map(|name| self.help(name, snapshot)))
            }
        }
    }

    async fn submit_plan(&self, mut arguments: Map<String, Value>, nesting: usize) -> Result<PlanView, Refusal> {
        let gate = &self.server.gate;
        gate.admit(&self.caller)?;
        // Passing over either would leave out something that the model meant to have done.
        if ["action", "params"].iter().any(|key| arguments.get(*key).is_some_and(is_given)) {
            return Err(Refusal::new(
                Code::InvalidRequest,
                "give `action` and `params`, or else `steps`, but not both",
            ));
        }
        arguments.retain(|key, _| ProposePlan::KEYS.contains(&key.as_str()));
        let proposed = gate.propose_plan(self.caller.clone(), ProposePlan::read(arguments.into(), nesting)?).await?;
        // A person may take hours, so the agent hears that at once.
        let patience = if proposed.view.head.state == State::Pending { Duration::ZERO } else { LONGEST_WAIT };
        Ok(gate.follow_plan(&self.caller, proposed, patience).await)
    }

    /// `None` if the caller has no such plan.
    pub(super) async fn check_plan(&self, id: &str, patience: Duration) -> Result<Option<CallToolResult>, Refusal> {
        match self.server.gate.watch_plan(&self.caller, id, patience).await {
            Err(refusal) if refusal.code == Code::NotFound => Ok(None),
            plan => Ok(Some(results::plan(&plan?, None))),
        }
    }
}
