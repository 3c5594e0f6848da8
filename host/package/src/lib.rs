//! Handlers before they run for real: projects, their builds and cases, and installing them.

pub mod build;
pub mod bundled;
pub mod case_runner;
pub mod cases;
mod comparing;
mod error;
pub mod import;
pub mod install;
pub mod installed;
pub mod pack;
mod package;
mod plan;
pub mod prepare;
pub mod project;
pub mod record;
mod rehearsal;
mod toolchain;
mod upgrade;
pub mod watch;

pub use crate::error::{PackageError, Result};
pub use crate::package::{Location, Package};
pub use crate::plan::Plan;
