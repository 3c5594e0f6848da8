//! The real network: adds the credential to an admitted request, sends it, and scrubs the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use actiond_core::outcome::Failure;
use actiond_core::scope::{Admitted, Answer};
use actiond_core::units::Size;
use actiond_core::upstream::{Auth, Protocol};
use actiond_net::NetError;
use actiond_net::trace::Span;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;

use crate::credential::{Credential, Keyring, Outgoing, SigningError};
use crate::decode;
use crate::destination::Destination;
use crate::guard::{Transport, Undelivered};
use crate::mcp::{Endpoint, Session};

/// The upstreams of one run, with their credentials as they were when it began.
pub(crate) struct Wire {
    upstreams: BTreeMap<String, OpenUpstream>,
    keyring: Keyring,
    answer_limit: Size,
}

struct OpenUpstream {
    destination: Arc<Destination>,
    client: reqwest::Client,
    first: Arc<Credential>,
    /// Minted or read again after a 401, at most once in a run.
    second: Mutex<Option<Arc<Credential>>>,
    /// The `traceparent` of the run or the lookup.
    trace: Option<String>,
}

impl Wire {
    /// Fails if any credential is missing, so that no bare request can leave.
    pub async fn open(
        destinations: &BTreeMap<String, Arc<Destination>>,
        keyring: Keyring,
        answer_limit: Size,
        trace: Option<String>,
    ) -> Result<Self, Failure> {
        let mut upstreams = BTreeMap::new();
        for (name, destination) in destinations {
            let (client, first) = destination.open(name, &keyring, None).await?;
            let open = OpenUpstream {
                destination: destination.clone(),
                client,
                first,
                second: Mutex::default(),
                trace: trace.clone(),
            };
            upstreams.insert(name.clone(), open);
        }
        Ok(Self { upstreams, keyring, answer_limit })
    }

    pub fn endpoint(&self, upstream: &str) -> &dyn Endpoint {
        &self.upstreams[upstream]
    }

    async fn call_tool(&self, admitted: &Admitted) -> Result<Answer, Undelivered> {
        let call = serde_json::from_slice(&admitted.body).map_err(|why| Undelivered::NotSent(why.to_string()))?;
        let answer = Session::call(self.endpoint(&admitted.upstream), "tools/call", call, self.answer_limit).await;
        let Answer { status, headers, body } = answer.map_err(|undelivered| self.scrub_reason(undelivered))?;
        let headers = headers.into_iter().map(|(name, value)| (name, self.scrub_text(value))).collect();
        Ok(Answer { status, headers, body: self.scrub(body) })
    }

    fn scrub_reason(&self, undelivered: Undelivered) -> Undelivered {
        match undelivered {
            Undelivered::NotSent(why) => Undelivered::NotSent(self.scrub_text(why)),
            Undelivered::NoAnswer { head, why } => Undelivered::NoAnswer { head, why: self.scrub_text(why) },
        }
    }

    fn credentials(&self) -> impl Iterator<Item = Arc<Credential>> {
        self.upstreams.values().flat_map(|open| [Some(open.first.clone()), open.second.lock().clone()]).flatten()
    }

    fn scrub(&self, bytes: Bytes) -> Bytes {
        self.credentials().fold(bytes, |bytes, credential| credential.scrubber.scrub(bytes))
    }

    pub fn scrub_text(&self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.scrub(Bytes::copy_from_slice(text.as_ref()))).into()
    }

    fn scrub_headers(&self, headers: &HeaderMap) -> Vec<(String, String)> {
        // The body is handed over whole and decoded, so its framing no longer holds.
        let stale = ["content-encoding", "content-length", "transfer-encoding", "connection", "keep-alive"];
        let kept = headers.iter().filter(|(name, _)| !stale.contains(&name.as_str()));
        let clean = kept
            .filter(|(name, _)| self.credentials().all(|credential| !credential.scrubber.is_in_name(name.as_str())));
        clean.map(|(name, value)| (name.to_string(), self.scrub_text(value))).collect()
    }
}

#[async_trait::async_trait]
impl Transport for Wire {
    async fn send(&self, admitted: &Admitted) -> Result<Answer, Undelivered> {
        let open = &self.upstreams[&admitted.upstream];
        let upstream = &open.destination.upstream;
        if upstream.protocol == Protocol::Mcp {
            return self.call_tool(admitted).await;
        }
        let mut outgoing = Outgoing {
            method: &admitted.method,
            base_url: upstream.base_url(),
            path: admitted.path.clone(),
            query: admitted.query.clone(),
            headers: admitted.headers.clone(),
            body: &admitted.body,
        };
        let keyed = upstream.idempotency_header.as_ref().filter(|_| admitted.writes);
        outgoing.headers.extend(keyed.map(|name| (name.clone(), admitted.key.clone())));
        let response = open.execute(outgoing, admitted.body.clone()).await.map_err(|why| self.scrub_reason(why))?;
        let status = response.status().as_u16();
        let head = Answer { status, headers: self.scrub_headers(response.headers()), ..Answer::default() };
        match decode::body(response, self.answer_limit).await {
            Ok(body) => Ok(Answer { body: self.scrub(body), ..head }),
            Err(why) => Err(Undelivered::NoAnswer { head: Some(head), why: self.scrub_text(why.to_string()) }),
        }
    }

