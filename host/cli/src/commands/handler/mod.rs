//! `actiond handler`: writing handlers, and installing them.

mod add;
mod build;

mod network;
mod new;
mod outdated;
mod pack;
mod progress;
mod record;
mod remove;
mod show_plan;
mod test;

use actiond_config::Installation;
use actiond_gate::views::ActionStatusList;
use actiond_package::{Package, bundled};
use serde_json::json;

use crate::client::{Client, Listener};
use crate::commands::check;
use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a handler project
    New(new::Args),
    /// Compile a project to a component, and pin it in the manifest
    Build(build::Args),
    /// Run a handler's cases in the sandbox, with no gate, credential or network
    Test(test::Args),
    /// Make one file of one or more actions, to hand to others
    Pack(pack::PackArgs),
    /// Publish a pack in an OCI registry
    Push(pack::PushArgs),
    /// Save a pack from a registry as a file, with its signatures
    Pull(pack::PullArgs),
    /// Show what an action may send, then install or upgrade it
    Add(add::Args),
    /// Show each action as ready, compiling or refused. With ACTIOND_TOKEN, ask the running gate
    List {
        /// List the actions that come with actiond instead
        #[arg(long)]
        bundled: bool,
    },
    /// Say which installed actions have moved at their origin. It changes nothing
    Outdated(network::NetworkArgs),
    /// Uninstall an action
    Remove { action: String },
}

pub async fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    match command {
        Command::New(args) => new::run(global, args),
        Command::Build(args) => build::run(global, args),
        Command::Test(args) => test::run(global, args).await,
        Command::Add(args) => add::run(global, args).await,
        Command::Pack(args) => pack::pack(global, args),
        Command::Push(args) => pack::push(global, args).await,
        Command::Pull(args) => pack::pull(global, args).await,
        Command::Outdated(args) => outdated::run(global, args).await,
        Command::List { bundled: true } => list_bundled(global),
        Command::List { bundled: false } => list(global).await,
        Command::Remove { action } => remove::run(global, &action),
    }
}

async fn list(global: &Global) -> anyhow::Result<()> {
    let list: ActionStatusList = match std::env::var("ACTIOND_TOKEN") {
        Ok(token) if !token.trim().is_empty() => Client::from_env(global, Listener::Review)?.get("/v1/actions").await?,
        _ => check::readiness(&Installation::open(&global.config)?)?,
    };
    if global.json {
        terminal::say_json(&list);
    } else if list.actions.is_empty() {
        note!("No action is installed. `actiond handler list --bundled` shows some to add.");
    } else {
        check::show_actions(&list);
    }
    Ok(())
}

fn list_bundled(global: &Global) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    let mut actions = Vec::new();
    for bundled in bundled::ALL {
        let manifest = Package::bundled(bundled)?.manifest;
        rows.push(vec![manifest.action.clone(), manifest.effect.as_str().into(), manifest.description.clone()]);
        actions
            .push(json!({ "name": manifest.action, "effect": manifest.effect, "description": manifest.description }));
    }
    if global.json {
        terminal::say_json(&json!({ "actions": actions }))
    } else {
        render::table(&rows)
    }
    Ok(())
}
