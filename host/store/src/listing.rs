//! The columns by which people find a proposal.

use actiond_core::proposal::Proposal;
use actiond_core::text::excerpt;

/// How much of each field can be searched.
const SEARCHED_CHARACTERS: usize = 300;

pub(crate) fn searchable(text: &str) -> String {
    excerpt(text, SEARCHED_CHARACTERS).to_lowercase().replace(char::is_control, " ")
}

pub(crate) fn words(proposal: &Proposal) -> String {
    let intent = &proposal.intent;
    let origin = &proposal.origin;
    let target =
        Some(&intent.target).filter(|target| !excerpt(&proposal.summary, SEARCHED_CHARACTERS).contains(*target));
    let optional = [target, intent.user.as_ref(), origin.session.as_ref(), origin.reason.as_ref()];
    let fields = ([&proposal.summary, &intent.agent, &intent.action].into_iter())
        .chain(optional.into_iter().flatten())
        .chain(&proposal.decision.rule)
        .chain(proposal.reviews.iter().map(|review| &review.by));
    fields.map(|field| searchable(field)).collect::<Vec<_>>().join(" ")
}

pub(crate) fn deciders(proposal: &Proposal) -> String {
    if proposal.escalations.iter().any(|escalation| escalation.approvers.is_empty()) {
        return String::new();
    }
    let names = proposal.escalations.iter().flat_map(|escalation| &escalation.approvers);
    names.flat_map(|name| ["\n", name, "\n"]).collect()
}
