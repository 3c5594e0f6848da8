//! What the agent gets of an answer, and what counts as acceptance.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use super::*;

#[tokio::test]
async fn an_accepted_write_succeeds_however_awkward_its_answer_and_nothing_comes_back_damaged() {
    let api = Upstream::start(|seen| match &*seen.path {
        "/half" => typed("application/json", r#"{"text": "cut \ud83d"}"#),
        "/pdf" => typed("application/pdf", b"%PDF\xe2\xe3\0"),
        "/latin" => typed("text/plain; charset=ISO-8859-1", b"Gr\xf6\xdfe"),
        "/version" => typed("text/plain", "1.10"),
        "/deep" => typed("application/json", "[".repeat(500) + &"]".repeat(500)),
        "/large" => Reply::json(200, json!(vec!["x".repeat(1000); 100])),
        "/huge" => typed("text/plain", "x".repeat(300_000)),
        _ => Reply::Whole(201, vec![], vec![])
            .with("location", "/things/7")
            .with("link", "</p2>; rel=next")
            .with("set-cookie", "a=b"),
    });
    let site = Site::new(&api);
    site.set("limits", "result = '16KiB'\nanswer = '256KiB'");
    let gate = site.allowed_without_code("a", &egress("POST /{{ params.path }}", "")).serve().await;
    let run = async |path: &str| {
        let ended = as_agent_sees(&gate, &gate.run("a", json!({ "path": path })).await).await;
        assert_eq!(ended["state"], "succeeded", "{ended:#}");
        ended
    };
    assert_says(&run("half").await["result"]["body"], "cut ");
    assert_has(
        &run("pdf").await["result"],
        json!({ "body": "JVBERuLjAA==", "encoding": "base64", "content_type": "application/pdf" }),
    );
    assert_eq!(run("latin").await["result"]["body"], "Größe");
    assert_eq!(run("version").await["result"]["body"], "1.10");
    assert_says(&run("deep").await["result"]["body"], "[[[");
    for (path, words) in [("large", "only its first items"), ("huge", "left out")] {
        let ended = run(path).await;
        assert_eq!(ended["result"]["cut"], true);
        assert_says(&ended["message"], words);
    }
    assert_eq!(run("new").await["result"]["headers"], json!({ "location": "/things/7", "link": "</p2>; rel=next" }));
}

#[tokio::test]
async fn a_result_shapes_the_answer_and_one_that_fails_gives_nothing_away() {
    let api = Upstream::start(|seen| match seen.number {
        0 => Reply::json(201, json!({ "id": 7, "key": "kept-from-agents" })).with("x-total-count", 3),
        _ => Reply::json(201, json!({ "key": "kept-from-agents" })),
    });
    let result = "result = \"{'id': response.json.id, 'total': response.headers['x-total-count']}\"\n";
    let (_site, gate) = serving(&api, &(result.to_owned() + &egress("POST /keys", ""))).await;
    let shaped = as_agent_sees(&gate, &gate.run("a", json!({ "n": 1 })).await).await;
    assert_eq!(shaped["result"], json!({ "id": 7, "total": "3" }));
    let failed = as_agent_sees(&gate, &gate.run("a", json!({ "n": 2 })).await).await;
    assert_has(&failed, json!({ "state": "succeeded", "result": null }));
    assert_says(&failed["result_note"], "`result` failed");
    assert!(!format!("{shaped}{failed}").contains("kept-from-agents"));
}

#[tokio::test]
async fn a_rule_says_which_answers_accept_or_refuse_and_a_refusal_gives_the_upstreams_reason() {
    let api = Upstream::start(|seen| match &*seen.path {
        "/errors" => Reply::json(200, json!({ "data": "x".repeat(900), "errors": [{ "message": "No such team" }] })),
        "/303" => Reply::json(303, json!({})).with("location", "/things/7"),
        "/302" => Reply::json(302, json!({})).with("location", "/login"),
        _ => Reply::ok(),
    });
    let verdicts = "refused_when = 'has(response.json.errors)'\naccepted_when = 'response.status == 303'";
    let (_site, gate) = serving(&api, &egress("POST /{{ params.path }}", verdicts)).await;
    for (path, state) in [("fine", "succeeded"), ("303", "succeeded"), ("302", "unknown"), ("errors", "failed")] {
        let ended = gate.run("a", json!({ "path": path })).await;
        assert_eq!(ended["state"], state, "{ended:#}");
        assert_eq!(ended["message"].to_string().contains("No such team"), path == "errors");
    }
    assert_eq!(api.count(), 4);
}

#[tokio::test]
async fn a_rate_limits_reset_time_is_waited_for() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let (reset, is_first) = (std::sync::OnceLock::new(), AtomicBool::new(true));
    let api = Upstream::start(move |_| {
        let reset = *reset.get_or_init(|| now().as_secs() + 5);
        match is_first.swap(false, Ordering::Relaxed) {
            true => Reply::json(403, json!({})).with("x-ratelimit-reset", reset),
            false => Reply::json(if now() >= Duration::from_secs(reset) { 200 } else { 400 }, json!({})),
        }
    });
    let (_site, gate) = serving(&api, &egress("POST /", "")).await;
    assert_eq!((&gate.run("a", json!({})).await["state"], api.count()), (&json!("succeeded"), 2));
}

#[tokio::test]
async fn a_refusal_gives_none_of_the_data_that_a_result_keeps_back() {
    let api = Upstream::start(|seen| match seen.number {
        0 => Reply::json(200, json!({ "data": "kept-from-agents", "ok": false, "errors": ["Too many keys"] })),
        _ => Reply::json(200, json!({ "data": "kept-from-agents" })),
    });
    let rule = egress("POST /keys", "refused_when = '!response.json.ok'");
    let (_site, gate) = serving(&api, &format!("result = 'response.status'\n{rule}")).await;
    for (state, words) in [("failed", "Too many keys"), ("unknown", "cannot be applied")] {
        let ended = as_agent_sees(&gate, &gate.run("a", json!({})).await).await.to_string();
        assert!(ended.contains(state) && ended.contains(words) && !ended.contains("kept-from-agents"), "{ended}");
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_neither_permits_a_write_nor_fails_one() {
    let api = Upstream::start(|seen| match seen.path.strip_prefix("/pad/") {
        Some(size) => Reply::json(200, json!({ "pad": "x".repeat(size.parse().unwrap()) })),
        None => Reply::Whole(409, vec![], "{\"crea".into()),
    });
    let site = Site::new(&api);
    let write = "when = '!responses.second[0].json.?locked.orValue(false)'\naccepted_when = 'response.json.created'";
    let rules = ["first", "second"].map(|name| egress("GET /pad/{{ params.size }}", &format!("name = '{name}'")));
    site.set("limits", "answer = '64KiB'").allowed_without_code("a", &(rules.concat() + &egress("POST /", write)));
    let gate = site.serve().await;
    for (size, state, writes) in [(40_000, "failed", 0), (10, "unknown", 1)] {
        assert_eq!(
            (&gate.run("a", json!({ "size": size })).await["state"], api.writes().len()),
            (&json!(state), writes)
        );
    }
}
