//! `actiond handler build`.

use std::path::PathBuf;

use actiond_package::build::build;
use actiond_package::project::MANIFEST;

use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The project
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn run(global: &Global, Args { folder }: Args) -> anyhow::Result<()> {
    let built = build(&folder, &|command| note!("+ {command}"))?;
    if global.json {
        terminal::say_json(&built);
    } else {
        say!("Built {} ({} kB) and pinned it in {MANIFEST}.", built.component.display(), built.bytes.div_ceil(1000));
    }
    Ok(())
}
