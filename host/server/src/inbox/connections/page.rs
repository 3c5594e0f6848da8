//! The page that lists a person's connections.

use std::sync::Arc;

use actiond_core::percent;
use actiond_core::upstream::Upstream;
use actiond_gate::{Account, AccountState};
use axum::extract::State;
use maud::{Markup, html};

use super::PATH;
use crate::Server;
use crate::inbox::text::inert;
use crate::inbox::visitor::{AnyVisitor, Visitor};
use crate::inbox::widgets::{Tone, badge, distance, empty, heading};
use crate::problem::Answer;

const ACTIONS_SHOWN: usize = 8;

pub(in crate::inbox) async fn show(State(server): State<Arc<Server>>, AnyVisitor(visitor): AnyVisitor) -> Answer {
    let accounts = server.gate.accounts(&visitor.reviewer).await?;
    let settings = server.gate.snapshot().settings.clone();
    let content = html! {
        (heading("Your connections", html! {
            "Agents that act for " strong { (inert(&visitor.reviewer.name)) } " use these accounts, as far as policy lets them. They never see a token."
        }))
        div.stack {
            @for account in &accounts { (card(&visitor, account, settings.upstreams.get(&account.upstream))) }
            @if accounts.is_empty() {
                div.card { (empty("There is nothing to connect", "No action here uses a person's own account.")) }
            }
        }
    };
    Ok(visitor.page("Connections", "Your connections", content))
}

fn card(visitor: &Visitor, account: &Account, upstream: Option<&Upstream>) -> Markup {
    let path = format!("{PATH}/{}", percent::encode(&account.upstream));
    let is_connected = matches!(account.state, AccountState::Connected(_));
    let (shown, more) = account.actions.split_at(account.actions.len().min(ACTIONS_SHOWN));
    html! {
        section.card.connection {
            div.split {
                h2 { (inert(&account.upstream)) }
                div.badges {
                    @match account.state {
                        AccountState::NotConnected => (badge(Tone::Neutral, "Not connected")),
                        AccountState::Connected(at) => (badge(Tone::Good, html! { "Connected " (distance(at)) " ago" })),
                        AccountState::Lapsed => (badge(Tone::Warn, "Expired or revoked")),
                        AccountState::Outdated => (badge(Tone::Warn, "Its settings have changed")),
                    }
                }
            }
            @if let Some((upstream, oauth)) = upstream.and_then(|it| Some((it, it.user_oauth()?))) {
                dl.facts {
                    dt { "Account at" } dd { (inert(upstream.url.host_str().unwrap_or_default())) }
                    @if let Some(scope) = &oauth.scope { dt { "Asks for" } dd { code { (inert(scope)) } } }
                    @if !shown.is_empty() {
                        dt { "Used by" }
                        dd { (inert(&shown.join(", "))) @if !more.is_empty() { " and " (more.len()) " more" } }
                    }
                }
            }
            div.buttons {
                @if !shown.is_empty() {
                    (visitor.form(&format!("{path}/connect"), html! {
                        button.primary[!is_connected] { @if is_connected { "Connect anew" } @else { "Connect" } }
                    }))
                }
                @if account.state != AccountState::NotConnected {
                    (visitor.form(&format!("{path}/end"), html! { button.deny { "Disconnect" } }))
                }
            }
            @if is_connected { p.quiet.small { "Either ends the proposals and standing approvals that rest on this connection." } }
        }
    }
}
