//! One line for each proposal in a list.

use actiond_core::proposal::{Proposal, State};
use actiond_core::text::excerpt;
use maud::{Markup, html};

use super::text::inert;
use super::visitor::Visitor;
use super::widgets::{Tone, approvers, badge, distance, effect_badge, names, state_badge, time_left};
use crate::Server;

/// Nothing is decided from a row, and the proposal's page has the whole summary.
const ROW_CHARACTERS: usize = 400;

pub(super) fn list(server: &Server, visitor: &Visitor, proposals: &[Proposal]) -> Markup {
    html! { ul.rows { @for proposal in proposals { li { (row(server, visitor, proposal)) } } } }
}

/// The proposals of one session stand together, where the first of them would.
pub(super) fn by_session(server: &Server, visitor: &Visitor, proposals: &[Proposal]) -> Markup {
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
    let is_flagged = proposal.flags.iter().any(|flag| !visitor.reviewer.own_only || !flag.is_in_a_fact());
    html! {
        a.row href=(visitor.site.proposal(&proposal.id)) {
            span.what {
                span.summary { (inert(&excerpt(&proposal.summary, ROW_CHARACTERS))) }
                span.meta {
                    span { (intent.agent) @if let Some(user) = &intent.user { " for " (inert(user)) } }
                    code { (inert(&intent.action)) }
                    @if !deciders.is_empty() { span { "decided by " (names(&deciders, ", ")) } }
                    @else if let Some(cover) = proposal.covers.iter().find(|it| it.is_used) { span { "standing approval by " (names(&cover.given_by, ", ")) } }
                    @else if let Some(rule) = &proposal.decision.rule { span { "rule " (inert(rule)) } }
                    @if let Some(review) = proposal.resolution() { span { "resolved by " (inert(&review.by)) } }
                }
            }
            span.badges {
                @if is_flagged { (badge(Tone::Bad, "suspicious text")) }
                @if proposal.incident.is_some() && !visitor.reviewer.own_only { (badge(Tone::Bad, "incident")) }
                @if proposal.was_edited() { (badge(Tone::Neutral, "edited")) }
                @if is_pending { (escalation_badges(server, visitor, proposal)) } @else { (state_badge(proposal.state)) }
            }
            span.when {
                span { (distance(proposal.created_at)) " ago" }
                @if let Some(due) = proposal.due_at.filter(|_| is_pending) { span.quiet { (time_left(due)) " left" } }
            }
        }
    }
}

fn escalation_badges(server: &Server, visitor: &Visitor, proposal: &Proposal) -> Markup {
    let reviewer = &visitor.reviewer;
    html! {
        @for progress in server.gate.progress(proposal) {
            @let (escalation, so_far) = (&progress.escalation, progress.counted());
            @if !reviewer.counts_toward(escalation, proposal) {
                (badge(Tone::Neutral, html! { "for " (approvers(escalation)) }))
            }
            @if escalation.quorum > 1 || so_far > 0 {
                @let yours = if progress.includes(&reviewer.name) { ", one yours" } else { "" };
                (badge(Tone::Info, format!("{so_far} of {} approvals{yours}", escalation.quorum)))
            }
        }
        @if let Some(action) = &proposal.action { (effect_badge(action.effect)) }
    }
}
