//! Changing a TOML file while keeping its comments and layout.

use std::fs::File;
use std::path::Path;

use actiond_core::source::{Fault, Source};
use toml_edit::{DocumentMut, Item, Table, TomlError, Value};

use crate::files;
use crate::loader::{read_settings, root_of};
use crate::settings::Settings;

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    File(#[from] Fault),
    #[error(transparent)]
    NotToml(#[from] TomlError),
    #[error(transparent)]
    Unwritable(Fault),
    /// The file is not saved, so the fault's line would point at nothing.
    #[error("{}", .0.message)]
    Invalid(Fault),
}

pub fn parse(text: &str) -> Result<DocumentMut, EditError> {
    Ok(text.trim_start_matches('\u{feff}').parse()?)
}

/// Replaces a value, and keeps the comment beside it.
pub fn set(item: &mut Item, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}

/// `changed`, with CRLF if the `original` file had it.
pub fn with_line_ends_of(original: &str, changed: &str) -> String {
    let changed = changed.replace("\r\n", "\n");
    if original.contains("\r\n") { changed.replace('\n', "\r\n") } else { changed }
}

/// Adds `[group.name]`.
pub fn insert_table(document: &mut DocumentMut, group: &str, name: &str, table: Table) {
    let group = document.entry(group).or_insert_with(|| {
        let mut group = Table::new();
        group.set_implicit(true);
        group.into()
    });
    group[name] = if group.is_inline_table() { table.into_inline_table().into() } else { table.into() };
}

/// Applies `change` to the settings, and saves them only if they are still valid.
pub fn settings<E: From<EditError>>(
    file: &Path,
    change: impl FnOnce(&Settings, &mut DocumentMut) -> Result<(), E>,
) -> Result<(), E> {
    let cannot_write =
        |error| EditError::Unwritable(Fault::in_file(file.display(), format_args!("cannot write it: {error}")));
    let open = || {
        read_settings(file)?;
        // Two commands at once must not lose one's change. The file is replaced, so its folder is locked.
        let lock = File::open(files::folder_of(file)).map_err(cannot_write)?;
        lock.lock().map_err(cannot_write)?;
        Ok::<_, EditError>((lock, files::read_text(file)?, read_settings(file)?.0))
    };
    let (_lock, text, settings) = open()?;
    let mut document = parse(&text)?;
    change(&settings, &mut document)?;
    let changed = with_line_ends_of(&text, &document.to_string());
    let checked = Source::new(file.display(), &changed).and_then(|source| Settings::parse(&source, root_of(file)));
    checked.map_err(EditError::Invalid)?;
    Ok(files::write_atomically(file, changed.as_bytes(), 0o644).map_err(cannot_write)?)
}
