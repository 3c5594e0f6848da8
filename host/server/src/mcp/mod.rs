//! MCP at `/mcp`. It is stateless: each request is served by a session made for its caller.

mod calls;
mod catalog;
mod cors;
mod oversize;
mod plain_schema;
mod plans;
mod results;
mod session;
mod tools;

use std::borrow::Cow;
use std::sync::Arc;

use actiond_core::json;
use actiond_gate::{Code, Refusal, requests};
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::IntoResponse;
use http::header::{ACCEPT, CONTENT_LENGTH};
use http::{HeaderValue, Method, StatusCode};
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

pub(crate) use self::cors::allow_pages;
use self::session::Session;
use crate::Server;
use crate::authenticate::Agent;
use crate::extract::read_body;
use crate::problem::Answer;
use crate::request_span;

/// `params` and `arguments` stand between the message and what the HTTP API takes as its body.
const ENVELOPE_DEPTH: usize = 2;
const TOOLS_FRESH_MS: u64 = 10_000;
const INSTRUCTIONS: &str = "You can only propose actions. Policy, and sometimes a person, decides whether they run. \
    Never tell the user that something was done unless its state is `succeeded`; `message` is safe to repeat.";

pub(crate) async fn serve(State(server): State<Arc<Server>>, Agent(caller): Agent, request: Request) -> Answer {
    let settings = server.gate.snapshot().settings.clone();
    let (mut head, body) = request.into_parts();
    // Every answer is JSON, so a client need not also accept an event stream.
    head.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let largest = settings.limits.proposal;
    let is_too_large = body.size_hint().lower() > largest.0 as u64;
    let request = Request::from_parts(head.clone(), body);
    let mut fault = None;
    let mut body = if is_too_large {
        let why = format!("the call is over the `proposal` limit of {largest}; send less");
        let call = oversize::without_arguments(&server, &caller, request).await.ok().flatten();
        let call = call.ok_or_else(|| Refusal::new(Code::TooLarge, &why))?;
        head.headers.remove(CONTENT_LENGTH);
        fault = Some((Code::TooLarge, why));
        call.to_string().into()
    } else {
        read_body(request, &server).await?
    };
    if head.method == Method::POST {
        // rmcp would keep the last of a repeated key and round a huge integer, so it gets our reading.
        let nesting = settings.limits.nesting;
        let parse = move |body: &[u8]| {
            let mut message = json::parse(body, nesting + ENVELOPE_DEPTH)?;
            // This is so that their values are counted. If it fails, the tool call says why.
            _ = message
                .pointer_mut("/params/arguments")
                .map(|arguments| requests::unwrap_all_params(arguments, nesting));
            Ok::<_, json::JsonError>(message)
        };
        let message = server.gate.parse_from(&caller, body.clone(), parse).await?;
        // Each tool counts its own calls, and refuses in words that a model can read.
        if !message.as_ref().is_ok_and(|message| message["method"] == "tools/call") {
            server.gate.admit_poll(&caller)?;
        }
        match message {
            Ok(message) => body = message.to_string().into(),
            Err(why) if serde_json::from_slice::<Value>(&body).is_ok_and(|it| it["method"] == "tools/call") => {
                fault = Some((Code::InvalidJson, why.to_string()));
            }
            Err(why) => {
                let error =
                    json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32700, "message": why.to_string() } });
                return Ok((StatusCode::BAD_REQUEST, axum::Json(error)).into_response());
            }
        }
    }
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(body.len().max(1))
        // A rebinding page has no token, and its Origin gives it away; the Host is often a proxy's.
        .disable_allowed_hosts()
        .with_allowed_origins(settings.mcp.allowed_origins.clone())
        .enforce_origin_validation();
    let session = Session { server, caller, fault };
    let service =
        StreamableHttpService::new(move || Ok(session.clone()), Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(Request::from_parts(head, Body::from(body))).await.into_response())
}

impl ServerHandler for Session {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("actiond", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(&[ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28])
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::list(&self.caller, &self.server.gate.snapshot());
        Ok(ListToolsResult::with_all_items(tools).with_ttl_ms(TOOLS_FRESH_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let headers = context.extensions.get::<http::request::Parts>().map(|parts| &parts.headers);
        let parent =
            context.meta.get("traceparent").and_then(Value::as_str).or_else(|| request_span::traceparent(headers?));
        let mut session = self.clone();
        let tool = self.known_tool(&call.name);
        let mut span =
            request_span::start(std::fmt::from_fn(|f| write!(f, "tools/call {tool}")), parent, &mut session.caller);
        span.set("mcp.method.name", "tools/call").set("gen_ai.tool.name", &tool);
        let answer = context.ct.run_until_cancelled(session.call(&call.name, call.arguments.unwrap_or_default())).await;
        match &answer {
            Some(Ok(result)) if result.is_error == Some(true) => span.fail("tool_error"),
            Some(Err(error)) => span.fail(error.code.0),
            _ => {}
        }
        answer.unwrap_or_else(|| Err(ErrorData::internal_error("the client went away", None))).map(Into::into)
    }
}
