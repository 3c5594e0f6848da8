//! The options that every command takes.

use std::path::{Path, PathBuf};

use actiond_config::loader::root_of;
use actiond_secrets::SecretFolder;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The installation's settings
    #[arg(long, global = true, env = "ACTIOND_CONFIG", default_value = "actiond.toml", value_name = "FILE")]
    pub config: PathBuf,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// The folder that the installation's paths are relative to.
    pub fn root(&self) -> &Path {
        root_of(&self.config)
    }

    pub fn secrets(&self) -> SecretFolder {
        SecretFolder::of(self.root())
    }
}
