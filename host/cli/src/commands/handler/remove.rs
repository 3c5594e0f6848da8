//! `actiond handler remove`.

use actiond_config::loader::read_settings;
use actiond_core::text::{Inert, suggestion};
use actiond_package::installed::{Installed, Mention, discard, policy_mentions};
use anyhow::bail;
use serde_json::json;

use crate::global::Global;
use crate::terminal;

pub fn run(global: &Global, action: &str) -> anyhow::Result<()> {
    let root = global.root();
    let folder = root.join("handlers");
    let settings = read_settings(&global.config).map(|(settings, _)| settings);
    let (own, others): (Vec<_>, Vec<_>) = Installed::all(&folder)?.into_iter().partition(|it| it.action == action);
    if own.is_empty() {
        settings?;
        bail!("no action `{action}` is installed{}", suggestion(action, others.iter().map(|it| it.action.as_str())));
    }
    // This comes first, because broken settings or policy must not keep an action alive.
    discard(&folder, &own, &[])?;

    let mentions = settings.iter().flat_map(|settings| policy_mentions(root, settings, action).unwrap_or_default());
    let warn = |Mention { place, .. }| {
        format!("{place} still names {action}, so the policy will not load; delete it, or add `if_present = true`")
    };
    let warnings: Vec<_> = mentions.filter(|mention| !mention.if_present).map(warn).collect();
    if global.json {
        terminal::say_json(&json!({ "removed": action, "warnings": warnings }));
        return Ok(());
    }
    let watching = settings.is_ok_and(|settings| settings.gate.watch_handlers);
    say!("Removed {}.{}", Inert(action), if watching { "" } else { " A running gate needs `actiond reload`." });
    for warning in warnings.iter() {
        note!("warning: {}", Inert(warning));
    }
    Ok(())
}
