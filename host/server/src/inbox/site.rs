//! Where the inbox is, as browsers see it. All of it comes from `public_url`, none from a request.

use std::time::Duration;

use actiond_gate::{Code, Refusal};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Uri};

use crate::Server;
use actiond_core::proposal::{Proposal, State};

#[derive(Clone)]
pub(super) struct Site {
    origin: String,
    /// Empty, or a sub-path with no final slash.
    base: String,
}

impl Site {
    pub fn of(server: &Server) -> Self {
        let mut origin = server.gate.link_to("");
        let path_at = origin.match_indices('/').nth(2).map_or(origin.len(), |(at, _)| at);
        Self { base: origin.split_off(path_at), origin }
    }

    /// The link to `path`, which starts with a slash.
    pub fn to(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub fn proposal(&self, id: &str) -> String {
        self.to(&format!("/proposals/{id}"))
    }

    pub fn plan(&self, id: &str) -> String {
        self.to(&format!("/plans/{id}"))
    }

    /// Where a pending proposal is decided, and otherwise its own page.
    pub fn place_of(&self, proposal: &Proposal) -> String {
        match proposal.plan.as_ref().filter(|_| proposal.state == State::Pending) {
            Some(plan) => self.plan(&plan.id),
            None => self.proposal(&proposal.id),
        }
    }

    pub fn absolute(&self, path: &str) -> String {
        format!("{}{}", self.origin, self.to(path))
    }

    /// Anything but a path within the inbox leads to the queue, so `path` may come from a request.
    pub fn redirect(&self, path: &str) -> Response {
        let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let is_ours = is_plain && path.starts_with('/') && !path.contains("//");
        Redirect::to(&self.to(if is_ours { path } else { "/" })).into_response()
    }

    pub fn without_base(&self, uri: &Uri) -> Option<Uri> {
        let rest = uri.path_and_query()?.as_str().strip_prefix(&self.base).filter(|_| !self.base.is_empty())?;
        match rest.chars().next() {
            Some('/') => rest.parse().ok(),
            None | Some('?') => format!("/{rest}").parse().ok(),
            Some(_) => None,
        }
    }

    /// Refuses a request that a browser made on behalf of another site.
    pub fn check_same_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // Browsers send the first only over HTTPS and to loopback.
        let is_same = match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
            (Some(site), _) => site == "same-origin" || site == "none",
            (None, Some(origin)) => {
                origin == self.origin || origin.split_once("://").is_some_and(|it| Some(it.1) == header(HOST.as_str()))
            }
            (None, None) => true,
        };
        let detail = "the form came from another site, so nothing was done; behind a proxy, set `public_url`";
        if is_same { Ok(()) } else { Err(Refusal::new(Code::Forbidden, detail)) }
    }

    pub fn cookie(&self, headers: &HeaderMap, purpose: &str) -> Option<String> {
        let name = self.cookie_name(purpose);
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name).map(|it| it.value().into())
    }

    /// A life of zero removes the cookie.
    pub fn set_cookie(&self, response: &mut Response, purpose: &str, value: &str, life: Duration) {
        let cookie = Cookie::build((self.cookie_name(purpose), value))
            .path(if self.base.is_empty() { "/" } else { &self.base })
            .http_only(true)
            .secure(self.is_https())
            // With `Strict`, every link in a notification would arrive logged out.
            .same_site(SameSite::Lax)
            .max_age(life.try_into().unwrap_or_default());
        if let Ok(line) = HeaderValue::from_str(&cookie.to_string()) {
            response.headers_mut().append(SET_COOKIE, line);
        }
    }

    /// The prefixes stop a neighbouring host, or a page over plain HTTP, from planting a cookie.
    fn cookie_name(&self, purpose: &str) -> String {
        let prefix = match (self.is_https(), self.base.is_empty()) {
            (true, true) => "__Host-",
            (true, false) => "__Secure-",
            (false, _) => "",
        };
        format!("{prefix}actiond_{purpose}")
    }

    fn is_https(&self) -> bool {
        self.origin.starts_with("https:")
    }
}

/// `path` with those of `fields` that have a value.
pub(super) fn with_query<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}
