//! Requests and answers, as the scope sees them.

use bytes::Bytes;
use serde_json::Value;

use crate::digest::Digest;
use crate::sent::SentWrite;

/// A request as a handler made it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// An upstream's answer, decoded and scrubbed.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: u16,
    /// Names are lower-case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// A request that one rule permits, in the host's own serialisation and without a credential.
#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    pub rule: usize,
    /// Its name, if it is a lookup. `rule` then counts the lookups.
    pub lookup: Option<String>,
    pub upstream: String,
    pub writes: bool,
    /// The same for this call on every attempt.
    pub key: String,
    pub method: String,
    /// Below the upstream's base path; encoded.
    pub path: String,
    /// Encoded, without the `?`.
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub(super) sent: SentWrite,
    pub(super) item: Option<Value>,
}

impl Admitted {
    /// Equal for two calls of one rule and one item.
    pub fn purpose(&self) -> (usize, Option<Digest>) {
        (self.rule, self.sent.item)
    }

    pub fn url(&self, base_url: &str) -> String {
        format!("{base_url}{}{}{}", self.path, if self.query.is_empty() { "" } else { "?" }, self.query)
    }
}
