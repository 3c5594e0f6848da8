//! Why a handler cannot be made, built, tested or installed. Each message gives the remedy.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use actiond_config::catalog::ComponentError;
use actiond_config::edit::EditError;
use actiond_core::source::Fault;
use actiond_core::text::{Inert, NAME_RULE};
use actiond_executor::{HandlerError, LoadError};

use crate::import::ImportError;
use crate::pack::PackError;

pub type Result<T, E = PackageError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    #[error(transparent)]
    File(#[from] Fault),
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    Handler(#[from] HandlerError),
    #[error(transparent)]
    Sandbox(#[from] LoadError),
    #[error("cannot {verb} {}: {cause}", path.display())]
    Io { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Pack(#[from] PackError),
    #[error(transparent)]
    Record(#[from] RecordError),

    #[error("`{0}` is both a path and a bundled action; write ./{0} or bundled:{0}")]
    AmbiguousName(String),
    #[error("{0} is a component; name its manifest instead")]
    NotAManifest(String),
    #[error("{0} is an archive, and no pack; unpack it, and name the folder that holds its manifest.toml")]
    Archive(String),
    #[error("`{name}` is neither a path nor one of `actiond handler list --bundled`{hint}")]
    NotFound { name: String, hint: String },
    #[error("there is no {}; name a project's folder, a manifest or a bundled action", .0.display())]
    NoManifest(PathBuf),
    #[error("{0}\nIn a project, `actiond handler build` makes the file and pins it.")]
    Component(ComponentError),
    #[error("there is no {}; write the cases there, or name their file with --cases", .0.display())]
    NoCases(PathBuf),

    #[error("--set {0}: write KEY=VALUE")]
    NotAnAssignment(String),
    #[error("--set: the manifest has no setting `{key}`{hint}")]
    NoSetting { key: String, hint: String },
    #[error("--set {key}: write TOML, like the manifest's {sample}")]
    SettingType { key: String, sample: String },
    #[error("{} has no [upstreams.{name}]; add it, then run this again.\n{offer}", file.display())]
    NoUpstream { file: PathBuf, name: String, offer: String },
    #[error("this action would break the policy: {0}")]
    BreaksPolicy(Fault),
    #[error("--with-policy needs a bundled action and a policy file")]
    NoSuggestedRules,
    #[error("the suggested rules do not fit the policy: {0}")]
    RulesDoNotFit(Fault),
}

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error("`{}` cannot name an action; {NAME_RULE}", .0.display())]
    BadName(PathBuf),
    #[error("the name is too long for its component's file; use up to {0} characters")]
    LongName(usize),
    #[error("{} already exists, and `handler new` replaces nothing; choose another name", .0.display())]
    Exists(PathBuf),
    #[error("{} has no manifest.toml; name a project's folder, or start one with `actiond handler new`", .0.display())]
    NotAProject(PathBuf),
    #[error("{} holds no handler's source; expected one of {expected}", folder.display())]
    NoSource { folder: PathBuf, expected: String },
    #[error("{} holds several handlers' sources ({found}); keep one", folder.display())]
    SeveralSources { folder: PathBuf, found: String },
    #[error("`builtin:request` needs no build; run `actiond handler test`")]
    NeedsNoBuild,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("that proposal is for {}, and this handler is {}", Inert(.0), .1)]
    OtherAction(String, String),
    #[error("that proposal is {}; record one that has run and ended", Inert(.0))]
    NotRun(String),
    #[error("retention has removed that proposal's parameters; record a newer one")]
    Pruned,
    #[error("the address of {} cannot be read", Inert(.0))]
    UnknownCall(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("`{name}` is missing; install it with: {installer}")]
    Missing { name: String, installer: &'static str },
    #[error("Rust's {0} target is missing; install it with: rustup target add {0}")]
    NoRustTarget(&'static str),
    #[error("{} is missing; list its package in {list}, as a new project does", tool.display())]
    NotListed { tool: PathBuf, list: &'static str },
    #[error("`{name}` failed ({status}); its messages are above")]
    Failed { name: String, status: ExitStatus },
    #[error("Python's venv module is needed: {0}")]
    NoVenv(Box<PackageError>),
    #[error(r#"cargo made no .wasm file; Cargo.toml needs `crate-type = ["cdylib"]` under [lib]"#)]
    NoComponent,
}

/// For `map_err`, as in `cannot("read", path)`.
pub(crate) fn cannot(verb: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> PackageError {
    move |cause| PackageError::Io { verb, path: path.into(), cause }
}
