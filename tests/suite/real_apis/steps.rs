//! Several requests with no code: conditions on earlier answers, and pages.

use super::*;

fn lookup_then_close() -> String {
    let close = "when = 'size(responses.found[0].json) == 1'\nonly_if = 'the lookup found one issue'\n\
        otherwise = 'No single issue is called {{ params.title }}'";
    egress("GET /issues", "name = 'found'\nquery.q = '{{ params.title }}'")
        + &egress("POST /issues/{{ responses.found[0].json[0].id }}/close", close)
}

#[tokio::test]
async fn a_write_takes_its_id_from_a_lookup_or_the_run_stops_with_the_authors_words() {
    let api = Upstream::start(|seen| match &*seen.path {
        "/issues?q=one" => Reply::json(200, json!([{ "id": 7 }])),
        "/issues?q=two" => Reply::json(200, json!([{ "id": 7 }, { "id": 8 }])),
        "/issues?q=climbs" => Reply::json(200, json!([{ "id": ".." }])),
        "/issues?q=denied" => Reply::json(403, json!({ "message": "Token lacks a scope" })),
        _ => Reply::ok(),
    });
    let (_site, gate) = serving(&api, &lookup_then_close()).await;
    for (title, why) in [("two", "No single issue is called two"), ("climbs", "answer"), ("denied", "lacks a scope")] {
        let ended = gate.run("a", json!({ "title": title })).await;
        assert_eq!(ended["state"], "failed");
        assert_says(&as_agent_sees(&gate, &ended).await["message"], why);
    }
    assert!(api.writes().is_empty());
    assert_eq!(gate.run("a", json!({ "title": "one" })).await["state"], "succeeded");
    assert_eq!(api.writes()[0].path, "/issues/7/close");
}

#[tokio::test]
async fn the_approver_reads_each_condition_in_words() {
    let site = Site::new(&Upstream::ok());
    let rules = lookup_then_close() + "accepted_when = 'response.status == 303'";
    let gate = site.write("handlers/a.toml", no_code("a", &rules)).serve().await;
    let proposal = gate.propose("a", json!({ "title": "Mugs" })).await;
    let shown = gate.cli(&site, "lead", &["show", id(&proposal)]).success();
    for words in [
        "only if the lookup found one issue (size(responses.found[0].json) == 1)",
        "If not, the action stops and fails with: No single issue is called Mugs",
        "from the answer kept as found",
        "It also counts as accepted if response.status == 303",
    ] {
        assert_says(&shown, words);
    }
}

async fn reading(api: &Upstream, rules: &str) -> (Site, Gate) {
    let site = Site::new(api);
    let gate = site.write("handlers/a.toml", no_code("a", rules).replace("irreversible", "read")).serve().await;
    (site, gate)
}

#[tokio::test]
async fn pages_are_followed_up_to_the_count_and_a_link_gives_only_its_cursor() {
    let elsewhere = Upstream::ok();
    let link = format!("<{}/admin?all=1&page=", elsewhere.url);
    let api = Upstream::start(move |seen| {
        let page: u32 = seen.path.split_once("page=").map_or(1, |(_, page)| page.parse().unwrap());
        let reply = Reply::json(200, json!([page]));
        if seen.path.starts_with("/long") || page < 2 {
            reply.with("link", format!("{link}{}>; rel=\"next\"", page + 1))
        } else {
            reply
        }
    });
    let (_site, gate) =
        reading(&api, &egress("GET /{{ params.list }}", "query.page = '{{ pages.?cursor }}'\npages.max = 3")).await;
    let short = gate.run("a", json!({ "list": "short" })).await;
    assert_has(&short, json!({ "result": { "body": [1, 2], "more": false }, "result_note": null }));
    let long = gate.run("a", json!({ "list": "long" })).await;
    assert_has(&long, json!({ "result": { "body": [1, 2, 3], "more": true } }));
    assert_says(&long["message"], "More remain: only the first 3");
    assert_eq!(api.lines()[2..], ["GET /long", "GET /long?page=2", "GET /long?page=3"]);
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_cursor_can_come_from_a_body_and_go_in_one_and_a_refused_page_fails_the_read() {
    let api = Upstream::start(|seen| match serde_json::from_slice::<Value>(&seen.body).unwrap()["after"].as_str() {
        None => Reply::json(200, json!({ "rows": [1, 2], "next": "a&b" })),
        Some(_) if seen.number > 1 => Reply::json(400, json!({ "error": "cursor expired" })),
        Some(_) => Reply::json(200, json!({ "rows": [3], "next": null })),
    });
    let paging = "reads = true\njson.after = '{{ pages.?cursor }}'\n\
        pages = { max = 5, next = 'response.json.next', items = 'response.json.rows' }";
    let (_site, gate) = reading(&api, &egress("POST /search", paging)).await;
    assert_has(&gate.run("a", json!({})).await["result"], json!({ "body": [1, 2, 3], "more": false }));
    assert_eq!(last_body(&api), r#"{"after":"a&b"}"#);
    let ended = gate.run("a", json!({})).await;
    assert_has(&ended, json!({ "state": "failed", "result": null }));
    assert_says(&ended["message"], "cursor expired");
}

#[tokio::test]
async fn a_parameter_that_a_rule_needs_is_asked_for_at_once() {
    let api = Upstream::ok();
    let (_site, gate) = serving(&api, &egress("POST /builds", "json.ref = '{{ params.ref }}'")).await;
    assert_says(refused(&gate, "a", json!({})).await, "ref");
    assert_eq!(api.count(), 0);
    assert_eq!(gate.run("a", json!({ "ref": "main" })).await["state"], "succeeded");
}
