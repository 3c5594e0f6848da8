//! Logins to the inbox. A server checks who someone is, and the engine signs and keeps that.

use actiond_core::audit::{Event, Record};
use actiond_core::digest::Digest;
use actiond_core::login::Login;
use actiond_core::people::Person;
use actiond_secrets::random_key;
use actiond_store::Backlog;
use serde_json::json;

use crate::{Code, Gate, Refusal, Reviewer};

/// A person who is logged in, with what every page shows.
pub struct LoggedIn {
    pub reviewer: Reviewer,
    pub backlog: Backlog,
}

impl Gate {
    /// Returns the secret for the person's cookie.
    pub async fn log_in(&self, person: Person) -> Result<String, Refusal> {
        let settings = self.snapshot().settings.clone();
        let Some(reviewer) = settings.people.reviewer(&person) else {
            return Err(Refusal::new(Code::Forbidden, "the settings do not let you in"));
        };
        let secret = random_key();
        let cookie = Digest::of(&secret);
        let expires_at = self.now() + settings.gate.login_ttl.0;
        let login = json!(Login::new(person, cookie, expires_at, &settings.people, &self.key)).to_string();
        let record = Record::new(reviewer.actor(), Event::LoggedIn { sso: reviewer.sso, groups: reviewer.groups });
        self.store.log_in(cookie, login, expires_at, record).await?;
        Ok(secret)
    }

    /// `cookie` is the hash of the secret that [`Gate::log_in`] gave.
    pub async fn logged_in(&self, cookie: Digest) -> Result<Option<LoggedIn>, Refusal> {
        let Some(login) = self.store.login(cookie).await? else { return Ok(None) };
        let Ok(login) = serde_json::from_str::<Login>(&login) else { return Ok(None) };
        let reviewer = login.verify(cookie, &self.snapshot().settings.people, &self.verifying_key(), self.now());
        let Some(reviewer) = reviewer else { return Ok(None) };
        // How much waits for others is no business of a user's.
        let backlog = if reviewer.own_only { Backlog::default() } else { self.store.backlog().await? };
        Ok(Some(LoggedIn { reviewer, backlog }))
    }

    /// A number that moves whenever anything happens.
    pub async fn revision(&self) -> Result<i64, Refusal> {
        Ok(self.store.audit_head().await?.map_or(0, |head| head.seq))
    }

    pub async fn log_out(&self, reviewer: &Reviewer, cookie: Digest) -> Result<(), Refusal> {
        let record = Record::new(reviewer.actor(), Event::LoggedOut);
        Ok(self.store.log_out(cookie, record).await?)
    }
}
