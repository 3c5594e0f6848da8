//! `actiond handler test`: the real sandbox, scope guard and outcome rules, with canned answers.

use std::path::PathBuf;

use actiond_config::settings::Limits;
use actiond_core::text::Inert;
use actiond_package::case_runner::{CaseRunner, cases_of};
use actiond_package::cases;
use anyhow::bail;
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
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let package = progress::open(&args.handler, Limits::default().component)?;
    let source = cases_of(&package, args.cases)?;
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
