//! `actiond handler test`: the real sandbox, scope guard and outcome rules, with canned answers.

use std::path::{Path, PathBuf};

use actiond_config::files::folder_of;
use actiond_config::settings::Limits;
use actiond_core::text::Inert;
use actiond_package::build::build;
use actiond_package::case_runner::{CaseRunner, cases_of};
use actiond_package::cases;
use actiond_package::project::Language;
use actiond_package::watch::{Change, Watcher};
use anyhow::{bail, ensure};
use serde_json::json;

use super::progress;
use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder, a manifest, or a bundled action's name
    #[arg(default_value = ".")]
    handler: String,
    /// The cases [default: NAME.cases.toml beside NAME.toml, else cases.toml]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Build and test again whenever a file is saved
    #[arg(long)]
    watch: bool,
    /// First add a case from this proposal. It asks the running gate, with an approver's ACTIOND_TOKEN
    #[arg(long, value_name = "ID", conflicts_with = "watch")]
    record: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    if let Some(id) = &args.record {
        super::record::add_case(global, &args.handler, args.cases.clone(), id).await?;
    }
    if args.watch { watch(global, &args).await } else { test(global, &args).await }
}

/// It ends only when it is interrupted.
async fn watch(global: &Global, args: &Args) -> anyhow::Result<()> {
    let path = Path::new(&args.handler);
    ensure!(path.exists(), "--watch takes a project's folder or a manifest, and there is no {}", path.display());
    let folder = if path.is_dir() { path } else { folder_of(path) };
    let mut watcher = Watcher::new([folder.into()].into_iter().chain(args.cases.clone()).collect());
    let mut is_stale = true;
    loop {
        let mut outcome = Ok(());
        if is_stale && path.is_dir() && Language::of(folder).is_ok() {
            outcome = build(folder, &|command| note!("+ {command}")).map(drop).map_err(anyhow::Error::from);
            watcher.ignore_what_a_build_wrote();
        }
        is_stale = outcome.is_err();
        if !is_stale {
            outcome = test(global, args).await;
        }
        if let Err(error) = outcome {
            terminal::report(&error);
        }
        note!("Waiting for a change in {}…", folder.display());
        is_stale |= watcher.next_change().await == Change::Code;
    }
}

async fn test(global: &Global, args: &Args) -> anyhow::Result<()> {
    let package = progress::open(&args.handler, Limits::default().component)?;
    let source = cases_of(&package, args.cases.clone())?;
    let cases = cases::read(&source)?;
    let runner = CaseRunner::new(&package, || progress::compiling(&package))?;
    runner.action.warnings().iter().for_each(|warning| note!("warning: {warning}"));

    let mut reports = Vec::new();
    for (at, case) in cases.iter().enumerate() {
        let place = source.place(&["case", &at.to_string()]);
        let problems = runner.try_case(case).await;
        if !global.json && problems.is_empty() {
            say!("ok    {}", Inert(&case.name));
        } else if !global.json {
            say!("FAIL  {}", Inert(&format!("{} ({place})", case.name)));
            problems.iter().flat_map(|problem| problem.lines()).for_each(|line| say!("      {}", Inert(line)));
        }
        reports.push(json!({ "name": case.name, "line": place.line, "ok": problems.is_empty(), "problems": problems }));
    }
    let failed = reports.iter().filter(|report| report["ok"] == false).count();
    if global.json {
        terminal::say_json(&json!({ "ok": failed == 0, "cases": reports }));
    } else if failed == 0 {
        say!("{} case(s) passed.", cases.len());
    }
    if failed > 0 {
        bail!("{failed} of {} case(s) failed", cases.len());
    }
    Ok(())
}
