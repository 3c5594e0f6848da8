//! Compiles a project, and pins the component in its manifest.

use std::path::{Path, PathBuf};

use actiond_config::{edit, files};
use actiond_core::digest::Digest;
use actiond_core::manifest::{BUILTIN_REQUEST, Component, Manifest};
use actiond_core::source::Source;
use serde::Serialize;

use crate::error::{ProjectError, Result, cannot};
use crate::project::{self, Language, MANIFEST};
use crate::toolchain;

#[derive(Serialize)]
pub struct Built {
    pub component: PathBuf,
    pub sha256: Digest,
    pub bytes: usize,
}

/// `announce` is given each command line before it runs.
pub fn build(folder: &Path, announce: &dyn Fn(&str)) -> Result<Built> {
    let file = folder.join(MANIFEST);
    if !file.exists() {
        return Err(ProjectError::NotAProject(folder.into()).into());
    }
    // A mistake in the manifest shows before the wait for the compiler.
    let (_, name) = pinned(&file, Digest::of(""))?;
    let language = Language::of(folder)?;
    language.complete(folder)?;
    let built = toolchain::build(language, &std::path::absolute(folder).map_err(cannot("find", folder))?, announce)?;
    let bytes = std::fs::read(&built).map_err(cannot("read", built))?;

    let component = folder.join(name);
    let sha256 = Digest::of(&bytes);
    project::write(&component, &bytes)?;
    // The manifest is read again, since it may have been edited meanwhile.
    project::write(&file, pinned(&file, sha256)?.0.as_bytes())?;
    Ok(Built { component, sha256, bytes: bytes.len() })
}

/// The manifest's text with this pin, and the file that it names.
fn pinned(file: &Path, sha256: Digest) -> Result<(String, String)> {
    let text = files::read_text(file)?;
    let written = Source::new(file.display(), &text)?.to_json()?;
    let mut document = edit::parse(&text)?;
    if written["component"] != BUILTIN_REQUEST {
        edit::set(&mut document["sha256"], sha256.to_string());
    }
    let changed = edit::with_line_ends_of(&text, &document.to_string());
    match Manifest::parse(&Source::new(file.display(), &changed)?)?.component {
        Component::File { path, .. } => Ok((changed, path)),
        Component::BuiltinRequest => Err(ProjectError::NeedsNoBuild.into()),
    }
}
