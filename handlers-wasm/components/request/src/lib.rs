//! `builtin:request`: sends the requests that the host filled in from the manifest, in order.

use actiond_sdk::{Call, Failure, Request, Response, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

actiond_sdk::handler!(send_all);

#[derive(Deserialize)]
struct Context {
    requests: Vec<FilledRequest>,
}

#[derive(Deserialize)]
struct FilledRequest {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: String,
    optional: bool,
}

#[derive(Serialize)]
struct Answer {
    status: u16,
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    /// Passed on as written, so that no number is rounded.
    Json(Box<RawValue>),
    Text(String),
}

fn send_all(call: &Call, _params: IgnoredAny) -> Result<Answer> {
    let mut last = None;
    for filled in call.context::<Context>()?.requests {
        last = Some(send(filled)?);
    }
    let response = last.ok_or_else(|| {
        Failure::Invalid("no [[egress]] rule applies to these parameters, so nothing was sent".into())
    })?;
    let body = response.json().map_or_else(|_| Body::Text(response.text().into_owned()), Body::Json);
    Ok(Answer { status: response.status, body })
}

fn send(filled: FilledRequest) -> Result<Response> {
    let mut request = Request::new(&filled.method, &filled.url).body(filled.body);
    for (name, value) in &filled.headers {
        request = request.header(name, value);
    }
    let response = request.send()?;
    // These are the statuses that the host counts as refusals.
    if filled.optional && matches!(response.status, 307 | 308 | 400..500) {
        return Ok(response);
    }
    response.success()
}
