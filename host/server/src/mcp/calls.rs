//! Answering tool calls, in words from which a model can tell what happened and correct itself.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use actiond_config::Snapshot;
use actiond_config::settings::ToolStyle;
use actiond_core::action::Action;
use actiond_core::proposal::State;
use actiond_core::text::{excerpt, suggestion};
use actiond_gate::requests::{self, Propose};
use actiond_gate::views::ProposalView;
use actiond_gate::{Code, Refusal};
use rmcp::ErrorData;
use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::catalog::{self, ROOM_FOR_SCHEMA};
use super::plans::is_plan;
use super::results::{self, Help};
use super::session::{LONGEST_WAIT, Session};
use super::tools::{self, CHECK, FIND, PROPOSE};

/// The published schemas are open, so an argument of the client's own is passed over.
#[derive(Deserialize)]
struct Check {
    #[serde(alias = "plan_id")]
    proposal_id: String,
    wait_seconds: Option<f64>,
    result_offset: Option<usize>,
}

#[derive(Deserialize)]
struct Find {
    query: Option<String>,
    action: Option<String>,
}

impl Session {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: Map<String, Value>,
    ) -> Result<CallToolResult, ErrorData> {
        if let Some((code, why)) = &self.fault {
            return Ok(results::refusal(Refusal::new(*code, why), None));
        }
        let snapshot = self.server.gate.snapshot();
        // Models fill optional text with an empty string as readily as with null.
        arguments.retain(|_, value| value != "");
        let outcome = match (tool, snapshot.settings.mcp.tools) {
            (CHECK, _) => self.check(arguments).await,
            (FIND, ToolStyle::Generic) => self.find(arguments, &snapshot),
            (PROPOSE, ToolStyle::Generic) if is_plan(&arguments) => Ok(self.propose_plan(arguments, &snapshot).await),
            (PROPOSE, ToolStyle::Generic) => Ok(self.propose_with_help(arguments, &snapshot).await),
            _ => {
                let action = self.action_of_tool(tool, &snapshot)?.name();
                if arguments.insert("action".into(), action.into()).is_some_and(|given| given != action) {
                    Err(Refusal::new(Code::InvalidRequest, "this tool takes no `action`"))
                } else {
                    Ok(self.propose_with_help(arguments, &snapshot).await)
                }
            }
        };
        Ok(outcome.unwrap_or_else(|refusal| results::refusal(refusal, None)))
    }

    /// A name that is no tool's is only the agent's word. It is looked for when it is shown, so only for a trace.
    pub(super) fn known_tool<'a>(&'a self, tool: &'a str) -> impl Display + 'a {
        std::fmt::from_fn(move |f| {
            let is_known = [PROPOSE, CHECK, FIND].contains(&tool)
                || self.action_of_tool(tool, &self.server.gate.snapshot()).is_ok();
            f.write_str(if is_known { tool } else { "unknown" })
        })
    }

    fn action_of_tool<'a>(&self, tool: &str, snapshot: &'a Snapshot) -> Result<&'a Arc<Action>, ErrorData> {
        let is_typed = snapshot.settings.mcp.tools == ToolStyle::Typed;
        let named = if is_typed { tools::named(&self.caller, snapshot) } else { Vec::new() };
        if let Some((_, action)) = named.iter().find(|(name, _)| name == tool) {
            return Ok(action);
        }
        let hint = if is_typed {
            suggestion(tool, named.iter().map(|(name, _)| name.as_str()).chain([CHECK]))
        } else if self.own_action(tool, snapshot).is_some() {
            format!("; it is an action, so call `{PROPOSE}` with it as `action`")
        } else {
            suggestion(tool, [PROPOSE, CHECK, FIND])
        };
        Err(ErrorData::invalid_params(format!("there is no tool `{}`{hint}", excerpt(tool, 128)), None))
    }

    async fn propose_with_help(&self, mut arguments: Map<String, Value>, snapshot: &Snapshot) -> CallToolResult {
        let name = arguments.get("action").and_then(Value::as_str).unwrap_or_default().to_owned();
        let known = self.own_action(&name, snapshot);
        let outcome = match Self::drop_own_arguments(&mut arguments, known) {
            _ if name.is_empty() => self
                .server
                .gate
                .admit_poll(&self.caller)
                .and(Err(Refusal::new(Code::InvalidRequest, "name an `action`"))),
            Ok(()) => self.propose(arguments).await,
            Err(refusal) => self.server.gate.admit_poll(&self.caller).and(Err(refusal)),
        };
        match outcome {
            Ok(proposal) => results::proposal(&proposal, None, known.is_none().then(|| self.help(&name, snapshot))),
            Err(refusal) => {
                let is_a_slip = matches!(refusal.code, Code::InvalidParams | Code::InvalidRequest);
                results::refusal(refusal, is_a_slip.then(|| self.help(&name, snapshot)))
            }
        }
    }

    /// Leaving out a misplaced parameter would propose something else, such as a refund of everything.
    fn drop_own_arguments(arguments: &mut Map<String, Value>, action: Option<&Arc<Action>>) -> Result<(), Refusal> {
        let is_parameter =
            |key: &str| action.is_some_and(|it| it.manifest.params.as_json()["properties"].get(key).is_some());
        for key in arguments.keys().filter(|key| !Propose::KEYS.contains(&key.as_str())) {
            let is_slip = |known: &&str| strsim::damerau_levenshtein(&excerpt(key, 40).to_lowercase(), known) <= 2;
            let meant = Propose::KEYS
                .into_iter()
                .find(is_slip)
                .or(["parameters", "arguments", "args"].contains(&key.as_str()).then_some("params"));
            let advice = match meant.filter(|meant| !arguments.contains_key(*meant)) {
                _ if is_parameter(key) => "an action's own parameters go in `params`".to_owned(),
                Some(meant) => format!("did you mean `{meant}`?"),
                None => continue,
            };
            return Err(Refusal::new(Code::InvalidRequest, format!("unknown key `{}`; {advice}", excerpt(key, 80))));
        }
        arguments.retain(|key, _| Propose::KEYS.contains(&key.as_str()));
        Ok(())
    }

    fn find(&self, arguments: Map<String, Value>, snapshot: &Snapshot) -> Result<CallToolResult, Refusal> {
        self.server.gate.admit_poll(&self.caller)?;
        let Find { query, action } = requests::typed(arguments.into())?;
        let named = action.as_deref().and_then(|name| self.own_action(name.trim(), snapshot));
        let actions = match (named, query.or(action)) {
            (Some(action), _) => vec![catalog::entry(action, ROOM_FOR_SCHEMA)],
            (None, query) => self.matches(&query.unwrap_or_default(), snapshot),
        };
        let text = if actions.is_empty() {
            format!(
                "Nothing matches; try other words in `query`. The actions:\n{}",
                catalog::outline(&self.caller, snapshot)
            )
        } else {
            format!(
                "`actions` holds the best matches first. Give one's name to {PROPOSE}, with `params` that fit its schema."
            )
        };
        Ok(results::actions(Help { text, actions }))
    }

    async fn propose(&self, arguments: Map<String, Value>) -> Result<ProposalView, Refusal> {
        self.server.gate.admit(&self.caller)?;
        let request = Propose::read(arguments.into(), self.server.gate.snapshot().settings.limits.nesting)?;
        let proposed = self.server.gate.propose(self.caller.clone(), request).await?;
        // A person may take hours, so the agent hears that at once.
        let patience = if proposed.proposal.state == State::Pending { Duration::ZERO } else { LONGEST_WAIT };
        Ok(self.server.gate.follow(proposed, patience).await)
    }

    async fn check(&self, arguments: Map<String, Value>) -> Result<CallToolResult, Refusal> {
        let Check { proposal_id, wait_seconds, result_offset } = requests::typed(arguments.into())?;
        let patience = wait_seconds
            .map_or(LONGEST_WAIT, |wait| Duration::from_secs_f64(wait.clamp(0.0, LONGEST_WAIT.as_secs_f64())));
        let id = proposal_id.trim().to_ascii_lowercase();
        let view = match self.server.gate.watch(&self.caller, &id, patience).await {
            Err(refusal) if refusal.code == Code::NotFound => {
                return self.check_plan(&id, patience).await?.ok_or(refusal);
            }
            view => view?,
        };
        // A model may fill an optional number with zero.
        Ok(results::proposal(&view, result_offset.filter(|offset| *offset > 0), None))
    }
}
