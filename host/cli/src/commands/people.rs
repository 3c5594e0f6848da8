//! `actiond agent`, `approver` and `executor`. Only a token's hash is kept.

use std::path::Path;

use actiond_config::edit::EditError;
use actiond_config::loader::{check_policy, read_settings};
use actiond_config::settings::Settings;
use actiond_config::{Installation, edit};
use actiond_core::digest::Digest;
use actiond_core::people::folded;
use actiond_core::source::Source;
use actiond_core::text::{Inert, suggestion};
use actiond_secrets::random_key;
use anyhow::{anyhow, bail};
use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, value};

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
        /// Print its table for the settings, and write nothing. For settings that are read-only here
        #[arg(long)]
        print: bool,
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
        /// Sees only what agents propose for them, and can only confirm or deny that
        #[arg(long, conflicts_with_all = ["groups", "read_only"])]
        own_only: bool,
        /// Print its table for the settings, and write nothing. For settings that are read-only here
        #[arg(long)]
        print: bool,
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
        /// Print its table for the settings, and write nothing. For settings that are read-only here
        #[arg(long)]
        print: bool,
    },
    /// Remove an executor. Its runs in flight can no longer be reported
    Remove { name: String },
}

pub fn executor(global: &Global, command: ExecutorCommand) -> anyhow::Result<()> {
    match command {
        ExecutorCommand::Add { name, actions, print } => {
            add_or_print(global, "executor", &name, [("actions", list(actions))], print)
        }
        ExecutorCommand::Remove { name } => remove(global, "executor", &name),
    }
}

pub fn agent(global: &Global, command: AgentCommand) -> anyhow::Result<()> {
    match command {
        AgentCommand::Add { name, actions, user, print } => {
            add_or_print(global, "agent", &name, [("actions", list(actions)), ("user", user.map(value))], print)
        }
        AgentCommand::Remove { name } => remove(global, "agent", &name),
    }
}

pub fn approver(global: &Global, command: ApproverCommand) -> anyhow::Result<()> {
    match command {
        ApproverCommand::Add { name, groups, read_only, own_only, print } => {
            let flag = |is_set: bool| is_set.then(|| value(true));
            let keys = [("groups", list(groups)), ("read_only", flag(read_only)), ("own_only", flag(own_only))];
            add_or_print(global, "approver", &name, keys, print)
        }
        ApproverCommand::Remove { name } => remove_approver(global, &name),
    }
}

fn list(items: Vec<String>) -> Option<Item> {
    (!items.is_empty()).then(|| value(Array::from_iter(items)))
}

