//! `actiond store`.

use std::path::PathBuf;

use actiond_config::loader::read_settings;
use actiond_config::settings::GateSettings;
use actiond_store::postgres::import_sqlite;
use anyhow::{Context, ensure};
use serde_json::json;

use crate::global::Global;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a stopped gate's SQLite store into the PostgreSQL database that `store` now names
    Migrate {
        /// The SQLite file [default: state/actiond.db in the installation]
        from: Option<PathBuf>,
    },
    /// After restoring PostgreSQL, and before any gate starts: mark all that had not ended as unknown
    Restored {
        /// Start with everything paused, since pauses and spending after the backup are forgotten
        #[arg(long)]
        paused: bool,
    },
}

pub async fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Migrate { from } => migrate(global, from),
        Command::Restored { paused } => restored(global, paused).await,
    }
}

async fn restored(global: &Global, paused: bool) -> anyhow::Result<()> {
    let settings = read_settings(&global.config)?.0.gate;
    let root = global.root();
    ensure!(settings.postgres_url().is_some(), "the store is SQLite, for which `actiond restore` does this");
    // Opening an empty database would make a new store in it, and call that restored.
    crate::store::inspect(global)?;
    let store = actiond_service::store::open(&settings, root, &global.secrets()?).await?;
    let unknown = super::backup::mark_restored(store, None, paused).await?;
    if global.json {
        terminal::say_json(&json!({ "unknown": unknown, "paused": paused }));
        return Ok(());
    }
    say!("The store is marked as restored.");
    super::backup::say_what_is_held(unknown, paused);
    Ok(())
}

fn migrate(global: &Global, from: Option<PathBuf>) -> anyhow::Result<()> {
    let settings = read_settings(&global.config)?.0.gate;
    let root = global.root();
    let server = actiond_service::store::server(&settings, root, &global.secrets()?)?
        .context("first set `store` under [gate] to the postgres:// URL of an empty database")?;
    let from = from.unwrap_or_else(|| root.join(GateSettings::default().store));
    ensure!(from.is_file(), "there is no store at {}; name the SQLite file to move", from.display());
    let kept = from.with_added_extension("migrated");
    ensure!(!kept.exists(), "{} is in the way; move it elsewhere", kept.display());
    // A gate that opened the file again would run its approved proposals a second time.
    let retire = || {
        std::fs::rename(&from, &kept)
            .with_context(|| format!("the store has moved, but {} remains; let no gate use it", from.display()))
    };
    let rows = import_sqlite(&from, server, retire)?;
    if global.json {
        terminal::say_json(&json!({ "rows": rows, "kept": kept }));
        return Ok(());
    }
    let count = |table: &str| rows.get(table).copied().unwrap_or(0);
    say!("Moved {} proposal(s) and {} audit entries to {}.", count("proposals"), count("audit"), settings.store);
    say!("The SQLite file is kept as {}. No gate may use it again.", kept.display());
    Ok(())
}
