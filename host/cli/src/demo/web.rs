//! `actiond demo --web`: a real gate, left running with a morning's work in its inbox.

use std::path::Path;

use actiond_config::edit;
use actiond_core::audit::Actor;
use actiond_core::proposal::State;
use actiond_gate::views::{PlanView, ProposalDetail, ProposalView};
use actiond_package::bundled;
use actiond_package::install::install;
use actiond_secrets::{SecretFolder, SecretString};
use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use toml_edit::{Array, value};

use super::stage::{APPROVER, Stage};
use crate::client::Client;
use crate::commands::people;

const POLICY: &str = include_str!("web/policy.toml");
const SCENES: &str = include_str!("web/scenes.json");
const ACTIONS: [&str; 3] = ["email.send", "github.issue.comment", "github.pr.merge"];
const COLLEAGUE: &str = "finance-deputy";
/// Enough for the insights to tell that a rule is nearly always approved.
const ROUTINE: u64 = 24;

/// One proposal, and what a colleague has already done about it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scene {
    agent: String,
    proposal: Value,
    /// Each is a route of the review API, and its body.
    #[serde(default)]
    reviews: Vec<(String, Value)>,
    ends: State,
}

struct Cast {
    agents: Vec<(&'static str, Client)>,
    colleague: Client,
    visitor_token: String,
}

pub async fn run() -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stage = Stage::open().await?;
    let show = async {
        let cast = furnish(&stage).await?;
        for scene in routine().chain(serde_json::from_str::<Vec<Scene>>(SCENES)?) {
            play(&cast, scene).await.context("the demo did not go as it should")?;
        }
        let _: PlanView = stage.agent.post("/v1/plans", &plan()).await.context("the demo's plan was not taken")?;
        say!("A real gate is running. Its upstreams are local stand-ins: no money moves and no mail is sent.");
        say!("Open this to log in as {APPROVER}:\n");
        say!("  http://{}/login#token={}\n", stage.service.review_address, cast.visitor_token);
        say!("Ctrl-C stops it, and removes everything.");
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = show => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    stage.close().await;
    outcome
}

/// Adds more actions, agents and people to the stage.
async fn furnish(stage: &Stage) -> anyhow::Result<Cast> {
    let file = stage.root().join("actiond.toml");
    for bundled in bundled::ALL.iter().filter(|bundled| ACTIONS.contains(&bundled.action)) {
        install(&stage.root().join("handlers"), bundled.action, bundled.manifest, bundled.component)?;
    }
    for upstream in ["resend", "github"] {
        add_stand_in(stage, &file, upstream)?;
    }
    std::fs::write(stage.root().join("policy.toml"), POLICY)?;
    let list = |items: &[&str]| Some(value(Array::from_iter(items.iter().copied())));
    edit::settings(&file, |_, document| {
        document["approvers"][APPROVER]["groups"] = list(&["finance"]).unwrap_or_default();
        anyhow::Ok(())
    })?;
    let colleague = people::add(&file, "approver", COLLEAGUE, [("groups", list(&["finance"]))])?;
    let release_keys = [("actions", list(&["github.*"])), ("user", Some(value("release-manager")))];
    let release_bot = people::add(&file, "agent", "release-bot", release_keys)?;
    stage.service.gate.reload(Actor::Operator, false).await?;
    let release_bot = Client::new(&format!("http://{}", stage.service.agent_address), release_bot)?;
    Ok(Cast {
        agents: vec![("support-bot", stage.agent.clone()), ("release-bot", release_bot)],
        colleague: Client::new(&format!("http://{}", stage.service.review_address), colleague)?,
        visitor_token: stage.approver_token.clone(),
    })
}

fn add_stand_in(stage: &Stage, file: &Path, upstream: &str) -> anyhow::Result<()> {
    SecretFolder::at(stage.root().join("secrets")).write(upstream, &SecretString::from("stand-in-credential"))?;
    let table = format!(
        "url = 'http://{}/{upstream}'\nauth = {{ kind = 'bearer', secret = '{upstream}' }}\n\
         idempotency_header = 'Idempotency-Key'",
        stage.payments_address
    );
    edit::settings(file, |_, document| {
        edit::insert_table(document, "upstreams", upstream, edit::parse(&table)?.into_table());
        anyhow::Ok(())
    })
}

fn routine() -> impl Iterator<Item = Scene> {
    (0..ROUTINE).flat_map(|at| {
        let refund = json!({ "payment_intent": format!("pi_3Qk{}Lw", 410 + at * 7), "amount": 900 + at * 150 });
        let comment = json!({ "repo": "example/storefront", "number": 2100 + at, "body": "Fixed in release 4.18." });
        [
            Scene {
                agent: "support-bot".into(),
                proposal: json!({ "action": "billing.refund.issue", "params": refund }),
                reviews: Vec::new(),
                ends: State::Succeeded,
            },
            Scene {
                agent: "release-bot".into(),
                proposal: json!({ "action": "github.issue.comment", "params": comment }),
                reviews: vec![("approve".into(), json!({}))],
                ends: State::Succeeded,
            },
        ]
    })
}

fn plan() -> Value {
    let refund = |payment: &str, amount: u32| json!({ "action": "billing.refund.issue", "params": { "payment_intent": payment, "amount": amount } });
    let mail = json!({ "to": ["orders@customer.example"], "subject": "Your three late orders", "text": "We have refunded all three." });
    json!({
        "title": "Make good the three late orders",
        "reason": "The carrier lost the pallet, and the customer has asked for their money back.",
        "steps": [refund("pi_3Rb201Lw", 6400), refund("pi_3Rb202Lw", 2900), refund("pi_3Rb203Lw", 11800), { "action": "email.send", "params": mail }],
    })
}

async fn play(cast: &Cast, scene: Scene) -> anyhow::Result<()> {
    let (_, agent) = cast.agents.iter().find(|(name, _)| *name == scene.agent).context("there is no such agent")?;
    let mut proposal: ProposalView = agent.post("/v1/proposals", &scene.proposal).await?;
    let route = format!("/v1/proposals/{}", proposal.proposal_id);
    let ending = format!("{route}?wait=60");
    for (verb, mut body) in scene.reviews {
        match verb.as_str() {
            "approve" => body["intent_hash"] = json!(proposal.intent_hash),
            "incident" => proposal = agent.get(&ending).await?,
            _ => {}
        }
        let _: ProposalDetail = cast.colleague.post(&format!("{route}/{verb}"), &body).await?;
    }
    let now: ProposalView = agent.get(if scene.ends.has_ended() { &ending } else { &route }).await?;
    ensure!(now.state == scene.ends, "{}", now.message);
    Ok(())
}
