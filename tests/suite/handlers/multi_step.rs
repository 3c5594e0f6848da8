//! `builtin:request`, and rules that depend on lists and on earlier answers.

use super::*;
use crate::support::probe::{send, steps};

const PURGE: &str = "action = 'purge'
description = 'Deletes files, then says so'
effect = 'reversible'
component = 'builtin:request'
params.type = 'object'

[[egress]]
upstream = 'api'
method = 'DELETE'
for_each = 'params.files'
path = '/files/{{ segments(item) }}'

[[egress]]
upstream = 'api'
method = 'POST'
when = 'has(params.note)'
path = '/log'
query.tag = ['a b', 'c']
form.note.text = '{{ params.note }}'
";

fn lines(api: &Upstream) -> Vec<String> {
    api.seen().iter().map(|it| format!("{} {}", it.method, it.path)).collect()
}

#[tokio::test]
async fn builtin_request_sends_its_rules_in_order_and_returns_the_last_answer() {
    let api = Upstream::start(|seen| Reply::Whole(200, vec![], format!("answer to {}", seen.method).into()));
    let site = Site::new(&api);
    let gate = site.write("handlers/purge.toml", PURGE).serve().await;
    let ended = approve_and_run(&gate, "purge", json!({ "files": ["a/b?c", "*"], "note": "x&y=z" })).await;
    assert_has(&ended, json!({ "result": { "status": 200, "body": "answer to POST" }, "writes": { "accepted": 3 } }));
    assert_eq!(lines(&api), ["DELETE /files/a/b%3Fc", "DELETE /files/%2A", "POST /log?tag=a%20b&tag=c"]);
    assert_eq!(json!(api.seen()[2].form()), json!({ "note[text]": "x&y=z" }));

    gate.post(json!({ "action": "purge", "params": { "files": [] } })).await.problem(422, "invalid_params");
    gate.post(json!({ "action": "purge", "params": { "files": ["a", "../admin"] } }))
        .await
        .problem(422, "invalid_params");
    assert_eq!(api.seen().len(), 3);
}

#[tokio::test]
async fn builtin_request_stops_at_a_refusal_and_half_done_is_not_a_failure() {
    let api = Upstream::start(|seen| Reply::json(if seen.path == "/files/gone" { 404 } else { 200 }, json!({})));
    let site = Site::new(&api);
    let gate = site.write("handlers/purge.toml", PURGE).serve().await;
    for (files, state) in [(json!(["gone", "a"]), "failed"), (json!(["a", "gone", "b"]), "unknown")] {
        assert_eq!(approve_and_run(&gate, "purge", json!({ "files": files })).await["state"], state);
    }
    assert_eq!(lines(&api), ["DELETE /files/gone", "DELETE /files/a", "DELETE /files/gone"]);
}

#[tokio::test]
async fn a_handler_can_write_once_to_each_id_that_the_upstream_listed_and_to_no_other() {
    let api = Upstream::start(|_| Reply::json(200, json!([1, 2])));
    let site = Site::new(&api);
    let rules = "[[egress]]\nname = 'stale'\nupstream = 'api'\nmethod = 'GET'\npath = '/stale'\nmax_calls = 1\n\
         [[egress]]\nupstream = 'api'\nmethod = 'DELETE'\npath = '/jobs/{{ item }}'\n\
         for_each = 'responses.stale.map(page, page.json).flatten()'";
    let gate = site.probe("sweep", rules).serve().await;
    for (requests, permitted) in [
        (&["GET /stale", "DELETE /jobs/2", "DELETE /jobs/1"][..], 3),
        (&["DELETE /jobs/1"], 0),
        (&["GET /stale", "DELETE /jobs/3"], 1),
        (&["GET /stale", "DELETE /jobs/1", "DELETE /jobs/1"], 2),
    ] {
        let before = api.seen().len();
        let ended = gate.run("sweep", steps(requests.iter().map(|line| send("send", line, "")))).await;
        assert_eq!(ended["error"]["code"] == "scope_violation", permitted < requests.len(), "{ended:#}");
        assert_eq!(lines(&api)[before..], requests[..permitted]);
    }
}
