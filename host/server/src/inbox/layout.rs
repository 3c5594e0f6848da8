//! What surrounds every page.

use actiond_core::text::{Inert, excerpt};
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::assets;
use super::site::Site;
use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{number, sentence};

const QUEUE: &str = "Queue";
const SECTIONS: [(&str, &str); 6] = [
    (QUEUE, "/"),
    ("History", "/history"),
    (super::standing::SECTION, "/standing"),
    ("Actions", "/actions"),
    ("Agents", "/agents"),
    ("Insights", "/insights"),
];
/// How many of those are shown to someone who sees only their own proposals.
const FOR_USERS: usize = 3;

const KEYS: [(&str, &str); 9] = [
    ("j", "Next in a list"),
    ("k", "Previous in a list"),
    ("/", "Search"),
    ("a", "Go to Approve; Enter confirms"),
    ("d", "Go to Deny; Enter confirms"),
    ("c", "Write a note"),
    ("e", "Edit"),
    ("n", "Next proposal"),
    ("q", "Back to the queue"),
];

impl Visitor {
    /// `section` is the tab that the page belongs to. Elements marked `data-live` are kept up to date.
    pub fn page(&self, section: &str, title: &str, content: Markup) -> Response {
        let site = &self.site;
        let waiting = self.backlog.pending + self.backlog.unknown;
        let sections = if self.reviewer.own_only { &SECTIONS[..FOR_USERS] } else { &SECTIONS };
        let is_shown =
            |(name, _): &&(&str, &str)| *name != super::standing::SECTION || self.offers_standing || *name == section;
        let body = html! {
            body data-changes=(site.to("/changes")) data-person=(self.reviewer.name) {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href=(site.to("/")) data-key="q" { (brand(site)) }
                    nav aria-label="Sections" {
                        @for &(name, path) in sections.iter().filter(is_shown) {
                            a href=(site.to(path)) aria-current=[(name == section).then_some("page")] {
                                (name)
                                @if name == QUEUE {
                                    span #waiting data-live { @if waiting > 0 { span.count { (number(waiting)) } } }
                                }
                            }
                        }
                    }
                    div.account {
                        span.who { (inert(&self.reviewer.name)) @if self.reviewer.read_only { " (read-only)" } }
                        @if self.has_connections { a.plain href=(site.to(super::connections::PATH)) { "Connections" } }
                    button.plain.wide-only popovertarget="keys" data-key="?" { "Keys" }
                        (self.form("/logout", html! { button.plain { "Log out" } }))
                    }
                }
                div #connection .strip role="status" {}
                div #keys-off .strip role="status" hidden {
                    "Keys are off, since you seem to be typing outside a box. Press Esc or click to turn them on."
                }
                main #main { (content) }
                div #keys .card popover {
                    h2 { "Keys" }
                    dl.facts { @for (key, effect) in KEYS { dt { kbd { (key) } } dd { (effect) } } }
                }
            }
        };
        document(site, title, body)
    }
}

/// A page for someone who may not be logged in.
pub(super) fn alone(site: &Site, status: StatusCode, title: &str, content: Markup) -> Response {
    let body = html! { body { main.alone { p.brand { (brand(site)) } div.card { (content) } } } };
    (status, document(site, title, body)).into_response()
}

/// `back` is the page whose form was refused.
pub(super) fn trouble(site: &Site, status: StatusCode, detail: &str, back: Option<&str>) -> Response {
    let title = status.canonical_reason().unwrap_or("Error");
    let content = html! {
        h1 { (title) }
        p { (inert(&sentence(detail))) }
        a.button href=(site.to(back.unwrap_or("/"))) {
            @if status == StatusCode::UNAUTHORIZED { "Log in" } @else if back.is_some() { "Go back" } @else { "Go to the queue" }
        }
    };
    alone(site, status, title, content)
}

fn brand(site: &Site) -> Markup {
    html! { img src=(assets::link(site, "icon.svg")) alt="" width="24" height="24"; "actiond" }
}

fn document(site: &Site, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (Inert(&excerpt(title, 80)).to_string()) " · actiond" }
                link rel="icon" href=(assets::link(site, "icon.svg"));
                link rel="stylesheet" href=(assets::link(site, "inbox.css"));
                script type="module" src=(assets::link(site, "inbox.js")) {}
            }
            (body)
        }
    };
    Html(page.into_string()).into_response()
}
