//! One proposal: what it would do, what the gate knows of it, and then what the agent says.

use std::sync::Arc;

use actiond_core::outcome::ErrorCode;
use actiond_core::proposal::{Proposal, ReviewKind, State};
use actiond_gate::Refusal;
use actiond_gate::queries::Search;
use actiond_gate::views::ProposalDetail;
use axum::extract::State as Shared;
use axum::response::IntoResponse;
use maud::{Markup, html};

use super::{context, diff, facts, obstacles, panel, params, timeline};
use crate::Server;
use crate::extract::Id;
use crate::inbox::text::{self, inert, marked};
use crate::inbox::visitor::{AnyVisitor, Visitor};
use crate::inbox::widgets::{
    Tone, badge, card, distance, effect_badge, moment, notice, sentence, state_badge, time_left, title, untrusted,
};
use crate::inbox::{pauses, permits};
use crate::problem::{Answer, status_of};
use actiond_gate::views::ONLY_ADVISES;

/// How many of the queue are tried for one that this person can decide.
const LOOK_AHEAD: usize = 50;

/// A decision that the gate would not take, and the note that came with it.
pub(in crate::inbox) struct RefusedDecision<'a> {
    pub refusal: Refusal,
    pub note: &'a str,
}

impl RefusedDecision<'_> {
    pub fn notice(&self, has_note_box: bool) -> Markup {
        let content = html! {
            strong { "Not recorded: " } (inert(&sentence(&self.refusal.detail)))
            @if !self.note.is_empty() && !has_note_box { p { "Your note was: " (inert(self.note)) } }
        };
        notice(Tone::Bad, content)
    }
}

pub(in crate::inbox) async fn show(
    Shared(server): Shared<Arc<Server>>,
    AnyVisitor(visitor): AnyVisitor,
    Id(id): Id,
) -> Answer {
    match page(&server, &visitor, &id, None).await {
        // A search for an id leads here, whichever kind it is.
        Err(_) if server.gate.find_plan_for(&visitor.reviewer, &id).await.is_ok() => {
            Ok(visitor.site.redirect(&format!("/plans/{id}")))
        }
        answer => answer,
    }
}

