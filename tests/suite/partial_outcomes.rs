//! Refusals stop a run, and the outcome says no more and no less than the host saw.

use crate::support::probe::{READ, send, steps};
use crate::support::*;

/// Answers with the status that ends the path, and a body that says that it is not ok.
fn by_path() -> Upstream {
    Upstream::start(|seen| {
        let status = seen.path.rsplit('/').next().unwrap().parse().unwrap_or(200);
        Reply::json(status, json!({ "ok": false, "error": "over_quota" })).with("location", "/moved/here")
    })
}

fn post(path: &str) -> Value {
    send("send", &format!("POST {path}"), "")
}

#[tokio::test]
async fn some_writes_accepted_and_another_refused_is_partly_done() {
    let site = Site::new(&by_path());
    let rules = [
        egress("POST /charge/*", "max_calls = 2"),
        egress("POST /ship/*", ""),
        egress("POST /log/*", "optional = true"),
        egress("POST /update/*", "group = 'save'\nmax_calls = 2"),
        egress("POST /create/*", "group = 'save'\nmax_calls = 2"),
        egress("POST /each/{{ item }}", "for_each = '[402, 200]'"),
    ];
    let gate = site.probe("order", &rules.concat()).serve().await;
    for (paths, state) in [
        (["/charge/200", "/ship/402"], "unknown"),
        (["/ship/403", "/charge/200"], "unknown"),
        (["/charge/200", "/charge/402"], "unknown"),
        (["/each/402", "/each/200"], "unknown"),
        (["/charge/402", "/charge/200"], "succeeded"),
        (["/update/404", "/create/201"], "succeeded"),
        (["/charge/200", "/log/403"], "succeeded"),
    ] {
        let ended = gate.run("order", steps(paths.map(post))).await;
        assert_eq!(ended["state"], state, "{paths:?}");
        if state == "unknown" {
            assert_eq!(ended["error"]["code"], "partly_done");
            assert!(!ended["message"].as_str().unwrap().contains("Done"));
            paths.iter().for_each(|path| assert_says(&ended["message"], path));
        }
    }
}

#[tokio::test]
async fn a_run_with_no_code_stops_at_a_refusal_and_gives_the_upstreams_reason() {
    for (first, state) in [
        (egress("POST /copy", "refused_when = '!response.json.ok'"), "failed"),
        (egress("GET /copy", "refused_when = '!response.json.ok'"), "failed"),
        (egress("POST /copy/409", ""), "failed"),
        (egress("POST /copy", "refused_when = 'response.json.absent'"), "unknown"),
        (egress("GET /copy", "refused_when = 'response.json.absent'"), "failed"),
    ] {
        let api = by_path();
        let site = Site::new(&api);
        let gate = site.allowed_without_code("move", &(first.clone() + &egress("DELETE /old", ""))).serve().await;
        let ended = gate.run("move", json!({})).await;
        assert_eq!(ended["state"], state, "{first}");
        assert_says(&ended["error"]["message"], "over_quota");
        assert_eq!(api.count(), 1, "{first}");
    }
}

#[tokio::test]
async fn a_run_with_no_code_goes_on_after_an_answer_that_is_no_refusal_or_is_optional() {
    for first in [
        egress("GET /copy", "refused_when = 'response.json.ok'"),
        egress("POST /copy", "refused_when = '!response.json.ok'\noptional = true"),
        egress("POST /copy/403", "optional = true"),
    ] {
        let api = by_path();
        let site = Site::new(&api);
        let gate = site.allowed_without_code("move", &(first.clone() + &egress("DELETE /old", ""))).serve().await;
        assert_eq!(gate.run("move", json!({})).await["state"], "succeeded", "{first}");
        assert_eq!(api.lines()[1], "DELETE /old");
    }
}

