//! `actiond wrap`: serves a stdio MCP server over loopback HTTP, behind a token.

mod child;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use actiond_config::files;
use actiond_core::digest::Digest;
use anyhow::{Context, bail, ensure};
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use self::child::{LARGEST_MESSAGE, Server};

const TOKEN_VARIABLE: &str = "ACTIOND_WRAP_TOKEN";
const SHORTEST_TOKEN: usize = 16;
const PASSED_ON: [&str; 4] = ["tools/list", "tools/call", "ping", "server/discover"];

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address, such as 127.0.0.1:8790
    #[arg(long, value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Holds the token that callers must send [default: ACTIOND_WRAP_TOKEN, or else a new one, which is printed]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The server's command and arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

struct Wrapped {
    server: Server,
    /// Hashes are compared, so that the time taken tells nothing of the token.
    token: Digest,
    /// The server is greeted once, and every caller gets that answer.
    greeting: Value,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    ensure!(
        args.listen.ip().is_loopback(),
        "`wrap` has no TLS, so --listen takes a loopback address, such as 127.0.0.1:8790"
    );
    let given = args.token_file.as_deref().map(files::read_text).transpose()?.or(std::env::var(TOKEN_VARIABLE).ok());
    let token = given.as_ref().map_or_else(actiond_secrets::random_key, |token| token.trim().into());
    ensure!(
        token.len() >= SHORTEST_TOKEN,
        "the token needs at least {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes one"
    );
    let listener = tokio::net::TcpListener::bind(args.listen)
        .await
        .with_context(|| format!("cannot listen at {}", args.listen))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut command = tokio::process::Command::new(&args.command[0]);
    command.args(&args.command[1..]).env_remove(TOKEN_VARIABLE);
    let (server, mut process) =
        Server::start(command).with_context(|| format!("cannot start {}", args.command[0].display()))?;
    let serve = async {
        let greeting = server.greet().await?;
        say!("Serving MCP at http://{}/mcp", listener.local_addr()?);
        if given.is_none() {
            say!("Its token, until it stops: {token}");
        }
        let wrapped = Arc::new(Wrapped { server, token: Digest::of(&token), greeting });
        anyhow::Ok(axum::serve(listener, Router::new().fallback(answer).with_state(wrapped)).await?)
    };
    tokio::select! {
        biased;
        status = process.wait() => bail!("the server has stopped ({})", status?),
        outcome = serve => outcome,
        _ = terminate.recv() => Ok(process.kill().await?),
        _ = tokio::signal::ctrl_c() => Ok(process.kill().await?),
    }
}

async fn answer(State(wrapped): State<Arc<Wrapped>>, request: Request) -> Response {
    let token = request.headers().get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    if token.map(Digest::of) != Some(wrapped.token) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], "send `wrap`'s token")
            .into_response();
    }
    if request.headers().contains_key(header::ORIGIN) {
        return (StatusCode::FORBIDDEN, "no web page may call this").into_response();
    }
    if request.method() != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let Ok(body) = to_bytes(request.into_body(), LARGEST_MESSAGE).await else {
        return (StatusCode::PAYLOAD_TOO_LARGE, "the message is too large, or was cut off").into_response();
    };
    let Some(message) = serde_json::from_slice::<Value>(&body).ok().filter(Value::is_object) else {
        return (StatusCode::BAD_REQUEST, "send one JSON-RPC message").into_response();
    };
    let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
        return StatusCode::ACCEPTED.into_response();
    };
    let reply = match method {
        "initialize" => Some(wrapped.greeting.clone()),
        _ if PASSED_ON.contains(&method) => wrapped.server.request(method, message.get("params")).await,
        _ => Some(json!({ "jsonrpc": "2.0", "error": { "code": -32601, "message": "`wrap` serves only tools" } })),
    };
    let Some(mut reply) = reply else {
        return (StatusCode::BAD_GATEWAY, "the server stopped before it answered").into_response();
    };
    reply["id"] = id.clone();
    Json(reply).into_response()
}
