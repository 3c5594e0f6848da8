//! `actiond policy replay`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use actiond_core::facts::Fact;
use actiond_core::intent::Intent;
use actiond_core::policy::{Decision, DecisionKind, Simulation};
use actiond_core::proposal::State;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::views::{ProposalDetail, ProposalPage};
use serde::Serialize;
use serde_json::json;

use super::trial::{self, Trial, in_short};
use crate::client::{Client, Listener};
use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The candidate's files [default: the policy files as they now stand on disk]
    #[arg(value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// Only proposals this recent, such as 7d. Budgets then start empty
    #[arg(long, value_name = "SPAN")]
    since: Option<Span>,
}

#[derive(Serialize)]
struct Change {
    proposal_id: String,
    summary: String,
    /// What became of it.
    state: State,
    was: Decision,
    would_be: Decision,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let snapshot = trial::load(global, &args.policy)?;
    let client = Client::from_env(global, Listener::Review)?;
    let mut simulation = Simulation::new(&snapshot.policy, snapshot.settings.gate.history_window.0);
    let mut replayed = 0;
    let mut skipped = 0;
    let mut changes = Vec::new();
    // An id starts with its time in hex, so a time can stand as the cursor.
    let start = args.since.map_or(0, |since| (Timestamp::now() - since.0).0.max(0));
    let mut after = Some(format!("{:08x}-{:04x}", start >> 16, start & 0xffff));
    while let Some(cursor) = after {
        let page: ProposalPage = client.get(&format!("/v1/proposals?limit=200&after={cursor}")).await?;
        after = page.next;
        for ProposalDetail { claims, proposal, first_decision, first_facts, facts_hash, flags, session, .. } in
            page.proposals
        {
            let is_whole = proposal.intent.params.is_object() && proposal.intent.sensitive_hash.is_none();
            let action = snapshot.action(&proposal.intent.action).filter(|_| is_whole);
            let (Some(was), Some(action)) = (first_decision, action) else {
                skipped += 1;
                continue;
            };
            let manifest = action.manifest.clone();
            let present = || proposal.facts.iter().map(|(name, fact)| (name.clone(), fact.value.clone())).collect();
            let facts = trial::held(&manifest, facts_hash.map(|_| first_facts.unwrap_or_else(present)).as_ref());
            let is_masked = |fact: &Fact| fact.is_sensitive && snapshot.policy.reads_fact(&manifest.action, &fact.name);
            if manifest.facts.iter().any(is_masked) {
                skipped += 1;
                continue;
            }
            // An edit may have changed the target too.
            let Intent { agent, user, .. } = &proposal.intent;
            let unedited = proposal
                .proposed_params
                .and_then(|params| manifest.accept("trial", agent, user.as_deref(), params, None).ok());
            let trial = Trial {
                manifest,
                intent: unedited.map_or(proposal.intent, |it| it.intent),
                flags,
                session,
                claims,
                facts,
            };
            // People are taken to decide as they did, and upstreams to refuse what they refused.
            let runs = |kind| match kind {
                DecisionKind::Allow => proposal.state != State::Failed,
                DecisionKind::Escalate => {
                    matches!(proposal.state, State::Approved | State::Running | State::Succeeded | State::Unknown)
                }
                DecisionKind::Block => false,
            };
            // Without its facts, only a block that no fact could change is known.
            if trial.facts.is_none() && simulation.turns_on_facts(trial.question(proposal.created_at)) {
                skipped += 1;
                continue;
            }
            let would_be = simulation.propose(trial.question(proposal.created_at), runs);
            replayed += 1;
            if would_be.outcome != was.outcome {
                changes.push(Change {
                    proposal_id: proposal.proposal_id,
                    summary: proposal.summary,
                    state: proposal.state,
                    was,
                    would_be,
                });
            }
        }
    }
    if global.json {
        terminal::say_json(&json!({ "replayed": replayed, "skipped": skipped, "changes": changes }));
    } else {
        show(&changes, replayed, skipped);
    }
    Ok(())
}

fn show(changes: &[Change], replayed: usize, skipped: usize) {
    let row = |it: &Change| {
        vec![
            it.proposal_id.clone(),
            it.state.to_string(),
            format!("{} → {}", in_short(&it.was), in_short(&it.would_be)),
            it.summary.clone(),
        ]
    };
    render::table(&changes.iter().map(row).collect::<Vec<_>>());
    say!("{} of {replayed} proposals would be decided differently.", changes.len());
    let mut kinds = BTreeMap::<_, usize>::new();
    for it in changes.iter() {
        *kinds.entry((it.was.outcome, it.would_be.outcome)).or_default() += 1;
    }
    for ((was, would_be), count) in kinds.iter() {
        say!("  {was} → {would_be}: {count}");
    }
    match changes.iter().filter(|it| it.state == State::Denied && it.would_be.outcome == DecisionKind::Allow).count() {
        0 => {}
        count => say!("warning: {count} that a person denied would now run unreviewed."),
    }
    if skipped > 0 {
        say!("{skipped} were left out: they never reached policy, or their action, parameters or facts are gone.");
    }
}
