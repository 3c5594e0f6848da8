//! An MCP server that runs as a child process, and takes requests from many callers at once.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};

pub const LARGEST_MESSAGE: usize = 64 << 20;
/// A server that is started through a package manager may first have to be installed.
const TIME_TO_START: Duration = Duration::from_secs(120);

/// The callers that wait, by the id that the server knows their request by. `None` once its output has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Value>>>>>;

pub struct Server {
    /// One task writes every message, so that a caller who leaves cannot cut one in half.
    input: mpsc::UnboundedSender<Value>,
    waiting: Waiting,
    next_id: AtomicU64,
}

/// Tells the server when a caller has stopped waiting.
struct OpenRequest<'a>(&'a Server, u64);

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let Self(server, id) = self;
        if server.waiting.lock().as_mut().and_then(|waiting| waiting.remove(id)).is_some() {
            _ = server
                .input
                .send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
        }
    }
}

impl Server {
    pub fn start(mut command: Command) -> anyhow::Result<(Self, Child)> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (stdin, stdout) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        let (input, messages) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        tokio::spawn(write(messages, stdin));
        tokio::spawn(read(stdout, waiting.clone(), input.clone()));
        Ok((Self { input, waiting, next_id: AtomicU64::new(1) }, process))
    }

    /// Gives its answer to `initialize`, which is an error from a server that has no handshake.
    pub async fn greet(&self) -> anyhow::Result<Value> {
        let client = json!({ "name": "actiond wrap", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        let greeting = tokio::time::timeout(TIME_TO_START, self.request("initialize", Some(&hello))).await;
        let greeting =
            greeting.ok().flatten().context("the command did not answer as an MCP server on standard output")?;
        if greeting.get("result").is_some() {
            _ = self.input.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        }
        Ok(greeting)
    }

    /// Gives the whole response, or `None` if the server has stopped.
    pub async fn request(&self, method: &str, params: Option<&Value>) -> Option<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (caller, response) = oneshot::channel();
        self.waiting.lock().as_mut()?.insert(id, caller);
        let _open = OpenRequest(self, id);
        self.input
            .send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params.unwrap_or(&json!({})) }))
            .ok()?;
        response.await.ok()
    }
}

async fn write(mut messages: mpsc::UnboundedReceiver<Value>, mut stdin: ChildStdin) -> std::io::Result<()> {
    while let Some(message) = messages.recv().await {
        stdin.write_all(format!("{message}\n").as_bytes()).await?;
    }
    Ok(())
}

async fn read(stdout: ChildStdout, waiting: Waiting, input: mpsc::UnboundedSender<Value>) {
    let mut stdout = BufReader::new(stdout);
    let mut line = Vec::new();
    while (&mut stdout).take(LARGEST_MESSAGE as u64).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        // Some servers print other things between their messages.
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        if let Some(answer) = actiond_executor::decline(&message) {
            _ = input.send(answer);
        } else if let Some(caller) = message["id"].as_u64().and_then(|id| waiting.lock().as_mut()?.remove(&id)) {
            _ = caller.send(message);
        }
        line.clear();
    }
    waiting.lock().take();
}
