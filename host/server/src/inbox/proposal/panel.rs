//! Why a proposal came to people, how far they have got, and what this one can do about it.

use actiond_config::Snapshot;
use actiond_core::proposal::{Proposal, State};
use actiond_core::refusal::Refused;
use actiond_gate::views::{Progress, ProposalDetail, success};
use maud::{Markup, html};

use crate::inbox::form::{draft, hidden, note_box};
use crate::inbox::text::{inert, value};
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, approvers, names, notice, sentence, state_badge};

pub(super) fn card(
    visitor: &Visitor,
    proposal: &Proposal,
    detail: &ProposalDetail,
    snapshot: &Snapshot,
    obstacle: Option<&str>,
    note: &str,
) -> Markup {
    let is_pending = proposal.state == State::Pending;
    // The policy may have changed since a proposal ended, so its conditions are shown only before.
    let condition =
        |rule: Option<&str>| snapshot.policy.condition_of(rule.filter(|_| is_pending && !visitor.reviewer.own_only)?);
    html! {
        section #decision .card.decision {
            h2 { @if is_pending { "Your decision" } @else { "Decision" } }
            @if detail.approvals.is_empty() || proposal.state == State::Blocked {
                (ground(&proposal.decision.reason, proposal.decision.rule.as_deref(), None))
            }
            @for progress in &detail.approvals {
                @let rule = progress.escalation.rule.as_deref();
                (ground(&progress.escalation.reason, rule, condition(rule)))
                (quorum(progress))
            }
            (super::standing::covers(visitor, proposal))
            @if let Some(advice) = &detail.advice { (crate::inbox::widgets::untrusted("The advisor says (untrusted)", inert(advice))) }
            @match proposal.state {
                State::Pending if let Some(plan) = &proposal.plan => {
                    p { "It is decided with its plan, and not by itself." }
                    a.button.primary href=(visitor.site.plan(&plan.id)) { "Go to the plan" }
                },
                State::Pending => { (changed(&visitor.site.proposal(&proposal.id))) (decide(visitor, proposal, detail, obstacle, note)) },
                State::Unknown => (resolve(visitor, proposal, detail, snapshot, note)),
                state => (notice(Tone::of(state), verdict(proposal))),
            }
            @if proposal.state.has_ended() && visitor.reviewer.check_may_act().is_ok() { (incident(visitor, proposal)) }
        }
    }
}

/// What a person is deciding on never changes under them: the script only shows this.
pub(in crate::inbox) fn changed(page: &str) -> Markup {
    html! {
        div.changed.notice.warn role="status" hidden {
            "This has changed since you opened it. " a href=(page) { "Load it again" }
        }
    }
}

pub(in crate::inbox) fn ground(reason: &str, rule: Option<&str>, condition: Option<&str>) -> Markup {
    html! {
        div.ground {
            p { (inert(reason)) }
            @if let Some(rule) = rule {
                p.quiet.small {
                    "Rule " strong { (inert(rule)) }
                    @if let Some(condition) = condition { ": " code { (inert(condition)) } }
                }
            }
        }
    }
}

pub(in crate::inbox) fn quorum(progress: &Progress) -> Markup {
    let Progress { escalation, approved_by } = progress;
    html! {
        div.quorum {
            progress value=(progress.counted()) max=(escalation.quorum) aria-label="Approvals" {}
            p.small {
                strong { (progress.counted()) " of " (escalation.quorum) } " from "
                (approvers(escalation))
                @if !approved_by.is_empty() { ": " (names(approved_by, ", ")) }
            }
        }
    }
}

fn verdict(proposal: &Proposal) -> Markup {
    html! {
        @match (proposal.state, proposal.reviews.last()) {
            (State::Approved, _) if proposal.waits_its_turn() => "Approved, and waiting for the steps before it.",
            (State::Cancelled, _) if let Some(why) = proposal.plan.as_ref().and_then(|plan| plan.called_off.as_ref()) => { "It did not run, since " (inert(why)) "." },
            (State::Approved, _) => "Approved, and about to run.",
            (State::Running, _) => "Approved, and running.",
            (State::Succeeded, _) => { (inert(&success(proposal))) "." },
            (State::Denied, Some(review)) => { "Denied by " (inert(&review.by)) ". Nothing was done." },
            (State::Failed, _) if proposal.writes().accepted > 0 => "It failed, but only after part of it was done.",
            (State::Failed, _) => "It failed, and nothing was changed.",
            (state, _) => { "It ended as " (state.as_str()) ". Nothing was done." },
        }
    }
}

pub(in crate::inbox) fn barred(refusal: &Refused) -> Markup {
    notice(Tone::Neutral, html! { "Not for you: " (inert(&sentence(&refusal.to_string()))) })
}

