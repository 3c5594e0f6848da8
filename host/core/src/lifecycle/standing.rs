//! Giving and using standing approvals.

use super::command::{Context, Effect};
use super::step::Step;
use crate::audit::{Actor, Event, Record};
use crate::authority::{NotBlocked, sign_standing_approvals};
use crate::people::Reviewer;
use crate::policy::Escalation;
use crate::proposal::Proposal;
use crate::refusal::Refused;
use crate::standing::{Cover, StandingConsent, StandingWish};

impl Step<'_> {
    /// Holds what an approver asks for to what the rules that ask them offer.
    pub fn consent(
        wish: &StandingWish,
        reviewer: &Reviewer,
        proposal: &Proposal,
        policy: &NotBlocked,
    ) -> Result<StandingConsent, Refused> {
        let can_be_given =
            |demand: &Escalation| policy.likeness_under(demand).is_some() && reviewer.counts_toward(demand, proposal);
        if !policy.evaluation().escalations.iter().any(can_be_given) {
            return Err(Refused::NoStandingOffer);
        }
        wish.within(&proposal.escalations)
    }

    /// For a proposal that people have approved, and that has yet to be granted.
    pub fn give_standing(&mut self, policy: &NotBlocked) {
        let Context { rules, key, now, .. } = self.context;
        for approval in sign_standing_approvals(&self.proposal, policy, rules, key, now, self.context.new_id) {
            let claims = &approval.claims;
            let event = Event::StandingGiven {
                standing: claims.id.clone(),
                rule: claims.rule.clone(),
                given_by: claims.giver_names(),
                expires_at: claims.expires_at,
                max_uses: claims.max_uses,
            };
            self.closing_records.push(Record::new(Actor::Gate, event));
            self.effects.push(Effect::GiveStanding(approval.into()));
        }
    }

    pub fn note_covers(&mut self, policy: &NotBlocked) {
        self.proposal.covers = policy.coverings().iter().map(|covering| covering.cover.clone()).collect();
    }

    pub fn use_covers(&mut self, policy: &NotBlocked) {
        self.note_covers(policy);
        self.proposal.covers.iter_mut().for_each(|cover| cover.is_used = true);
        for covering in policy.coverings() {
            let Cover { standing_id, rule, given_by, is_used } = covering.cover.clone();
            if !is_used {
                self.effects.push(Effect::UseStanding { id: standing_id.clone(), max_uses: covering.max_uses });
                self.closing_records
                    .push(Record::new(Actor::Gate, Event::StandingUsed { standing: standing_id, rule, given_by }));
            }
        }
    }
}