pub(super) async fn page(server: &Server, visitor: &Visitor, id: &str, refused: Option<RefusedDecision<'_>>) -> Answer {
    let reviewer = &visitor.reviewer;
    let proposal = server.gate.find_for(reviewer, id).await?;
    let next = next_in_queue(server, visitor, &proposal.id).await?;
    let detail = server.gate.detail_for(reviewer, proposal.clone());
    let snapshot = server.gate.snapshot();
    let is_pending = proposal.state == State::Pending;
    let section = if is_pending || proposal.state == State::Unknown { "Queue" } else { "History" };
    // A denial can trip the breaker, and whoever gave it should hear so.
    let is_settled = proposal.state.has_ended() && proposal.state != State::Denied;
    let mut pauses = if is_settled { Vec::new() } else { server.gate.pauses().await? };
    pauses.retain(|pause| pause.scope.covers(&proposal.intent));
    let obstacle = obstacles::first(server, reviewer, &proposal, &pauses);
    let (mut context, mut timeline) = (html! {}, html! {});
    if reviewer.own_only {
        pauses.clear();
    } else {
        context = context::card(server, visitor, &proposal).await?;
        timeline = timeline::card(&proposal, &server.gate.timeline(proposal.id.clone()).await?);
    }
    let undo = if detail.undo.is_some() { server.gate.open_or_done_undo(&proposal).await? } else { None };
    let may_refresh = is_pending
        && proposal.plan.is_none()
        && detail.facts_hash.is_some()
        && !reviewer.own_only
        && reviewer.check_may_deny(&proposal).is_ok();
    let refresh = html! {
        @if may_refresh { (visitor.form(&format!("/proposals/{}/refresh", proposal.id), html! { button.slim { "Read again" } })) }
    };
    let note = refused.as_ref().map_or("", |refused| refused.note);
    let content = html! {
        @if let Some(refused) = &refused { (refused.notice(is_pending)) }
        (panel::changed(&visitor.site.proposal(&proposal.id)))
        article #proposal .stack data-live data-hold[is_pending]
            data-version={ (proposal.state.as_str()) (proposal.updated_at.0) (obstacle.is_some()) }
            data-source=(visitor.site.proposal(&proposal.id)) data-address=(visitor.site.proposal(&proposal.id)) {
            (header(&proposal, next.as_deref()))
            (pauses::notices(visitor, &pauses))
            @if let Some(undoes) = &proposal.origin.undoes {
                (notice(Tone::Info, html! {
                    strong { (inert(&undoes.by)) } " asked for this, to undo "
                    a href=(visitor.site.proposal(&undoes.proposal_id)) { "an earlier proposal" } "."
                }))
            }
            @if let Some(plan) = &proposal.plan {
                (notice(Tone::Info, html! { "Step " (plan.position + 1) " of " (plan.count) " in the plan " a href=(visitor.site.plan(&plan.id)) { (inert(&plan.title)) } }))
            }
            @if detail.advisory { (notice(Tone::Warn, ONLY_ADVISES)) }
            (warnings(&detail))
            @if let Some(why) = obstacle.as_ref().filter(|_| pauses.is_empty()) { (notice(Tone::Warn, inert(why))) }
            div.columns {
                div.stack {
                    (outcome(&detail, proposal.remarks.unfinished.as_deref()))
                    (facts::cards(&detail, refresh))
                    (params::card(visitor, &proposal, &detail, &snapshot))
                    @if let Some(original) = &proposal.proposed_params {
                        (card("Changed by an approver", diff::table(original, &proposal.intent.params, snapshot.action_of(&proposal).map(|it| &*it.manifest))))
                    }
                    @if (is_pending && !detail.advisory && !reviewer.own_only) || !detail.permits.is_empty() {
                        (card(permits_title(is_pending), permits::list(&detail.permits)))
                    }
                    (context)
                    @if proposal.origin.undoes.is_none() && proposal.plan.as_ref().is_none_or(|plan| plan.position == 0) { (agents_word(&detail)) }
                    (timeline)
                }
                div.stack.side {
                    section.card.about { h2 { "Details" } (details(&proposal)) }
                    (panel::card(visitor, &proposal, &detail, &snapshot, obstacle.as_deref(), note))
                    @if !reviewer.own_only { (panel::undo(visitor, &proposal, &detail, undo)) }
                }
            }
        }
    };
    let page = visitor.page(section, &proposal.summary, content);
    Ok((refused.map_or(http::StatusCode::OK, |refused| status_of(refused.refusal.code)), page).into_response())
}

pub(in crate::inbox) fn permits_title(is_pending: bool) -> Markup {
    html! {
        @if is_pending { "Approval permits only these requests" } @else { "Requests within its scope" }
        span.quiet { "Anything else is stopped before it is sent" }
    }
}

/// The link to the next that this person may decide, wrapping round to the first.
pub(in crate::inbox) async fn next_in_queue(
    server: &Server,
    visitor: &Visitor,
    id: &str,
) -> Result<Option<String>, Refusal> {
    let first = Search {
        state: Some(State::Pending),
        decider: visitor.reviewer.known_as(),
        user: visitor.reviewer.own_only.then(|| visitor.reviewer.name.clone()),
        limit: LOOK_AHEAD,
        ..Search::default()
    };
    let needs_them = |next: &Proposal| {
        let progress = server.gate.progress(next);
        let has_approved = progress.iter().any(|it| it.includes(&visitor.reviewer.name));
        next.id != id && !has_approved && visitor.reviewer.check_may_approve_for(next.demands(), next).is_ok()
    };
    for search in [Search { after: Some(id.into()), ..first.clone() }, first] {
        if let Some(next) = server.gate.search(search).await?.proposals.into_iter().find(needs_them) {
            return Ok(Some(visitor.site.place_of(&next)));
        }
    }
    Ok(None)
}

fn header(proposal: &Proposal, next: Option<&str>) -> Markup {
    html! {
        header.heading.split {
            div {
                (title(&proposal.summary))
                p.badges {
                    (state_badge(proposal.state))
                    @if let Some(action) = &proposal.action { (effect_badge(action.effect)) }
                    @for label in proposal.action.iter().flat_map(|action| &action.labels) { (badge(Tone::Neutral, inert(label))) }
                    span.quiet {
                        "Proposed " (distance(proposal.created_at)) " ago by " (proposal.intent.agent)
                        @if let Some(user) = &proposal.intent.user { " for " (inert(user)) }
                        @if let Some(due) = proposal.due_at.filter(|_| proposal.state == State::Pending) {
                            " · " (time_left(due)) " left to decide"
                        }
                    }
                }
                @if proposal.state == State::Pending {
                    p.phone-only { (inert(&proposal.decision.reason)) " " a href="#decision" { "Go to the decision" } }
                }
            }
            @if let Some(next) = next { a.button.slim href=(next) data-key="n" { "Next in the queue" } }
        }
    }
}

