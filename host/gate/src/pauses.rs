//! Pausing and resuming.

use std::sync::Arc;

use actiond_core::pause::{Pause, PauseScope};
use actiond_core::text::suggestion;

use crate::change::detached;
use crate::requests::Resuming;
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
        let pause = Pause { scope, by: reviewer.name.clone(), note, at: self.now(), until: None };
        let gate = self.clone();
        detached(async move { Ok(gate.store.pause(pause, reviewer.actor()).await?) }).await?;
        self.pauses().await
    }

    /// Returns every pause that still stands.
    pub async fn resume(self: &Arc<Self>, reviewer: Reviewer, request: Resuming) -> Result<Vec<Pause>, Refusal> {
        reviewer.check_may_act()?;
        let Resuming { scope, at } = request;
        let pauses = self.pauses().await?;
        if let Some(pause) = pauses.iter().find(|pause| pause.scope == scope) {
            if at.is_none_or(|at| at == pause.at) && self.store.resume(pause, reviewer.actor()).await? {
                return self.pauses().await;
            }
            let detail = format!("the pause on {scope} is not the one that you saw; read it, and then resume");
            return Err(Refusal::new(Code::WrongState, detail));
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
            // Any name can arrive in an access token.
            PauseScope::User(_) if snapshot.settings.oauth.is_some() => return Ok(()),
            PauseScope::User(name) => {
                (name, snapshot.settings.agents.values().filter_map(|agent| agent.user.as_deref()).collect())
            }
            PauseScope::Action(name) => (name, snapshot.catalog.actions.keys().map(String::as_str).collect()),
        };
        if known.contains(&name.as_str()) {
            return Ok(());
        }
        Err(Refusal::new(Code::NotFound, format!("there is no {scope}{}", suggestion(name, known))))
    }
}
