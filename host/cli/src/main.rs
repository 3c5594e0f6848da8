//! The `actiond` binary.

#[macro_use]
mod terminal;

mod allocator;
mod client;
mod commands;
mod demo;
mod global;
mod logging;
mod params;
mod render;
mod store;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{check, handler, init, people, propose, reload, review, schema, secret, serve};
use crate::global::Global;

/// A gate between AI agents and the actions they propose.
///
/// Commands that talk to a running gate use ACTIOND_TOKEN, and ACTIOND_URL if the gate is not where
/// the settings say. Start with `actiond demo`.
#[derive(Parser)]
#[command(name = "actiond", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a real gate allow, escalate and block, with no account or network
    Demo(demo::Args),
    /// Make an installation, with the Stripe refund action
    Init(init::Args),
    /// Run the gate and the executor
    Serve(serve::Args),
    /// Check the settings, policy, handlers and secrets
    Check {
        /// Check only what one half needs
        #[arg(long)]
        role: Option<serve::Role>,
    },
    /// Make a running gate read its settings, policy and handlers again
    Reload(reload::Args),
    /// Add or remove an agent
    #[command(subcommand)]
    Agent(people::AgentCommand),
    /// Add or remove an approver
    #[command(subcommand)]
    Approver(people::ApproverCommand),
    /// Add or remove an executor that runs in another process
    #[command(subcommand)]
    Executor(people::ExecutorCommand),
    /// List or replace the keys that sign grants
    #[command(subcommand)]
    Key(commands::key::Command),
    /// Store a credential
    #[command(subcommand)]
    Secret(secret::Command),
    /// Write, test, install and remove handlers
    #[command(subcommand)]
    Handler(handler::Command),
    /// Make actions from an API's description, or from an MCP server's tools
    #[command(subcommand)]
    Import(commands::import::Command),
    /// Serve a stdio MCP server over loopback HTTP, behind a token
    Wrap(commands::wrap::Args),
    /// Ask the gate before Claude Code or Codex runs one of its own tools
    Hook(commands::hook::Args),
    /// Propose an action, as an agent
    Propose(propose::Args),
    /// List proposals; by default those that need a person
    List(commands::list::Args),
    /// Show a proposal, and what approving it permits
    Show(review::ShowArgs),
    /// Approve a pending proposal
    Approve(review::ApproveArgs),
    /// Deny a pending proposal
    Deny(review::DenyArgs),
    /// List or end standing approvals
    #[command(subcommand)]
    Standing(commands::standing::Command),
    /// Read a pending proposal's facts again
    Refresh(review::IdArgs),
    /// Propose to take back an action that has succeeded
    Undo(review::UndoArgs),
    /// Say what became of a proposal whose outcome is unknown
    Resolve(review::ResolveArgs),
    /// Stop an agent, an action or everything from running
    Pause(commands::pause::PauseArgs),
    /// Lift a pause, the breaker's too
    Resume(commands::pause::Scope),
    /// Test a policy, explain its verdicts, or replay history under it
    #[command(subcommand)]
    Policy(commands::policy::Command),
    /// Serve MCP on standard input and output, by way of a running gate
    Mcp,
    /// Verify, export or question the record of what happened
    #[command(subcommand)]
    Audit(commands::audit::Command),
    /// Copy the store, even while a gate is running
    Backup(commands::backup::BackupArgs),
    /// Replace the store with a backup
    Restore(commands::backup::RestoreArgs),
    /// See, test and retry notifications
    #[command(subcommand)]
    Notify(commands::notify::Command),
    /// Count what became of proposals, and how long people took to decide
    Stats(commands::stats::Args),
    /// Move the store to PostgreSQL, or make a restored one safe to serve
    #[command(subcommand)]
    Store(commands::store::Command),
    /// Print the JSON Schema of a file, or the OpenAPI description of a listener
    Schema(schema::Args),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    allocator::return_memory_promptly();
    let Cli { global, command } = Cli::parse();
    let mut failure = ExitCode::FAILURE;
    if let Command::Hook(_) = command {
        commands::hook::deny_on_panic();
        failure = commands::hook::DENIED.into();
    }
    let prepared = if let Command::Serve(args) = &command { serve::prepare(&global, args) } else { Ok(()) };
    let outcome = prepared.and_then(|()| Ok(tokio::runtime::Runtime::new()?)).and_then(|runtime| {
        let outcome = runtime.block_on(run(&global, command));
        // A compile in progress is not worth waiting for.
        runtime.shutdown_background();
        outcome
    });
    let code = outcome.and_then(|code| terminal::check_output().map(|()| code)).unwrap_or_else(|error| {
        terminal::report(&error);
        failure
    });
    actiond_server::LOG.flush();
    code
}

async fn run(global: &Global, command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check { role } => return check::run(global, role),
        Command::Propose(args) => return propose::run(global, args).await,
        Command::Approve(args) => return review::approve(global, args).await,
        Command::Hook(args) => return Ok(commands::hook::run(global, args).await),
        Command::Import(command) => commands::import::run(global, command).await?,
        Command::Wrap(args) => commands::wrap::run(args).await?,
        Command::Undo(args) => return review::undo(global, args).await,
        Command::Notify(command) => return commands::notify::run(global, command).await,
        Command::Audit(command) => commands::audit::run(global, command)?,
        Command::Backup(args) => commands::backup::backup(global, args)?,
        Command::Restore(args) => commands::backup::restore(global, args).await?,
        Command::Demo(args) => demo::run(args).await?,
        Command::Init(args) => init::run(global, args)?,
        Command::Serve(args) => serve::run(global, args).await?,
        Command::Reload(args) => reload::run(global, args).await?,
        Command::Agent(command) => people::agent(global, command)?,
        Command::Approver(command) => people::approver(global, command)?,
        Command::Executor(command) => people::executor(global, command)?,
        Command::Key(command) => commands::key::run(global, command)?,
        Command::Secret(command) => secret::run(global, command)?,
        Command::Handler(command) => handler::run(global, command).await?,
        Command::List(args) => commands::list::run(global, args).await?,
        Command::Show(args) => review::show(global, args).await?,
        Command::Deny(args) => return review::deny(global, args).await,
        Command::Standing(command) => commands::standing::run(global, command).await?,
        Command::Refresh(args) => review::refresh(global, args).await?,
        Command::Resolve(args) => review::resolve(global, args).await?,
        Command::Pause(args) => commands::pause::pause(global, args).await?,
        Command::Resume(scope) => commands::pause::resume(global, scope).await?,
        Command::Policy(command) => commands::policy::run(global, command).await?,
        Command::Mcp => commands::mcp::run(global).await?,
        Command::Stats(args) => commands::stats::run(global, args).await?,
        Command::Store(command) => commands::store::run(global, command).await?,
        Command::Schema(args) => schema::run(args),
        Command::Man { folder } => clap_mangen::generate_to(Cli::command(), folder)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "actiond", &mut script);
            say!("{}", String::from_utf8_lossy(&script).trim_end());
        }
    }
    Ok(ExitCode::SUCCESS)
}
