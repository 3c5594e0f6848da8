//! The options that every command takes.

use std::path::{Path, PathBuf};

use actiond_config::loader::read_settings;
use actiond_config::loader::root_of;
use actiond_config::settings::Settings;
use actiond_core::source::Fault;
use actiond_secrets::{SecretFolder, Secrets};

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

    /// Where there are no settings, as beside an exported record, there is only the folder.
    pub fn secrets(&self) -> Result<Secrets, Fault> {
        let settings = if self.config.exists() { read_settings(&self.config)?.0 } else { Settings::default() };
        Ok(Secrets::under(SecretFolder::of(self.root()), settings.into()))
    }
}
