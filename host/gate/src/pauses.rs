//! Pausing and resuming.

use std::sync::Arc;

use actiond_core::pause::{Pause, PauseScope};
use actiond_core::text::suggestion;

use crate::{Code, Gate, Refusal, Reviewer};

impl Gate {
    pub async fn pauses(&self) -> Result<Vec<Pause>, Refusal> {
        Ok(self.store.read(|reader| reader.pauses()).await?)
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
        // A flood of proposals must not delay the pause that is meant to stop it.
        self.urgent_step(move |step| {
            let at = step.tx.now();
            step.tx.pause(Pause { scope, by: reviewer.name.clone(), note, at }, reviewer.actor())?;
            Ok(step.tx.pauses()?)
        })
        .await
    }

    /// Returns every pause that still stands.
    pub async fn resume(self: &Arc<Self>, reviewer: Reviewer, scope: PauseScope) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        self.step(move |step| {
            if !step.tx.resume(scope.clone(), reviewer.actor())? {
                let paused: Vec<_> = step.tx.pauses()?.iter().map(|pause| pause.scope.to_string()).collect();
                let paused = if paused.is_empty() { "nothing".into() } else { paused.join(", ") };
                return Err(Refusal::new(
                    Code::WrongState,
                    format!("there is no pause on {scope}; paused now: {paused}"),
                ));
            }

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
        if known.contains(&name.as_str()) {
            return Ok(());
        }
        Err(Refusal::new(Code::NotFound, format!("there is no {scope}{}", suggestion(name, known))))
    }
}
