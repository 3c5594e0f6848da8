//! `actiond schema`.

use actiond_config::settings::Settings;
use actiond_core::manifest::ManifestFile;
use actiond_core::policy::PolicyFile;
use actiond_package::cases::CasesFile;
use actiond_server::api;
use schemars::schema_for;

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    name: Name,
}

#[derive(Clone, clap::ValueEnum)]
enum Name {
    Settings,
    Policy,
    PolicyCases,
    Manifest,
    Cases,
    AgentApi,
    ReviewApi,
}

pub fn run(args: Args) {
    terminal::say_json(&match args.name {
        Name::Settings => schema_for!(Settings).to_value(),
        Name::Policy => schema_for!(PolicyFile).to_value(),
        Name::PolicyCases => schema_for!(super::policy::CasesFile).to_value(),
        Name::Manifest => schema_for!(ManifestFile).to_value(),
        Name::Cases => schema_for!(CasesFile).to_value(),
        Name::AgentApi => api::agent::openapi(),
        Name::ReviewApi => api::review::openapi(),
    });
}