fn decide(
    visitor: &Visitor,
    proposal: &Proposal,
    detail: &ProposalDetail,
    obstacle: Option<&str>,
    note: &str,
) -> Markup {
    let reviewer = &visitor.reviewer;
    let path = format!("/proposals/{}", proposal.id);
    if let Err(refusal) = reviewer.check_may_deny(proposal) {
        return barred(&refusal);
    }
    let bar = reviewer.check_may_approve(proposal).err();
    // If the settings have since lowered the bar, an approval that is repeated completes it.
    let is_short = !detail.approvals.iter().all(|it| it.is_met());
    let has_approved = is_short && detail.approvals.iter().any(|it| it.includes(&reviewer.name));
    let may_approve = bar.is_none() && obstacle.is_none();
    let fields = html! {
        @if let Some(refusal) = &bar { (barred(refusal)) }
        @if let Some(why) = obstacle { (notice(Tone::Warn, html! { strong { "It cannot be approved now. " } (inert(why)) })) }
        @if has_approved { (notice(Tone::Good, "You have approved this. It waits for someone else.")) }
        (hidden("intent_hash", proposal.intent_hash))
        @if let Some(hash) = detail.facts_hash { (hidden("facts_hash", hash)) }
        (draft(&format!("note {} {}", proposal.id, proposal.intent_hash), note.is_empty()))
        (note_box("Note to the agent (optional)", note))
        @if may_approve && !has_approved { (super::standing::offer(visitor, proposal, detail)) }
        div.choices {
            button.deny formnovalidate data-key="d" { "Deny" }
            @if may_approve && !has_approved {
                button.approve data-key="a" formaction=(visitor.site.to(&format!("{path}/approve"))) { "Approve" }
            }
        }
        // It is a button rather than a link, so that the note goes along.
        @if may_approve && reviewer.check_may_edit(proposal).is_ok() {
            button name="revise" value="1" data-key="e" formaction=(visitor.site.to(&format!("{path}/edit"))) { "Edit, then approve" }
        }
    };
    visitor.form(&format!("{path}/deny"), fields)
}

fn resolve(visitor: &Visitor, proposal: &Proposal, detail: &ProposalDetail, snapshot: &Snapshot, note: &str) -> Markup {
    let findings = [
        ("succeeded", "It happened", "The agent is told that it is done."),
        ("failed", "It did not happen", "The agent may propose it again."),
    ];
    // Choosing and recording are two steps, since neither finding can be taken back.
    let fields = html! {
        @for (state, finding, effect) in findings {
            label.finding { input type="radio" name="state" value=(state) required; span { strong { (finding) } ". " (effect) } }
        }
        (draft(&format!("finding {}", proposal.id), note.is_empty()))
        (note_box("What you found (optional)", note))
        button.primary { "Record this finding" }
    };
    let advice = snapshot.action(&proposal.intent.action).and_then(|action| action.manifest.how_to_check.as_deref());
    html! {
        p { (inert(advice.unwrap_or("Look in the service's own records, then say what you found."))) }
        @if let Some(link) = &detail.link { a href=(link) target="_blank" rel="noopener noreferrer" { "Look at the target" } }
        @match visitor.reviewer.check_may_settle(proposal) {
            Ok(()) => (visitor.form(&format!("/proposals/{}/resolve", proposal.id), fields)),
            Err(refusal) => (barred(&refusal)),
        }
    }
}

/// `existing` is the id and state of an undo that is open or has succeeded.
pub(super) fn undo(
    visitor: &Visitor,
    proposal: &Proposal,
    detail: &ProposalDetail,
    existing: Option<(String, State)>,
) -> Markup {
    let content = match (existing, &detail.undo, &proposal.remarks.on_undo) {
        (Some((id, state)), ..) => {
            html! { p { a href=(visitor.site.proposal(&id)) { "Its undo" } " " (state_badge(state)) } }
        }
        (None, Some(offer), _) => html! {
            p { "This proposes " code { (inert(&offer.action)) } " for the same agent. If policy allows that, it runs at once." }
            (value(&offer.params))
            @match visitor.reviewer.check_may_settle(proposal) {
                Ok(()) => (visitor.form(&format!("/proposals/{}/undo", proposal.id), html! { button { "Propose the undo" } })),
                Err(refusal) => (barred(&refusal)),
            }
        },
        (None, None, Some(why)) if proposal.state == State::Succeeded => {
            html! { p.quiet { "It cannot be undone: " (inert(&sentence(why))) } }
        }
        _ => return html! {},
    };
    html! { section #undo .card { h2 { "Undo" } (content) } }
}

fn incident(visitor: &Visitor, proposal: &Proposal) -> Markup {
    let path = format!("/proposals/{}/incident", proposal.id);
    if proposal.incident.is_some() {
        return visitor.form(&path, html! { button name="clear" value="1" { "This was not an incident" } });
    }
    html! {
        details {
            summary { "Did this do harm?" }
            (visitor.form(&path, html! {
                label.field { span { "What went wrong" } textarea name="note" rows="2" required {} }
                button { "Mark as an incident" }
            }))
        }
    }
}
