//! `actiond key`: replacing the key that signs grants, with nothing lost.

use actiond_config::loader::read_settings;
use actiond_core::keys::{self, ED25519_PREFIX, SigningKey};
use actiond_core::text::suggestion;
use actiond_secrets::{ExposeSecret, GRANT_KEY, GRANT_PUBLIC_KEY, SecretString, Secrets, random_key};
use anyhow::{Context, bail, ensure};
use serde_json::json;

use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the keys. The first signs, and all verify
    List,
    /// Make a key that only verifies for now, so that executors can learn it before it signs
    Add {
        /// With ed25519, executors need only the public half
        #[arg(long, value_parser = ["ed25519", "hmac"], default_value = "ed25519")]
        kind: String,
    },
    /// Sign with this key from the next reload
    Promote { id: String },
    /// Stop accepting what a key signed: grants, approvals, logins and audit checkpoints
    Remove { id: String },
    /// Print the public halves, for an executor's `grant_public_key`
    Public,
}

fn id_of(line: &str) -> String {
    SigningKey::parse(line).map(|key| key.id()).unwrap_or_default()
}

pub fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    read_settings(&global.config)?;
    let secrets = global.secrets()?;
    // A new installation has no key yet, and `add` makes its first.
    let is_first = matches!(command, Command::Add { .. }) && !secrets.has(GRANT_KEY);
    let stored =
        (!is_first).then(|| secrets.for_gate().signing_key().and_then(|_| secrets.read(GRANT_KEY))).transpose()?;
    let before: Vec<String> =
        stored.iter().flat_map(|text| keys::lines(text.expose_secret())).map(Into::into).collect();
    let ids: Vec<_> = before.iter().map(|line| id_of(line)).collect();
    let find = |id: &str| {
        ids.iter()
            .position(|it| it == id)
            .with_context(|| format!("there is no key {id}{}", suggestion(id, ids.iter().map(String::as_str))))
    };
    let mut lines = before.clone();
    let share =
        format!("Give executors the new `{GRANT_PUBLIC_KEY}` (`actiond key public`), or for HMAC `{GRANT_KEY}`");
    let next = match command {
        Command::Add { .. } => format!("{share}; then run `actiond key promote ID`."),
        Command::Promote { .. } => "Reload the gate. Remove the old key once `approval_ttl` has passed.".into(),
        _ => format!("{share}; then reload the gate, and start a new file of audit checkpoints."),
    };
    match command {
        Command::List => {}
        Command::Add { kind } => {
            lines.push(format!("{}{}", if kind == "hmac" { "" } else { ED25519_PREFIX }, random_key()))
        }
        Command::Promote { id } => lines[..=find(&id)?].rotate_right(1),
        Command::Remove { id } => {
            ensure!(find(&id)? > 0, "that key signs; promote another first");
            lines.remove(find(&id)?);
        }
        Command::Public => {
            let public = secrets.for_gate().signing_key()?.verifying_key().public_text();
            ensure!(!public.is_empty(), "HMAC keys have no public half; run `actiond key add`");
            say!("{}", public.trim_end());
            return Ok(());
        }
    }
    if lines != before {
        if let Some(source) = secrets.source(GRANT_KEY) {
            bail!("`{GRANT_KEY}` comes from {}, which this cannot change; edit its lines there", source.in_words());
        }
        secrets.folder().write(GRANT_KEY, &SecretString::from(lines.join("\n"))).context("cannot write the key")?;
        refresh_public_copy(&secrets).context("cannot write the public key")?;
        if !is_first {
            note!("{next} Under systemd, only a restart reads a changed key.");
        }
    }
    let describe = |(at, line): (usize, &String)| {
        [
            id_of(line),
            if line.starts_with(ED25519_PREFIX) { "ed25519" } else { "hmac" }.into(),
            if at == 0 { "signs" } else { "verifies" }.into(),
        ]
    };
    let rows = lines.iter().enumerate().map(describe);
    if global.json {
        terminal::say_json(
            &json!({ "keys": rows.map(|[id, kind, role]| json!({ "id": id, "kind": kind, "role": role })).collect::<Vec<_>>() }),
        )
    } else {
        render::table(&rows.map(Vec::from).collect::<Vec<_>>())
    }
    Ok(())
}

/// A copy that an executor shares with the gate. Left as it was, it would still vouch for a removed key.
fn refresh_public_copy(secrets: &Secrets) -> anyhow::Result<()> {
    let copy = secrets.folder().path().join(GRANT_PUBLIC_KEY);
    match secrets.for_gate().signing_key()?.verifying_key().public_text().trim() {
        _ if !copy.exists() => Ok(()),
        "" => Ok(std::fs::remove_file(copy)?),
        public => Ok(secrets.folder().write(GRANT_PUBLIC_KEY, &SecretString::from(public)).map(drop)?),
    }
}
