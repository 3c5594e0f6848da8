//! Who is logged in, and for how long that holds.

use std::sync::Arc;
use std::time::Duration;

use actiond_config::settings::Settings;
use actiond_core::digest::Digest;
use actiond_core::units::Timestamp;
use actiond_secrets::random_key;
use actiond_store::audit::Event;
use actiond_store::{Backlog, Reader, Tx};
use axum::extract::FromRequestParts;
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Site, sso};
use crate::{Code, Gate, Refusal, Reviewer};

const COOKIE: &str = "login";

/// A person who is logged in, with what every page shows.
pub(super) struct Visitor {
    pub reviewer: Reviewer,
    pub site: Site,
    /// Goes in every form. Another site can make the browser send the cookie, but cannot read this.
    pub form_key: Digest,
    pub backlog: Backlog,
    /// Moves whenever anything happens. Read before the page is, so that no change is missed.
    pub revision: i64,
    cookie: Digest,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Person {
    pub name: String,
    /// Present if they came through single sign-on.
    pub sso_groups: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Login {
    person: Person,
    expires_at: Timestamp,
    signature: String,
}

impl Person {
    /// What they may do under the present settings, and the statement that the gate signs for a
    /// login. It names what let them in, so a login ends with its token or its provider.
    fn standing(&self, settings: &Settings, cookie: Digest, expires_at: Timestamp) -> Option<(Reviewer, Value)> {
        let (reviewer, admitted_by) = match &self.sso_groups {
            Some(groups) => {
                let sso = settings.sso.as_ref()?;
                (sso::reviewer(settings, sso, &self.name, groups)?, json!([sso.issuer, sso.client_id]))
            }
            None => {
                let approver = settings.approvers.get(&self.name)?;
                (Reviewer::named(&self.name, approver), json!(approver.token_sha256))
            }
        };
        let statement = json!({
            "v": "actiond.login.1", "cookie": cookie, "person": self, "by": admitted_by, "expires_at": expires_at,
        });
        Some((reviewer, statement))
    }

    /// Logs them in, and sends them on to `next`.
    pub async fn log_in(self, gate: &Gate, next: &str) -> Answer {
        let (settings, secret) = (gate.snapshot().settings.clone(), random_key());
        let (cookie, life) = (Digest::of(&secret), settings.gate.login_ttl.0);
        let expires_at = gate.store.now() + life;
        let (reviewer, statement) = self.standing(&settings, cookie, expires_at).ok_or_else(logged_out)?;
        let event =
            Event::new("logged_in", reviewer.actor()).fact("sso", reviewer.sso).fact("groups", &reviewer.groups);
        let record = json!(Login { person: self, expires_at, signature: gate.key.sign(&statement) }).to_string();
        let store = move |tx: &mut Tx| tx.insert_login(cookie, &record, expires_at).and_then(|()| tx.audit(event));
        gate.store.write(store).await?;
        let site = Site::of(gate);
        let mut response = site.redirect(next);
        site.set_cookie(&mut response, COOKIE, &secret, life);
        Ok(response)
    }
}

impl Visitor {
    pub async fn log_out(self, gate: &Gate) -> Answer {
        let (cookie, event) = (self.cookie, Event::new("logged_out", self.reviewer.actor()));
        gate.store.write(move |tx| tx.delete_login(cookie).and_then(|()| tx.audit(event))).await?;
        let mut response = self.site.redirect("/login");
        self.site.set_cookie(&mut response, COOKIE, "", Duration::ZERO);
        Ok(response)
    }
}

fn logged_out() -> Refusal {
    Refusal::new(Code::Unauthorized, "you are not logged in, so nothing was done; log in and try again")
}

impl FromRequestParts<Arc<Gate>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Refusal> {
        let site = Site::of(gate);
        let secret = site.cookie(&parts.headers, COOKIE).ok_or_else(logged_out)?;
        let cookie = Digest::of(&secret);
        let read = move |reader: &mut Reader| match reader.login(cookie)? {
            Some(record) => Ok(Some((record, reader.backlog()?, reader.audit_head()?.map_or(0, |head| head.seq)))),
            None => Ok(None),
        };
        let (record, backlog, revision) = gate.store.read(read).await?.ok_or_else(logged_out)?;
        let reviewer = serde_json::from_str::<Login>(&record).ok().and_then(|login| {
            let (reviewer, statement) = login.person.standing(&gate.snapshot().settings, cookie, login.expires_at)?;
            let is_genuine = gate.key.verifying_key().has_signed(&statement, &login.signature);
            (is_genuine && gate.store.now() < login.expires_at).then_some(reviewer)
        });
        let form_key = Digest::of_json(&json!(["actiond.form.1", secret]));
        Ok(Self { reviewer: reviewer.ok_or_else(logged_out)?, site, form_key, backlog, revision, cookie })
    }
}
