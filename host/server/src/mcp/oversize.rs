//! Reads a call that is over the `proposal` limit, only to say so. A client throws on an HTTP error, and its
//! model would never hear why.

use actiond_gate::{Caller, Refusal};
use axum::extract::Request;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Server;
use crate::extract::read_body_within;

/// Past this, a message gets the HTTP error after all.
const MOST_READ: usize = 32 << 20;
const LARGEST_KEPT: usize = 4096;

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    name: &'a str,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

/// The same call without its arguments. `None` if it is no tool call.
pub(super) async fn without_arguments(
    server: &Server,
    caller: &Caller,
    request: Request,
) -> Result<Option<Value>, Refusal> {
    // Each agent has one such body in memory at a time.
    let reader = server.oversize_readers.lock().entry(caller.agent.clone()).or_default().clone();
    let _reading = reader.lock().await;
    let body = read_body_within(request, server, MOST_READ).await?;
    Ok(server.gate.parse_from(caller, body, |body| envelope(body).ok_or(())).await?.ok())
}

fn envelope(body: &[u8]) -> Option<Value> {
    let Call { id, method, params } = serde_json::from_slice(body).ok()?;
    let small =
        |raw: &RawValue| (raw.get().len() <= LARGEST_KEPT).then(|| serde_json::from_str::<Value>(raw.get()).ok())?;
    let mut call = json!({ "jsonrpc": "2.0", "id": small(id)?, "method": method, "params": { "name": params.name } });
    if let Some(meta) = params.meta {
        call["params"]["_meta"] = small(meta)?;
    }
    (method == "tools/call" && params.name.len() <= LARGEST_KEPT).then_some(call)
}
