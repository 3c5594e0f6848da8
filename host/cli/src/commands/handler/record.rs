//! `actiond handler test --record`.

use std::path::PathBuf;

use actiond_config::settings::Limits;
use actiond_config::{edit, files};
use actiond_core::source::Source;
use actiond_core::text::Inert;
use actiond_package::case_runner::cases_file;
use actiond_package::record::case_of;
use actiond_package::{Package, cases, project};
use anyhow::Context;

use crate::client::{Client, Listener};
use crate::commands::proposal_ids;
use crate::global::Global;

pub async fn add_case(global: &Global, handler: &str, named: Option<PathBuf>, id: &str) -> anyhow::Result<()> {
    let package = Package::open(handler, Limits::default().component)?;
    let file = named
        .or_else(|| cases_file(&package))
        .context("a bundled action's cases cannot change; name a file with --cases")?;
    let client = Client::from_env(global, Listener::Review)?;
    let id = proposal_ids::complete(&client, id).await?;
    let case = case_of(&package, client.get(&format!("/v1/proposals/{}", actiond_core::percent::encode(&id))).await?)?;

    let before = if file.exists() { files::read_text(&file)? } else { String::new() };
    let text = edit::with_line_ends_of(&before, format!("{}\n\n{}", before.trim_end(), case.text).trim_start());
    cases::read(&Source::new(file.display(), &text)?).context("the case was not added")?;
    project::write(&file, text.as_bytes())?;
    note!("Added a case to {}. It holds real data, so read it before you share it.", file.display());
    for gap in &case.gaps {
        note!("warning: {}", Inert(gap));
    }
    Ok(())
}
