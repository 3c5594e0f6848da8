//! `actiond policy`.

mod cases;
mod explain;
mod replay;
mod trial;

pub use self::cases::CasesFile;
use crate::global::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the policy against the cases in a file. Needs no gate
    Test(cases::Args),
    /// Show every rule's verdict on one proposal
    Explain(explain::Args),
    /// Show what a candidate policy would have decided differently, over a gate's history
    Replay(replay::Args),
}

pub async fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Test(args) => cases::run(global, args),
        Command::Explain(args) => explain::run(global, args).await,
        Command::Replay(args) => replay::run(global, args).await,
    }
}
