//! `actiond mcp`: carries MCP between standard input and output and a gate's `/mcp`. It holds the
//! agent's token and nothing else, and passes each message on unchanged, so the gate does all the judging.

use std::collections::HashMap;
use std::sync::Arc;

use actiond_net::NetError;
use anyhow::{anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;
use tokio::task::{AbortHandle, JoinSet};

use crate::client::{Client, Listener};
use crate::global::Global;

const PARSE_ERROR: i32 = -32700;
const INTERNAL_ERROR: i32 = -32603;

struct Bridge {
    client: Client,
    /// What `initialize` agreed, for the revisions that have it.
    version: Mutex<Option<String>>,
}

pub async fn run(global: &Global) -> anyhow::Result<()> {
    let bridge = Arc::new(Bridge { client: Client::from_env(global, Listener::Agent)?, version: Mutex::default() });
    let mut lines = tokio::io::BufReader::new(tokio::io::stdin()).split(b'\n');
    let mut calls = JoinSet::new();
    let mut open: HashMap<String, AbortHandle> = HashMap::new();
    while let Some(line) = lines.next_segment().await? {
        let line = line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&line).trim_ascii().to_vec();
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        if message["method"] == "notifications/cancelled" {
            // Closing the connection is how a request is cancelled over HTTP. The proposal itself stands.
            open.remove(&message["params"]["requestId"].to_string()).inspect(AbortHandle::abort);
        } else if !line.is_empty() {
            open.insert(message["id"].to_string(), calls.spawn(bridge.clone().relay(line)));
        }
        while calls.try_join_next().is_some() {}
        open.retain(|_, call| !call.is_finished());
    }
    while calls.join_next().await.is_some() {}
    Ok(())
}

impl Bridge {
    async fn relay(self: Arc<Self>, line: Vec<u8>) {
        let fail = |id: &Value, code, message: String| {
            say!("{}", json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }));
        };
        let message: Value = match serde_json::from_slice(&line) {
            Ok(message) => message,
            Err(why) => return fail(&Value::Null, PARSE_ERROR, why.to_string()),
        };
        let id = message.get("id").filter(|_| message.get("method").is_some());
        match (self.exchange(&message, line).await, id) {
            (Ok(answers), Some(id)) => answers.into_iter().for_each(|mut answer| {
                if let (Some(version), true) =
                    (answer["result"]["protocolVersion"].as_str(), message["method"] == "initialize")
                {
                    *self.version.lock() = Some(version.into());
                }
                // The gate cannot name the request that it could not read, and the client waits on it.
                if answer.get("error").is_some() {
                    answer["id"] = id.clone();
                }
                say!("{answer}");
            }),
            (Err(why), Some(id)) => fail(id, INTERNAL_ERROR, why.to_string()),
            (_, None) => {}
        }
    }

    async fn exchange(&self, message: &Value, line: Vec<u8>) -> anyhow::Result<Vec<Value>> {
        let stated = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        let agreed = self.version.lock().clone().filter(|_| message["method"] != "initialize");
        let headers = [
            ("mcp-protocol-version", stated.or(agreed.as_deref())),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", message["params"]["name"].as_str()),
            ("content-type", Some("application/json")),
        ];
        let mut request = self.client.bare_post("/mcp").header("accept", "application/json, text/event-stream");
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            let plain = value.bytes().all(|byte| byte.is_ascii_graphic());
            request = request
                .header(name, if plain { value.into() } else { format!("=?base64?{}?=", STANDARD.encode(value)) });
        }
        let lost = |error: reqwest::Error| {
            if error.is_connect() {
                anyhow!("the gate cannot be reached, so nothing was sent: {}", NetError::from(error))
            } else {
                anyhow!("the gate did not answer, and may have taken the call: {}", NetError::from(error))
            }
        };
        let response = request.body(line).send().await.map_err(lost)?;
        let status = response.status();
        let body = response.text().await.map_err(lost)?;
        let events = body.lines().filter_map(|line| line.strip_prefix("data:"));
        let parts: Vec<Value> =
            events.chain([body.as_str()]).filter_map(|text| serde_json::from_str(text).ok()).collect();
        match parts.first() {
            Some(first) if first["jsonrpc"] == "2.0" => Ok(parts),
            other => {
                bail!("the gate answered {status}: {}", other.and_then(|it| it["detail"].as_str()).unwrap_or(&body))
            }
        }
    }
}
