//! Requests for packs. Redirects are followed here, so that a login never goes with one to another host.

use std::path::Path;
use std::time::Duration;

use actiond_core::address::is_loopback;
use actiond_core::text::excerpt;
use actiond_core::units::Size;
use actiond_net::{NetError, client_builder, read_body};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use url::{Position, Url};

use super::PackError;

const MOST_REDIRECTS: usize = 5;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_TRANSFER: Duration = Duration::from_mins(30);
const LARGEST_EXPLANATION: usize = 16 << 10;

/// It is told a layer's title, the bytes so far, and all of them where that is known.
pub type Progress = Box<dyn Fn(&str, usize, Option<usize>)>;

pub struct Network {
    pub(super) client: reqwest::Client,
    pub(super) allow_http: bool,
    pub(super) progress: Progress,
}

/// A path or a query may hold a credential, so errors name only this.
pub(super) fn host_of(url: &Url) -> String {
    url[Position::BeforeHost..Position::AfterPort].into()
}

fn unreachable(url: &Url, cause: impl Into<NetError>) -> PackError {
    PackError::Unreachable { host: host_of(url), cause: cause.into() }
}

/// Whether a request that began at `first` may go to `url`.
fn check_hop(first: &Url, url: &Url, allow_http: bool) -> Result<(), PackError> {
    // A server elsewhere must not lead a request to this machine's own ports.
    if is_loopback(url) && !is_loopback(first) {
        return Err(PackError::Redirected(host_of(first)));
    }
    if url.scheme() != "https" && !is_loopback(url) && !allow_http {
        return Err(PackError::Cleartext(host_of(url)));
    }
    Ok(())
}

impl Network {
    pub fn new(ca_file: Option<&Path>, allow_http: bool, progress: Progress) -> Result<Self, NetError> {
        let client = client_builder(true, ca_file)?.timeout(LONGEST_TRANSFER).build()?;
        Ok(Self { client, allow_http, progress })
    }

    /// The answer may have any status.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, PackError> {
        let mut request = request.build().map_err(|_| PackError::BadReference("the address cannot be requested"))?;
        let first = request.url().clone();
        for _ in 0..=MOST_REDIRECTS {
            let url = request.url().clone();
            check_hop(&first, &url, self.allow_http)?;
            let again = request.try_clone().filter(|it| it.method() == Method::GET);
            // No answer is due until an upload has been sent.
            let patience = if request.method() == Method::PUT { LONGEST_TRANSFER } else { LONGEST_SILENCE };
            let response = tokio::time::timeout(patience, self.client.execute(request))
                .await
                .map_err(|_| unreachable(&url, silence()))?;
            let response = response.map_err(|cause| unreachable(&url, cause))?;
            let Some(again) = again.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            request = again;
            *request.url_mut() = location(&response)?;
            if request.url().origin() != first.origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
        }
        Err(PackError::Redirected(host_of(&first)))
    }

    /// Reads the body of a 2xx answer. With a title, it shows progress.
    pub(super) async fn read(&self, response: Response, limit: Size, title: Option<&str>) -> Result<Bytes, PackError> {
        let mut response = success(response).await?;
        let url = response.url().clone();
        let total = response.content_length().and_then(|length| length.try_into().ok());
        let mut bytes = Vec::new();
        while let Some(chunk) = next_chunk(&mut response).await.map_err(|cause| unreachable(&url, cause))? {
            if bytes.len() + chunk.len() > limit.0 {
                return Err(PackError::TooLarge(title.unwrap_or("an answer").into(), limit));
            }
            bytes.extend_from_slice(&chunk);
            if let Some(title) = title {
                (self.progress)(title, bytes.len(), total);
            }
        }
        Ok(bytes.into())
    }
}

fn silence() -> NetError {
    NetError::Transport("it has stopped answering".into())
}

async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, NetError> {
    let chunk = tokio::time::timeout(LONGEST_SILENCE, response.chunk()).await;
    Ok(chunk.map_err(|_| silence())??)
}

pub(super) fn location(response: &Response) -> Result<Url, PackError> {
    let target = response.headers().get(LOCATION).and_then(|value| response.url().join(value.to_str().ok()?).ok());
    target.ok_or_else(|| PackError::Redirected(host_of(response.url())))
}

/// Only a registry's code for the error is repeated, since its message could quote the login.
pub(super) async fn success(response: Response) -> Result<Response, PackError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let host = host_of(response.url());
    let body = read_body(response, LARGEST_EXPLANATION).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let code =
        body["errors"][0]["code"].as_str().filter(|code| code.bytes().all(|it| it.is_ascii_uppercase() || it == b'_'));
    Err(PackError::Refused {
        host,
        status,
        words: code.map(|code| format!(" ({})", excerpt(code, 40))).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_neither_in_clear_nor_from_elsewhere_to_this_machine() {
        let hop =
            |first: &str, url: &str, allow_http| check_hop(&first.parse().unwrap(), &url.parse().unwrap(), allow_http);
        assert!(hop("https://a.test", "https://b.test", false).is_ok());
        assert!(hop("http://localhost", "http://127.0.0.2:5000", false).is_ok());
        assert!(matches!(hop("https://a.test", "http://b.test", false), Err(PackError::Cleartext(_))));
        assert!(hop("https://a.test", "http://b.test", true).is_ok());
        for own in ["https://localhost", "http://127.9.9.9", "http://[::1]", "http://[::ffff:127.0.0.1]"] {
            assert!(matches!(hop("https://a.test", own, true), Err(PackError::Redirected(_))), "{own}");
        }
    }
}
