//! On a proposal's page: the offer of a standing approval, and those that cover it.

use actiond_core::policy::Escalation;
use actiond_core::proposal::Proposal;
use actiond_core::standing::{StandingOffer, StandingWish};
use actiond_core::units::Span;
use actiond_gate::Refusal;
use actiond_gate::views::{ProposalDetail, same_in_words};
use maud::{Markup, html};

use crate::inbox::form::{Fields, hidden};
use crate::inbox::text::inert;
use crate::inbox::visitor::Visitor;
use crate::inbox::widgets::names;

/// The lengths that are offered beside the longest, in minutes.
const SHORTER: [u64; 5] = [15, 60, 4 * 60, 8 * 60, 24 * 60];

/// It stays folded and set to nothing, so that a hurried tap never gives one.
pub(super) fn offer(visitor: &Visitor, proposal: &Proposal, detail: &ProposalDetail) -> Markup {
    let is_asked = |demand: &Escalation| demand.standing.is_some() && visitor.reviewer.counts_toward(demand, proposal);
    let Some(view) = detail.standing_offer.as_ref().filter(|_| proposal.escalations.iter().any(is_asked)) else {
        return html! {};
    };
    let StandingOffer { max_for, max_uses, terms_hash } = view.offer;
    let spans =
        SHORTER.map(|minutes| Span::seconds(minutes * 60)).into_iter().filter(|span| *span < max_for).chain([max_for]);
    html! {
        details.offer {
            summary { "Also approve later ones like this" }
            div.stack {
                @for (rule, same) in &view.same {
                    p.small { "Rule " strong { (inert(rule)) } " will not ask again about this agent, user and action, with " (inert(&same_in_words(same))) "." }
                }
                @if proposal.escalations.iter().any(|demand| demand.standing.is_some() && demand.quorum > 1) {
                    p.small.quiet { "It stands only if the whole quorum chooses it, for the least that any of you gives." }
                }
                (hidden("terms_hash", terms_hash))
                div.choices {
                    label.field {
                        span { "For" }
                        select name="standing_for" autocomplete="off" {
                            option value="" { "Only this one" }
                            @for span in spans { option { (span.to_string()) } }
                        }
                    }
                    label.field {
                        span { "At most, times" }
                        input type="number" name="standing_uses" min="1" max=[max_uses] value=[max_uses] placeholder="No limit";
                    }
                }
            }
        }
    }
}

pub(super) fn wish(fields: &Fields) -> Result<Option<StandingWish>, Refusal> {
    if fields.text("standing_for").is_empty() {
        return Ok(None);
    }
    let uses = (!fields.text("standing_uses").is_empty()).then(|| fields.parse("standing_uses")).transpose()?;
    Ok(Some(StandingWish {
        span: Some(fields.parse("standing_for")?),
        uses,
        terms_hash: Some(fields.parse("terms_hash")?),
    }))
}

pub(in crate::inbox) fn covers(visitor: &Visitor, proposal: &Proposal) -> Markup {
    html! {
        @for cover in &proposal.covers {
            p.small {
                a href=(visitor.site.to(&format!("/standing/{}", cover.standing_id))) { "A standing approval" }
                " by " (names(&cover.given_by, " and ")) @if cover.is_used { " met" } @else { " meets" } " rule " strong { (inert(&cover.rule)) } "."
            }
        }
        @for review in proposal.current_reviews() {
            @if let Some(consent) = &review.standing {
                p.small {
                    (inert(&review.by)) " agreed to " a href=(visitor.site.to("/standing?all=true")) { "a standing approval" } " for " (consent.in_words()) "."
                }
            }
        }
    }
}
