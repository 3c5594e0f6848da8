//! `actiond propose`.

use std::process::ExitCode;

use actiond_core::proposal::{Evidence, State};
use actiond_gate::requests::{Propose, ProposePlan};
use actiond_gate::views::{ActionList, ProposalView};
use anyhow::Context;

use super::exit_status::exit_code;
use crate::client::{Client, Listener};
use crate::global::Global;
use crate::params::{read_fields, read_json};
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "plan")]
    action: Option<String>,
    /// Propose a plan instead: {"title", "steps": [{"action", "params"}]} as JSON, @FILE, or -
    #[arg(long, value_name = "JSON", conflicts_with_all = ["action", "params", "target"])]
    plan: Option<String>,
    /// Parameters as NAME=VALUE, typed by the action's schema; or one JSON object
    #[arg(value_name = "NAME=VALUE")]
    fields: Vec<String>,
    /// All the parameters as JSON, @FILE, or - for standard input
    #[arg(long, value_name = "JSON", conflicts_with = "fields")]
    params: Option<String>,
    /// Why, for the approver
    #[arg(long)]
    reason: Option<String>,
    /// Text that led to this, for the approver
    #[arg(long, value_name = "SOURCE=TEXT")]
    evidence: Vec<String>,
    /// Refuse unless the parameters lead to this target
    #[arg(long)]
    target: Option<String>,
    /// Groups the proposals of one conversation or job
    #[arg(long)]
    session: Option<String>,
    /// The same key always returns the same proposal
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Wait for a person's decision too, for ever or for this many seconds
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "4294967295")]
    wait: Option<u32>,
    /// Print only the proposal's id
    #[arg(long, short)]
    quiet: bool,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::from_env(global, Listener::Agent)?;
    let evidence = read_evidence(&args.evidence)?;
    if let Some(plan) = &args.plan {
        let mut request: ProposePlan = actiond_gate::requests::typed(read_json(plan)?)?;
        request.reason = args.reason.or(request.reason);
        request.session = args.session.or(request.session);
        request.idempotency_key = args.idempotency_key.or(request.idempotency_key);
        request.evidence.get_or_insert_default().extend(evidence);
        return super::plans::propose(global, &client, &request, args.wait, args.quiet).await;
    }
    let action = args.action.unwrap_or_default();
    let params = match (&args.params, args.fields.as_slice()) {
        (Some(params), _) => read_json(params)?,
        (None, [object]) if object.trim_start().starts_with('{') => read_json(object)?,
        (None, fields) => {
            let name: String = form_urlencoded::byte_serialize(action.as_bytes()).collect();
            let actions: ActionList = client.get(&format!("/v1/actions?limit=1&q={name}")).await?;
            let schema = actions.actions.into_iter().find(|it| it.name == action).map(|it| it.schema);
            read_fields(fields, &schema.unwrap_or_default())?.into()
        }
    };
    let Args { reason, target, session, idempotency_key, .. } = args;
    let request = Propose {
        action,
        params,
        target,
        reason,
        evidence: Some(evidence),
        session,
        idempotency_key,
        match_intent: false,
    };
    let mut proposal: ProposalView = client.post("/v1/proposals", &request).await?;

    let started = std::time::Instant::now();
    let id = proposal.proposal_id.clone();
    if proposal.state == State::Pending && args.wait.is_some() {
        note!("Waiting for a decision on {id}");
    }
    // What needs no person is followed to its end, for a minute unless told otherwise.
    let patience = args.wait.unwrap_or(if proposal.state == State::Pending { 0 } else { 60 });
    while !proposal.state.has_ended()
        && let left @ 1.. = u64::from(patience).saturating_sub(started.elapsed().as_secs())
    {
        let check = client.get(&format!("/v1/proposals/{id}?wait={left}")).await;
        proposal = check.with_context(|| format!("proposal {id} was made, but cannot be followed"))?;
    }
    match (global.json, args.quiet) {
        (true, _) => terminal::say_json(&proposal),
        (_, true) => say!("{id}"),
        _ => render::outcome(&proposal),
    }
    Ok(exit_code(proposal.state))
}

fn read_evidence(given: &[String]) -> anyhow::Result<Vec<Evidence>> {
    let read = |given: &String| {
        let (source, text) =
            given.split_once('=').context("--evidence is SOURCE=TEXT, such as ticket-12='Please refund'")?;
        Ok(Evidence { source: source.into(), text: text.into() })
    };
    given.iter().map(read).collect()
}
