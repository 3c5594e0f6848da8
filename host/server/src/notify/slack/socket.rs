//! Socket Mode: the gate dials Slack, so that no public URL is needed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actiond_config::notify::Route;
use futures_util::{SinkExt, StreamExt};
use http::StatusCode;
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::api::Api;
use crate::Server;
use crate::notify::channel::{PATIENCE, Undelivered};

type Socket = WebSocketStream<reqwest::Upgraded>;

/// After this much silence the gate pings, and after as much again it gives the connection up.
const SILENCE: Duration = Duration::from_secs(20);
const OVERLAP: Duration = Duration::from_secs(30);
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Server {
    /// Keeps one app's connection up for as long as it is polled. `routes` are those that use the app.
    pub(in crate::notify) async fn listen_to_slack(self: Arc<Self>, routes: Vec<Route>) {
        let routes = Arc::<[Route]>::from(routes);
        let mut wait = SHORTEST_WAIT;
        self.note_socket(&routes, Some("not connected yet"));
        loop {
            let started = Instant::now();
            let ended = self.run_slack_connection(&routes).await;
            if started.elapsed() > LONGEST_WAIT {
                wait = SHORTEST_WAIT;
            }
            if let Err(failure) = ended {
                tracing::warn!(error = %failure, "Slack's buttons do not work");
                self.note_socket(&routes, Some(&failure.to_string()));
                wait = wait.max(failure.retry_after());
            }
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }

    fn note_socket(&self, routes: &[Route], fault: Option<&str>) {
        let mut faults = self.socket_faults.lock();
        for route in routes {
            match fault {
                Some(fault) => faults.insert(route.name.clone(), fault.into()),
                None => faults.remove(&route.name),
            };
        }
    }

    /// Returns without a failure when Slack asks for a new connection, as it does every few hours.
    async fn run_slack_connection(self: &Arc<Self>, routes: &Arc<[Route]>) -> Result<(), Undelivered> {
        let Some((route, channel)) = routes.iter().find_map(|it| Some((it, it.slack.as_ref()?))) else { return Ok(()) };
        let api = Api::as_app(route, channel, &self.secrets)?;
        let mut socket = timeout(PATIENCE, connect(&api)).await.map_err(|_| lost("Slack did not answer"))??;
        self.hear(&mut socket, routes).await?;
        // Slack goes on using the old connection for a while, and a click on it must not be lost.
        let server = self.clone();
        let routes = routes.clone();
        tokio::spawn(timeout(OVERLAP, async move { while server.hear(&mut socket, &routes).await.is_ok() {} }));
        Ok(())
    }

    /// Until Slack says that it will disconnect.
    async fn hear(self: &Arc<Self>, socket: &mut Socket, routes: &Arc<[Route]>) -> Result<(), Undelivered> {
        loop {
            let envelope = next_envelope(socket).await?;
            // Slack allows three seconds, and deciding waits on the disk.
            if let Some(id) = envelope["envelope_id"].as_str() {
                socket.send(Message::text(json!({ "envelope_id": id }).to_string())).await.map_err(lost)?;
            }
            match envelope["type"].as_str() {
                Some("hello") => {
                    self.note_socket(routes, None);
                    tracing::info!("connected to Slack");
                }
                Some("disconnect") if envelope["reason"] == "link_disabled" => {
                    return Err(lost("Socket Mode is turned off in the app's settings"));
                }
                Some("disconnect") => return Ok(()),
                Some("interactive") => drop(tokio::spawn(self.clone().answer_click(routes.clone(), envelope))),
                _ => {}
            }
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Undelivered {
    Undelivered::SlackSocket(cause.to_string())
}

/// The handshake goes through the HTTP client, so that the route's proxy and `ca_file` apply.
async fn connect(api: &Api) -> Result<Socket, Undelivered> {
    let opened = api.call("apps.connections.open", &json!({})).await?;
    // Whoever can write to this connection can approve, so it is never less protected than the API.
    let url = match opened["url"].as_str().and_then(|url| url.split_once("://")) {
        Some(("wss", rest)) => format!("https://{rest}"),
        Some(("ws", rest)) if api.base.starts_with("http://") => format!("http://{rest}"),
        _ => return Err(lost("it offered no `wss` address")),
    };
    let key = generate_key();
    let request = api.http.get(url).header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
    let response = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key).send().await?;
    let accept = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS
        || accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes()))
    {
        return Err(Undelivered::by_status("Slack's WebSocket", &response));
    }
    Ok(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, None).await)
}

async fn next_envelope(socket: &mut Socket) -> Result<Value, Undelivered> {
    let mut has_pinged = false;
    loop {
        match timeout(SILENCE, socket.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => return Ok(serde_json::from_str(&text).unwrap_or_default()),
            Ok(Some(Ok(Message::Close(_))) | None) => return Err(lost("it was closed")),
            Ok(Some(Ok(_))) => has_pinged = false,
            Ok(Some(Err(error))) => return Err(lost(error)),
            Err(_) if has_pinged => return Err(lost("it fell silent")),
            Err(_) => {
                socket.send(Message::Ping(Default::default())).await.map_err(lost)?;
                has_pinged = true;
            }
        }
    }
}
