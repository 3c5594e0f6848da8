//! Asks an MCP server what tools it has, for an operator who is importing them.

use std::sync::Arc;
use std::time::Duration;

use actiond_core::outcome::Failure;
use actiond_core::scope::Answer;
use actiond_core::units::Size;
use actiond_core::upstream::Upstream;
use actiond_secrets::ExecutorSecrets;
use serde_json::{Value, json};

use crate::credential::Keyring;
use crate::destination::Destination;
use crate::guard::Undelivered;
use crate::mcp::Session;
use crate::wire::Wire;

const LARGEST_LIST: Size = Size::mib(32);
const MOST_PAGES: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum ToolListError {
    #[error("{}: {}", .0.message, .0.detail.as_deref().unwrap_or_default())]
    Credential(Failure),
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the server answered {status}: {reason}")]
    Refused { status: u16, reason: String },
    #[error("the server's list of tools is over {LARGEST_LIST} or {MOST_PAGES} pages, or took over a minute")]
    Endless,
}

/// Each tool as the server describes it, with any echo of the credential taken out.
pub async fn list_tools(
    name: &str,
    upstream: &Upstream,
    user: Option<&str>,
    secrets: &ExecutorSecrets,
) -> Result<Vec<Value>, ToolListError> {
    let destinations = [(name.to_owned(), Arc::new(Destination::new(upstream)))].into();
    let wire = Wire::open(&destinations, Keyring::without_connections(secrets, user), LARGEST_LIST, None)
        .await
        .map_err(ToolListError::Credential)?;
    tokio::time::timeout(PATIENCE, read_pages(&wire, name)).await.unwrap_or(Err(ToolListError::Endless))
}

async fn read_pages(wire: &Wire, name: &str) -> Result<Vec<Value>, ToolListError> {
    let unreachable = |(Undelivered::NotSent(why) | Undelivered::NoAnswer { why, .. })| {
        ToolListError::Unreachable(wire.scrub_text(why))
    };
    let refused = |answer: Answer| ToolListError::Refused {
        status: answer.status,
        reason: answer.reason(|it| wire.scrub_text(it)),
    };
    let mut session = Session::open(wire.endpoint(name), LARGEST_LIST).await.map_err(unreachable)?.map_err(refused)?;
    let mut tools = Vec::new();
    let mut params = json!({});
    let mut room = LARGEST_LIST.0;
    for _ in 0..MOST_PAGES {
        let answer = session.ask("tools/list", params).await.map_err(unreachable)?;
        room = room.checked_sub(answer.body.len()).ok_or(ToolListError::Endless)?;
        let mut page: Value = serde_json::from_str(&wire.scrub_text(&answer.body)).unwrap_or_default();
        let Some(listed) = page.get_mut("tools").and_then(Value::as_array_mut).filter(|_| answer.status == 200) else {
            return Err(refused(answer));
        };
        tools.append(listed);
        let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else {
            session.close().await;
            return Ok(tools);
        };
        params = json!({ "cursor": cursor });
    }
    Err(ToolListError::Endless)
}