fn warnings(detail: &ProposalDetail) -> Markup {
    html! {
        @if let Some(incident) = &detail.incident {
            (notice(Tone::Bad, html! { strong { (inert(&incident.by)) " marked this as an incident: " } (inert(&incident.note)) }))
        }
        @if !detail.flags.is_empty() { (steering()) }
    }
}

pub(in crate::inbox) fn steering() -> Markup {
    let content = html! {
        strong { "Someone may be steering the agent. " }
        "Text that reads like an instruction to it, or hides itself, is " mark { "marked" } " " a href="#hearsay" { "below" } "."
    };
    notice(Tone::Bad, content)
}

fn details(proposal: &Proposal) -> Markup {
    let intent = &proposal.intent;
    html! {
        dl.facts {
            @if !intent.target.is_empty() { dt { "Target" } dd { code { (inert(&intent.target)) } } }
            dt { "Action" } dd { code { (inert(&intent.action)) } }
            dt { "Agent" } dd { (intent.agent) }
            @if let Some(user) = &intent.user { dt { "Acting for" } dd { (inert(user)) } }
            @if let Some(session) = &proposal.origin.session { dt { "Session" } dd { (inert(session)) } }
            dt { "Proposed" } dd { (moment(proposal.created_at)) }
            dt { "Id" } dd { code.small { (proposal.id) } }
        }
    }
}

fn outcome(detail: &ProposalDetail, unfinished: Option<&str>) -> Markup {
    let view = &detail.proposal;
    let writes = detail.proposal.writes;
    let resolution = view.reviews.last().filter(|review| review.verdict == ReviewKind::Resolve);
    let content = html! {
        @if view.state == State::Unknown {
            p { strong {
                @if view.error.as_ref().is_some_and(|error| error.code == ErrorCode::PartlyDone) { "Only part of this was done" }
                @else { "This may or may not have happened" }
                ", and it will not be sent again."
            } }
        }
        @if let Some(review) = resolution {
            p { strong { (inert(&review.by)) " looked, and settled it as " (view.state.as_str()) "." } " The gate itself saw this:" }
        }
        // A proposal that was resolved as done has no error, but its last attempt keeps the cause of the doubt.
        @if let Some(error) = view.error.as_ref().or(resolution.and(detail.attempts.last()).and_then(|it| it.error.as_ref())) {
            (notice(Tone::of(view.state), html! {
                code { (error.code.to_string()) } " " (inert(&error.message))
                @if let Some(cause) = &error.detail { p { (inert(cause)) } }
            }))
        }
        @if !detail.attempts.is_empty() {
            p { "Writes: " (writes.accepted) " accepted, " (writes.refused) " refused, " (writes.in_doubt) " in doubt." }
        }
        @if let Some(unfinished) = unfinished { (notice(Tone::Warn, html! { "Accepted, but " (inert(unfinished)) "." })) }
        @if let Some(note) = &view.result_note { (notice(Tone::Warn, inert(note))) }
        @if let Some(result) = &view.result { (untrusted("The handler's result", text::value(result))) }
    };
    html! { @if view.state.has_ended() && !content.0.is_empty() { (card("Outcome", content)) } }
}

pub(in crate::inbox) fn agents_word(detail: &ProposalDetail) -> Markup {
    html! {
        section #hearsay .card.hearsay {
            h2 { "What the agent says" span.quiet { "Untrusted: the gate has checked none of it" } }
            @if let Some(reason) = &detail.reason { (untrusted("Its reason", marked(reason))) }
            @for evidence in &detail.evidence {
                (untrusted(html! { "Text from " (marked(&evidence.source)) }, marked(&evidence.text)))
            }
            @if detail.reason.is_none() && detail.evidence.is_empty() { p.quiet { "It gave no reason and no source." } }
        }
    }
}
