//! Standing approvals: who gave each, what it covers, what it has been used for, and the button that ends it.

use std::sync::Arc;

use actiond_gate::requests::check_label;
use actiond_gate::views::{BriefProposal, StandingView, same_in_words};
use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use super::form::Submission;
use super::site::with_query;
use super::text::inert;
use super::visitor::{AnyVisitor, Visitor};
use super::widgets::{Tone, badge, distance, empty, heading, names, state_badge, time_left};
use crate::Server;
use crate::extract::{Id, Query};
use crate::problem::Answer;

const PAGE: usize = 20;
/// How many uses are shown before the rest are folded away.
const USES_IN_VIEW: usize = 3;
pub(super) const SECTION: &str = "Standing";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    all: bool,
    after: Option<String>,
}

pub(super) async fn list(
    State(server): State<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Query(Listing { all, after }): Query<Listing>,
) -> Answer {
    check_label("after", after.as_deref())?;
    let page = server.gate.standing_approvals(&visitor.reviewer, all, after, PAGE).await?;
    let link = |all: bool, after| {
        visitor.site.to(&with_query("/standing", [("all", if all { "true" } else { "" }), ("after", after)]))
    };
    let content = html! {
        div.split {
            (heading("Standing approvals", "Each lets proposals like an approved one go ahead with nobody asked."))
            nav.segments aria-label="Which" {
                a href=(link(false, "")) aria-current=[(!all).then_some("page")] { "In force" }
                a href=(link(true, "")) aria-current=[all.then_some("page")] { "All" }
            }
        }
        div #standing .stack data-live {
            @for view in &page.standing { (card(&visitor, view)) }
            @if page.standing.is_empty() {
                div.card { (empty(if all { "None has been given" } else { "None is in force" }, "Where a rule offers one, it can be given with an approval.")) }
            }
            @if let Some(next) = &page.next { div.paging { a.button rel="next" href=(link(all, next)) { "Next page" } } }
        }
    };
    Ok(visitor.page(SECTION, "Standing approvals", content))
}

pub(super) async fn show(State(server): State<Arc<Server>>, AnyVisitor(visitor): AnyVisitor, Id(id): Id) -> Answer {
    let view = server.gate.standing_approval(&visitor.reviewer, &id).await?;
    let content = html! {
        (heading("Standing approval", html! { a href=(visitor.site.to("/standing")) { "All that are in force" } }))
        div #standing .stack data-live { (card(&visitor, &view)) }
    };
    Ok(visitor.page(SECTION, "Standing approval", content))
}

pub(super) async fn end(State(server): State<Arc<Server>>, Id(id): Id, Submission(visitor, _): Submission) -> Answer {
    let ended = server.gate.end_standing(visitor.reviewer, id).await?;
    Ok(visitor.site.redirect(&format!("/standing/{}", ended.standing_id)))
}

fn card(visitor: &Visitor, view: &StandingView) -> Markup {
    let (in_view, folded) = view.used_for.split_at(view.used_for.len().min(USES_IN_VIEW));
    html! {
        section.card.standing {
            div.split {
                h2 {
                    code { (inert(&view.action)) }
                    span.quiet { "by " (inert(&view.agent)) @if let Some(user) = &view.user { " for " (inert(user)) } }
                }
                div.badges {
                    @if let Some(why) = &view.ended {
                        (badge(Tone::Neutral, html! { "Ended: " (inert(why)) }))
                    } @else {
                        (badge(Tone::Good, html! { "In force for " (time_left(view.expires_at)) }))
                        @if !visitor.reviewer.read_only {
                            (visitor.form(&format!("/standing/{}/end", view.standing_id), html! { button.slim.deny { "End now" } }))
                        }
                    }
                }
            }
            dl.facts {
                dt { "Given by" } dd { (names(&view.given_by, " and ")) ", " (distance(view.given_at)) " ago" }
                dt { "Given on" } dd { (proposals(visitor, std::slice::from_ref(&view.given_on))) }
                dt { "Covers" }
                dd {
                    "What rule " strong { (inert(&view.rule)) } " asks"
                    @if let Some(same) = &view.same { ", with " (inert(&same_in_words(same))) } "."
                }
                dt { "Used" }
                dd {
                    (view.uses) @if let Some(most) = view.max_uses { " of " (most) } @if view.max_uses.unwrap_or(view.uses) == 1 { " time" } @else { " times" }
                    (proposals(visitor, in_view))
                    @if !folded.is_empty() { details { summary { (folded.len()) " earlier" } (proposals(visitor, folded)) } }
                }
            }
        }
    }
}

fn proposals(visitor: &Visitor, proposals: &[BriefProposal]) -> Markup {
    html! {
        ul.earlier {
            @for proposal in proposals {
                li {
                    (state_badge(proposal.state))
                    a href=(visitor.site.proposal(&proposal.proposal_id)) { (inert(&proposal.summary)) }
                    span.quiet.small { (distance(proposal.created_at)) " ago" }
                }
            }
        }
    }
}
