//! Why a plan came to people, how far it has got, and what this one can do about it.

use actiond_core::proposal::{Proposal, State};
use actiond_gate::WholePlan;
use actiond_gate::views::{PlanDetail, Progress};
use maud::{Markup, html};

use super::FORM;
use crate::inbox::form::{draft, hidden, note_box};
use crate::inbox::proposal::panel::{barred, changed, ground, quorum};
use crate::inbox::text::inert;
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, notice};

pub(super) fn card(
    visitor: &Visitor,
    whole: &WholePlan,
    plan: &PlanDetail,
    obstacles: &[Option<String>],
    note: &str,
) -> Markup {
    let head = &plan.head;
    let counted = || whole.steps.iter().filter(|step| step.left_out_by().is_none());
    let lead = whole.steps.iter().find(|step| step.state == State::Pending).filter(|_| head.state == State::Pending);
    html! {
        section.card.decision {
            h2 { @if lead.is_some() { "Your decision" } @else { "Decision" } }
            @for progress in &plan.approvals {
                (ground(&progress.escalation.reason, progress.escalation.rule.as_deref(), None))
                (quorum(progress))
            }
            @if let Some(lead) = lead {
                (changed(&visitor.site.plan(&head.plan_id)))
                (decide(visitor, lead, whole, plan, obstacles, note))
            } @else {
                @if !head.state.has_ended() {
                    progress value=(counted().filter(|step| step.state.has_ended()).count()) max=(counted().count()) aria-label="Steps" {}
                }
                (notice(Tone::of(head.state), inert(&head.message)))
            }
            p.quiet.small { "Id " code.small { (head.plan_id) } }
        }
    }
}

fn decide(
    visitor: &Visitor,
    lead: &Proposal,
    whole: &WholePlan,
    plan: &PlanDetail,
    obstacles: &[Option<String>],
    note: &str,
) -> Markup {
    let (reviewer, head) = (&visitor.reviewer, &plan.head);
    if let Err(refusal) = reviewer.check_may_deny_for(&whole.plan.demands, lead) {
        return barred(&refusal);
    }
    let bar = reviewer.check_may_approve_for(&whole.plan.demands, lead).err();
    // If the settings have since lowered the bar, an approval that is repeated completes it.
    let is_short = !plan.approvals.iter().all(Progress::is_met);
    let has_approved = is_short && plan.approvals.iter().any(|it| it.includes(&reviewer.name));
    let hindered: Vec<_> =
        (1..).zip(obstacles).filter(|(_, why)| why.is_some()).map(|(number, _)| number.to_string()).collect();
    let live = whole.steps.iter().filter(|step| !step.state.has_ended()).count();
    let path = format!("/plans/{}", head.plan_id);
    let fields = html! {
        @if let Some(refusal) = &bar { (barred(refusal)) }
        @if let Some(why) = obstacles.iter().flatten().next() {
            (notice(Tone::Warn, html! {
                @if hindered.len() == live { strong { "It cannot be approved now. " } }
                @else { strong { @if hindered.len() == 1 { "Step " } @else { "Steps " } (hindered.join(", ")) " cannot run now. " } }
                (inert(why))
            }))
        }
        @if has_approved { (notice(Tone::Good, "You have approved this. It waits for someone else.")) }
        (hidden("plan_hash", head.plan_hash))
        (draft(&format!("note {} {}", head.plan_id, head.plan_hash), note.is_empty()))
        (note_box("Note to the agent (optional)", note))
        p.small data-leaving-out hidden { "Steps that are left out never run, and earlier approvals stop counting." }
        div.choices {
            button.deny data-key="d" { "Deny all" }
            @if bar.is_none() && hindered.len() < live {
                button.approve data-key="a" data-steps=(live) data-has-approved[has_approved] formaction=(visitor.site.to(&format!("{path}/approve"))) { "Approve" }
            }
        }
    };
    visitor.form_with_id(Some(FORM), &format!("{path}/deny"), fields)
}
