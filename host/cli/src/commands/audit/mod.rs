//! `actiond audit`. These read the store itself, so they work whether or not a gate is running.

mod export;
mod record;
mod summary;
mod trace;

use std::path::Path;

use actiond_core::audit::Checkpoint;
use actiond_core::units::Timestamp;
use actiond_store::inspect::Inspection;
use actiond_store::verify::Verified;
use anyhow::Context;
use serde_json::json;

use self::record::Record;
use self::summary::{as_json, in_words};
use crate::global::Global;
use crate::store::inspect;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check that no entry was edited, removed or reordered
    Verify(record::Args),
    /// Say who authorised something, which code ran, and what it sent
    Trace {
        /// A proposal's id, or a value in its target, parameters or result, such as pi_123
        what: String,
        #[command(flatten)]
        record: record::Args,
    },
    /// Write the chain as JSON Lines, ending with a signed checkpoint
    Export {
        /// Only entries after this one, to add to an earlier export
        #[arg(long, default_value_t = 0, value_name = "SEQ", value_parser = clap::value_parser!(i64).range(0..))]
        after: i64,
    },
    /// Print a signed statement of where the chain ends. Keep it where the gate cannot write
    Checkpoint,
}

pub fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Verify(args) => verify(global, args),
        Command::Trace { what, record } => trace::run(global, what.trim(), record),
        Command::Export { after } => export::write(global, after),
        Command::Checkpoint => {
            let head = inspect(global)?.audit_head()?.context("the audit chain has no entry yet")?;
            say!("{}", json!(Checkpoint::of(head, Timestamp::now(), &global.secrets()?.for_gate().signing_key()?)));
            Ok(())
        }
    }
}

/// Checks the chain in a store or a backup.
pub fn verify_store(path: &Path) -> anyhow::Result<Verified> {
    Record::of_store(Inspection::of_sqlite(path)?).verify(|_, _| {})
}

fn verify(global: &Global, args: record::Args) -> anyhow::Result<()> {
    let outcome = Record::open(global, args).and_then(|mut record| record.verify(|_, _| {}));
    match &outcome {
        Ok(verified) if global.json => terminal::say_json(&as_json(verified)),
        Ok(verified) => say!("{}", in_words(verified)),
        Err(error) if global.json => {
            let seq = error.downcast_ref::<actiond_store::verify::Break>().map(|broken| broken.seq);
            terminal::say_json(&json!({ "ok": false, "broken_at": seq, "error": format!("{error:#}") }));
        }
        Err(_) => {}
    }
    outcome.map(drop)
}
