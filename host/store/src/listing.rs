//! The columns by which people find a proposal.

use actiond_core::people::as_user;
use actiond_core::policy::THE_USER;
use actiond_core::proposal::Proposal;
use actiond_core::text::excerpt;
use serde_json::Value;

/// How much of each field can be searched.
const SEARCHED_CHARACTERS: usize = 300;
const SEARCHED_IDS: usize = 3;
/// The `deciders` of a pending step that another stands for, which keeps it out of the queue.
pub(crate) const FOLLOWS_A_LEAD: &str = "-";

pub(crate) fn searchable(text: &str) -> String {
    excerpt(text, SEARCHED_CHARACTERS).to_lowercase().replace(char::is_control, " ")
}

pub(crate) fn words(proposal: &Proposal) -> String {
    let intent = &proposal.intent;
    let origin = &proposal.origin;
    let target =
        Some(&intent.target).filter(|target| !excerpt(&proposal.summary, SEARCHED_CHARACTERS).contains(*target));
    let title = proposal.plan.as_ref().map(|plan| &plan.title);
    let optional = [target, title, intent.user.as_ref(), origin.session.as_ref(), origin.reason.as_ref()];
    let fields = ([&proposal.summary, &intent.agent, &intent.action].into_iter())
        .chain(optional.into_iter().flatten())
        .chain(&proposal.decision.rule)
        .chain(proposal.reviews.iter().map(|review| &review.by));
    fields.map(|field| searchable(field)).chain(ids_in_result(proposal)).collect::<Vec<_>>().join(" ")
}

/// People arrive with the upstream's name for what was made, such as a refund's id.
fn ids_in_result(proposal: &Proposal) -> impl Iterator<Item = String> {
    // An action without code gives the upstream's answer as `body`.
    let results = proposal.result.iter().flat_map(|result| [result, &result["body"]]);
    let fields = results.filter_map(Value::as_object).flatten();
    let ids = fields.filter(|(name, _)| matches!(name.as_str(), "id" | "number") || name.ends_with("_id"));
    let texts = ids.filter_map(|(_, id)| id.as_str().map(searchable).or(id.as_number().map(ToString::to_string)));
    texts.take(SEARCHED_IDS)
}

pub(crate) fn deciders(proposal: &Proposal) -> String {
    if proposal.follows_a_lead() {
        return FOLLOWS_A_LEAD.into();
    }
    if proposal.demands().iter().any(|escalation| escalation.approvers.is_empty()) {
        return String::new();
    }
    let names = proposal.demands().iter().flat_map(|escalation| &escalation.approvers);
    let user = as_user(proposal.intent.user.as_deref().unwrap_or_default());
    names.flat_map(|name| ["\n", if name == THE_USER { &user } else { name }, "\n"]).collect()
}
