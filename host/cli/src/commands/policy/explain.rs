//! `actiond policy explain`.

use actiond_core::policy::{Explanation, Simulation};
use actiond_core::text::Inert;
use actiond_core::units::Timestamp;
use anyhow::Context;

use super::trial::{self, Circumstances, Trial, in_short};
use crate::client::{Client, Listener};
use crate::global::Global;
use crate::params::{read_fields, read_json};
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// An action, to judge with no history and no gate; or a proposal's id, to ask a running gate
    #[arg(value_name = "ACTION|ID")]
    subject: String,
    #[arg(value_name = "NAME=VALUE")]
    fields: Vec<String>,
    /// All the parameters as JSON or @FILE
    #[arg(long, value_name = "JSON", conflicts_with = "fields")]
    params: Option<String>,
    /// What the action's lookups would find, as JSON or @FILE
    #[arg(long, value_name = "JSON")]
    facts: Option<String>,
    #[arg(long, default_value = "agent")]
    agent: String,
    #[arg(long)]
    user: Option<String>,
    /// The claims of the agent's token, as JSON or @FILE
    #[arg(long, value_name = "JSON")]
    claims: Option<String>,
    #[arg(long)]
    reason: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let is_id = args.subject.len() == 36 && args.subject.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let explanation: Explanation = if is_id {
        anyhow::ensure!(args.facts.is_none(), "a proposal is explained with its own facts; remove --facts");
        Client::from_env(global, Listener::Review)?.get(&format!("/v1/proposals/{}/explanation", args.subject)).await?
    } else {
        let snapshot = trial::load(global, &[])?;
        let manifest = trial::manifest(&snapshot, &args.subject)?;
        let params = match &args.params {
            Some(params) => read_json(params)?,
            None => read_fields(&args.fields, manifest.params.as_json())?.into(),
        };
        let claims = args.claims.as_deref().map(read_json).transpose()?.unwrap_or(serde_json::json!({}));
        let given = Circumstances {
            claims: claims.as_object().context("--claims takes a JSON object")?.clone(),
            agent: &args.agent,
            user: args.user.as_deref(),
            reason: args.reason.as_deref(),
            ..Default::default()
        };
        let facts = args.facts.as_deref().map(read_json).transpose()?;
        let facts = facts.as_ref().map(|facts| facts.as_object().context("--facts takes a JSON object")).transpose()?;
        trial::check_fact_names(&manifest, facts)?;
        if facts.is_none() && manifest.has_lookups() {
            note!("Nothing is looked up here, so this is the mildest that the decision could be; add --facts.");
        }
        let trial = Trial::new(manifest, params, facts, &given)?;
        Simulation::new(&snapshot.policy, snapshot.settings.gate.history_window.0)
            .explain(trial.question(Timestamp::now()))
    };
    if global.json {
        terminal::say_json(&explanation);
        return Ok(());
    }
    let rows = explanation
        .rules
        .into_iter()
        .map(|rule| vec![rule.outcome.map_or("-".into(), |it| it.to_string()), rule.name, rule.why]);
    render::table(&rows.collect::<Vec<_>>());
    say!("\n{}", Inert(&format!("Decision: {}: {}", in_short(&explanation.decision), explanation.decision.reason)));
    Ok(())
}
