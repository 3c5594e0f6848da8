//! The files of a handler project in each language.

use std::path::Path;

use actiond_config::{edit, files};
use actiond_core::text::is_name;

use crate::error::{ProjectError, Result, cannot};

pub const MANIFEST: &str = "manifest.toml";
/// Leaves room in a file name for the hash and extension that `handler add` appends.
const LONGEST_NAME: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Js,
    Ts,
    Python,
    C,
    Go,
}

/// A path in the project, and its text.
pub type File = (&'static str, &'static str);

/// Each file is named here, so that nothing else lying in those folders reaches the binary.
macro_rules! embedded {
    ($($path:literal: $source:literal,)*) => {
        &[$(($path, include_str!(concat!("../../../handlers-wasm/", $source)))),*]
    };
}

const STARTER_MANIFEST: &str = include_str!("../../../handlers-wasm/templates/common/manifest.toml");
const MANIFEST_WITH_NO_CODE: &str = include_str!("../../../handlers-wasm/templates/none/manifest.toml");

const IGNORED: &[File] = embedded! {
    ".gitignore": "templates/common/gitignore",
};

const STARTER: &[File] = embedded! {
    "cases.toml": "templates/common/cases.toml",
    "upstream.toml": "templates/common/upstream.toml",
};

const WIT: &[File] = embedded! {
    "wit/handler.wit": "../wit/handler.wit",
};

const JCO: &[File] = embedded! {
    "package.json": "templates/node/package.json",
    "package-lock.json": "templates/node/package-lock.json",
};

impl Language {
    /// The language of the project in `folder`, from its source file.
    pub fn of(folder: &Path) -> Result<Self> {
        let sources = |languages: &[Self]| languages.iter().map(|it| it.source().0).collect::<Vec<_>>().join(", ");
        let all = &[Self::Rust, Self::Js, Self::Ts, Self::Python, Self::C, Self::Go];
        let found: Vec<_> = all.iter().copied().filter(|it| folder.join(it.source().0).exists()).collect();
        match found[..] {
            [language] => Ok(language),
            [] => Err(ProjectError::NoSource { folder: folder.into(), expected: sources(all) }.into()),
            _ => Err(ProjectError::SeveralSources { folder: folder.into(), found: sources(&found) }.into()),
        }
    }

    /// The file that the author edits.
    pub fn source(self) -> File {
        let sources: &[File] = embedded! {
            "src/lib.rs": "templates/rust/src/lib.rs",
            "handler.js": "templates/js/handler.js",
            "handler.ts": "templates/ts/handler.ts",
            "handler.py": "templates/python/handler.py",
            "handler.c": "templates/c/handler.c",
            "handler.go": "templates/go/handler.go",
        };
        sources[self as usize]
    }

    /// The contract, the helper and the toolchain's settings.
    fn support(self) -> Vec<File> {
        let own: &[File] = match self {
            Self::Rust => embedded! {
                "Cargo.toml": "templates/rust/Cargo.toml.tmpl",
                "Cargo.lock": "templates/rust/Cargo.lock.tmpl",
                "vendor/sdk/rust/Cargo.toml": "sdk/rust/Cargo.toml",
                "vendor/sdk/rust/src/call.rs": "sdk/rust/src/call.rs",
                "vendor/sdk/rust/src/failure.rs": "sdk/rust/src/failure.rs",
                "vendor/sdk/rust/src/lib.rs": "sdk/rust/src/lib.rs",
                "vendor/sdk/rust/src/request.rs": "sdk/rust/src/request.rs",
                "vendor/sdk/rust/src/response.rs": "sdk/rust/src/response.rs",
            },
            Self::Js | Self::Ts => embedded! {
                "tsconfig.json": "templates/node/tsconfig.json",
                "vendor/actiond.js": "sdk/js/actiond.js",
            },
            Self::Python => embedded! {
                "pyproject.toml": "templates/python/pyproject.toml.tmpl",
                "requirements.txt": "templates/python/requirements.txt",
                "vendor/actiond.py": "sdk/python/actiond.py",
            },
            Self::C => embedded! {
                "requirements.txt": "templates/c/requirements.txt",
                "vendor/actiond.c": "sdk/c/actiond.c",
                "vendor/actiond.h": "sdk/c/actiond.h",
                "vendor/bindings.c": "sdk/c/bindings.c",
                "vendor/bindings.h": "sdk/c/bindings.h",
                "vendor/json.c": "sdk/c/json.c",
            },
            // Go gives a folder named `vendor` a meaning of its own.
            Self::Go => embedded! {
                "go.mod": "templates/go/go.mod.tmpl",
                "actiond/go.mod": "sdk/go/go.mod.tmpl",
                "actiond/actiond.go": "sdk/go/actiond.go",
                "actiond/host_native.go": "sdk/go/host_native.go",
                "actiond/host_wasip1.go": "sdk/go/host_wasip1.go",
                "actiond/memory_wasip1.go": "sdk/go/memory_wasip1.go",
                "actiond/request.go": "sdk/go/request.go",
                "actiond/transport/transport.go": "sdk/go/transport/transport.go",
            },
        };
        let jco = if matches!(self, Self::Js | Self::Ts | Self::C | Self::Go) { JCO } else { &[] };
        [WIT, own, jco].concat()
    }

    /// Writes the support files that are missing, and replaces none.
    pub fn complete(self, folder: &Path) -> Result<()> {
        let mut missing = self.support();
        missing.retain(|(path, _)| !folder.join(path).exists());
        // Our lock file would not fit a package list that the author wrote.
        for (list, lock) in [("package.json", "package-lock.json"), ("Cargo.toml", "Cargo.lock")] {
            missing.retain(|(path, _)| *path != lock || !folder.join(list).exists());
        }
        missing.into_iter().try_for_each(|(path, text)| write(&folder.join(path), text.as_bytes()))
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    files::create_folder(files::folder_of(path), 0o755)
        .and_then(|()| files::write_atomically(path, bytes, 0o644))
        .map_err(cannot("write", path))
}

/// Starts a project in a new or empty folder, and returns the name of its action, which is the folder's.
pub fn create(folder: &Path, language: Option<Language>) -> Result<&str> {
    let action = folder.file_name().and_then(|name| name.to_str()).filter(|name| is_name(name));
    let action = action.ok_or_else(|| ProjectError::BadName(folder.into()))?;
    if action.len() > LONGEST_NAME {
        return Err(ProjectError::LongName(LONGEST_NAME).into());
    }
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(ProjectError::Exists(folder.into()).into());
    }
    let mut manifest = edit::parse(if language.is_some() { STARTER_MANIFEST } else { MANIFEST_WITH_NO_CODE })?;
    edit::set(&mut manifest["action"], action);
    for (path, text) in STARTER {
        write(&folder.join(path), text.as_bytes())?;
    }
    if let Some(language) = language {
        edit::set(&mut manifest["component"], format!("{action}.wasm"));
        for (path, text) in IGNORED.iter().chain([&language.source()]) {
            write(&folder.join(path), text.as_bytes())?;
        }
        language.complete(folder)?;
    }
    write(&folder.join(MANIFEST), manifest.to_string().as_bytes())?;
    Ok(action)
}
