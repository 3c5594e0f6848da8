//! Signs the standing approvals that a proposal's approvers have consented to.

use super::approvals::{counts, verified_approvals};
use super::standing::statement;
use super::{NotBlocked, Rules};
use crate::keys::SigningKey;
use crate::policy::Escalation;
use crate::proposal::Proposal;
use crate::standing::{StandingApproval, StandingClaims};
use crate::units::Timestamp;

/// One for each demand whose whole quorum consented to it, on the least that any of them gave.
pub(crate) fn sign_standing_approvals(
    proposal: &Proposal,
    policy: &NotBlocked,
    rules: Rules,
    key: &SigningKey,
    now: Timestamp,
    new_id: &mut dyn FnMut() -> String,
) -> Vec<StandingApproval> {
    let approvals = verified_approvals(proposal, rules, &key.verifying_key());
    let sign = |demand: &Escalation| {
        let terms = demand.standing.clone()?;
        let counted = approvals.iter().filter(|(review, groups)| counts(demand, &review.by, groups, &proposal.intent));
        let mut consents: Vec<_> =
            counted.filter_map(|(review, _)| Some((review.person(), review.standing.as_ref()?))).collect();
        consents.retain(|(_, consent)| consent.rules.contains(&terms.rule_digest));
        if consents.len() < demand.quorum {
            return None;
        }
        let claims = StandingClaims {
            likeness: policy.likeness_under(demand)?,
            id: new_id(),
            proposal_id: proposal.id.clone(),
            agent: proposal.intent.agent.clone(),
            user: proposal.intent.user.clone(),
            action: proposal.intent.action.clone(),
            action_digest: policy.action().digest,
            accounts: policy.action().accounts,
            rule: demand.rule.clone()?,
            terms,
            given_at: now,
            expires_at: now + consents.iter().map(|(_, consent)| consent.span).min()?.0,
            max_uses: consents.iter().filter_map(|(_, consent)| consent.uses).min(),
            givers: consents.into_iter().map(|(giver, _)| giver).collect(),
        };
        Some(StandingApproval { signature: key.sign(&statement(&claims, rules)), claims })
    };
    policy.evaluation().escalations.iter().filter_map(sign).collect()
}
