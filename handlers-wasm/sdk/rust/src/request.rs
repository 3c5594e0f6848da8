use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::bindings::actiond::handler::http;
use crate::{Failure, Response, Result};

/// Everything but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A service that the manifest names. The host adds its credential.
///
/// A path is a list of segments, each escaped, so that a parameter cannot reach another path.
#[derive(Clone, Debug)]
pub struct Upstream {
    base_url: String,
}

impl Upstream {
    pub(crate) fn new(base_url: &str) -> Self {
        Self { base_url: base_url.to_owned() }
    }

    /// Starts a GET.
    pub fn get<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Request {
        self.request("GET", path)
    }

    /// Starts a POST.
    pub fn post<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Request {
        self.request("POST", path)
    }

    /// Starts a PUT.
    pub fn put<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Request {
        self.request("PUT", path)
    }

    /// Starts a PATCH.
    pub fn patch<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Request {
        self.request("PATCH", path)
    }

    /// Starts a DELETE.
    pub fn delete<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Request {
        self.request("DELETE", path)
    }

    /// Starts a request with any method.
    pub fn request<'a>(&self, method: &str, path: impl IntoIterator<Item = &'a str>) -> Request {
        let mut url = self.base_url.clone();
        for segment in path {
            url.push('/');
            url.extend(utf8_percent_encode(segment, ESCAPED));
        }
        Request::new(method, &url)
    }
}

/// A request being put together. It must match an `[[egress]]` rule, or sending it ends the run.
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    inner: http::Request,
    reads: bool,
}

impl Request {
    /// Starts a request to a whole URL, such as a next-page link.
    pub fn new(method: &str, url: &str) -> Self {
        let inner = http::Request { method: method.to_owned(), url: url.to_owned(), headers: vec![], body: vec![] };
        Self { inner, reads: matches!(method, "GET" | "HEAD") }
    }

    /// Adds a field to the query string.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let url = &mut self.inner.url;
        url.push(if url.contains('?') { '&' } else { '?' });
        url.push_str(&encode_field(name, value));
        self
    }

    /// Adds a header. Any but `Accept` must be listed in the rule.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.inner.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Adds a field to a form body. The host sets `Content-Type` from the rule.
    pub fn form(mut self, name: &str, value: &str) -> Self {
        if !self.inner.body.is_empty() {
            self.inner.body.push(b'&');
        }
        self.inner.body.extend(encode_field(name, value).bytes());
        self
    }

    /// Sets a JSON body. The host sets `Content-Type` from the rule.
    pub fn json(self, body: &Value) -> Self {
        self.body(body.to_string())
    }

    /// Sets a raw body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.inner.body = body.into();
        self
    }

    /// Sends it and returns the answer, whatever its status.
    ///
    /// Getting no answer is [`Failure::Transient`] even for a write: the host knows that the write is
    /// in doubt, repeats it only if the action is `idempotent`, and otherwise ends it as `unknown`.
    pub fn send(self) -> Result<Response> {
        match http::send(&self.inner) {
            Ok(answer) => Ok(Response { status: answer.status, headers: answer.headers, body: answer.body }),
            Err(http::SendError::NotSent(cause)) => {
                Err(Failure::Transient(format!("the request was not sent: {cause}")))
            }
            Err(http::SendError::NoAnswer(cause)) => {
                let doubt = if self.reads { "" } else { ", and may have taken effect" };
                Err(Failure::Transient(format!("the request got no answer{doubt}: {cause}")))
            }
        }
    }
}

fn encode_field(name: &str, value: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_inside_its_segment_or_field() {
        let request = Upstream::new("https://example.com/v2")
            .post(["tickets", "a/b?c#d é"])
            .query("q", "x&y=z")
            .query("page", "2")
            .form("meta[note]", "1+1=2")
            .form("amount", "5");
        assert_eq!(request.inner.url, "https://example.com/v2/tickets/a%2Fb%3Fc%23d%20%C3%A9?q=x%26y%3Dz&page=2");
        assert_eq!(request.inner.body, b"meta%5Bnote%5D=1%2B1%3D2&amount=5");
    }
}
