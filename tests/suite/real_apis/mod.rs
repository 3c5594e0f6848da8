//! Manifests that state what real APIs take, and answers as real APIs give them.

mod answers;
mod bodies;
mod checks;
mod connecting;
mod gitea;
mod sensitive;
mod steps;

use crate::support::*;

/// A gate whose action `a` has no code, is allowed, and has these keys and rules.
async fn serving(api: &Upstream, rest: &str) -> (Site, Gate) {
    let site = Site::new(api);
    let gate = site.allowed_without_code("a", rest).serve().await;
    (site, gate)
}

/// As the agent sees it now.
async fn as_agent_sees(gate: &Gate, proposal: &Value) -> Value {
    Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals/{}", id(proposal)))).await.expect(200)
}

/// Gives the reason for the 422.
async fn refused(gate: &Gate, action: &str, params: Value) -> String {
    let answer = gate.post(json!({ "action": action, "params": params })).await;
    let whole = answer.json.to_string();
    answer.problem(422, "invalid_params");
    whole
}

fn last_body(api: &Upstream) -> String {
    String::from_utf8(api.seen().pop().unwrap().body.into()).unwrap()
}

fn typed(media_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply::Whole(200, vec![("content-type", media_type.into())], body.into())
}
