//! What `propose`, `show`, `approve` and `deny` do with a plan.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use actiond_core::authority::Progress;
use actiond_core::digest::Digest;
use actiond_core::percent;
use actiond_core::proposal::State;
use actiond_core::text::Inert;
use actiond_gate::requests::{ApprovePlan, DenyPlan, ProposePlan};
use actiond_gate::views::{PlanDetail, PlanHead, PlanView, ProposalView};
use anyhow::{Context, ensure};

use super::exit_status::{PATIENCE, exit_code};
use crate::client::Client;
use crate::global::Global;
use crate::render::{self, row};
use crate::terminal;

fn route(id: &str, verb: &str) -> String {
    format!("/v1/plans/{}{verb}", percent::encode(id.trim()))
}

/// `None` if the id names no plan.
pub async fn find(client: &Client, id: &str) -> anyhow::Result<Option<PlanDetail>> {
    client.get_if_found(&route(id, "")).await
}

/// `wait` is in seconds. What needs no person is followed for a minute unless it is given.
pub async fn propose(
    global: &Global,
    client: &Client,
    request: &ProposePlan,
    wait: Option<u32>,
    is_quiet: bool,
) -> anyhow::Result<ExitCode> {
    let mut plan: PlanView = client.post("/v1/plans", request).await?;
    let (id, started) = (plan.head.plan_id.clone(), Instant::now());
    if plan.head.state == State::Pending && wait.is_some() {
        note!("Waiting for a decision on {id}");
    }
    let patience = wait.unwrap_or(if plan.head.state == State::Pending { 0 } else { 60 });
    while !plan.head.state.has_ended()
        && let left @ 1.. = u64::from(patience).saturating_sub(started.elapsed().as_secs())
    {
        let check = client.get(&route(&id, &format!("?wait={left}"))).await;
        plan = check.with_context(|| format!("plan {id} was made, but cannot be followed"))?;
    }
    if global.json {
        terminal::say_json(&plan);
    } else if is_quiet {
        say!("{id}");
    } else {
        outcome(&plan.head, plan.steps.iter());
    }
    Ok(exit_code(plan.head.state))
}

fn outcome<'a>(head: &PlanHead, steps: impl Iterator<Item = &'a ProposalView>) {
    say!("{}", Inert(&head.message));
    row("plan", &head.plan_id);
    row("state", head.state);
    let line = |(number, step): (usize, &ProposalView)| {
        vec![format!("  {number}"), step.proposal_id.clone(), step.state.to_string(), step.summary.clone()]
    };
    render::table(&(1..).zip(steps).map(line).collect::<Vec<_>>());
}

pub fn show(global: &Global, plan: &PlanDetail) {
    if global.json {
        return terminal::say_json(plan);
    }
    let head = &plan.head;
    say!("A plan, which the agent calls {}", Inert(&format!("{:?}", head.title)));
    plan.totals_in_words().iter().for_each(|line| say!("  {}", Inert(line)));
    say!("  {}\n", plan.on_failure_in_words());
    for (number, step) in (1..).zip(&plan.steps) {
        step.in_words(number, head.state).iter().for_each(|line| say!("{}", Inert(line)));
        say!("    id {}", Inert(&step.detail.proposal.proposal_id));
        for flag in &step.detail.flags {
            say!("    WARNING: possible injection {}", Inert(&format!("({}) in {}", flag.kind, flag.field)));
        }
    }
    say!();
    row("state", &head.message);
    row(
        "agent",
        format_args!("{}{}", head.agent, head.user.as_ref().map(|user| format!(", for {user}")).unwrap_or_default()),
    );
    for progress @ Progress { escalation, .. } in &plan.approvals {
        row(
            "approvals",
            format_args!(
                "{} of {} from {}: {}",
                progress.counted(),
                escalation.quorum,
                escalation.approvers_in_words(),
                escalation.reason
            ),
        );
    }
    row("id", &head.plan_id);
    row("plan hash", head.plan_hash);
    plan.steps.iter().take(1).for_each(|first| render::agents_words(&first.detail));
}

#[derive(clap::Args)]
pub struct PlanOptions {
    /// For a plan: leave out this step, by its number or its id
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// For a plan: approve only if it still has the hash that `show` printed
    #[arg(long, value_name = "HASH")]
    pub plan_hash: Option<Digest>,
}

impl PlanOptions {
    pub fn are_given(&self) -> bool {
        !self.skip.is_empty() || self.plan_hash.is_some()
    }
}

/// `is_asked` says whether the person is asked to confirm.
pub async fn approve(
    global: &Global,
    client: &Client,
    seen: PlanDetail,
    options: &PlanOptions,
    note: Option<String>,
    is_asked: bool,
) -> anyhow::Result<ExitCode> {
    let ids: Vec<_> = seen.steps.iter().map(|step| &step.detail.proposal.proposal_id).collect();
    let position = |given: &String| {
        let by_number =
            given.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).filter(|at| *at < ids.len());
        let found = by_number.or_else(|| ids.iter().position(|id| id.eq_ignore_ascii_case(given)));
        found.with_context(|| format!("--skip takes a step's number, from 1 to {}, or its whole id", ids.len()))
    };
    let skipped = options.skip.iter().map(position).collect::<anyhow::Result<Vec<_>>>()?;
    if seen.head.state == State::Pending && !global.json {
        show(global, &seen);
        skipped.iter().for_each(|at| say!("Step {} will be left out.", at + 1));
        say!();
        ensure!(!is_asked || terminal::confirm("Approve?")?, "not approved; it is still pending");
    }
    let skip = Some(skipped.into_iter().map(|at| ids[at].clone()).collect());
    let request = ApprovePlan { plan_hash: options.plan_hash.unwrap_or(seen.head.plan_hash), note, skip };
    let id = &seen.head.plan_id;
    let mut plan: PlanDetail = client.post(&route(id, "/approve"), &request).await?;
    let started = Instant::now();
    while matches!(plan.head.state, State::Approved | State::Running) && started.elapsed() < PATIENCE {
        tokio::time::sleep((started.elapsed() / 4).max(Duration::from_millis(20))).await;
        // The approval stands whether or not its outcome can be read.
        let Ok(newer) = client.get(&route(id, "")).await else { break };
        plan = newer;
    }
    conclude(global, &plan);
    Ok(exit_code(plan.head.state))
}

pub async fn deny(global: &Global, client: &Client, id: &str, denial: &DenyPlan) -> anyhow::Result<()> {
    conclude(global, &client.post(&route(id, "/deny"), denial).await?);
    Ok(())
}

fn conclude(global: &Global, plan: &PlanDetail) {
    if global.json {
        terminal::say_json(plan)
    } else {
        outcome(&plan.head, plan.steps.iter().map(|step| &step.detail.proposal))
    }
}
