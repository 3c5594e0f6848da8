//! One line for each proposal in a list.

use std::collections::BTreeSet;

use actiond_core::intent::Intent;
use actiond_core::manifest::Effect;
use actiond_core::proposal::{Proposal, State};
use actiond_core::text::excerpt;
use actiond_gate::views::Progress;
use actiond_gate::{Refusal, WholePlan};
use maud::{Markup, html};

use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, approvers, badge, distance, effect_badge, names, state_badge, steps_in_words, time_left};
use crate::Server;

/// Nothing is decided from a row, and the proposal's page has the whole summary.
const ROW_CHARACTERS: usize = 400;

pub(super) fn list(server: &Server, visitor: &Visitor, proposals: &[Proposal]) -> Markup {
    html! { ul.rows { @for proposal in proposals { li { (row(server, visitor, proposal)) } } } }
}

/// The proposals of one session stand together, where the first of them would.
pub(super) fn by_session(server: &Server, visitor: &Visitor, proposals: &[Proposal], plans: &[WholePlan]) -> Markup {
    let row = |server, visitor, proposal: &Proposal| match plans.iter().find(|it| it.plan.steps.contains(&proposal.id))
    {
        Some(whole) => plan_row(server, visitor, proposal, whole),
        None => row(server, visitor, proposal),
    };
    let mut groups: Vec<Vec<&Proposal>> = Vec::new();
    for proposal in proposals {
        match groups.iter_mut().find(|group| share_a_session(group[0], proposal)) {
            Some(group) => group.push(proposal),
            None => groups.push(vec![proposal]),
        }
    }
    html! {
        ul.rows {
            @for group in groups {
                @if let (Some(session), [first, _, ..]) = (&group[0].origin.session, &group[..]) {
                    li.session {
                        p.small { (group.len()) " from one session of " (first.intent.agent) ": " (inert(session)) }
                        ul.rows { @for proposal in &group { li { (row(server, visitor, proposal)) } } }
                    }
                } @else {
                    li { (row(server, visitor, group[0])) }
                }
            }
        }
    }
}

/// An agent names its own sessions, so the name alone could join another's.
fn share_a_session(one: &Proposal, other: &Proposal) -> bool {
    one.origin.session.is_some()
        && (&one.origin.session, &one.intent.agent, &one.intent.user)
            == (&other.origin.session, &other.intent.agent, &other.intent.user)
}

fn row(server: &Server, visitor: &Visitor, proposal: &Proposal) -> Markup {
    let intent = &proposal.intent;
    let is_pending = proposal.state == State::Pending;
    let deciders = proposal.deciders();

    html! {
        a.row href=(visitor.site.proposal(&proposal.id)) {
            span.what {
                span.summary { (inert(&excerpt(&proposal.summary, ROW_CHARACTERS))) }
                span.meta {
                    (owner(intent))
                    code { (inert(&intent.action)) }
                    @if let Some(plan) = &proposal.plan { span { "step " (plan.position + 1) " of " (plan.count) } }
                    @if !deciders.is_empty() { span { "decided by " (names(&deciders, ", ")) } }
                    @else if let Some(cover) = proposal.covers.iter().find(|it| it.is_used) { span { "standing approval by " (names(&cover.given_by, ", ")) } }
                    @else if let Some(rule) = &proposal.decision.rule { span { "rule " (inert(rule)) } }
                    @if let Some(review) = proposal.resolution() { span { "resolved by " (inert(&review.by)) } }
                }
            }
            span.badges {
                @if is_flagged(visitor, proposal) { (badge(Tone::Bad, "suspicious text")) }
                @if proposal.incident.is_some() && !visitor.reviewer.own_only { (badge(Tone::Bad, "incident")) }
                @if proposal.was_edited() { (badge(Tone::Neutral, "edited")) }
                @if is_pending { (demand_badges(visitor, proposal, &server.gate.progress(proposal), proposal.action.as_ref().map(|it| it.effect))) } @else { (state_badge(proposal.state)) }
            }
            (times(proposal))
        }
    }
}

/// The plans that these pending proposals stand for.
pub(super) async fn plans_of(server: &Server, proposals: &[Proposal]) -> Result<Vec<WholePlan>, Refusal> {
    let mut plans = Vec::new();
    for plan in proposals.iter().filter_map(|proposal| proposal.plan.as_ref()) {
        plans.push(server.gate.glance_at_plan(&plan.id).await?);
    }
    Ok(plans)
}

fn plan_row(server: &Server, visitor: &Visitor, lead: &Proposal, whole: &WholePlan) -> Markup {
    let live: Vec<_> = whole.steps.iter().filter(|step| !step.state.has_ended()).collect();
    let actions: BTreeSet<_> = live.iter().map(|step| &step.intent.action).collect();
    let effects = || live.iter().filter_map(|step| Some(step.action.as_ref()?.effect));
    let effect = [Effect::Irreversible, Effect::Reversible, Effect::Read]
        .into_iter()
        .find(|effect| effects().any(|it| it == *effect));
    html! {
        a.row href=(visitor.site.plan(&whole.plan.id)) {
            span.what {
                span.summary { "Plan of " (steps_in_words(live.len())) ": " q { (inert(lead.plan.as_ref().map_or("", |plan| &plan.title))) } }
                span.meta { (owner(&lead.intent)) @for action in actions { code { (inert(action)) } } }
            }
            span.badges {
                @if live.iter().any(|step| is_flagged(visitor, step)) { (badge(Tone::Bad, "suspicious text")) }
                @if whole.steps.iter().any(|step| !step.attempts.is_empty()) { (badge(Tone::Warn, "paused")) }
                (demand_badges(visitor, lead, &server.gate.plan_progress(whole), effect))
            }
            (times(lead))
        }
    }
}

fn is_flagged(visitor: &Visitor, proposal: &Proposal) -> bool {
    proposal.flags.iter().any(|flag| !visitor.reviewer.own_only || !flag.is_in_a_fact())
}

fn owner(intent: &Intent) -> Markup {
    html! { span { (intent.agent) @if let Some(user) = &intent.user { " for " (inert(user)) } } }
}

fn times(proposal: &Proposal) -> Markup {
    html! {
        span.when {
            span { (distance(proposal.created_at)) " ago" }
            @if let Some(due) = proposal.due_at.filter(|_| proposal.state == State::Pending) { span.quiet { (time_left(due)) " left" } }
        }
    }
}

fn demand_badges(visitor: &Visitor, proposal: &Proposal, approvals: &[Progress], effect: Option<Effect>) -> Markup {
    let reviewer = &visitor.reviewer;
    html! {
        @for progress in approvals {
            @let (escalation, so_far) = (&progress.escalation, progress.counted());
            @if !reviewer.counts_toward(escalation, proposal) {
                (badge(Tone::Neutral, html! { "for " (approvers(escalation)) }))
            }
            @if escalation.quorum > 1 || so_far > 0 {
                @let yours = if progress.includes(&reviewer.name) { ", one yours" } else { "" };
                (badge(Tone::Info, format!("{so_far} of {} approvals{yours}", escalation.quorum)))
            }
        }
        @if let Some(effect) = effect { (effect_badge(effect)) }
    }
}
