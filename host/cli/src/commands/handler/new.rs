//! `actiond handler new`.

use std::path::PathBuf;

use actiond_package::project::{self, Language, MANIFEST};
use serde_json::json;

use crate::global::Global;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The action's name, such as ticket.note.add, or a path ending in it. It becomes the project's folder
    name: PathBuf,
    /// The language to write it in
    #[arg(long, default_value = "rust", ignore_case = true)]
    lang: LanguageName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LanguageName {
    Rust,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "py")]
    Python,
    C,
}

pub fn run(global: &Global, Args { name: folder, lang }: Args) -> anyhow::Result<()> {
    let lang = match lang {
        LanguageName::Rust => Language::Rust,
        LanguageName::Js => Language::Js,
        LanguageName::Ts => Language::Ts,
        LanguageName::Python => Language::Python,
        LanguageName::C => Language::C,
    };
    let action = project::create(&folder, lang)?;

    if global.json {
        terminal::say_json(&json!({ "action": action, "folder": folder }));
        return Ok(());
    }
    say!("Made {}, with a sample that adds a note to a ticket.\n", folder.display());
    say!("  {:<15}the code", lang.source().0);
    say!("  {MANIFEST:<15}all that it may send");
    say!("  {:<15}its tests\n", "cases.toml");
    say!("In that folder, run `actiond handler build`, then `actiond handler test`.");
    Ok(())
}
