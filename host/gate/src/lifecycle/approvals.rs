//! Which approvals count.

use std::collections::BTreeMap;

use actiond_config::settings::Settings;
use actiond_core::grant::SigningKey;
use actiond_core::proposal::{Proposal, Review, ReviewKind, State};

use crate::views::Progress;

/// Each of the proposal's escalations, with the distinct people who have met it.
pub(crate) fn progress(proposal: &Proposal, settings: &Settings, key: &SigningKey) -> Vec<Progress> {
    let approvals = proposal.reviews.iter().filter(|review| review.verdict == ReviewKind::Approve);
    let people: BTreeMap<&str, &[String]> = match proposal.state {
        State::Pending => {
            approvals.filter_map(|it| Some((it.by.as_str(), standing_groups(it, proposal, settings, key)?))).collect()
        }
        // Once it is decided this is history, and later changes of staff do not rewrite it.
        _ => {
            let since_edit =
                proposal.reviews.rsplit(|review| review.verdict == ReviewKind::Edit).next().unwrap_or_default();
            since_edit
                .iter()
                .filter(|it| it.verdict == ReviewKind::Approve)
                .map(|it| (it.by.as_str(), it.groups.as_slice()))
                .collect()
        }
    };
    let progress = proposal.escalations.iter().map(|escalation| Progress {
        escalation: escalation.clone(),
        approved_by: people
            .iter()
            .filter(|(name, groups)| escalation.admits(name, groups))
            .map(|(name, _)| name.to_string())
            .collect(),
    });
    progress.collect()
}

/// The approver's groups, if this approval still counts.
fn standing_groups<'a>(
    review: &'a Review,
    proposal: &Proposal,
    settings: &'a Settings,
    key: &SigningKey,
) -> Option<&'a [String]> {
    if !key.verifying_key().has_signed(&proposal.approval_statement(review), review.signature.as_ref()?) {
        return None;
    }
    match review.sso {
        true => {
            let admitted = &settings.sso.as_ref()?.groups;
            let is_read_only = settings.approvers.get(&review.by).is_some_and(|it| it.read_only);
            (!is_read_only && review.groups.iter().all(|group| admitted.contains(group))).then_some(&review.groups)
        }
        false => settings.approvers.get(&review.by).filter(|it| !it.read_only).map(|it| it.groups.as_slice()),
    }
}
