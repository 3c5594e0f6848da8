//! Forms: the only way in which a page changes anything.

use std::collections::HashMap;
use std::sync::Arc;

use actiond_core::digest::Digest;
use actiond_gate::{Code, Refusal};
use axum::extract::{FromRequest, FromRequestParts, Request};
use maud::{Markup, html};

use super::site::Site;
use super::visitor::{AnyVisitor, Visitor};
use crate::Server;
use crate::extract::read_body_within;
use crate::problem::{Answer, Rejection};

const KEY_FIELD: &str = "form_key";
/// Percent-encoding can treble the parameters in an edit, and a note comes with them.
const ENCODING_ROOM: usize = 4;
const LARGEST_BEFORE_LOGIN: usize = 16 << 10;

/// A form that came from one of the inbox's own pages.
#[derive(Default)]
pub(super) struct Fields(HashMap<String, String>);

/// A form that the inbox gave to this very visitor. The gate itself checks what they may do.
pub(super) struct Submission(pub Visitor, pub Fields);

impl Fields {
    async fn read(request: Request, server: &Server, largest: usize) -> Result<Self, Refusal> {
        Site::of(server).check_same_origin(request.headers())?;
        let body = read_body_within(request, server, largest).await?;
        // Browsers send every line break as CRLF.
        let fields = form_urlencoded::parse(&body).map(|(name, value)| (name.into(), value.replace("\r\n", "\n")));
        Ok(Self(fields.collect()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn note(&self) -> Option<String> {
        Some(self.text("note").trim()).filter(|note| !note.is_empty()).map(String::from)
    }

    pub fn parse_if_given<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.get(name).map(|_| self.parse(name)).transpose()
    }

    pub fn parse<T: std::str::FromStr>(&self, name: &str) -> Result<T, Refusal> {
        let detail = || format!("the form has no valid `{name}`; load the page again");
        self.text(name).parse().map_err(|_| Refusal::new(Code::InvalidRequest, detail()))
    }
}

impl FromRequest<Arc<Server>> for Fields {
    type Rejection = Rejection;

    async fn from_request(request: Request, server: &Arc<Server>) -> Answer<Self> {
        Ok(Self::read(request, server, LARGEST_BEFORE_LOGIN).await?)
    }
}

impl FromRequest<Arc<Server>> for Submission {
    type Rejection = Rejection;

    async fn from_request(request: Request, server: &Arc<Server>) -> Answer<Self> {
        let (mut head, body) = request.into_parts();
        let AnyVisitor(visitor) = AnyVisitor::from_request_parts(&mut head, server).await?;
        let largest = server.gate.snapshot().settings.limits.proposal.0.saturating_mul(ENCODING_ROOM);
        let fields = Fields::read(Request::from_parts(head, body), server, largest).await?;
        // Hashes are compared, so timing tells nothing about the key.
        if Digest::of(fields.text(KEY_FIELD)) != Digest::of(visitor.form_key.to_string()) {
            let detail = "the form is from another login, so nothing was done; load the page again";
            return Err(Rejection::new(Code::Forbidden, detail));
        }
        Ok(Self(visitor, fields))
    }
}

impl Visitor {
    /// A form that posts to `path`.
    pub fn form(&self, path: &str, content: Markup) -> Markup {
        self.form_with_id(None, path, content)
    }

    pub fn form_with_id(&self, id: Option<&str>, path: &str, content: Markup) -> Markup {
        html! { form id=[id] method="post" action=(self.site.to(path)) { (hidden(KEY_FIELD, self.form_key)) (content) } }
    }
}

pub(super) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// The script keeps what is typed into this form under `name`, for as long as the tab lives. It puts that back
/// only if `restores`, since otherwise the page has been given newer text.
pub(super) fn draft(name: &str, restores: bool) -> Markup {
    html! { template data-draft=(name) data-restores[restores] {} }
}

pub(super) fn note_box(label: &str, typed: &str) -> Markup {
    html! { label.field { span { (label) } textarea name="note" rows="2" data-key="c" { (typed) } } }
}