    async fn renew_token(&self, admitted: &Admitted) -> bool {
        let open = &self.upstreams[&admitted.upstream];
        open.credential().retire();
        if open.second.lock().is_some() {
            return false;
        }
        for name in open.destination.upstream.auth.iter().flat_map(Auth::secrets) {
            self.keyring.secrets.refresh(name).await;
        }
        let renewed = open.destination.open(&admitted.upstream, &self.keyring, Some(&open.first)).await;
        let mut second = open.second.lock();
        *second =
            second.take().or(renewed.ok().map(|(_, credential)| credential).filter(|it| it.replaces(&open.first)));
        second.is_some()
    }
}

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("the method cannot be sent")]
    Method,
    #[error("the URL cannot be sent")]
    Url,
    #[error("header `{0}` cannot be sent")]
    Header(String),
    #[error("the request cannot be signed: {0}")]
    Signing(#[from] SigningError),
}

#[async_trait::async_trait]
impl Endpoint for OpenUpstream {
    async fn send(
        &self,
        method: &str,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Result<reqwest::Response, Undelivered> {
        let upstream = &self.destination.upstream;
        // A server at `/mcp/` only redirects from `/mcp`.
        let path = if upstream.url.path().ends_with('/') { "/".into() } else { String::new() };
        let body = Bytes::from(body);
        let outgoing =
            Outgoing { method, base_url: upstream.base_url(), path, query: String::new(), headers, body: &body };
        self.execute(outgoing, body.clone()).await
    }
}

impl OpenUpstream {
    fn credential(&self) -> Arc<Credential> {
        self.second.lock().clone().unwrap_or_else(|| self.first.clone())
    }

    /// `body` is the outgoing request's own. An error is not yet scrubbed.
    async fn execute(&self, mut outgoing: Outgoing<'_>, body: Bytes) -> Result<reqwest::Response, Undelivered> {
        let upstream = &self.destination.upstream;
        // The path and the query are left out, since parameters and credentials go in them.
        let mut span = Span::calling(outgoing.method, self.trace.as_deref());
        span.set("http.request.method", outgoing.method)
            .set("server.address", upstream.url.host_str().unwrap_or_default())
            .set_number("server.port", upstream.url.port_or_known_default().unwrap_or_default());
        outgoing
            .headers
            .extend(span.traceparent().filter(|_| upstream.propagate_trace).map(|it| ("traceparent".into(), it)));
        let sent = self.send_request(outgoing, body).await;
        match sent.as_ref().map(|response| response.status().as_u16()) {
            Ok(status @ 400..) => span.set_number("http.response.status_code", status).fail(status),
            Ok(status) => _ = span.set_number("http.response.status_code", status),
            Err(Undelivered::NotSent(_)) => span.fail("not_sent"),
            Err(Undelivered::NoAnswer { .. }) => span.fail("no_answer"),
        }
        sent
    }

    async fn send_request(&self, outgoing: Outgoing<'_>, body: Bytes) -> Result<reqwest::Response, Undelivered> {
        let request = self.request(outgoing, body).map_err(|why| Undelivered::NotSent(why.to_string()))?;
        self.client.execute(request).await.map_err(|error| {
            let never_left = error.is_connect() || error.is_builder();
            let why = NetError::from(error).to_string();
            if never_left { Undelivered::NotSent(why) } else { Undelivered::NoAnswer { head: None, why } }
        })
    }

    fn request(&self, mut outgoing: Outgoing, body: Bytes) -> Result<reqwest::Request, RequestError> {
        self.credential().apply(&self.destination.upstream, &mut outgoing)?;

        let method = outgoing.method.parse().map_err(|_| RequestError::Method)?;
        let mut request = reqwest::Request::new(method, outgoing.url().parse().map_err(|_| RequestError::Url)?);
        for (name, value) in outgoing.headers {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) = header.ok_or(RequestError::Header(name))?;
            request.headers_mut().append(name, value);
        }
        request.headers_mut().entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        if !body.is_empty() {
            *request.body_mut() = Some(body.into());
        } else if matches!(outgoing.method, "POST" | "PUT" | "PATCH") {
            // Some servers answer 411 without it.
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        Ok(request)
    }
}
