//! Answering tool calls, in words from which a model can tell what happened and correct itself.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::settings::ToolStyle;
use actiond_core::proposal::State;
use actiond_core::text::{excerpt, suggestion};
use actiond_gate::requests::{self, Propose};
use actiond_gate::views::ProposalView;
use actiond_gate::{Caller, Code, Refusal};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::tools::{self, CHECK, PROPOSE};
use crate::Server;
use crate::problem::Problem;

/// Well inside the minute after which common clients give up.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    proposal_id: String,
    wait_seconds: Option<f64>,
}

#[derive(Clone)]
pub(super) struct Session {
    pub server: Arc<Server>,
    pub caller: Caller,
    /// Why the message is not strict JSON. A tool call is then answered with this, and does nothing.
    pub ambiguity: Option<String>,
}

impl Session {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: Map<String, Value>,
    ) -> Result<CallToolResult, ErrorData> {
        let snapshot = self.server.gate.snapshot();
        match snapshot.settings.mcp.tools {
            _ if tool == CHECK => {
                return Ok(self.check(arguments).await.map_or_else(|it| refused(it, None), |it| answer(&it, None)));
            }
            ToolStyle::Generic if tool == PROPOSE => {}
            style => {
                let named = tools::named(&self.caller, &snapshot);
                let Some((_, action)) = named.iter().find(|(name, _)| name == tool && style == ToolStyle::Typed) else {
                    let offered = tools::list(&self.caller, &snapshot);
                    let hint = if style == ToolStyle::Generic
                        && snapshot.actions_for(&self.caller).any(|it| it.name() == tool)
                    {
                        format!("; it is an action, so call `{PROPOSE}` with it as `action`")
                    } else {
                        suggestion(tool, offered.iter().map(|tool| &*tool.name))
                    };
                    return Err(ErrorData::invalid_params(
                        format!("there is no tool `{}`{hint}", excerpt(tool, 128)),
                        None,
                    ));
                };
                if arguments.insert("action".into(), action.name().into()).is_some_and(|given| given != action.name()) {
                    return Ok(refused(Refusal::new(Code::InvalidRequest, "this tool takes no `action`"), None));
                }
            }
        }
        let name = arguments.get("action").and_then(Value::as_str).unwrap_or_default().to_owned();
        let known = snapshot.actions_for(&self.caller).find(|action| action.name() == name);
        let help = || match known {
            Some(action) => format!("The action:\n{}", tools::catalog([action])),
            None => {
                format!("The actions that you may propose:\n{}", tools::catalog(snapshot.actions_for(&self.caller)))
            }
        };
        if name.is_empty() {
            return Ok(refused(Refusal::new(Code::InvalidRequest, "name an `action`"), Some(help())));
        }
        Ok(match self.propose(arguments).await {
            Ok(proposal) => answer(&proposal, known.is_none().then(help)),
            Err(refusal) => {
                let help = matches!(refusal.code, Code::InvalidParams | Code::InvalidRequest).then(help);
                refused(refusal, help)
            }
        })
    }

    fn check_strict(&self) -> Result<(), Refusal> {
        self.ambiguity.as_ref().map_or(Ok(()), |why| Err(Refusal::new(Code::InvalidJson, why)))
    }

    async fn propose(&self, mut arguments: Map<String, Value>) -> Result<ProposalView, Refusal> {
        self.check_strict()?;
        self.server.gate.admit(&self.caller)?;
        // Models fill optional text with an empty string as readily as with null.
        arguments.retain(|_, value| value != "");
        let request = Propose::read(arguments.into(), self.server.gate.snapshot().settings.limits.nesting)?;
        let proposed = self.server.gate.propose(self.caller.clone(), request).await?;
        // A person may take hours, so the agent hears that at once.
        let patience = if proposed.proposal.state == State::Pending { Duration::ZERO } else { LONGEST_WAIT };
        Ok(self.server.gate.follow(proposed, patience).await)
    }

    async fn check(&self, arguments: Map<String, Value>) -> Result<ProposalView, Refusal> {
        self.check_strict()?;
        let Check { proposal_id, wait_seconds } = requests::typed(arguments.into())?;
        let patience = wait_seconds
            .map_or(LONGEST_WAIT, |wait| Duration::from_secs_f64(wait.clamp(0.0, LONGEST_WAIT.as_secs_f64())));
        self.server.gate.watch(&self.caller, &proposal_id.trim().to_ascii_lowercase(), patience).await
    }
}

fn answer(view: &ProposalView, help: Option<String>) -> CallToolResult {
    let next =
        (!view.state.has_ended()).then(|| format!("Call {CHECK} with proposal_id {} to follow it.", view.proposal_id));
    let failed = view.state.has_ended() && view.state != State::Succeeded;
    result(&view.message, next.or(help), json!(view), failed)
}

fn refused(refusal: Refusal, help: Option<String>) -> CallToolResult {
    // After a fault the proposal may have been stored, and the detail says whether that is so.
    let opening = if refusal.is_fault() { "This call met a fault" } else { "This call was refused, and did nothing" };
    let text = format!("{opening}: {}", refusal.detail);
    result(&text, help, json!(Problem::from(refusal)), true)
}

fn result(text: &str, more: Option<String>, data: Value, is_error: bool) -> CallToolResult {
    let text = more.map_or(text.into(), |more| format!("{text}\n{more}"));
    let mut result = if is_error { CallToolResult::structured_error(data) } else { CallToolResult::structured(data) };
    result.content.insert(0, ContentBlock::text(text));
    result
}
