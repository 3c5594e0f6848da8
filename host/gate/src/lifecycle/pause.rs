//! Pauses, and the breaker that pauses an agent which keeps being refused.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::digest::Digest;
use actiond_core::pause::{Pause, PauseScope};
use actiond_core::policy::Amount;
use actiond_core::proposal::Proposal;
use actiond_core::text::suggestion;
use actiond_store::audit::Event;

use super::{GATE, Reviewer, Step};
use crate::{Code, Gate, Refusal};

pub(super) const BREAKER: &str = "the breaker";
const DAY: Duration = Duration::from_secs(86_400);

impl Gate {
    pub(crate) async fn pauses(&self) -> Result<Vec<Pause>, Refusal> {
        Ok(self.store.read(|reader| reader.pauses()).await?)
    }

    /// Returns every pause that now stands.
    pub(crate) async fn pause(
        self: &Arc<Self>,
        reviewer: Reviewer,
        scope: PauseScope,
        note: Option<String>,
    ) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        self.check_exists(&scope)?;
        // Stored in a column of its own, and PostgreSQL's text cannot hold a NUL.
        let note = note.map(|note| note.replace('\0', "")).filter(|note| !note.trim().is_empty());
        // A flood of proposals must not delay the pause that is meant to stop it.
        self.urgent_step(move |step| {
            step.pause(Pause { scope, by: reviewer.name.clone(), note, at: step.now() }, reviewer.actor())?;
            Ok(step.tx.pauses()?)
        })
        .await
    }

    /// Returns every pause that still stands.
    pub(crate) async fn resume(self: &Arc<Self>, reviewer: Reviewer, scope: PauseScope) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        self.step(move |step| {
            if !step.tx.remove_pause(&scope)? {
                let paused: Vec<_> = step.tx.pauses()?.iter().map(|pause| pause.scope.to_string()).collect();
                let paused = if paused.is_empty() { "nothing".into() } else { paused.join(", ") };
                return Err(Refusal::new(
                    Code::WrongState,
                    format!("there is no pause on {scope}; paused now: {paused}"),
                ));
            }
            if let PauseScope::Agent(agent) = &scope {
                step.tx.forgive_refusals(agent)?;
            }
            step.tx.audit(Event::new("resumed", reviewer.actor()).fact("scope", scope))?;
            Ok(step.tx.pauses()?)
        })
        .await
    }

    /// A pause on a misspelt name would stop nothing, while seeming to.
    fn check_exists(&self, scope: &PauseScope) -> Result<(), Refusal> {
        let snapshot = self.snapshot();
        let (name, known): (_, Vec<_>) = match scope {
            PauseScope::Everything => return Ok(()),
            PauseScope::Agent(name) => (name, snapshot.settings.agents.keys().map(String::as_str).collect()),
            PauseScope::Action(name) => (name, snapshot.catalog.actions.keys().map(String::as_str).collect()),
        };
        match known.contains(&name.as_str()) {
            true => Ok(()),
            false => Err(Refusal::new(Code::NotFound, format!("there is no {scope}{}", suggestion(name, known)))),
        }
    }
}

impl Step<'_, '_> {
    fn pause(&mut self, pause: Pause, actor: String) -> Result<(), Refusal> {
        if self.tx.insert_pause(&pause)? {
            self.tx.audit(Event::new("paused", actor).fact("scope", &pause.scope).content("note", &pause.note))?;
        }
        Ok(())
    }

    /// Counts a proposal that was blocked as it was made, or denied.
    pub(super) fn count_refusal(&mut self, proposal: &Proposal) -> Result<(), Refusal> {
        let Some(breaker) = self.snapshot.policy.breaker() else { return Ok(()) };
        let agent = &proposal.intent.agent;
        let refusals = self.tx.note_refusal(agent)?;
        let account = Digest::of(format!("refusals {} {agent}", refusals.generation));
        let lapses_at = self.now() + DAY;
        self.tx.lapse_charges()?;
        let today = self.tx.charge(&proposal.id, account, Amount::ONE, lapses_at)?.whole() as usize;
        let why = match (breaker.in_a_row, breaker.per_day) {
            (Some(most), _) if refusals.in_a_row >= most.get() => format!("{} refusals in a row", refusals.in_a_row),
            (_, Some(most)) if today >= most.get() => format!("{today} refusals in a day"),
            _ => return Ok(()),
        };
        let scope = PauseScope::Agent(agent.clone());
        self.pause(Pause { scope, by: BREAKER.into(), note: Some(why), at: self.now() }, GATE.into())
    }
}
