//! `actiond reload`.

use actiond_core::text::Inert;
use actiond_gate::views::Reloaded;
use serde_json::json;

use crate::client::{Client, Listener};
use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Say what would change, and which pending proposals it would void
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let client = Client::from_env(global, Listener::Review)?;
    let report: Reloaded = client.post(&format!("/v1/reload?dry_run={}", args.dry_run), &json!({})).await?;
    if global.json {
        terminal::say_json(&report);
        return Ok(());
    }
    say!(
        "{}",
        if report.applied { "Reloaded." } else { "The files are valid. Nothing was changed; a reload would give:" }
    );
    let voided = report.voided.iter().map(|it| format!("{}  {} ({})", it.proposal_id, it.summary, it.why)).collect();
    let lists = [
        ("added", report.added),
        ("changed", report.changed),
        ("removed", report.removed),
        ("refused", report.refused),
        ("warning", report.warnings),
        ("voided", voided),
    ];
    for (label, items) in lists {
        for item in items.iter() {
            say!("  {label:<9}{}", Inert(item));
        }
    }
    if report.voided.is_empty() {
        say!("  No pending proposal is voided.");
    }
    Ok(())
}