/// The keys of a new entry, other than its token's hash. One with no value is left out.
pub trait Keys: IntoIterator<Item = (&'static str, Option<Item>)> {}

impl<T: IntoIterator<Item = (&'static str, Option<Item>)>> Keys for T {}

/// A new token, and the table that lets it in.
fn new_entry(kind: &str, keys: impl Keys) -> (String, Table) {
    let token = format!("actiond_{kind}_{}", random_key());
    let mut table = Table::new();
    table["token_sha256"] = value(Digest::of(&token).to_string());
    table.extend(keys.into_iter().filter_map(|(key, item)| Some((key, item?))));
    (token, table)
}

fn add_or_print(global: &Global, kind: &str, name: &str, keys: impl Keys, print: bool) -> anyhow::Result<()> {
    if !print {
        let token = add(&global.config, kind, name, keys).map_err(|error| match error.downcast_ref() {
            Some(EditError::Unwritable(_)) => anyhow!("{error}; with --print, the entry is printed instead"),
            _ => error,
        })?;
        announce(global, kind, name, &token);
        return Ok(());
    }
    let (token, table) = new_entry(kind, keys);
    let mut document = DocumentMut::new();
    edit::insert_table(&mut document, &format!("{kind}s"), name, table);
    let settings = document.to_string();
    Settings::parse(&Source::new("the entry", &settings)?, global.root()).map_err(EditError::Invalid)?;
    if global.json {
        terminal::say_json(&json!({ "name": name, "token": token, "settings": settings }));
    } else {
        note!("Its token is shown only this once: {token}\nNothing was written. Add this to the settings. {RELOAD}");
        say!("{}", settings.trim_end());
    }
    Ok(())
}

/// Adds `[KINDs.NAME]` with a new token, and returns the token.
pub fn add(file: &Path, kind: &str, name: &str, keys: impl Keys) -> anyhow::Result<String> {
    let (token, table) = new_entry(kind, keys);
    let group = format!("{kind}s");
    edit::settings(file, |settings, document| {
        let is_shut_out = kind == "approver" && settings.people.is_shut_out(name);
        if document.get(&group).is_some_and(|group| group.get(name).is_some()) && !is_shut_out {
            bail!("there is already an {kind} `{name}`; for a new token, first run `actiond {kind} remove {name}`");
        }
        if is_shut_out {
            let_back_in(document, name);
        }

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
    edit::settings(&global.config, |_, document| {
        let Some(group) = document.get_mut(&format!("{kind}s")).and_then(Item::as_table_like_mut) else {
            bail!("there are no {kind}s");
        };
        match group.remove(name) {
            Some(_) => Ok(()),
            None => bail!("there is no {kind} `{name}`{}", suggestion(name, group.iter().map(|(name, _)| name))),
        }
    })?;
    announce_removal(global, kind, name);
    Ok(())
}

fn announce_removal(global: &Global, kind: &str, name: &str) {
    if global.json {
        terminal::say_json(&json!({ "removed": name }));
    } else {
        say!("Removed {kind} {}. {RELOAD}", Inert(name));
    }
    if let Err(faults) = Installation::open(&global.config) {
        note!("warning: the token keeps working until a reload succeeds, and this stops one:\n{faults}");
    }
}

/// It must work at the next reload, even for someone who signs on or whom policy names.
fn remove_approver(global: &Global, name: &str) -> anyhow::Result<()> {
    let keeps_entry = policy_needs(global, name);
    let signs_on = read_settings(&global.config)?.0.sso.is_some();
    if !signs_on && !keeps_entry {
        return remove(global, "approver", name);
    }
    edit::settings(&global.config, |settings, document| {
        let entries: Vec<_> = settings.approvers.keys().filter(|known| folded(known) == folded(name)).collect();
        let hint = suggestion(name, settings.approvers.keys().map(String::as_str));
        if entries.is_empty() && !hint.is_empty() {
            bail!(
                "there is no approver `{name}`{hint} If they sign on under that name, add it to `shut_out` under [gate]"
            );
        }
        for entry in entries.into_iter().filter(|_| !keeps_entry) {
            document["approvers"].as_table_like_mut().and_then(|approvers| approvers.remove(entry));
        }
        if !settings.people.is_shut_out(name) {
            let names = settings.gate.shut_out.iter().map(String::as_str).chain([name]);
            let gate = document.entry("gate").or_insert_with(toml_edit::table);
            edit::set(&mut gate["shut_out"], Array::from_iter(names));
        }
        Ok(())
    })?;
    announce_removal(global, "approver", name);
    note!("They are listed in `shut_out` under [gate], so no token or sign-on lets them in.");
    if keeps_entry {
        note!(
            "Their entry stays, since the policy would not load without it. Have the policy name someone else, or its proposals will wait in vain."
        );
    }
    Ok(())
}

fn policy_needs(global: &Global, name: &str) -> bool {
    let Ok(installation) = Installation::open(&global.config) else { return false };
    let Ok((mut settings, _)) = read_settings(&global.config) else { return false };
    settings.approvers.retain(|known, _| folded(known) != folded(name));
    let snapshot = installation.snapshot();
    check_policy(&snapshot.policy, &settings, &snapshot.catalog).is_err()
}

fn let_back_in(document: &mut DocumentMut, name: &str) {
    let gate = document.as_table_mut().get_mut("gate").and_then(Item::as_table_like_mut);
    if let Some(names) = gate.and_then(|gate| gate.get_mut("shut_out")?.as_array_mut()) {
        names.retain(|listed| listed.as_str().is_none_or(|listed| folded(listed) != folded(name)));
    }
}
