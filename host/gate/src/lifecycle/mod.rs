//! The state machine. Every change is a [`Step`]: one store transaction, which holds the change and
//! its audit entry, and is durable before anyone hears of it.

pub(crate) mod approvals;
mod deadlines;
mod demands;
mod dispatch;
pub(crate) mod edit;
mod incident;
mod pause;
mod propose;
mod report;
mod review;
pub(crate) mod standing;
mod watch;

use std::sync::Arc;

use actiond_config::Snapshot;
use actiond_core::grant::Grant;
use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::policy::{Charge, Decision};
use actiond_core::proposal::{GrantFacts, Proposal, State};
use actiond_core::units::Timestamp;
use actiond_store::Tx;
use actiond_store::audit::Event;

pub use self::propose::Caller;
pub use self::review::Reviewer;
pub(crate) use self::watch::Proposed;
use crate::{Gate, Refusal};

/// The actor of what the gate does by itself.
const GATE: &str = "gate";

struct Step<'a, 'tx> {
    tx: &'a mut Tx<'tx>,
    gate: &'a Gate,
    snapshot: &'a Snapshot,
}

impl Gate {
    async fn step<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        self.store.write(move |tx| gate.take_step(tx, change)).await?
    }

    /// Ahead of any steps that are queued.
    async fn urgent_step<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        self.store.write_next(move |tx| gate.take_step(tx, change)).await?
    }

    /// A refusal still commits, so that it is on record. Only a fault undoes the step.
    fn take_step<T>(
        &self,
        tx: &mut Tx,
        change: impl FnOnce(&mut Step) -> Result<T, Refusal>,
    ) -> Result<Result<T, Refusal>, Refusal> {
        match change(&mut Step { tx, gate: self, snapshot: &self.snapshot() }) {
            Err(fault) if fault.is_fault() => Err(fault),
            outcome => Ok(outcome),
        }
    }
}

fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl Step<'_, '_> {
    fn now(&self) -> Timestamp {
        self.tx.now()
    }

    /// The one place where a stored proposal changes state.
    fn advance(&mut self, proposal: &mut Proposal, next: State, event: Event) -> Result<(), Refusal> {
        if !proposal.state.may_become(next) {
            return Err(Refusal::internal(format_args!("{} cannot go from {} to {next}", proposal.id, proposal.state)));
        }
        self.remember(proposal, next)?;
        proposal.state = next;
        if next.has_ended() {
            proposal.due_at = None;
        }
        Ok(self.tx.update(proposal, event.fact("code", proposal.error.as_ref().map(|error| error.code)))?)
    }

    /// Keeps policy's memory in step with a change of state.
    fn remember(&mut self, proposal: &Proposal, next: State) -> Result<(), Refusal> {
        // At both ends of a run: what it reads reaches the agent only at the end.
        if let (Some(action), true) = (&proposal.action, [proposal.state, next].contains(&State::Running)) {
            self.tx.note_labels(&proposal.intent.agent, &action.labels)?;
        }
        let came_to_nothing = !matches!(next, State::Approved | State::Running | State::Succeeded | State::Unknown);
        // A person may call it failed although part of it was written.
        if proposal.state != State::Pending && came_to_nothing && proposal.writes().accepted == 0 {
            self.tx.release_charges(&proposal.id)?;
        }
        Ok(())
    }

    /// Signs a grant for the next attempt, and returns its id. The caller stores the proposal as approved.
    fn grant(
        &mut self,
        proposal: &mut Proposal,
        not_before: Timestamp,
        expires_at: Timestamp,
        by_people: bool,
    ) -> Result<String, Refusal> {
        let grant = Grant {
            id: new_id(),
            proposal_id: proposal.id.clone(),
            intent_hash: proposal.intent_hash,
            action_digest: proposal.action_digest().ok_or_else(|| Refusal::internal("a grant needs an action"))?,
            attempt: proposal.attempts.len() as u32 + 1,
            expires_at,
        };
        self.tx.insert_grant(&grant, &self.gate.key.issue(&grant))?;
        proposal.grant = Some(GrantFacts { id: grant.id.clone(), not_before, expires_at, by_people, lapsed: false });
        proposal.due_at = Some(expires_at);
        Ok(grant.id)
    }

    /// Budgets are reserved in the step that checked them, so no two proposals can share the last of one.
    fn first_grant(&mut self, proposal: &mut Proposal, charges: &[Charge], by_people: bool) -> Result<String, Refusal> {
        for charge in charges {
            let lapses_at = self.now() + charge.window;
            self.tx.charge(&proposal.id, charge.account, charge.amount, lapses_at)?;
        }
        if self.snapshot.policy.breaker().is_some() {
            self.tx.end_run_of_refusals(&proposal.intent.agent)?;
        }
        self.grant(proposal, self.now(), self.now() + self.snapshot.settings.gate.grant_ttl.0, by_people)
    }

    /// Ends a proposal that is not running. If an earlier attempt may have written, no state that
    /// says "nothing was done" is true, and it ends `unknown` instead.
    fn call_off(&mut self, proposal: &mut Proposal, end: State, event: Event) -> Result<(), Refusal> {
        if proposal.writes().may_have_happened() {
            let why = "a retry was called off after an earlier attempt may have written";
            proposal.error.get_or_insert_with(|| Failure::new(ErrorCode::Interrupted, why));
            return self.advance(proposal, State::Unknown, event);
        }
        self.advance(proposal, end, event)
    }

    fn expire(&mut self, proposal: &mut Proposal, why: Failure) -> Result<(), Refusal> {
        proposal.error = Some(why);
        self.call_off(proposal, State::Expired, Event::new("expired", GATE))
    }

    fn block(&mut self, proposal: &mut Proposal, decision: Decision) -> Result<(), Refusal> {
        let event = Event::new("blocked", GATE).fact("rule", &decision.rule).content("why", &decision.reason);
        proposal.decision = decision;
        self.call_off(proposal, State::Blocked, event)
    }

    /// Records a refusal, and returns it.
    fn refuse<T>(&mut self, event: Event, refusal: Refusal) -> Result<T, Refusal> {
        self.tx.audit(event.fact("code", refusal.code).content("why", &refusal.detail))?;
        Err(refusal)
    }
}
