//! A plan's steps: each one's change at a glance, opening to its full detail.

use actiond_config::Snapshot;
use actiond_core::facts::in_order;
use actiond_core::proposal::{Proposal, State};
use actiond_gate::WholePlan;
use actiond_gate::views::{ONLY_ADVISES, PlanDetail, StepDetail};
use maud::{Markup, html};

use super::{FORM, SKIP};
use crate::inbox::form::Fields;
use crate::inbox::permits;
use crate::inbox::proposal::page::permits_title;
use crate::inbox::proposal::{facts, params, standing};
use crate::inbox::text::{inert, value};
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, badge, card, effect_badge, notice, state_badge, untrusted};

/// `ticked` is present if this person can leave steps out.
pub(super) fn list(
    visitor: &Visitor,
    whole: &WholePlan,
    plan: &PlanDetail,
    obstacles: &[Option<String>],
    ticked: Option<&Fields>,
    snapshot: &Snapshot,
) -> Markup {
    let live = whole.steps.iter().filter(|step| !step.state.has_ended()).count();
    html! {
        section.card.list {
            h2 { "Steps" span.quiet { "In the order in which they run" } }
            ol.steps {
                @for (at, (proposal, step)) in whole.steps.iter().zip(&plan.steps).enumerate() {
                    li.left-out[step.left_out_by.is_some()] {
                        div.line {
                            span.number { (at + 1) }
                            p.summary { (inert(&proposal.summary)) }
                            @if let Some(ticked) = ticked.filter(|_| live > 1 && !proposal.state.has_ended()) {
                                @let name = format!("{SKIP}{}", proposal.id);
                                label.check.small {
                                    input type="checkbox" form=(FORM) name=(name) checked[ticked.get(&name).is_some()] aria-label={ "Leave out step " (at + 1) };
                                    "Leave out"
                                }
                            }
                        }
                        (badges(proposal, step, plan.head.state))
                        @if let Some(why) = &obstacles[at] { (notice(Tone::Warn, inert(why))) }
                        @if step.left_out_by.is_none() { (glance(step)) }
                        details { summary.small { "Details" } (detail(visitor, proposal, step, snapshot)) }
                    }
                }
            }
        }
    }
}

fn badges(proposal: &Proposal, step: &StepDetail, plan_state: State) -> Markup {
    html! {
        p.badges {
            @if let Some(name) = &step.left_out_by {
                (badge(Tone::Neutral, html! { "left out by " (inert(name)) }))
            } @else if proposal.waits_its_turn() {
                (badge(Tone::Neutral, "waits its turn"))
            } @else if proposal.state != State::Pending || plan_state != State::Pending {
                (state_badge(proposal.state))
            }
            @if let Some(effect) = step.detail.effect { (effect_badge(effect)) }
            @if step.detail.flags.iter().any(|flag| flag.field.starts_with("params") || flag.is_in_a_fact()) { (badge(Tone::Bad, "suspicious text")) }
            @if proposal.state == State::Pending {
                @for demand in &proposal.escalations { span.quiet.small { (inert(&demand.reason)) } }
                @if proposal.escalations.is_empty() { span.quiet.small { "Policy allows this step" } }
            }
        }
    }
}

fn glance(step: &StepDetail) -> Markup {
    let view = &step.detail.proposal;
    let moved: Vec<_> = in_order(&view.facts).into_iter().filter(|fact| fact.previous.is_some()).collect();
    let changing: Vec<_> = in_order(step.expected_facts()).into_iter().filter(|fact| fact.will_change()).collect();
    html! {
        @if !moved.is_empty() && view.state == State::Pending {
            div.notice.warn role="alert" {
                strong { "The target has changed since it was last shown." }
                dl.params { @for fact in moved { (facts::row(fact, &fact.readable_previous().unwrap_or_default(), &fact.readable_value())) } }
            }
        }
        @if !changing.is_empty() {
            dl.params { @for fact in &changing { (facts::row(fact, &fact.readable_value(), &fact.readable_to().unwrap_or_default())) } }
        }
        @for fact in in_order(&step.changes_by_earlier_steps()) {
            div.quiet.small {
                (inert(&fact.label)) " is " (value(&fact.readable_value())) " now. It is " (value(&fact.readable_to().unwrap_or_default()))
                " only after the steps above."
            }
        }
        @if step.detail.advisory { (notice(Tone::Warn, ONLY_ADVISES)) }
        @if let Some(error) = &view.error { (notice(Tone::of(view.state), inert(&error.message))) }
        @if view.state == State::Blocked { (notice(Tone::Bad, inert(&view.decision.reason))) }
        @if let Some(advice) = &step.detail.advice { (untrusted("The advisor says (untrusted)", inert(advice))) }
    }
}

fn detail(visitor: &Visitor, proposal: &Proposal, step: &StepDetail, snapshot: &Snapshot) -> Markup {
    let detail = &step.detail;
    html! {
        div.stack {
            (params::card(visitor, proposal, detail, snapshot))
            (facts::as_read(detail))
            @if !detail.permits.is_empty() {
                (card(permits_title(proposal.state == State::Pending), html! {
                    (permits::list(&detail.permits))
                    @if step.foreseen_facts.is_some() { p.quiet.small { "These use the facts as they are now. The step will use them as the earlier steps leave them." } }
                }))
            }
            (standing::covers(visitor, proposal))
            a href=(visitor.site.proposal(&proposal.id)) {
                @if proposal.state == State::Unknown { "Resolve this step on its own page" } @else { "This step's own page" }
            }
        }
    }
}
