use std::borrow::Cow;

use serde::de::DeserializeOwned;

use crate::{Failure, Result};

/// Enough for an API's explanation; an HTML error page should not fill the agent's context.
const QUOTED_CHARS: usize = 500;

/// An upstream's answer, with the credential scrubbed out by the host.
#[derive(Clone, Debug)]
pub struct Response {
    /// The HTTP status.
    pub status: u16,
    /// Names and values, in order.
    pub headers: Vec<(String, String)>,
    /// The decoded body.
    pub body: Vec<u8>,
}

impl Response {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The first header of that name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(candidate, _)| candidate.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The body as text, with invalid UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body))
    }

    /// The body as JSON. An empty body counts as `null`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text();
        // The host knows whether a write has happened, and repeats it only if that is safe.
        serde_json::from_str(if text.is_empty() { "null" } else { &text })
            .map_err(|error| Failure::Transient(self.describe(&format!("not the expected JSON: {error}"))))
    }

    /// Passes a 2xx answer on, and turns any other into a failure that quotes its body.
    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(self.failure(&self.text())) }
    }

    /// The failure that this status usually means, with `detail` as the explanation.
    pub fn failure(&self, detail: &str) -> Failure {
        let message = self.describe(detail);
        match self.status {
            400 | 404 | 410 | 413 | 422 => Failure::Invalid(message),
            // Some services, GitHub among them, throttle with a 403 too.
            403 if self.header("retry-after").is_some() => Failure::Transient(message),
            408 | 425 | 429 | 500..=599 => Failure::Transient(message),
            // After a redirect the host still ends a write as unknown.
            _ => Failure::Rejected(message),
        }
    }

    /// A message giving the status and the start of `detail`.
    pub fn describe(&self, detail: &str) -> String {
        let status = self.status;
        let detail = detail.trim();
        match detail.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => format!("the upstream answered {status}: {}…", &detail[..end]),
            None if detail.is_empty() => format!("the upstream answered {status}"),
            None => format!("the upstream answered {status}: {detail}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_body_is_cut_between_characters() {
        let answer = Response { status: 400, headers: vec![], body: "é".repeat(600).into() };
        assert_eq!(
            answer.success().unwrap_err().to_string(),
            format!("the upstream answered 400: {}…", "é".repeat(500))
        );
    }
}
