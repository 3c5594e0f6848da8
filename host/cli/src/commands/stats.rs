//! `actiond stats`.

use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::stats::{Funnel, Stats};

use crate::client::{Client, Listener};
use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// How many days (UTC) to cover, today included
    #[arg(long, default_value_t = 30)]
    days: u32,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let stats: Stats =
        Client::from_env(global, Listener::Review)?.get(&format!("/v1/stats?days={}", args.days)).await?;
    if global.json {
        terminal::say_json(&stats);
        return Ok(());
    }
    say!("Proposals made since {} (UTC), as they stand now\n", stats.since.date_time().date_naive());
    funnel(&stats.funnel);
    say!("\nMedian time to decide: {}", stats.median_wait().map_or("nothing was decided".into(), ToString::to_string));
    match stats.oldest_pending_at.map(|oldest| Span::roughly(Timestamp::now().since(oldest))) {
        Some(age) => say!("Pending now: {}, the oldest for {age}", stats.pending),
        None => say!("Pending now: 0"),
    }
    if !stats.by_rule.is_empty() {
        say!("");
        let mut rows =
            vec![["RULE", "PROPOSED", "APPROVED", "EDITED", "DENIED", "INCIDENTS"].map(String::from).to_vec()];
        rows.extend(stats.by_rule.iter().map(|(rule, it)| {
            let counts = [it.proposed, it.approved_unchanged(), it.edited, it.denied, it.incidents];
            std::iter::once(rule.clone()).chain(counts.map(|count| count.to_string())).collect()
        }));
        render::table(&rows);
    }
    if !stats.nearly_always_approved.is_empty() {
        say!("\nNearly always approved: {}", Inert(&stats.nearly_always_approved.join(", ")));
    }
    Ok(())
}

fn funnel(all: &Funnel) {
    const WIDTH: u64 = 30;
    let stages = [
        ("proposed", all.proposed),
        ("  allowed", all.allowed),
        ("  blocked", all.blocked),
        ("  escalated", all.escalated),
        ("    approved", all.approved_unchanged()),
        ("    edited", all.edited),
        ("    denied", all.denied),
        ("    lapsed", all.lapsed),
        ("    waiting", all.waiting()),
        ("succeeded", all.succeeded),
        ("failed", all.failed),
        ("unknown", all.unknown),
        ("incidents", all.incidents),
    ];
    let bar = |count: u64| "█".repeat((count * WIDTH).div_ceil(all.proposed.max(1)) as usize);
    render::table(&stages.map(|(stage, count)| vec![stage.into(), count.to_string(), bar(count)]));
}
