//! Calls an MCP server over streamable HTTP. Each call has a session of its own, which no other run shares.

use std::time::Duration;

use actiond_core::scope::Answer;
use actiond_core::units::Size;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::StreamExt;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use serde_json::{Value, json};
use sse_stream::SseStream;

use crate::decode;
use crate::guard::Undelivered;

const WITH_HANDSHAKE: &str = "2025-11-25";
const WITHOUT_HANDSHAKE: &str = "2026-07-28";
/// It is shorter than a run, so that a silent server is known not to have had the call.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const GOODBYE_LIMIT: Duration = Duration::from_secs(1);
const METHOD_NOT_FOUND: i64 = -32601;
/// With each of these a server says that it never began the call.
const REFUSALS: [i64; 7] = [-32700, -32600, METHOD_NOT_FOUND, -32602, -32020, -32021, -32022];

/// Sends one HTTP request to the server's URL, with the credential.
#[async_trait::async_trait]
pub(crate) trait Endpoint: Sync {
    async fn send(
        &self,
        method: &str,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Result<reqwest::Response, Undelivered>;
}

pub(crate) struct Session<'a> {
    endpoint: &'a dyn Endpoint,
    limit: Size,
    id: Option<String>,
    /// `None` until the handshake has agreed one.
    version: Option<String>,
    requests: u64,
}

/// How a server met a request.
enum Reply {
    Result(Value),
    /// The status that HTTP would have given it, and the server's words.
    Error(Answer),
}

fn client_info() -> Value {
    json!({ "name": "actiond", "version": env!("CARGO_PKG_VERSION") })
}

fn unanswered(why: impl ToString) -> Undelivered {
    Undelivered::NoAnswer { head: None, why: why.to_string() }
}

fn answer(status: u16, body: &Value) -> Answer {
    Answer { status, headers: vec![("content-type".into(), "application/json".into())], body: body.to_string().into() }
}

impl<'a> Session<'a> {
    /// Makes one request in a new session. A result is the body of a 200. The answer is not yet scrubbed.
    pub async fn call(
        endpoint: &'a dyn Endpoint,
        method: &str,
        params: Value,
        limit: Size,
    ) -> Result<Answer, Undelivered> {
        let mut session = match Self::open(endpoint, limit).await? {
            Ok(session) => session,
            Err(refusal) => return Ok(refusal),
        };
        let answer = session.ask(method, params).await;
        session.close().await;
        answer
    }

    /// The inner error is a 4xx with which the server refused the handshake.
    pub async fn open(endpoint: &'a dyn Endpoint, limit: Size) -> Result<Result<Self, Answer>, Undelivered> {
        let mut session = Self { endpoint, limit, id: None, version: None, requests: 0 };
        let not_sent = |why: String| Undelivered::NotSent(format!("the MCP handshake failed: {why}"));
        match tokio::time::timeout(HANDSHAKE_LIMIT, session.shake_hands()).await {
            Ok(Ok(None)) => Ok(Ok(session)),
            Ok(Ok(Some(refusal))) if (400..500).contains(&refusal.status) => Ok(Err(refusal)),
            Ok(Ok(Some(other))) => Err(not_sent(format!("it was answered with {}", other.status))),
            Ok(Err(Undelivered::NotSent(why) | Undelivered::NoAnswer { why, .. })) => Err(not_sent(why)),
            Err(_) => Err(not_sent(format!("it took over {} seconds", HANDSHAKE_LIMIT.as_secs()))),
        }
    }

