//! Runs a gate inside another program, and proposes one action to it with no HTTP.
//!
//!     cargo run --example embed -- actiond.toml AGENT ACTION '{"a": "parameter"}'

use std::path::Path;
use std::time::Duration;

use actiond_gate::requests::Propose;
use actiond_service::{Installation, SecretFolder, Service};
use anyhow::{Context, bail};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [settings, agent, action, params] = &arguments[..] else {
        bail!("give the settings file, an agent, an action and its parameters")
    };
    println!("{}", propose(Path::new(settings), agent, action, params).await?);
    Ok(())
}

pub async fn propose(settings: &Path, agent: &str, action: &str, params: &str) -> anyhow::Result<String> {
    let installation = Installation::open(settings)?;
    let secrets = SecretFolder::of(installation.root());
    let caller =
        installation.snapshot().settings.agents.get(agent).context("there is no such agent")?.caller(agent, None);
    let request = Propose {
        action: action.into(),
        params: actiond_core::json::parse(params.as_bytes(), 32)?,
        ..Propose::default()
    };

    // The listeners start too, so people can approve in the inbox meanwhile.
    let service = Service::start(installation, secrets).await?;
    let proposed = service.gate.propose(caller, request).await?;
    let outcome = service.gate.follow(proposed, Duration::from_secs(600)).await;
    service.drain().await;
    Ok(outcome.message)
}
