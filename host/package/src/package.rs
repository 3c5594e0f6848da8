//! An action that is not installed: a bundled one, a project, or a manifest beside its component.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actiond_config::catalog::read_component;
use actiond_config::files::user_cache_folder;
use actiond_config::{edit, files};
use actiond_core::manifest::{Component, Manifest};
use actiond_core::source::Source;
use actiond_core::text::suggestion;
use actiond_core::units::Size;
use actiond_core::upstream::Upstream;
use actiond_executor::{Handler, Sandbox, load_handler};
use bytes::Bytes;
use serde::Deserialize;

use crate::bundled::{self, Bundled};
use crate::error::{PackageError, Result};
use crate::project::{Language, MANIFEST};

const ARCHIVES: [&str; 8] = [".tgz", ".tar", ".gz", ".xz", ".zst", ".bz2", ".zip", ".7z"];

pub struct Package {
    pub manifest: Arc<Manifest>,
    /// The manifest as written.
    pub text: String,
    /// Empty for `builtin:request`.
    pub component: Bytes,
    pub location: Location,
}

pub enum Location {
    Bundled(&'static Bundled),
    /// The manifest's path.
    File(PathBuf),
    /// With the text of the upstreams that its author suggests.
    Pack {
        upstreams: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UpstreamFile {
    upstreams: BTreeMap<String, Upstream>,
}

impl Package {
    pub fn open(name: &str, limit: Size) -> Result<Self> {
        let path = Path::new(name);
        let bare = name.strip_prefix("bundled:").unwrap_or(name);
        match (bundled::ALL.iter().find(|bundled| bundled.action == bare), path.exists()) {
            (Some(_), true) => Err(PackageError::AmbiguousName(name.into())),
            (Some(bundled), false) => Self::bundled(bundled),
            (None, true) if path.is_dir() => Self::read(path.join(MANIFEST), limit),
            (None, true) if name.ends_with(".wasm") => Err(PackageError::NotAManifest(name.into())),
            (None, true) if ARCHIVES.iter().any(|ending| name.ends_with(ending)) => {
                Err(PackageError::Archive(name.into()))
            }
            (None, true) => Self::read(path.into(), limit),
            (None, false) => {
                let mut hint = suggestion(bare, bundled::ALL.iter().map(|bundled| bundled.action));
                if name.contains('/') && name.contains(':') && !name.contains("://") {
                    hint += "; a pack in a registry starts with oci://";
                }
                Err(PackageError::NotFound { name: name.into(), hint })
            }
        }
    }

    pub fn bundled(bundled: &'static Bundled) -> Result<Self> {
        Ok(Self {
            manifest: Manifest::parse(&Source::new(bundled.action, bundled.manifest)?)?.into(),
            text: bundled.manifest.into(),
            component: bundled.component.into(),
            location: Location::Bundled(bundled),
        })
    }

    fn read(file: PathBuf, limit: Size) -> Result<Self> {
        if !file.exists() {
            return Err(PackageError::NoManifest(file));
        }
        let text = files::read_text(&file)?;
        let manifest = Manifest::parse(&Source::new(file.display(), &text)?)?;
        let component = match &manifest.component {
            Component::BuiltinRequest => Bytes::new(),
            Component::File { path, sha256 } => {
                read_component(&file.with_file_name(path), *sha256, limit).map_err(PackageError::Component)?.into()
            }
        };

        Ok(Self { manifest: manifest.into(), text, component, location: Location::File(file) })
    }

    /// A copy of an installed manifest may have been changed since, so it no longer counts as that pack's.
    pub fn forget_origin(&mut self) -> Result<()> {
        let mut document = edit::parse(&self.text)?;
        document.remove("origin");
        self.rewrite(document.to_string())
    }

    pub(crate) fn rewrite(&mut self, text: String) -> Result<()> {
        self.manifest = Manifest::parse(&Source::new(&self.manifest.place.file, &text)?)?.into();
        self.text = text;
        Ok(())
    }

    /// The `upstream.toml` that comes with it, as written and as read.
    pub fn suggested_upstreams(&self) -> Result<(String, BTreeMap<String, Upstream>)> {
        let (name, text) = match &self.location {
            Location::Bundled(bundled) => (bundled.action.into(), bundled.upstream.to_owned()),
            Location::Pack { upstreams: None } => return Ok(Default::default()),
            Location::Pack { upstreams: Some(text) } => ("upstream.toml".into(), text.clone()),
            Location::File(manifest) => match manifest.with_file_name("upstream.toml") {
                file if file.exists() => (file.display().to_string(), files::read_text(&file)?),
                _ => return Ok(Default::default()),
            },
        };
        let file: UpstreamFile = Source::new(name, &text)?.parse()?;
        Ok((text, file.upstreams))
    }

    /// Compiles the component, unless the sandbox's cache has it. `while_compiling` is called first
    /// if it must, and what it returns is dropped once the work is done.
    pub fn compile<T>(&self, sandbox: &Sandbox, while_compiling: impl FnOnce() -> T) -> Result<Handler> {
        let Component::File { sha256, .. } = &self.manifest.component else {
            return Ok(load_handler(sandbox, Path::new(""), &Component::BuiltinRequest, Size(0))?);
        };
        if let Some(handler) = sandbox.load_cached(&sha256.to_string()) {
            return Ok(handler);
        }
        let _progress = while_compiling();
        Ok(sandbox.compile(&self.component)?)
    }

    /// As [`Self::compile`], for an installation's sandbox. It shares the work with the cache that `handler test` uses.
    pub fn compile_to_install<T>(&self, sandbox: &Sandbox, while_compiling: impl FnOnce() -> T) -> Result<()> {
        let (Component::File { sha256, .. }, Some(folder)) = (&self.manifest.component, user_cache_folder()) else {
            return self.compile(sandbox, while_compiling).map(drop);
        };
        // Root has no use of a service's cache.
        if !sandbox.has_cache() {
            return self.compile(&Sandbox::new(Some(folder))?, while_compiling).map(drop);
        }
        sandbox.share_cached(folder.clone(), &sha256.to_string());
        self.compile(sandbox, while_compiling)?;
        sandbox.share_cached(folder, &sha256.to_string());
        Ok(())
    }

    /// The project's source file, if it has changed since the component was built.
    pub fn stale_source(&self) -> Option<&'static str> {
        let (Location::File(file), Component::File { path, .. }) = (&self.location, &self.manifest.component) else {
            return None;
        };
        let modified = |name: &str| file.with_file_name(name).metadata().and_then(|file| file.modified()).ok();
        let (source, _) = Language::of(files::folder_of(file)).ok()?.source();
        (modified(source) > modified(path)).then_some(source)
    }
}
