//! `actiond agent`, `approver` and `executor`. Only a token's hash is kept.

use std::path::Path;

use actiond_config::Installation;
use actiond_config::edit;
use actiond_config::loader::read_settings;
use actiond_config::settings::Settings;
use actiond_core::digest::Digest;
use actiond_core::people::folded;
use actiond_core::text::close_suggestion;
use actiond_core::text::{Inert, suggestion};
use actiond_secrets::random_key;
use anyhow::bail;
use serde_json::json;
use toml_edit::DocumentMut;
use toml_edit::{Array, Item, Table, value};

use crate::global::Global;
use crate::terminal;

const RELOAD: &str = "A running gate needs `actiond reload` or SIGHUP.";

#[derive(clap::Subcommand)]
pub enum AgentCommand {
    /// Add an agent, and print its token once
    Add {
        name: String,
        /// All that it can see or propose: names or globs [default: everything]
        #[arg(long = "action", alias = "actions", value_delimiter = ',', value_name = "GLOB")]
        actions: Vec<String>,
        /// The person it acts for
        #[arg(long)]
        user: Option<String>,
    },
    /// Remove an agent. What it has proposed and not yet run will be blocked
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum ApproverCommand {
    /// Add an approver, and print their token once
    Add {
        name: String,
        /// A group that policy can name
        #[arg(long = "group", alias = "groups", value_delimiter = ',', value_name = "GROUP")]
        groups: Vec<String>,
        /// Sees everything and decides nothing
        #[arg(long)]
        read_only: bool,
    },
    /// Remove an approver, or shut out someone who signs on. They are logged out, and their approvals stop counting
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum ExecutorCommand {
    /// Add an executor, and print its token once. It keeps that as the secret `executor_token`
    Add {
        name: String,
        /// All that it may claim: names or globs [default: everything]
        #[arg(long = "action", value_delimiter = ',', value_name = "GLOB")]
        actions: Vec<String>,
    },
    /// Remove an executor. Its runs in flight can no longer be reported
    Remove { name: String },
}

pub fn executor(global: &Global, command: ExecutorCommand) -> anyhow::Result<()> {
    match command {
        ExecutorCommand::Add { name, actions } => {
            announce(global, "executor", &name, &add(&global.config, "executor", &name, [("actions", list(actions))])?);
            Ok(())
        }
        ExecutorCommand::Remove { name } => remove(global, "executor", &name),
    }
}

pub fn agent(global: &Global, command: AgentCommand) -> anyhow::Result<()> {
    match command {
        AgentCommand::Add { name, actions, user } => {
            announce(
                global,
                "agent",
                &name,
                &add(&global.config, "agent", &name, [("actions", list(actions)), ("user", user.map(value))])?,
            );
            Ok(())
        }
        AgentCommand::Remove { name } => remove(global, "agent", &name),
    }
}

pub fn approver(global: &Global, command: ApproverCommand) -> anyhow::Result<()> {
    match command {
        ApproverCommand::Add { name, groups, read_only } => {
            let keys = [("groups", list(groups)), ("read_only", read_only.then(|| value(true)))];
            announce(global, "approver", &name, &add(&global.config, "approver", &name, keys)?);
            Ok(())
        }
        ApproverCommand::Remove { name } => remove(global, "approver", &name),
    }
}

fn list(items: Vec<String>) -> Option<Item> {
    (!items.is_empty()).then(|| value(Array::from_iter(items)))
}

/// Adds `[KINDs.NAME]` with a new token, and returns the token.
pub fn add(
    file: &Path,
    kind: &str,
    name: &str,
    keys: impl IntoIterator<Item = (&'static str, Option<Item>)>,
) -> anyhow::Result<String> {
    let (token, group) = (format!("actiond_{kind}_{}", random_key()), format!("{kind}s"));
    edit::settings(file, |_, document| {
        if document.get(&group).is_some_and(|group| group.get(name).is_some()) {
            bail!("there is already an {kind} `{name}`; for a new token, first run `actiond {kind} remove {name}`");
        }
        let mut table = Table::new();
        if kind == "approver" {
            let_back_in(document, name);
        }
        table["token_sha256"] = value(Digest::of(&token).to_string());
        table.extend(keys.into_iter().filter_map(|(key, item)| Some((key, item?))));
        edit::insert_table(document, &group, name, table);
        anyhow::Ok(())
    })?;
    Ok(token)
}

fn announce(global: &Global, kind: &str, name: &str, token: &str) {
    if global.json {
        return terminal::say_json(&json!({ "name": name, "token": token }));
    }
    note!("Added {kind} {}. Its token is shown only this once. {RELOAD}", Inert(name));
    say!("{token}");
}

fn remove(global: &Global, kind: &str, name: &str) -> anyhow::Result<()> {
    edit::settings(&global.config, |settings, document| {
        // Single sign-on would otherwise still let them in, and with no `read_only` to hold them back.
        if kind == "approver" && settings.sso.is_some() {
            shut_out(settings, document, name);
            return Ok(());
        }
        let Some(group) = document.get_mut(&format!("{kind}s")).and_then(Item::as_table_like_mut) else {
            bail!("there are no {kind}s");
        };
        match group.remove(name) {
            Some(_) => Ok(()),
            None => bail!("there is no {kind} `{name}`{}", suggestion(name, group.iter().map(|(name, _)| name))),
        }
    })?;
    if global.json {
        terminal::say_json(&json!({ "removed": name }));
    } else {
        say!("Removed {kind} {}. {RELOAD}", Inert(name));
    }
    if kind == "approver" && read_settings(&global.config)?.0.people.is_shut_out(name) {
        note!("They cannot sign on either, until you take the name out of `shut_out` under [gate].");
    }
    if let Err(faults) = Installation::open(&global.config) {
        note!("warning: the token keeps working until a reload succeeds, and this stops one:\n{faults}");
    }
    anyhow::Ok(())
}

fn shut_out(settings: &Settings, document: &mut DocumentMut, name: &str) {
    let entries: Vec<_> = settings.approvers.keys().filter(|known| folded(known) == folded(name)).collect();
    if entries.is_empty() {
        let hint = close_suggestion(name, settings.approvers.keys().map(String::as_str));
        note!(
            "No approver has that name, so it is taken for someone who signs on{}",
            Inert(if hint.is_empty() { "." } else { &hint })
        );
    }
    for entry in entries {
        document["approvers"].as_table_like_mut().and_then(|approvers| approvers.remove(entry));
    }
    if !settings.people.is_shut_out(name) {
        let names = settings.gate.shut_out.iter().map(String::as_str).chain([name]);
        let gate = document.entry("gate").or_insert_with(toml_edit::table);
        edit::set(&mut gate["shut_out"], Array::from_iter(names));
    }
}

fn let_back_in(document: &mut DocumentMut, name: &str) {
    let gate = document.as_table_mut().get_mut("gate").and_then(Item::as_table_like_mut);
    if let Some(names) = gate.and_then(|gate| gate.get_mut("shut_out")?.as_array_mut()) {
        names.retain(|listed| listed.as_str().is_none_or(|listed| folded(listed) != folded(name)));
    }
}
