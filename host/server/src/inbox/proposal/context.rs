//! What the gate's own records say around a pending proposal.

use std::time::Duration;

use actiond_core::proposal::{Proposal, State};
use actiond_core::text::excerpt;
use actiond_core::units::Timestamp;
use actiond_gate::Refusal;
use actiond_gate::queries::{Measure, Search};
use maud::{Markup, html};

use crate::Server;
use crate::inbox::text::inert;
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::{Tone, distance, names, notice, state_badge};

const SHOWN: usize = 3;
const MOST_COUNTED: usize = 100;
/// Fewer approvals than this are no habit.
const HABIT: usize = 3;
const HOUR: Duration = Duration::from_hours(1);
const MONTH: Duration = Duration::from_hours(30 * 24);

pub(super) async fn card(server: &Server, visitor: &Visitor, proposal: &Proposal) -> Result<Markup, Refusal> {
    if proposal.state != State::Pending {
        return Ok(html! {});
    }
    let intent = &proposal.intent;
    let of_agent = Search { agent: Some(intent.agent.clone()), ..Search::default() };
    let just_before = Search {
        measure: Some(Measure::Proposed),
        since: Some(proposal.created_at - HOUR),
        after: Some(proposal.id.clone()),
        limit: SHOWN,
        ..of_agent.clone()
    };
    let just_before = server.gate.search(just_before).await?.proposals;
    let alike = Search {
        action: Some(intent.action.clone()),
        measure: Some(Measure::Approved),
        unedited: true,
        since: Some(Timestamp::now() - HOUR),
        limit: MOST_COUNTED,
        ..of_agent
    };
    let approved = server.gate.search(alike).await?.proposals.len();
    let decided = decided_on_target(server, proposal).await?;
    Ok(html! {
        @if approved >= HABIT || !just_before.is_empty() || !decided.is_empty() {
            section #context .card {
                h2 { "From the gate's records" }
                @if approved >= HABIT {
                    (notice(Tone::Info, html! {
                        "People approved this action unchanged for this agent "
                        strong { @if approved == MOST_COUNTED { "at least " } (approved) " times" } " in the last hour."
                    }))
                }
                (list(visitor, "Earlier decisions on this target", &decided))
                (list(visitor, "What this agent proposed just before", &just_before))
            }
        }
    })
}

async fn decided_on_target(server: &Server, proposal: &Proposal) -> Result<Vec<Proposal>, Refusal> {
    let target = &proposal.intent.target;
    if target.is_empty() {
        return Ok(Vec::new());
    }
    // Only the start of a target is searched, so the search only suggests them.
    let search = Search {
        measure: Some(Measure::Escalated),
        words: vec![target.chars().take(100).collect()],
        since: Some(Timestamp::now() - MONTH),
        limit: MOST_COUNTED,
        ..Search::default()
    };
    let found = server.gate.search(search).await?.proposals.into_iter();
    Ok(found.filter(|it| it.intent.target == *target && it.deciding_review().is_some()).take(SHOWN).collect())
}

fn list(visitor: &Visitor, title: &str, proposals: &[Proposal]) -> Markup {
    html! {
        @if !proposals.is_empty() {
            p.quiet.small { (title) }
            ul.earlier {
                @for proposal in proposals {
                    @let deciders = proposal.deciders();
                    li {
                        (state_badge(proposal.state))
                        a href=(visitor.site.proposal(&proposal.id)) { (inert(&excerpt(&proposal.summary, 160))) }
                        span.quiet.small {
                            (distance(proposal.created_at)) " ago"
                            @if !deciders.is_empty() { ", decided by " (names(&deciders, ", ")) }
                        }
                    }
                }
            }
        }
    }
}
