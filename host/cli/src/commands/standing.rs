//! `actiond standing`.

use actiond_core::percent;
use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::views::{StandingPage, StandingView, same_in_words};

use crate::client::{Client, Listener};
use crate::global::Global;
use crate::render::row;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the standing approvals that are in force, newest first
    List {
        /// Also those that have ended
        #[arg(long)]
        all: bool,
        /// Continue after this one
        #[arg(long, value_name = "ID")]
        after: Option<String>,
    },
    /// End one, so that people are asked again
    End { id: String },
}

pub async fn run(global: &Global, command: Command) -> anyhow::Result<()> {
    let client = Client::from_env(global, Listener::Review)?;
    match command {
        Command::List { all, after } => {
            let after = after.map(|id| format!("&after={}", percent::encode(&id))).unwrap_or_default();
            list(global, &client.get(&format!("/v1/standing?all={all}{after}")).await?);
        }
        Command::End { id } => {
            let ended: StandingView = client.delete(&format!("/v1/standing/{}", percent::encode(id.trim()))).await?;
            if global.json { terminal::say_json(&ended) } else { show(&ended) }
        }
    }
    Ok(())
}

fn list(global: &Global, page: &StandingPage) {
    if global.json {
        return terminal::say_json(page);
    }
    if page.standing.is_empty() {
        say!("There are no standing approvals.");
    }
    page.standing.iter().for_each(show);
    if let Some(next) = &page.next {
        note!("There are more: add --after {}", Inert(next));
    }
}

fn show(view: &StandingView) {
    say!("{}", Inert(&view.standing_id));
    match &view.ended {
        Some(why) => row("ended", why),
        None => row("left", Span::roughly(view.expires_at.since(Timestamp::now()))),
    }
    row("given by", view.given_by.join(" and "));
    row("given on", &view.given_on.summary);
    let user = view.user.as_ref().map(|user| format!(" for {user}")).unwrap_or_default();
    let same = view.same.as_ref().map(|same| format!(", with {}", same_in_words(same))).unwrap_or_default();
    row("covers", format_args!("rule {}: {} by {}{user}{same}", view.rule, view.action, view.agent));
    row("uses", format_args!("{}{}", view.uses, view.max_uses.map(|most| format!(" of {most}")).unwrap_or_default()));
    say!();
}
