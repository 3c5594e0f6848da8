//! The audit chain, backups, retention and monitoring.

mod audit;
mod backup;
mod configuration;
mod monitoring;
mod retention;
mod sizes;
mod store_files;

use actiond_core::digest::Digest;
use actiond_core::json::canonical;
use rustix::process::Signal;

use crate::support::*;

async fn stop(mut gate: Gate) {
    gate.signal(Signal::TERM);
    assert!(gate.exit().await);
}

/// Runs a command with `--json`, expecting it to succeed.
#[track_caller]
fn json_of(site: &Site, args: &[&str]) -> Value {
    serde_json::from_str(&site.run(&[args, &["--json"]].concat()).success()).unwrap()
}

/// Edits entries and makes every hash fit again, as anyone who can write the store could.
fn rewrite_chain(site: &Site, edit: impl Fn(&mut Value)) {
    let entries = site.sql("SELECT entry FROM audit ORDER BY seq", &[]).concat();
    let mut previous = None;
    for entry in entries {
        let mut entry: Value = serde_json::from_str(&entry).unwrap();
        edit(&mut entry);
        entry["previous"] = json!(previous);
        let text = canonical(&entry);
        let hash = previous.insert(Digest::of(&text).to_string()).clone();
        let update = "UPDATE audit SET entry = ?z1, hash = ?2 WHERE seq = ?3";
        site.sql(update, &[&text, &hash, &entry["seq"].to_string()]);
    }
}
