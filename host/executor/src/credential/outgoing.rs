//! A request on its way out, while the credential is put on it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub(crate) struct Outgoing<'a> {
    pub method: &'a str,
    pub base_url: &'a str,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: &'a [u8],
}

impl Outgoing<'_> {
    pub fn url(&self) -> String {
        format!("{}{}{}{}", self.base_url, self.path, if self.query.is_empty() { "" } else { "?" }, self.query)
    }
}

pub(super) fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}
