//! What the operator reads before agreeing to install an action.

use actiond_config::edit;
use actiond_core::text::Inert;
use actiond_package::{Package, Plan};

use crate::render;

pub fn show(plan: &Plan, package: &Package) -> anyhow::Result<()> {
    let manifest = &package.manifest;
    let document = edit::parse(&package.text)?;
    let section = |heading: &str, lines: &[String]| {
        if !lines.is_empty() {
            say!("\n{heading}");
        }
        for line in lines.iter() {
            say!("  {}", Inert(line));
        }
    };
    let version = manifest.version.as_ref().map(|version| format!(" {}", Inert(version))).unwrap_or_default();
    say!("{}{version} ({}): {}", plan.action, manifest.effect.as_str(), Inert(&manifest.description));
    if let Some(origin) = &plan.origin {
        say!("From {}@{}", Inert(&origin.source), origin.digest);
    }
    if let Some(key) = &plan.signed_by {
        say!("Signed by {}", key.display());
    }
    section("Approvers read:", &[manifest.summary.to_string()]);
    say!("\n{}", if plan.permits.is_empty() { "It may send nothing." } else { "It may send:" });
    render::permits(&plan.permits);
    section("Sensitive parameters, which approvers see only if they reveal them:", &plan.sensitive);
    section("Facts, which are read for policy and approvers:", &plan.facts);
    section("A reviewer can undo it with:", plan.undo.as_slice());
    section("Credentials:", &plan.credentials);
    let settings = document.get("settings").and_then(|it| it.as_table_like()).into_iter().flat_map(|it| it.iter());
    let settings =
        settings.filter_map(|(key, it)| Some(format!("{key} = {}", it.clone().into_value().ok()?.decorated("", ""))));
    section("Settings (change one with --set KEY=VALUE):", &Vec::from_iter(settings));
    let expiry = if plan.voids_pending { ", whose pending proposals will expire" } else { "" };
    section(&format!("Changes from the installed version{expiry}:"), &plan.changes);
    section("This upgrade WIDENS the action:", &plan.widens);
    if plan.upgrade && plan.widens.is_empty() {
        say!("\nThis upgrade widens nothing.");
    }
    section("Warnings:", &plan.warnings);
    say!("");
    Ok(())
}
