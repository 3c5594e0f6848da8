//! `actiond hook`: a `PreToolUse` command, which asks the gate before a client runs one of its own tools.
//!
//! A client lets the call run if its hook crashes, hangs or prints nonsense. So every path that is not a
//! plain yes ends in a denial.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use actiond_core::digest::Digest;
use actiond_core::json;
use actiond_core::proposal::State;
use actiond_core::text::{Inert, excerpt};
use actiond_core::units::Span;
use actiond_gate::requests::Propose;
use actiond_gate::views::ProposalView;
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout, timeout_at};

use crate::client::{Client, Listener};
use crate::global::Global;

/// Both clients deny the call on this exit code, and give the model what is on standard error.
pub const DENIED: u8 = 2;
const LARGEST_INPUT: u64 = 16 << 20;
const TIME_TO_CANCEL: Duration = Duration::from_secs(3);
/// A gate that is restarting is asked again for this long.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The advisory action to propose
    #[arg(long, default_value = "client.tool_call")]
    action: String,
    /// How long to wait for a person. Keep it below the client's own timeout for hooks
    #[arg(long, default_value = "9m", value_name = "DURATION")]
    timeout: Span,
    /// Tell Claude Code to run a permitted call without asking again
    #[arg(long)]
    allow: bool,
}

pub fn deny_on_panic() {
    std::panic::set_hook(Box::new(|_| {
        note!("actiond met an internal error, so this call is denied");
        std::process::exit(DENIED.into());
    }));
}

pub async fn run(global: &Global, args: Args) -> ExitCode {
    let decision = |decision: &str, reason: &str| {
        let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
        writeln!(std::io::stdout(), "{}", json!({ "hookSpecificOutput": output }))
    };
    let reason = match ask(global, &args).await {
        Ok(Verdict::Permitted) => {
            _ = args.allow.then(|| decision("allow", "actiond permits it"));
            return ExitCode::SUCCESS;
        }
        Ok(Verdict::Denied(reason)) => reason,
        Err(fault) => format!("actiond could not judge this call, so it is denied: {fault:#}"),
    };
    if decision("deny", &reason).is_ok() {
        return ExitCode::SUCCESS;
    }
    note!("{}", Inert(&reason));
    ExitCode::from(DENIED)
}

enum Verdict {
    Permitted,
    Denied(String),
}

async fn ask(global: &Global, args: &Args) -> anyhow::Result<Verdict> {
    let deadline = Instant::now() + args.timeout.0;
    let request = timeout_at(deadline, read_call(&args.action)).await.context("standard input did not end")??;
    let client = Client::from_env(global, Listener::Agent)?;
    let proposal =
        timeout_at(deadline, client.post("/v1/proposals", &request)).await.context("the gate did not answer")?;
    let proposal: ProposalView = proposal?;
    let id = proposal.proposal_id.clone();
    match timeout_at(deadline, follow(&client, proposal)).await {
        Ok(Ok(ended)) => Ok(verdict(&ended)),
        unfinished => {
            // Nobody should be left to approve a call that will not run.
            _ = timeout(TIME_TO_CANCEL, client.post::<Value>(&format!("/v1/proposals/{id}/cancel"), &json!({}))).await;
            let too_late =
                Verdict::Denied(format!("This call is denied, since nobody decided within {}.", args.timeout));
            unfinished.map_or(Ok(too_late), |fault| fault.map(|ended| verdict(&ended)))
        }
    }
}

async fn read_call(action: &str) -> anyhow::Result<Propose> {
    let mut input = Vec::new();
    tokio::io::stdin().take(LARGEST_INPUT).read_to_end(&mut input).await?;
    let call = json::parse(&input, json::MAX_DEPTH).context("standard input is not a hook's JSON")?;
    ensure!(call["hook_event_name"] == "PreToolUse", "this command is only for the PreToolUse event");
    let tool = call["tool_name"].as_str().context("the input has no `tool_name`")?;
    let input = match &call["tool_input"] {
        input @ Value::Object(_) => input.clone(),
        other => json!({ "value": other }),
    };
    let params = json!({ "tool": tool, "input": input, "cwd": call["cwd"].as_str().unwrap_or_default() });
    Ok(Propose {
        action: action.into(),
        params,
        session: call["session_id"].as_str().filter(|id| !id.is_empty()).map(|id| excerpt(id, 60).into()),
        // One approval is for one call, so no later call may get this proposal back.
        idempotency_key: Some(Digest::of(actiond_secrets::random_key()).to_string()),
        ..Propose::default()
    })
}

async fn follow(client: &Client, mut proposal: ProposalView) -> anyhow::Result<ProposalView> {
    let mut last_answer = Instant::now();
    while !proposal.state.has_ended() {
        let asked = Instant::now();
        match client.get(&format!("/v1/proposals/{}?wait=10", proposal.proposal_id)).await {
            Ok(newer) => {
                proposal = newer;
                last_answer = Instant::now();
            }
            Err(fault) if last_answer.elapsed() > LONGEST_OUTAGE => return Err(fault),
            Err(_) => {}
        }
        if !proposal.state.has_ended() {
            tokio::time::sleep_until(asked + Duration::from_secs(1)).await;
        }
    }
    Ok(proposal)
}

fn verdict(proposal: &ProposalView) -> Verdict {
    match proposal.state {
        State::Succeeded if proposal.proposed_params.is_none() => Verdict::Permitted,
        // The client would run what the model wrote, and not what was approved.
        State::Succeeded => Verdict::Denied(format!(
            "An approver changed this call, so it has not run. Make it again with this input: {}",
            proposal.intent.params["input"]
        )),
        _ => Verdict::Denied(proposal.message.clone()),
    }
}
