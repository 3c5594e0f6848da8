//! The real network: adds the credential to an admitted request, sends it, and scrubs the answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actiond_core::outcome::{ErrorCode, Failure};
use actiond_core::scope::{Admitted, Answer};
use actiond_core::units::Size;
use actiond_core::upstream::{Auth, Upstream};
use actiond_net::{NetError, client_builder};
use actiond_secrets::ExecutorSecrets;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::credential::{Credential, CredentialCache, Outgoing, SigningError};
use crate::guard::{Transport, Undelivered};
use crate::{decode, dial};

/// Shorter than common servers' keep-alive (Node's is 5s). A write on a connection that the server
/// is just closing gets no answer, and so needs a person.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

/// One upstream's pooled connections and credential.
pub(crate) struct Destination {
    upstream: Upstream,
    clients: Result<Clients, NetError>,
    credentials: CredentialCache,
}

struct Clients {
    api: reqwest::Client,
    /// The token endpoint may be another host, with its own address rules.
    tokens: reqwest::Client,
}

impl Destination {
    pub fn new(upstream: &Upstream) -> Self {
        let clients = connect(upstream, &upstream.url).and_then(|api| match &upstream.auth {
            Auth::Oauth2 { token_url, .. } => Ok(Clients { api, tokens: connect(upstream, token_url)? }),
            _ => Ok(Clients { tokens: api.clone(), api }),
        });
        Self { upstream: upstream.clone(), clients, credentials: CredentialCache::default() }
    }

    pub fn fault(&self, secrets: &ExecutorSecrets) -> Option<String> {
        let unreadable =
            || self.upstream.secret_files(None)?.iter().find_map(|name| Some(secrets.read(name).err()?.to_string()));
        self.clients.as_ref().err().map(ToString::to_string).or_else(unreadable)
    }
}

fn connect(upstream: &Upstream, url: &Url) -> Result<reqwest::Client, NetError> {
    let uses_tls = [url].into_iter().chain(&upstream.proxy).any(|url| url.scheme() == "https");
    let builder = client_builder(uses_tls, upstream.ca_file.as_deref())?.pool_idle_timeout(IDLE_CONNECTION);
    dial::checked(builder, url, upstream.allow_private, upstream.proxy.as_ref())?.build().map_err(NetError::from)
}

/// The upstreams of one run, with their credentials as they were when it began.
pub(crate) struct Wire {
    upstreams: BTreeMap<String, OpenUpstream>,
    answer_limit: Size,
}

struct OpenUpstream {
    destination: Arc<Destination>,
    client: reqwest::Client,
    credential: Arc<Credential>,
}

impl Wire {
    /// Fails if any credential is missing, so that no bare request can leave.
    pub async fn open(
        destinations: &BTreeMap<String, Arc<Destination>>,
        user: Option<&str>,
        secrets: &ExecutorSecrets,
        answer_limit: Size,
    ) -> Result<Self, Failure> {
        let mut upstreams = BTreeMap::new();
        for (name, destination) in destinations {
            let clients = destination.clients.as_ref().map_err(|why| {
                Failure::new(ErrorCode::HandlerUnavailable, format!("upstream `{name}` is not set up")).because(why)
            })?;
            let credential =
                destination.credentials.current(&destination.upstream, user, secrets, &clients.tokens).await;
            let credential = credential.map_err(|fault| {
                let code = if fault.is_transient() { ErrorCode::Transient } else { ErrorCode::CredentialUnavailable };
                Failure::new(code, format!("the credential for upstream `{name}` is not available")).because(fault)
            })?;
            upstreams.insert(
                name.clone(),
                OpenUpstream { destination: destination.clone(), client: clients.api.clone(), credential },
            );
        }
        Ok(Self { upstreams, answer_limit })
    }

    fn scrub(&self, bytes: bytes::Bytes) -> bytes::Bytes {
        self.upstreams.values().fold(bytes, |bytes, open| open.credential.scrubber.scrub(bytes))
    }

    fn scrub_text(&self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.scrub(bytes::Bytes::copy_from_slice(text.as_ref()))).into()
    }

    fn scrub_headers(&self, headers: &HeaderMap) -> Vec<(String, String)> {
        // The body is handed over whole and decoded, so its framing no longer holds.
        let stale = ["content-encoding", "content-length", "transfer-encoding", "connection", "keep-alive"];
        let kept = headers.iter().filter(|(name, _)| !stale.contains(&name.as_str()));
        let clean = kept.filter(|(name, _)| {
            self.upstreams.values().all(|open| !open.credential.scrubber.is_in_name(name.as_str()))
        });
        clean.map(|(name, value)| (name.to_string(), self.scrub_text(value))).collect()
    }
}

#[async_trait::async_trait]
impl Transport for Wire {
    async fn send(&self, admitted: &Admitted) -> Result<Answer, Undelivered> {
        let open = &self.upstreams[&admitted.upstream];
        let request = open.request(admitted).map_err(|why| Undelivered::NotSent(self.scrub_text(why.to_string())))?;
        let response = open.client.execute(request).await.map_err(|error| {
            let never_left = error.is_connect() || error.is_builder();
            let why = self.scrub_text(NetError::from(error).to_string());
            if never_left { Undelivered::NotSent(why) } else { Undelivered::NoAnswer { status: None, why } }
        })?;
        let status = response.status().as_u16();
        if status == 401 {
            open.credential.retire();
        }
        let headers = self.scrub_headers(response.headers());
        let body = decode::body(response, self.answer_limit).await;
        let body =
            body.map_err(|why| Undelivered::NoAnswer { status: Some(status), why: self.scrub_text(why.to_string()) })?;
        Ok(Answer { status, headers, body: self.scrub(body) })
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

impl OpenUpstream {
    fn request(&self, admitted: &Admitted) -> Result<reqwest::Request, RequestError> {
        let upstream = &self.destination.upstream;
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
        self.credential.apply(&upstream.auth, &mut outgoing)?;

        let method = admitted.method.parse().map_err(|_| RequestError::Method)?;
        let mut request = reqwest::Request::new(method, outgoing.url().parse().map_err(|_| RequestError::Url)?);
        for (name, value) in outgoing.headers {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) = header.ok_or(RequestError::Header(name))?;
            request.headers_mut().append(name, value);
        }
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        if !admitted.body.is_empty() {
            *request.body_mut() = Some(admitted.body.clone().into());
        } else if matches!(admitted.method.as_str(), "POST" | "PUT" | "PATCH") {
            // Some servers answer 411 without it.
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        Ok(request)
    }
}
