//! Accepts connections. Slow and idle clients cannot use them up: each has a deadline, and at the
//! limit the one that has kept the gate waiting longest makes room for the newcomer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::settings::Limits;
use axum::Router;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::allowance::Allowance;

const LARGEST_HEAD: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(2);
const DRAIN: Duration = Duration::from_secs(5);

/// Since when a connection has been waiting on its client; `None` while the gate works for it.
#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<Option<Instant>>>);

pub(crate) struct WaitingForClient<'a>(&'a Activity);

impl Activity {
    pub fn wait_for_client(&self) -> WaitingForClient<'_> {
        self.set_waiting(true);
        WaitingForClient(self)
    }

    fn set_waiting(&self, waiting: bool) {
        *self.0.lock() = waiting.then(Instant::now);
    }
}

impl Drop for WaitingForClient<'_> {
    fn drop(&mut self) {
        self.0.set_waiting(false);
    }
}

pub struct Listener {
    pub tcp: TcpListener,
    pub tls: Option<Arc<ServerConfig>>,
}

type Open = Mutex<HashMap<u64, (Activity, CancellationToken)>>;

/// Serves until `stop`, then lets requests in progress finish.
pub async fn serve(listener: Listener, routes: Router, limits: Limits, stop: CancellationToken) {
    let open = Arc::new(Open::default());
    let tasks = TaskTracker::new();
    let most = limits.connection_limit();
    let accept_faults = Allowance::default();
    for id in 0.. {
        let stream = match stop.run_until_cancelled(listener.tcp.accept()).await {
            None => break,
            Some(Ok((stream, _))) => stream,
            Some(Err(error)) => {
                if let Ok(unlogged) = accept_faults.take(Instant::now()) {
                    tracing::warn!(%error, unlogged, "a connection could not be accepted");
                }
                evict_one(&open);
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        if open.lock().len() >= most && !evict_one(&open) {
            continue;
        }
        _ = stream.set_nodelay(true);
        let activity = Activity(Arc::new(Mutex::new(Some(Instant::now()))));
        let evicted = CancellationToken::new();
        open.lock().insert(id, (activity.clone(), evicted.clone()));
        let open = open.clone();
        let routes = routes.clone();
        let stop = stop.clone();
        let tls = listener.tls.clone();
        let patience = limits.client_timeout.0;
        tasks.spawn(async move {
            let _forget = Forget(&open, id);
            // `run_until_cancelled` would hold the future twice, for each of thousands of connections.
            tokio::select! {
                () = serve_connection(stream, tls, routes, activity, patience, stop) => {}
                () = evicted.cancelled() => {}
            }
        });
    }
    drop(listener);
    tasks.close();
    _ = tokio::time::timeout(DRAIN, tasks.wait()).await;
}

struct Forget<'a>(&'a Open, u64);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

fn evict_one(open: &Open) -> bool {
    let mut open = open.lock();
    let longest = open.iter().filter_map(|(id, (activity, _))| Some(((*activity.0.lock())?, *id))).min();
    longest.and_then(|(_, id)| open.remove(&id)).map(|(_, evicted)| evicted.cancel()).is_some()
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    routes: Router,
    activity: Activity,
    patience: Duration,
    stop: CancellationToken,
) {
    let Some(tls) = tls else { return serve_http(stream, routes, activity, patience, stop).await };
    // It is boxed, so that the many plain connections do not each carry room for a TLS session.
    Box::pin(async move {
        let handshake = tokio::time::timeout(patience, tokio_rustls::TlsAcceptor::from(tls).accept(stream));
        if let Some(Ok(Ok(stream))) = stop.run_until_cancelled(handshake).await {
            serve_http(stream, routes, activity, patience, stop).await;
        }
    })
    .await;
}

async fn serve_http(
    mut stream: impl AsyncRead + AsyncWrite + Unpin + Send,
    routes: Router,
    activity: Activity,
    patience: Duration,
    stop: CancellationToken,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: http::Request<Incoming>| {
        activity.set_waiting(false);
        request.extensions_mut().insert(activity.clone());
        let answer = routes.call(request);
        let activity = activity.clone();
        async move {
            let mut response = answer.await?;
            activity.set_waiting(true);
            response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            Ok::<_, std::convert::Infallible>(response)
        }
    });
    {
        // The head's deadline also covers the idle time before it.
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(LARGEST_HEAD);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        match stop.run_until_cancelled(connection.as_mut()).await {
            Some(Err(error)) if error.is_timeout() => return,
            Some(_) => {}
            None => {
                connection.as_mut().graceful_shutdown();
                return drop(connection.await);
            }
        }
    }
    // Closing on unread bytes resets the connection, and the client would lose its 413.
    activity.set_waiting(true);
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut (&mut stream).take(64 << 20), &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, discard).await;
}
