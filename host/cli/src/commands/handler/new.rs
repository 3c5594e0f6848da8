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
    #[value(alias = "golang")]
    Go,
    /// No code: the manifest states every request
    None,
}

pub fn run(global: &Global, Args { name: folder, lang }: Args) -> anyhow::Result<()> {
    let lang = match lang {
        LanguageName::Rust => Some(Language::Rust),
        LanguageName::Js => Some(Language::Js),
        LanguageName::Ts => Some(Language::Ts),
        LanguageName::Python => Some(Language::Python),
        LanguageName::C => Some(Language::C),
        LanguageName::Go => Some(Language::Go),
        LanguageName::None => None,
    };
    let action = project::create(&folder, lang)?;

    if global.json {
        terminal::say_json(&json!({ "action": action, "folder": folder }));
        return Ok(());
    }
    say!("Made {}, with a sample that adds a note to a ticket.\n", folder.display());
    if let Some(lang) = lang {
        say!("  {:<15}the code", lang.source().0);
    }
    say!("  {MANIFEST:<15}all that it may send");
    say!("  {:<15}its tests\n", "cases.toml");
    say!(
        "In that folder, run {}`actiond handler test`.",
        if lang.is_some() { "`actiond handler build`, then " } else { "" }
    );
    Ok(())
}
