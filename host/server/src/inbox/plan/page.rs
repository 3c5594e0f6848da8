//! One plan: what its steps add up to, each step's change, and then what the agent says.

use std::sync::Arc;

use actiond_core::digest::Digest;
use actiond_core::proposal::{Proposal, State};
use actiond_gate::views::PlanDetail;
use axum::extract::State as Shared;
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::{panel, steps};
use crate::Server;
use crate::extract::Id;
use crate::inbox::form::Fields;
use crate::inbox::pauses;
use crate::inbox::proposal::obstacles;
use crate::inbox::proposal::page::{RefusedDecision, agents_word, next_in_queue, steering};
use crate::inbox::proposal::panel::changed;
use crate::inbox::text::{inert, marked};
use crate::inbox::visitor::{AnyVisitor, Visitor};
use crate::inbox::widgets::{Tone, card, distance, effect_badge, notice, state_badge, steps_in_words, time_left};
use crate::problem::{Answer, status_of};

pub(in crate::inbox) async fn show(
    Shared(server): Shared<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Id(id): Id,
) -> Answer {
    page(&server, &visitor, &id, None, &Fields::default()).await
}

/// `ticked` is the form of a decision that was refused.
pub(super) async fn page(
    server: &Server,
    visitor: &Visitor,
    id: &str,
    refused: Option<RefusedDecision<'_>>,
    ticked: &Fields,
) -> Answer {
    let whole = server.gate.find_plan_for(&visitor.reviewer, id).await?;
    let plan = server.gate.plan_detail(Some(&visitor.reviewer), whole.clone());
    let head = &plan.head;
    let is_pending = head.state == State::Pending;
    let lead = whole.steps.iter().find(|step| !step.state.has_ended());
    let next = next_in_queue(server, visitor, lead.map_or(id, |lead| &lead.id)).await?;

    let is_settled = head.state.has_ended() && head.state != State::Denied;
    let mut pauses = if is_settled { Vec::new() } else { server.gate.pauses().await? };
    pauses.retain(|pause| whole.steps.iter().any(|step| pause.scope.covers(&step.intent)));
    let obstacle_of = |step: &Proposal| {
        let over_it: Vec<_> = pauses.iter().filter(|pause| pause.scope.covers(&step.intent)).cloned().collect();
        obstacles::first(server, &visitor.reviewer, step, &over_it)
    };
    let obstacles: Vec<_> = whole.steps.iter().map(obstacle_of).collect();
    let address = visitor.site.plan(id);
    let states: Vec<_> = whole.steps.iter().map(|step| (step.state, step.updated_at)).collect();
    let version = Digest::of_json(&(head.state, states, &obstacles));
    let may_skip =
        lead.is_some_and(|lead| is_pending && visitor.reviewer.check_may_skip(&whole.plan.demands, lead).is_ok());

    let content = html! {
        @if let Some(refused) = &refused { (refused.notice(is_pending)) }
        (changed(&address))
        article #plan .stack data-live data-hold[is_pending] data-version=(version) data-source=(address) data-address=(address) {
            (header(&plan, next.as_deref()))
            @if !visitor.reviewer.own_only { (pauses::notices(visitor, &pauses)) }
            @if plan.steps.iter().any(|step| !step.detail.flags.is_empty()) { (steering()) }
            @if is_pending && whole.steps.iter().any(|step| !step.attempts.is_empty()) {
                (notice(Tone::Warn, html! { strong { "This plan was paused midway. " } "You are deciding only on the steps that have yet to run." }))
            }
            div.columns {
                div.stack {
                    (totals(&plan, may_skip))
                    (steps::list(visitor, &whole, &plan, &obstacles, may_skip.then_some(ticked), &server.gate.snapshot()))
                    @if let Some(first) = plan.steps.first() { (agents_word(&first.detail)) }
                }
                div.stack.side {
                    (panel::card(visitor, &whole, &plan, &obstacles, refused.as_ref().map_or("", |it| it.note)))
                }
            }
        }
    };
    let section = if !head.state.has_ended() || head.state == State::Unknown { "Queue" } else { "History" };
    let page = visitor.page(section, &head.title, content);
    Ok((refused.map_or(http::StatusCode::OK, |refused| status_of(refused.refusal.code)), page).into_response())
}

fn header(plan: &PlanDetail, next: Option<&str>) -> Markup {
    let head = &plan.head;
    html! {
        header.heading.split {
            div {
                h1 { "Plan of " (steps_in_words(plan.steps.len())) }
                p { span.quiet { "The agent calls it " } q { (marked(&head.title)) } }
                p.badges {
                    (state_badge(head.state))
                    span.quiet {
                        "Proposed " (distance(head.created_at)) " ago by " (head.agent)
                        @if let Some(user) = &head.user { " for " (inert(user)) }
                        @if let Some(due) = head.expires_at { " · " (time_left(due)) " left to decide" }
                    }
                }
            }
            @if let Some(next) = next { a.button.slim href=(next) data-key="n" { "Next in the queue" } }
        }
    }
}

fn totals(plan: &PlanDetail, may_skip: bool) -> Markup {
    let content = html! {
        ul.totals {
            @for total in &plan.totals {
                li {
                    strong { (total.count) " ×" } code { (inert(&total.action)) }
                    @if let Some(effect) = total.effect { (effect_badge(effect)) }
                    @if !total.amounts.is_empty() { strong.sum { (total.amounts.join(" + ")) } }
                }
            }
        }
        p.quiet.small {
            (plan.on_failure_in_words())
            @if may_skip { " These totals include any step that you tick to leave out." }
        }
    };
    card("In all", content)
}