#[tokio::test]
async fn a_handler_cannot_write_or_succeed_past_a_refused_read() {
    let api = by_path();
    let site = Site::new(&api);
    let read = egress("GET /check/*", "refused_when = 'response.status == 202'");
    site.install_probe("look", "read", &read);
    let gate = site.probe("drop", &(read + &egress("POST /drop", ""))).serve().await;
    let check = |status: u16| send("send", &format!("GET /check/{status}"), "");
    let refused = json!({ "state": "failed", "error": { "code": "rejected" } });
    assert_has(&gate.run("drop", steps([check(202), post("/drop")])).await, refused.clone());
    assert_has(&gate.run("look", steps([check(202)])).await, refused);
    assert!(api.writes().is_empty());
    assert_eq!(gate.run("drop", steps([check(202), check(200), post("/drop")])).await["state"], "succeeded");
}

#[tokio::test]
async fn a_proposal_that_sent_no_write_never_ends_unknown_and_can_be_proposed_again() {
    let api = by_path();
    let site = Site::new(&api);
    let gate = site.probe("refund", &(READ.to_owned() + &egress("POST /*", ""))).serve().await;
    let script = steps([send("send", "GET /500", ""), json!({ "do": "doubt", "text": "do not retry" })]);
    let ended = gate.run("refund", script.clone()).await;
    assert_has(&ended, json!({ "state": "failed", "error": { "message": "do not retry" } }));
    assert_ne!(id(&gate.run("refund", script).await), id(&ended));
    assert!(api.writes().is_empty());
}

#[tokio::test]
async fn a_write_that_is_told_to_go_elsewhere_has_failed_and_the_operator_sees_where() {
    let api = by_path();
    let site = Site::new(&api);
    let gate = site.allowed_without_code("post", &egress("POST /{{ params.status }}", "")).serve().await;
    for (status, state) in [(307, "failed"), (308, "failed"), (303, "unknown")] {
        let ended = gate.run("post", json!({ "status": status })).await;
        assert_eq!(ended["state"], state);
        assert_says(gate.cli(&site, "lead", &["show", id(&ended)]).success(), "/moved/here");
    }
    assert_eq!(api.count(), 3);
}

#[tokio::test]
async fn only_what_the_host_saw_done_is_called_done() {
    let site = Site::new(&by_path());
    let gate = site.probe("sync", &format!("may_skip = true\n{}", egress("POST /*", ""))).serve().await;
    for (script, is_done) in [(vec![post("/200")], true), (vec![], false), (vec![post("/403")], false)] {
        let ended = gate.run("sync", steps(script)).await;
        assert_eq!(ended["state"], "succeeded");
        assert_eq!(ended["message"].as_str().unwrap().contains("Done"), is_done, "{}", ended["message"]);
    }
    let doubtful = gate.run("sync", steps([post("/500")])).await;
    let resolved = gate.review("lead", &doubtful, "resolve", json!({ "state": "succeeded" })).await.expect(200);
    assert!(resolved["message"].as_str().unwrap().starts_with("lead checked"), "{}", resolved["message"]);
}

#[tokio::test]
async fn the_agent_is_given_only_the_note_that_decided() {
    let site = Site::new(&by_path());
    site.write("handlers/post.toml", no_code("post", &egress("POST /200", "")));
    let gate = site.rule("two", "post", "escalate", "quorum = 2").serve().await;
    for (denial, expected) in
        [(json!({}), "nothing was done: post."), (json!({ "note": "No" }), "Note from deputy: No")]
    {
        let proposal = gate.propose("post", json!({})).await;
        let approval = json!({ "intent_hash": proposal["intent_hash"], "note": "go ahead" });
        let waiting = gate.review("lead", &proposal, "approve", approval).await.expect(200);
        assert!(!waiting["message"].as_str().unwrap().contains("go ahead"));
        let denied = gate.review("deputy", &proposal, "deny", denial).await.expect(200);
        assert!(denied["message"].as_str().unwrap().ends_with(expected), "{}", denied["message"]);
    }
}
