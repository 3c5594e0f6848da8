//! `actiond show`, `approve`, `deny`, `refresh`, `undo` and `resolve`.

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use actiond_core::digest::Digest;
use actiond_core::percent;
use actiond_core::proposal::State;
use actiond_core::standing::StandingWish;
use actiond_core::text::Inert;
use actiond_core::units::Span;
use actiond_gate::requests::{Approve, Deny, DenyPlan, Preview, Resolve};
use actiond_gate::views::{ProposalDetail, Revealed};
use anyhow::ensure;

use super::exit_status::{NOT_DONE, PATIENCE, exit_code};
use super::plans::{self, PlanOptions};
use super::proposal_ids;
use crate::client::{Client, Listener};
use crate::global::Global;
use crate::params::read_json;
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct ShowArgs {
    /// The id of a proposal or a plan, or the start of one
    id: String,
    /// Print its sensitive parameters and facts instead. This goes on record
    #[arg(long)]
    reveal: bool,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// Each the id of a proposal or a plan, or the start of one
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Reaches the agent
    #[arg(long)]
    note: Option<String>,
    /// Approve with these parameters in place of all the proposed ones: JSON or @FILE
    #[arg(long, value_name = "JSON")]
    params: Option<String>,
    /// Approve only if the proposal still has the intent that `show` printed
    #[arg(long, value_name = "HASH")]
    intent_hash: Option<Digest>,
    /// Approve only if it still has the facts that `show` printed
    #[arg(long, value_name = "HASH")]
    facts_hash: Option<Digest>,
    /// Also approve later proposals like it for this long, such as 8h, where its rule offers that
    #[arg(long, value_name = "TIME")]
    standing_for: Option<Span>,
    /// Let that standing approval cover at most this many
    #[arg(long, value_name = "COUNT", requires = "standing_for")]
    standing_uses: Option<NonZeroU32>,
    #[command(flatten)]
    plan: PlanOptions,
    /// Do not ask. It asks only on a terminal
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct IdArgs {
    /// The id of a proposal, or the start of one
    id: String,
}

#[derive(clap::Args)]
pub struct UndoArgs {
    /// The id of a proposal, or the start of one
    id: String,
    /// Do not ask. It asks only on a terminal
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct DenyArgs {
    /// Each the id of a proposal or a plan, or the start of one
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Deny only if the proposal still has the intent that `show` printed
    #[arg(long, value_name = "HASH")]
    intent_hash: Option<Digest>,
    /// The same, for a plan
    #[arg(long, value_name = "HASH", conflicts_with = "intent_hash")]
    plan_hash: Option<Digest>,
    /// Reaches the agent
    #[arg(long)]
    note: Option<String>,
}

#[derive(clap::Args)]
pub struct ResolveArgs {
    /// The id of a proposal, or the start of one
    id: String,
    /// What the upstream's own records show
    #[arg(value_parser = ["succeeded", "failed"])]
    state: String,
    /// How you know
    #[arg(long)]
    note: Option<String>,
}

fn route(id: &str, verb: &str) -> String {
    format!("/v1/proposals/{}{verb}", percent::encode(id.trim()))
}

pub async fn show(global: &Global, args: ShowArgs) -> anyhow::Result<()> {
    let client = Client::from_env(global, Listener::Review)?;
    let id = proposal_ids::complete(&client, &args.id).await?;
    if args.reveal {
        return reveal(global, &client, &id).await;
    }
    if let Some(plan) = plans::find(&client, &id).await? {
        plans::show(global, &plan);
        return Ok(());
    }
    let detail: ProposalDetail = client.get(&route(&id, "")).await?;
    if global.json {
        terminal::say_json(&detail)
    } else {
        render::detail(&detail)
    }
    Ok(())
}

async fn reveal(global: &Global, client: &Client, id: &str) -> anyhow::Result<()> {
    let revealed: Revealed = client.post(&route(id, "/reveal"), &serde_json::json!({})).await?;
    if global.json {
        terminal::say_json(&revealed);
    } else {
        revealed.sensitive.iter().for_each(|(name, value)| say!("{}", Inert(&format!("{name} = {value}"))));
    }
    Ok(())
}

pub async fn approve(global: &Global, args: ApproveArgs) -> anyhow::Result<ExitCode> {
    let is_about_one = args.params.is_some() || args.intent_hash.is_some() || args.facts_hash.is_some();
    ensure!(args.ids.len() == 1 || !args.plan.are_given(), "--skip and --plan-hash take one id at a time");
    ensure!(args.ids.len() == 1 || !is_about_one, "--params, --intent-hash and --facts-hash take one id at a time");
    let client = Client::from_env(global, Listener::Review)?;
    for_each(&client, &args.ids, async |id| approve_one(global, &client, &args, id).await).await
}

/// One that fails does not stop the rest. The exit code is 1 if any did, and otherwise the last that is not 0.
async fn for_each(
    client: &Client,
    given: &[String],
    act: impl AsyncFn(&str) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let ids = proposal_ids::resolve(client, given).await?;
    if let [id] = &ids[..] {
        return act(id).await;
    }
    let mut code = ExitCode::SUCCESS;
    let mut failures = 0;
    for id in &ids {
        note!("{}", Inert(id));
        match act(id).await {
            Ok(ExitCode::SUCCESS) => {}
            Ok(other) => code = other,
            Err(why) => {
                note!("{}", Inert(&format!("{why:#}")));
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of the {} were not decided", ids.len());
    Ok(code)
}

async fn approve_one(global: &Global, client: &Client, args: &ApproveArgs, id: &str) -> anyhow::Result<ExitCode> {
    let params = args.params.as_deref().map(read_json).transpose()?;
    ensure!(
        !global.json || args.yes || args.intent_hash.or(args.plan.plan_hash).is_some() || !terminal::is_interactive(),
        "with --json nothing is shown or asked; add --intent-hash to approve what you have read, or --yes"
    );
    if let Some(plan) = plans::find(client, id).await? {
        let is_for_a_proposal =
            params.is_some() || args.intent_hash.or(args.facts_hash).is_some() || args.standing_for.is_some();
        ensure!(!is_for_a_proposal, "this is a plan, which takes only --skip, --plan-hash and --note");
        return plans::approve(
            global,
            client,
            plan,
            &args.plan,
            args.note.clone(),
            !args.yes && terminal::is_interactive(),
        )
        .await;
    }
    ensure!(!args.plan.are_given(), "--skip and --plan-hash are for a plan, and this id names none");
    let seen: ProposalDetail = client.get(&route(id, "")).await?;
    // Facts that were not shown are not vouched for. Nor are they if the caller names an intent that it read earlier.
    let mut shown_facts = None;
    let mut terms_hash = None;
    if seen.proposal.state == State::Pending && !global.json {
        let shown = match params.clone() {
            Some(params) => client.post(&route(id, "/preview"), &Preview { params }).await?,
            None => seen.clone(),
        };
        render::detail(&shown);
        terms_hash = shown.standing_offer.as_ref().map(|view| view.offer.terms_hash);
        let is_asked = !args.yes && terminal::is_interactive();
        shown_facts = shown.facts_hash.filter(|_| is_asked || args.intent_hash.is_none());
        say!();
        ensure!(
            args.yes || !terminal::is_interactive() || terminal::confirm("Approve?")?,
            "not approved; it is still pending"
        );
    }
    let request = Approve {
        intent_hash: args.intent_hash.unwrap_or(seen.proposal.intent_hash),
        facts_hash: args.facts_hash.or(shown_facts),
        note: args.note.clone(),
        params,
        standing: args.standing_for.map(|span| StandingWish { span: Some(span), uses: args.standing_uses, terms_hash }),
    };
    follow(global, client, client.post(&route(id, "/approve"), &request).await?).await
}

pub async fn refresh(global: &Global, args: IdArgs) -> anyhow::Result<()> {
    let client = Client::from_env(global, Listener::Review)?;
    let id = proposal_ids::complete(&client, &args.id).await?;
    let detail: ProposalDetail = client.post(&route(&id, "/refresh"), &serde_json::json!({})).await?;
    if global.json {
        terminal::say_json(&detail)
    } else {
        render::detail(&detail)
    }
    Ok(())
}

pub async fn undo(global: &Global, args: UndoArgs) -> anyhow::Result<ExitCode> {
    let client = Client::from_env(global, Listener::Review)?;
    let id = proposal_ids::complete(&client, &args.id).await?;
    let is_asked = !args.yes && terminal::is_interactive();
    ensure!(!(global.json && is_asked), "with --json nothing is shown or asked; add --yes");
    let original: ProposalDetail = client.get(&route(&id, "")).await?;
    if let Some(offer) = original.undo.filter(|_| !global.json) {
        say!("{}", Inert(&format!("To undo: {}", original.proposal.summary)));
        say!("{}\n", Inert(&format!("This proposes {} with {}", offer.action, offer.params)));
        ensure!(!is_asked || terminal::confirm("Propose it?")?, "nothing was proposed");
    }
    let undo: ProposalDetail = client.post(&route(&id, "/undo"), &serde_json::json!({})).await?;
    if !global.json {
        render::row("id", &undo.proposal.proposal_id);
    }
    follow(global, &client, undo).await
}

/// Stays to see how a run ends.
async fn follow(global: &Global, client: &Client, mut detail: ProposalDetail) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let was_approved = detail.proposal.state != State::Pending;
    while matches!(detail.proposal.state, State::Approved | State::Running) && started.elapsed() < PATIENCE {
        tokio::time::sleep((started.elapsed() / 4).max(Duration::from_millis(20))).await;
        // The approval stands whether or not its outcome can be read.
        let Ok(newer) = client.get(&route(&detail.proposal.proposal_id, "")).await else { break };
        detail = newer;
    }
    conclude(global, &detail);
    let is_asked_again = was_approved && detail.proposal.state == State::Pending;
    Ok(if is_asked_again { ExitCode::from(NOT_DONE) } else { exit_code(detail.proposal.state) })
}

pub async fn deny(global: &Global, args: DenyArgs) -> anyhow::Result<ExitCode> {
    let seen = args.intent_hash.or(args.plan_hash);
    ensure!(args.ids.len() == 1 || seen.is_none(), "--intent-hash and --plan-hash take one id at a time");
    let client = Client::from_env(global, Listener::Review)?;
    let denial = Deny { intent_hash: seen, facts_hash: None, note: args.note.clone() };
    let of_plan = DenyPlan { plan_hash: seen, note: args.note };
    for_each(&client, &args.ids, async |id| {
        match plans::find(&client, id).await? {
            Some(_) => plans::deny(global, &client, id, &of_plan).await?,
            None => conclude(global, &client.post(&route(id, "/deny"), &denial).await?),
        }
        Ok(ExitCode::SUCCESS)
    })
    .await
}

pub async fn resolve(global: &Global, args: ResolveArgs) -> anyhow::Result<()> {
    let request = Resolve { state: args.state.parse().map_err(anyhow::Error::msg)?, note: args.note };
    let client = Client::from_env(global, Listener::Review)?;
    let id = proposal_ids::complete(&client, &args.id).await?;
    let detail = client.post(&route(&id, "/resolve"), &request).await?;
    conclude(global, &detail);
    if !global.json && request.state == State::Succeeded {
        say!("Done, on your word.");
    }
    Ok(())
}

fn conclude(global: &Global, detail: &ProposalDetail) {
    if global.json {
        return terminal::say_json(detail);
    }
    say!("{}", Inert(&detail.proposal.message));
    if detail.proposal.facts.values().any(|fact| fact.previous.is_some() || fact.left_as.is_some()) {
        render::facts(detail);
    }
    render::history(detail);
}