    /// Gives the server's answer if it refuses.
    async fn shake_hands(&mut self) -> Result<Option<Answer>, Undelivered> {
        let hello = json!({ "protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client_info() });
        match self.request("initialize", hello).await? {
            Reply::Result(result) => {
                self.version = Some(result["protocolVersion"].as_str().unwrap_or(WITH_HANDSHAKE).into());
                self.post(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
                Ok(None)
            }
            // A server of the newest revision has no `initialize`.
            Reply::Error(refusal) if matches!(refusal.status, 400 | 404) => {
                self.version = Some(WITHOUT_HANDSHAKE.into());
                let reply = self.request("server/discover", json!({})).await?;
                Ok(matches!(reply, Reply::Error(_)).then_some(refusal))
            }
            Reply::Error(refusal) => Ok(Some(refusal)),
        }
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Result<Answer, Undelivered> {
        Ok(match self.request(method, params).await? {
            Reply::Error(answer) => answer,
            Reply::Result(result) if result.get("resultType").is_some_and(|kind| kind != "complete") => {
                let text = "The tool asked for more input, or to go on as a task, and actiond declines both.";
                answer(200, &json!({ "isError": true, "content": [{ "type": "text", "text": text }] }))
            }
            Reply::Result(result) => answer(200, &result),
        })
    }

    pub async fn close(self) {
        if self.id.is_some() {
            // The server forgets an idle session by itself in the end.
            _ = tokio::time::timeout(
                GOODBYE_LIMIT,
                self.endpoint.send("DELETE", self.headers(&Value::Null), Vec::new()),
            )
            .await;
        }
    }

    async fn request(&mut self, method: &str, mut params: Value) -> Result<Reply, Undelivered> {
        if self.version.as_deref() == Some(WITHOUT_HANDSHAKE) {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": WITHOUT_HANDSHAKE,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        self.requests += 1;
        let response =
            self.post(&json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params })).await?;
        let status = response.status();
        if method == "initialize" {
            self.id = header(response.headers(), "mcp-session-id").map(String::from);
        }
        if !status.is_success() {
            let headers = header(response.headers(), "retry-after").map(|it| ("retry-after".into(), it.into()));
            let body = decode::body(response, self.limit).await.unwrap_or_default();
            return Ok(Reply::Error(Answer { status: status.as_u16(), headers: headers.into_iter().collect(), body }));
        }
        let is_stream =
            header(response.headers(), CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with("text/event-stream"));
        if is_stream {
            return self.read_stream(response).await;
        }
        let body = decode::body(response, self.limit).await.map_err(unanswered)?;
        let message = serde_json::from_slice(&body).unwrap_or_default();
        self.reply_in(message).ok_or_else(|| unanswered("the server's answer is not the MCP response to this request"))
    }

    /// The stream may stay open, so it is read only as far as the response.
    async fn read_stream(&self, response: reqwest::Response) -> Result<Reply, Undelivered> {
        let mut events =
            SseStream::new(Limited::new(reqwest::Body::from(response), self.limit.0).map_err(std::io::Error::other));
        while let Some(event) = events.next().await {
            let event = event
                .map_err(|why| unanswered(format!("the event stream broke, or passed the `answer` limit: {why}")))?;
            let message: Value = serde_json::from_str(&event.data.unwrap_or_default()).unwrap_or_default();
            if let Some(answer) = decline(&message) {
                // The call has left, whatever becomes of this.
                self.post(&answer).await.map_err(|_| unanswered("the server's own request could not be declined"))?;
            } else if let Some(reply) = self.reply_in(message) {
                return Ok(reply);
            }
        }
        Err(unanswered("the event stream ended before the response"))
    }

    fn reply_in(&self, mut message: Value) -> Option<Reply> {
        if message.get("id")? != self.requests {
            return None;
        }
        if let Some(error) = message.get("error").filter(|error| !error.is_null()) {
            let is_refusal = error["code"].as_i64().is_some_and(|code| REFUSALS.contains(&code));
            return Some(Reply::Error(answer(if is_refusal { 400 } else { 500 }, &json!({ "error": error }))));
        }
        message.get_mut("result").filter(|result| result.is_object()).map(|result| Reply::Result(result.take()))
    }

    async fn post(&self, message: &Value) -> Result<reqwest::Response, Undelivered> {
        self.endpoint.send("POST", self.headers(message), message.to_string().into()).await
    }

    fn headers(&self, message: &Value) -> Vec<(String, String)> {
        let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_graphic()) && !name.starts_with("=?");
        let name = message["params"]["name"].as_str();
        let name = name.map(|it| if is_plain(it) { it.into() } else { format!("=?base64?{}?=", STANDARD.encode(it)) });
        let headers = [
            ("content-type", Some("application/json")),
            ("accept", Some("application/json, text/event-stream")),
            // An event stream is read as it comes, and so cannot be compressed.
            ("accept-encoding", Some("identity")),
            ("mcp-session-id", self.id.as_deref()),
            ("mcp-protocol-version", self.version.as_deref()),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", name.as_deref()),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The answer to a server's own request, if this message is one. Only a ping is granted.
pub fn decline(message: &Value) -> Option<Value> {
    let id = message.get("id").filter(|_| message.get("method").is_some())?;
    Some(match message["method"].as_str() {
        Some("ping") => json!({ "jsonrpc": "2.0", "id": id, "result": {} }),
        _ => {
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "actiond declines a server's requests" } })
        }
    })
}
