//! `actiond secret`.

use std::io::Read;

use actiond_config::files;
use actiond_config::loader::read_settings;
use actiond_config::settings::Settings;
use actiond_core::text::{NAME_RULE, is_name, suggestion};
use actiond_secrets::{SecretFolder, SecretString, random_key};
use anyhow::{Context, bail, ensure};
use serde_json::json;

use crate::global::Global;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a secret. It is read from standard input, so that it stays out of the shell's history
    Set {
        name: String,
        /// For an upstream with `per_user = true`: whose secret this is
        #[arg(long)]
        user: Option<String>,
        /// Make up a key of 32 bytes, as `connection_key` needs. It replaces nothing
        #[arg(long, conflicts_with = "user")]
        random: bool,
    },
}

pub fn run(global: &Global, Command::Set { name, user, random }: Command) -> anyhow::Result<()> {
    let (settings, _) = read_settings(&global.config)?;
    ensure!(is_name(&name), "that cannot name a secret; {NAME_RULE}");
    if let Some(source) = settings.secrets.get(&name) {
        bail!("`{name}` comes from {}, so change it there, or remove [secrets.{name}]", source.in_words());
    }
    let folder = SecretFolder::of(global.root());
    let text = if random {
        ensure!(!folder.has(&name), "`{name}` is set already, and --random replaces nothing");
        random_key()
    } else if terminal::is_interactive() {
        terminal::read_hidden(&format!("Value of {name}: "))?
    } else {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        files::decode(&bytes).context("a secret must be text")?
    };
    ensure!(!text.trim().is_empty(), "nothing was given on standard input, so `{name}` is unchanged");
    let token = mended(text.trim(), &name, &settings)?;
    let value = SecretString::from(token);
    let written = user.map_or_else(|| folder.write(&name, &value), |user| folder.write_for(&name, &user, &value));
    let path = written.with_context(|| format!("cannot write `{name}` in {}", folder.path().display()))?;
    if global.json {
        terminal::say_json(&json!({ "name": name, "path": path }))
    } else {
        say!("Stored {}. The next run uses it; under systemd, once the unit is restarted.", path.display())
    }
    let used = settings.secret_names();
    if !used.contains(&name.as_str()) {
        note!("warning: nothing in the settings uses `{name}`{}", suggestion(&name, used));
    }
    Ok(())
}

/// Drops what was pasted round a token, and refuses one that cannot work.
fn mended<'a>(pasted: &'a str, name: &str, settings: &Settings) -> anyhow::Result<&'a str> {
    let mut credentials = settings.upstreams.values().flat_map(|upstream| upstream.auth.iter());
    let Some(auth) = credentials.find(|auth| auth.secret() == Some(name)) else { return Ok(pasted) };
    let token = auth.token_in(pasted);
    if let Some(why) = auth.fault_in(token) {
        bail!("`{name}` is unchanged, since the value cannot be right: {why}");
    }
    if token != pasted {
        note!("Only the token is kept, without the scheme, name or quotes that stood round it.");
    }
    Ok(token)
}
