//! The rows that hold one version of a proposal.

use actiond_core::digest::Digest;
use actiond_core::proposal::{Proposal, State};

use crate::Result;
use crate::change::{Change, ProposalRows, RecordRow};
use crate::large_values::{self, Split};
use crate::listing::{deciders, words};
use crate::packing::pack;
use crate::sql::{Value, values};
use crate::stored::Basis;
use crate::tallies::{Movement, measures};

/// Whether a proposal has yet to run, or may have run, so that one with the same intent is a repeat of it.
pub(crate) fn is_open(state: State) -> bool {
    !state.has_ended() || state == State::Unknown
}

impl Change {
    /// Adds the next version of a proposal, and makes `basis` that version's.
    pub(crate) fn save(&mut self, proposal: &Proposal, basis: &mut Basis) -> Result<()> {
        let split = large_values::split_record(proposal, &basis.large, basis.unread.as_ref())?;
        self.save_as(proposal, basis, split)
    }

    pub(crate) fn save_as(&mut self, proposal: &Proposal, basis: &mut Basis, split: Split) -> Result<()> {
        let Split { outline, references, inserts } = split;
        let replaces = basis.version;
        if replaces == 0 {
            basis.rule = proposal.decision.rule.clone().unwrap_or_default();
            if proposal.origin.idempotency_key.is_none() {
                basis.distinct_as = Some(String::new());
            }
        }
        let measures = measures(proposal);
        self.movements.extend(Movement::of(proposal, &basis.rule, basis.measures, measures));
        self.statements.extend(inserts);
        basis.version += 1;
        basis.measures = measures;
        basis.large = references;
        let intent = &proposal.intent;
        let listing = values![
            &proposal.id,
            basis.version,
            proposal.state.as_str(),
            measures,
            deciders(proposal),
            words(proposal),
            large_values::to_column(&basis.large),
            &intent.agent,
            intent.user.as_deref().unwrap_or_default(),
            &intent.action,
            &basis.rule,
            proposal.origin.idempotency_key.as_deref(),
        ];
        let record = if is_open(proposal.state) {
            RecordRow::Open(open_row(proposal, basis, outline))
        } else {
            RecordRow::Closed(values![&proposal.id, pack(&outline)?])
        };
        self.proposals.push(ProposalRows { id: proposal.id.clone(), replaces, listing, record });
        Ok(())
    }
}

pub(crate) fn open_row(proposal: &Proposal, basis: &Basis, outline: String) -> Vec<Value> {
    values![
        &proposal.id,
        proposal.state.as_str(),
        &proposal.intent.agent,
        &proposal.intent.action,
        proposal.action_digest(),
        // A step is never taken for a repeat of another proposal, nor another for a repeat of it.
        if proposal.plan.is_some() { Digest::of(&proposal.id) } else { proposal.origin.intent_hash },
        basis.distinct_as.as_ref().unwrap_or(&proposal.id),
        Some(proposal.intent_hash).filter(|hash| *hash != proposal.origin.intent_hash),
        proposal.grant.as_ref().map(|grant| grant.not_before),
        proposal.due_at,
        basis.grant_token.as_deref(),
        basis.is_grant_spent,
        outline,
    ]
}
