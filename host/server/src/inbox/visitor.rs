//! Who is logged in, and for how long that holds.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::digest::Digest;
use actiond_core::people::Person;
use actiond_gate::queries::Backlog;
use actiond_gate::{Code, LoggedIn, Refusal, Reviewer};
use axum::extract::FromRequestParts;
use http::request::Parts;
use serde_json::json;

use super::site::Site;
use crate::Server;
use crate::authenticate::check_sees_everything;
use crate::problem::{Answer, Rejection};

const COOKIE: &str = "login";

/// A person who is logged in, with what every page shows. As an extractor it takes only those who see everything.
pub(super) struct Visitor {
    pub reviewer: Reviewer,
    pub site: Site,
    /// Goes in every form. Another site can make the browser send the cookie, but cannot read this.
    pub form_key: Digest,
    pub backlog: Backlog,
    /// Whether any rule offers standing approvals.
    pub offers_standing: bool,
    /// Whether people connect their own accounts to any upstream.
    pub has_connections: bool,
    cookie: Digest,
}

/// For a page that also serves someone who is let in only for their own proposals.
pub(super) struct AnyVisitor(pub Visitor);

/// Logs them in, and sends them on to `next`.
pub(super) async fn log_in(server: &Server, person: Person, next: &str) -> Answer {
    let secret = server.gate.log_in(person).await?;
    let site = Site::of(server);
    let mut response = site.redirect(next);
    site.set_cookie(&mut response, COOKIE, &secret, server.gate.snapshot().settings.gate.login_ttl.0);
    Ok(response)
}

impl Visitor {
    pub async fn log_out(self, server: &Server) -> Answer {
        server.gate.log_out(&self.reviewer, self.cookie).await?;
        let mut response = self.site.redirect("/login");
        self.site.set_cookie(&mut response, COOKIE, "", Duration::ZERO);
        Ok(response)
    }
}

fn logged_out() -> Refusal {
    Refusal::new(Code::Unauthorized, "you are not logged in, so nothing was done; log in and try again")
}

impl FromRequestParts<Arc<Server>> for Visitor {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let AnyVisitor(visitor) = AnyVisitor::from_request_parts(parts, server).await?;
        check_sees_everything(&visitor.reviewer)?;
        Ok(visitor)
    }
}

impl FromRequestParts<Arc<Server>> for AnyVisitor {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        let site = Site::of(server);
        let secret = site.cookie(&parts.headers, COOKIE).ok_or_else(logged_out)?;
        let cookie = Digest::of(&secret);
        let LoggedIn { reviewer, backlog } = server.gate.logged_in(cookie).await?.ok_or_else(logged_out)?;
        let form_key = Digest::of_json(&json!(["actiond.form.1", secret]));
        let snapshot = server.gate.snapshot();
        let offers_standing = snapshot.policy.offers_standing();
        let has_connections = snapshot.settings.has_connections();
        Ok(Self(Visitor { reviewer, site, form_key, backlog, offers_standing, has_connections, cookie }))
    }
}
