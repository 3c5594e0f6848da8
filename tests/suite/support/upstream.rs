//! A loopback server that records what it is sent. It has a thread of its own, so a test may block.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{oneshot, watch};

use super::{Value, eventually, json};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// With the query, as it came.
    pub path: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    /// How many requests came before this one.
    pub number: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        form_urlencoded::parse(&self.body).into_owned().collect()
    }
}

pub enum Reply {
    Whole(u16, Vec<(&'static str, String)>, Vec<u8>),
    /// Closes the connection without answering.
    Hangup,
    /// A 200 whose body takes minutes.
    Drip,
    /// Waits for [`Upstream::release`].
    Held(Box<Reply>),
}

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self::Whole(status, vec![("content-type", "application/json".into())], body.to_string().into())
    }

    pub fn ok() -> Self {
        Self::json(200, json!({ "ok": true }))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Whole(_, headers, _) = &mut self {
            headers.push((name, value.to_string()));
        }
        self
    }

    pub fn held(self) -> Self {
        Self::Held(self.into())
    }
}

/// It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Upstream {
    pub url: String,
    shared: Arc<Shared>,
    _stop: Arc<oneshot::Sender<()>>,
}

struct Shared {
    answer: Box<dyn Fn(&Seen) -> Reply + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    connections: AtomicUsize,
    released: watch::Sender<bool>,
}

impl Upstream {
    pub fn ok() -> Self {
        Self::start(|_| Reply::ok())
    }

    /// Answers as Stripe would for a payment in dollars.
    pub fn stripe() -> Self {
        Self::start(Self::stripe_reply)
    }

    pub fn stripe_reply(seen: &Seen) -> Reply {
        Reply::json(200, json!({ "id": format!("re_{}", seen.number), "currency": "usd", "status": "succeeded" }))
    }

    pub fn start(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(None, Box::new(answer))
    }

    /// At `https://localhost`. Also returns the PEM of the authority that signed its certificate.
    pub fn https(answer: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> (Self, String) {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
        let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let leaf = rcgen::CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![leaf.der().clone()], key.serialize_der().try_into().unwrap());
        (Self::listen(Some(Arc::new(config.unwrap()).into()), Box::new(answer)), authority.pem())
    }

    /// At `https://localhost`, answering [`Reply::ok`].
    pub fn with_tls(config: rustls::ServerConfig) -> Self {
        Self::listen(Some(Arc::new(config).into()), Box::new(|_| Reply::ok()))
    }

    fn listen(tls: Option<tokio_rustls::TlsAcceptor>, answer: Box<dyn Fn(&Seen) -> Reply + Send + Sync>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" };
        let url = format!("{origin}:{}", listener.local_addr().unwrap().port());
        let shared =
            Arc::new(Shared { answer, seen: Mutex::default(), connections: 0.into(), released: Default::default() });
        let (served, (stop, stopped)) = (shared.clone(), oneshot::channel());
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                served.connections.fetch_add(1, Ordering::Relaxed);
                let (served, tls) = (served.clone(), tls.clone());
                tokio::spawn(async move {
                    let Some(tls) = tls else { return serve_http(stream, served).await };
                    if let Ok(stream) = tls.accept(stream).await {
                        serve_http(stream, served).await;
                    }
                });
            }
        };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(accept);
            _ = runtime.block_on(stopped);
        });
        Self { url, shared, _stop: stop.into() }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().clone()
    }

    pub fn last(&self) -> Seen {
        self.shared.seen.lock().last().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.seen.lock().len()
    }

    pub fn writes(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.method != "GET").collect()
    }

    /// Each request's method and path, in order.
    pub fn lines(&self) -> Vec<String> {
        self.seen().iter().map(|seen| format!("{} {}", seen.method, seen.path)).collect()
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    pub async fn has_writes(&self, count: usize) {
        eventually("a write to arrive", async || (self.writes().len() >= count).then_some(())).await;
    }

    /// Lets every held reply go, now and from now on.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let service = hyper::service::service_fn(|request| respond(request, shared.clone()));
    _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn respond(
    request: http::Request<Incoming>,
    shared: Arc<Shared>,
) -> Result<http::Response<UnsyncBoxBody<Bytes, std::convert::Infallible>>, &'static str> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(|_| "cut off")?.to_bytes();
    let mut reply = {
        let mut all = shared.seen.lock();
        let seen = Seen {
            method: head.method.to_string(),
            path: head.uri.to_string(),
            headers: head.headers,
            body,
            number: all.len(),
        };
        all.push(seen.clone());
        (shared.answer)(&seen)
    };
    loop {
        match reply {
            Reply::Held(inner) => {
                _ = shared.released.subscribe().wait_for(|released| *released).await;
                reply = *inner;
            }
            Reply::Hangup => return Err("hung up"),
            Reply::Drip => {
                let drops = stream::iter(0..3000).then(async |_| {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    Ok(Frame::data(Bytes::from(" ")))
                });
                return Ok(http::Response::new(StreamBody::new(drops).boxed_unsync()));
            }
            Reply::Whole(status, headers, body) => {
                let head =
                    headers.into_iter().fold(http::Response::builder(), |head, (name, it)| head.header(name, it));
                return Ok(head.status(status).body(Full::new(body.into()).boxed_unsync()).unwrap());
            }
        }
    }
}
