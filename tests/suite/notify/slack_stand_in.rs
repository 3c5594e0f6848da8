//! Stands in for Slack's Web API and Socket Mode, and refuses what Slack would.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

pub const BOT_TOKEN: &str = "xoxb-1-bot";
pub const APP_TOKEN: &str = "xapp-1-app";
const CHANNEL_ID: &str = "C1";

#[derive(Default)]
pub struct Workspace {
    /// As they now stand, each with its `ts`.
    pub messages: Vec<Value>,
    pub whispers: Vec<Value>,
    /// Answers to give to the next posts, in place of taking them.
    pub refusals: VecDeque<Reply>,
    /// Requests that broke a limit.
    pub faults: Vec<String>,
}

pub struct Slack {
    pub api: Upstream,
    pub workspace: Arc<Mutex<Workspace>>,
    listener: TcpListener,
}

pub struct Socket(WebSocketStream<TcpStream>);

pub fn refusal(code: &str) -> Reply {
    Reply::json(200, json!({ "ok": false, "error": code }))
}

impl Slack {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket_url = format!("ws://{}/link/?ticket=hunter2", listener.local_addr().unwrap());
        let workspace = Arc::new(Mutex::new(Workspace::default()));
        let shared = workspace.clone();
        let api = Upstream::start(move |seen| {
            let token = if seen.path == "/apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
            match seen.path.as_str() {
                _ if seen.header("authorization") != format!("Bearer {token}") => refusal("invalid_auth"),
                "/apps.connections.open" => Reply::json(200, json!({ "ok": true, "url": socket_url })),
                method => shared.lock().chat(method, serde_json::from_slice(&seen.body).unwrap()),
            }
        });
        Self { api, workspace, listener }
    }

    /// Takes the gate's next Socket Mode connection.
    pub async fn accept(&self) -> Socket {
        let (stream, _) = tokio::time::timeout(PATIENCE, self.listener.accept()).await.unwrap().unwrap();
        let mut socket = Socket(tokio_tungstenite::accept_async(stream).await.unwrap());
        socket.send(json!({ "type": "hello", "num_connections": 1 })).await;
        socket
    }

    pub fn messages(&self) -> Vec<Value> {
        let workspace = self.workspace.lock();
        assert_eq!(workspace.faults, [""; 0]);
        workspace.messages.clone()
    }

    /// The next thing that only one person was shown.
    pub async fn tell_clicker(&self) -> Value {
        eventually("an ephemeral message", async || self.workspace.lock().whispers.pop()).await
    }
}

impl Workspace {
    fn chat(&mut self, method: &str, mut message: Value) -> Reply {
        if let Err(fault) = check_limits(&message) {
            self.faults.push(fault);
            return refusal("invalid_blocks");
        }
        // Only a post takes a channel's name.
        if message["channel"] != CHANNEL_ID
            && (method, &message["channel"]) != ("/chat.postMessage", &json!("#approvals"))
        {
            return refusal("channel_not_found");
        }
        match method {
            "/chat.postMessage" if !self.refusals.is_empty() => return self.refusals.pop_front().unwrap(),
            "/chat.postMessage" => {
                message["ts"] = format!("1700000000.{:06}", self.messages.len()).into();
                self.messages.push(message.clone());
            }
            "/chat.update" => match self.messages.iter_mut().find(|it| it["ts"] == message["ts"]) {
                Some(old) => *old = message.clone(),
                None => return refusal("message_not_found"),
            },
            "/chat.postEphemeral" => self.whispers.push(message.clone()),
            _ => return refusal("unknown_method"),
        }
        Reply::json(200, json!({ "ok": true, "channel": CHANNEL_ID, "ts": message["ts"] }))
    }
}

fn check_limits(message: &Value) -> Result<(), String> {
    let within = |text: &Value, most: usize| {
        let text = text.as_str().unwrap_or_default();
        let bare = text.replace("&amp;", "").replace("&lt;", "").replace("&gt;", "");
        let is_sound = (1..=most).contains(&text.encode_utf16().count()) && !bare.contains(['&', '<', '>']);
        if is_sound { Ok(()) } else { Err(format!("unescaped, empty or over {most}: {text}")) }
    };
    within(&message["text"], 40_000)?;
    let blocks = message["blocks"].as_array().filter(|blocks| blocks.len() <= 50).ok_or("over 50 blocks")?;
    for block in blocks {
        let mut elements = block["elements"].as_array().into_iter().flatten();
        match block["type"].as_str() {
            Some("header") => within(&block["text"]["text"], 150)?,
            Some("section") => within(&block["text"]["text"], 3000)?,
            Some("context") => elements.try_for_each(|element| within(&element["text"], 3000))?,
            Some("actions") => elements.try_for_each(|button| {
                within(&button["text"]["text"], 75)?;
                if button["url"].is_null() { within(&button["value"], 2000) } else { within(&button["url"], 3000) }
            })?,
            other => return Err(format!("a block of type {other:?}")),
        }
    }
    Ok(())
}

/// The message's buttons, by label.
pub fn buttons(message: &Value) -> Vec<(&str, &Value)> {
    let blocks = message["blocks"].as_array().unwrap().iter().filter(|block| block["type"] == "actions");
    let buttons = blocks.flat_map(|block| block["elements"].as_array().unwrap());
    buttons.map(|button| (button["text"]["text"].as_str().unwrap(), button)).collect()
}

impl Socket {
    pub async fn send(&mut self, envelope: Value) {
        self.0.send(Message::text(envelope.to_string())).await.unwrap();
    }

    /// Returns once the gate has acknowledged the click.
    pub async fn click(&mut self, user: &str, message: &Value, label: &str) {
        let button = buttons(message).into_iter().find(|(it, _)| *it == label).unwrap().1;
        let container = json!({ "type": "message", "channel_id": CHANNEL_ID, "message_ts": message["ts"] });
        let payload =
            json!({ "type": "block_actions", "user": { "id": user }, "container": container, "actions": [button] });
        let id = fastrand::u64(..).to_string();
        self.send(json!({ "type": "interactive", "envelope_id": id, "payload": payload })).await;
        let answer = async {
            loop {
                if let Message::Text(text) = self.0.next().await.unwrap().unwrap() {
                    return serde_json::from_str::<Value>(&text).unwrap();
                }
            }
        };
        assert_eq!(tokio::time::timeout(PATIENCE, answer).await.unwrap(), json!({ "envelope_id": id }));
    }
}
