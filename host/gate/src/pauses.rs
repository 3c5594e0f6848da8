//! Pausing and resuming.

use std::sync::Arc;

use actiond_core::pause::{Pause, PauseScope};
use actiond_core::text::suggestion;

use crate::change::detached;
use crate::{Code, Gate, Refusal, Reviewer};

impl Gate {
    pub async fn pauses(&self) -> Result<Vec<Pause>, Refusal> {
        Ok(self.store.pauses().await?)
    }

    /// Returns every pause that now stands.
    pub async fn pause(
        self: &Arc<Self>,
        reviewer: Reviewer,
        scope: PauseScope,
        note: Option<String>,
    ) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        self.check_exists(&scope)?;
        // The note is stored in a column of its own, and PostgreSQL's text cannot hold a NUL.
        let note = note.map(|note| note.replace('\0', "")).filter(|note| !note.trim().is_empty());
        let pause = Pause { scope, by: reviewer.name.clone(), note, at: self.now() };
        let gate = self.clone();
        detached(async move { Ok(gate.store.pause(pause, reviewer.actor()).await?) }).await?;
        self.pauses().await
    }

    /// Returns every pause that still stands.
    pub async fn resume(self: &Arc<Self>, reviewer: Reviewer, scope: PauseScope) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        let was_paused = self.store.resume(scope.clone(), reviewer.actor()).await?;
        let pauses = self.pauses().await?;
        if was_paused {
            return Ok(pauses);
        }
        let paused: Vec<_> = pauses.iter().map(|pause| pause.scope.to_string()).collect();
        let paused = if paused.is_empty() { "nothing".into() } else { paused.join(", ") };
        Err(Refusal::new(Code::WrongState, format!("there is no pause on {scope}; paused now: {paused}")))
    }

    /// A pause on a misspelt name would stop nothing, while seeming to.
    fn check_exists(&self, scope: &PauseScope) -> Result<(), Refusal> {
        let snapshot = self.snapshot();
        let (name, known): (_, Vec<_>) = match scope {
            PauseScope::Everything => return Ok(()),
            PauseScope::Agent(name) => (name, snapshot.settings.agents.keys().map(String::as_str).collect()),
            PauseScope::Action(name) => (name, snapshot.catalog.actions.keys().map(String::as_str).collect()),
        };
        if known.contains(&name.as_str()) {
            return Ok(());
        }
        Err(Refusal::new(Code::NotFound, format!("there is no {scope}{}", suggestion(name, known))))
    }
}
