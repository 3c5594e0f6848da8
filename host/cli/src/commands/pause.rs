//! `actiond pause` and `actiond resume`.

use actiond_core::pause::PauseScope;
use actiond_core::text::Inert;
use actiond_gate::requests::{Pausing, Resuming};
use actiond_gate::views::PauseList;

use crate::client::{Client, Listener};
use crate::global::Global;
use crate::terminal;

/// With no option, everything.
#[derive(clap::Args)]
pub struct Scope {
    /// Only this agent [default: everything]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only what agents propose for this person
    #[arg(long, value_name = "NAME", conflicts_with = "agent")]
    user: Option<String>,
    /// Only this action
    #[arg(long, value_name = "NAME", conflicts_with_all = ["agent", "user"])]
    action: Option<String>,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    scope: Scope,
    /// Why, for whoever resumes it
    #[arg(long)]
    note: Option<String>,
    /// Only list what is paused
    #[arg(long, conflicts_with_all = ["agent", "user", "action", "note"])]
    list: bool,
}

impl From<Scope> for PauseScope {
    fn from(scope: Scope) -> Self {
        let who = scope.agent.map(Self::Agent).or(scope.user.map(Self::User));
        who.or(scope.action.map(Self::Action)).unwrap_or(Self::Everything)
    }
}

pub async fn pause(global: &Global, args: PauseArgs) -> anyhow::Result<()> {
    let client = Client::from_env(global, Listener::Review)?;
    let pauses = if args.list {
        client.get("/v1/pauses").await?
    } else {
        client.post("/v1/pause", &Pausing { scope: args.scope.into(), note: args.note }).await?
    };
    show(global, &pauses);
    Ok(())
}

pub async fn resume(global: &Global, scope: Scope) -> anyhow::Result<()> {
    show(
        global,
        &Client::from_env(global, Listener::Review)?
            .post("/v1/resume", &Resuming { scope: scope.into(), at: None })
            .await?,
    );
    Ok(())
}

fn show(global: &Global, list: &PauseList) {
    if global.json {
        return terminal::say_json(list);
    }
    if list.pauses.is_empty() {
        say!("Nothing is paused.");
    }
    for pause in &list.pauses {
        let note = pause.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        let end = pause.until.map(|until| format!(", until {until}")).unwrap_or_default();
        let line = format!("{} is paused, by {} at {}{end}{note}", pause.scope.in_words(), pause.by, pause.at);
        say!("{}", Inert(&line));
    }
}
