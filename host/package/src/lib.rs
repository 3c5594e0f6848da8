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
mod package;
mod plan;
pub mod prepare;
pub mod project;
mod rehearsal;
mod toolchain;
mod upgrade;

pub use crate::error::{PackageError, Result};
pub use crate::package::{Origin, Package};
pub use crate::plan::Plan;
