//! What one person may do to one proposal.
//!
//! The person for whom an agent acts counts only toward a demand that names `$user`. Nobody else ever counts as
//! that user, and someone who is let in only as a user has no other power.

use crate::audit::Actor;
use crate::authority::Rules;
use crate::digest::Digest;
use crate::intent::Intent;
use crate::people::{Reviewer, folded};
use crate::policy::Escalation;
use crate::proposal::Proposal;
use crate::refusal::Refused;

impl Intent {
    /// It goes by the name alone. An alias is not verified, so it can bar someone but never let them in.
    pub fn is_for(&self, person: &str) -> bool {
        self.user.as_deref().is_some_and(|user| folded(user) == folded(person))
    }
}

impl Proposal {
    /// Someone who is let in only as a user sees what their own credential read, and otherwise what the agent does.
    pub fn shows_facts_to(&self, reviewer: &Reviewer, rules: Rules) -> bool {
        !reviewer.own_only
            || rules.action_of(self).is_some_and(|action| {
                action.manifest.lookups.iter().all(|lookup| action.upstreams[&lookup.rule.upstream].is_per_user())
            })
    }

    /// What this person's decision names as the facts. The real hash would let them test guesses at hidden ones.
    pub fn facts_hash_for(&self, reviewer: &Reviewer, rules: Rules) -> Option<Digest> {
        if self.shows_facts_to(reviewer, rules) {
            return self.facts_hash();
        }
        Some(Digest::of_json(&("actiond.facts-round.1", &self.id, self.facts.as_ref()?.changes())))
    }
}

impl Reviewer {
    pub fn actor(&self) -> Actor {
        Actor::Approver(self.name.clone())
    }

    pub fn may_see(&self, intent: &Intent) -> bool {
        !self.own_only || intent.is_for(&self.name)
    }

    /// For all but confirming or denying one's own agent.
    pub fn check_may_act(&self) -> Result<(), Refused> {
        self.check_not_read_only()?;
        if self.own_only { Err(Refused::OwnOnly(self.name.clone())) } else { Ok(()) }
    }

    pub fn check_not_read_only(&self) -> Result<(), Refused> {
        if self.read_only { Err(Refused::ReadOnly(self.name.clone())) } else { Ok(()) }
    }

    /// Whether this person's approval would count toward the demand.
    pub fn counts_toward(&self, escalation: &Escalation, proposal: &Proposal) -> bool {
        self.confirms(escalation, &proposal.intent) || (self.is_asked_as_approver(escalation) && !self.owns(proposal))
    }

    /// Whether this person is among those whom the proposal waits, or waited, for.
    pub fn check_may_deny(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_deny_for(&proposal.escalations, proposal)
    }

    pub fn check_may_approve(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_approve_for(&proposal.escalations, proposal)
    }

    /// `escalations` may be those of a whole plan, of which `proposal` is a step.
    pub fn check_may_deny_for(&self, escalations: &[Escalation], proposal: &Proposal) -> Result<(), Refused> {
        self.check_not_read_only()?;
        if escalations.iter().any(|escalation| self.confirms(escalation, &proposal.intent)) {
            return Ok(());
        }
        self.check_is_among(escalations.iter())
    }

    pub fn check_may_approve_for(&self, escalations: &[Escalation], proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_deny_for(escalations, proposal)?;
        let confirms = escalations.iter().any(|escalation| self.confirms(escalation, &proposal.intent));
        if self.owns(proposal) && !confirms { Err(Refused::OwnProposal) } else { Ok(()) }
    }

    pub fn check_may_edit(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_may_edit_for(&proposal.escalations, proposal)
    }

    /// Leaving a step out is an edit. A user may do it only to a plan that asks nobody else.
    pub fn check_may_skip(&self, demands: &[Escalation], step: &Proposal) -> Result<(), Refused> {
        if demands.iter().all(|demand| self.confirms(demand, &step.intent) && demand.quorum == 1) {
            return self.check_may_approve_for(demands, step);
        }
        self.check_may_edit_for(demands, step)
    }

    fn check_may_edit_for(&self, escalations: &[Escalation], proposal: &Proposal) -> Result<(), Refused> {
        self.check_is_among(escalations.iter())?;
        if self.owns(proposal) { Err(Refused::OwnProposal) } else { Ok(()) }
    }

    /// For resolving or undoing one that has ended. A user cannot, so if only they were asked, any approver can.
    pub fn check_may_settle(&self, proposal: &Proposal) -> Result<(), Refused> {
        self.check_is_among(proposal.escalations.iter().filter(|escalation| !escalation.asks_only_the_user()))?;
        if self.owns(proposal) { Err(Refused::OwnProposal) } else { Ok(()) }
    }

    fn check_is_among<'a>(&self, mut escalations: impl Iterator<Item = &'a Escalation> + Clone) -> Result<(), Refused> {
        self.check_may_act()?;
        let mut wanted: Vec<_> = escalations.clone().map(Escalation::approvers_in_words).collect();
        wanted.dedup();
        if wanted.is_empty() || escalations.any(|escalation| self.is_asked_as_approver(escalation)) {
            return Ok(());
        }
        Err(Refused::NotAsked { name: self.name.clone(), wanted })
    }

    fn is_asked_as_approver(&self, escalation: &Escalation) -> bool {
        !self.own_only && escalation.admits(&self.name, &self.groups)
    }

    fn confirms(&self, escalation: &Escalation, intent: &Intent) -> bool {
        escalation.asks_the_user() && intent.is_for(&self.name)
    }

    /// Whether the agent may be acting for this person, under any of their names.
    fn owns(&self, proposal: &Proposal) -> bool {
        let own_names: Vec<_> = self.aliases.iter().chain([&self.name]).map(|name| folded(name)).collect();
        let mut user_names = proposal.intent.user.iter().chain(&proposal.origin.user_aliases);
        user_names.any(|name| own_names.contains(&folded(name)))
    }
}
