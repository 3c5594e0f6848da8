//! Each agent's rates, and its share of waits and runs.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::support::*;

fn site_with_notes(api: &Upstream) -> Site {
    let site = Site::new(api);
    site.allowed_without_code("note", &egress("POST /notes", ""));
    site
}

async fn propose_as(gate: &Gate, agent: &str, action: &str, params: Value) -> Answer {
    Answer::to(gate.as_agent(agent, "POST /v1/proposals").json(&json!({ "action": action, "params": params }))).await
}

/// One input of any legal size gets through. The next is refused until that one is paid off.
async fn is_paid_off_by_its_sender_alone(setting: &str, limit: &str, params: Value) {
    let api = Upstream::ok();
    let site = site_with_notes(&api);
    let gate = site.set("gate", &format!("{setting} = {limit}")).serve().await;
    assert_eq!(gate.run("note", params).await["state"], "succeeded");
    let refused = propose_as(&gate, "bot", "note", json!({})).await;
    assert!(refused.headers.contains_key("retry-after"));
    assert_says(refused.problem(429, "rate_limited"), setting);
    gate.reaches(&propose_as(&gate, "rival", "note", json!({})).await.expect(202), "succeeded").await;
    assert_eq!(api.writes().len(), 2);
    assert_eq!(site.sql_value("SELECT count(*) FROM proposals", &[]), "2");
}

#[tokio::test]
async fn an_agent_that_sends_many_bytes_waits_and_another_does_not() {
    is_paid_off_by_its_sender_alone("bytes_per_second", "'1KiB'", json!({ "text": "a".repeat(200_000) })).await;
}

#[tokio::test]
async fn an_agent_that_sends_many_values_waits_and_another_does_not() {
    is_paid_off_by_its_sender_alone("values_per_second", "10", json!({ "items": vec![0; 2000] })).await;
}

#[tokio::test]
async fn polling_has_a_rate_over_http_and_mcp_and_does_not_use_up_proposing() {
    let site = site_with_notes(&Upstream::ok());
    let gate = site.set("gate", "polls_per_second = 1").serve().await;
    let read = format!("GET /v1/proposals/{}", id(&gate.propose("note", json!({})).await));
    let list_tools = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let polls = [
        gate.as_agent("bot", &read),
        gate.as_agent("bot", "GET /v1/actions"),
        gate.as_agent("bot", "POST /mcp").header("accept", "application/json, text/event-stream").json(&list_tools),
    ];
    for poll in &polls {
        Answer::to(poll.try_clone().unwrap()).await.expect(200);
    }
    for poll in &polls {
        let is_refused = |answer: &Answer| answer.json.to_string().contains("polls_per_second");
        eventually("a refusal", async || Some(Answer::to(poll.try_clone().unwrap()).await).filter(is_refused)).await;
    }
    Answer::to(gate.as_agent("rival", "GET /v1/actions")).await.expect(200);
    gate.propose("note", json!({ "another": true })).await;
}

#[tokio::test]
async fn an_agent_that_holds_all_the_waits_it_can_leaves_some_for_another() {
    let site = Site::new(&Upstream::ok());
    site.write("handlers/note.toml", no_code("note", &egress("POST /notes", "")));
    // Waits may have 32 of these connections, and one agent 24 of those.
    let gate = site.set("limits", "connections = 40").serve().await;
    let wait = |agent, proposal: &Value| {
        Answer::to(gate.as_agent(agent, &format!("GET /v1/proposals/{}?wait=60", id(proposal))))
    };
    let greedy = gate.propose("note", json!({})).await;
    let quiet = propose_as(&gate, "rival", "note", json!({})).await.expect(202);
    let mut waits: FuturesUnordered<_> = (0..34).map(|_| wait("bot", &greedy)).collect();
    for _ in 0..10 {
        assert_eq!(waits.next().await.unwrap().json["state"], "pending");
    }
    let deny = async {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        gate.review("lead", &quiet, "deny", json!({})).await.expect(200);
    };
    let (waited, ()) = tokio::join!(wait("rival", &quiet), deny);
    assert_eq!(waited.json["state"], "denied");
    gate.review("lead", &greedy, "deny", json!({})).await.expect(200);
    assert!(waits.all(async |answer| answer.json["state"] == "denied").await);
}

/// Actions `hang0` to `hang3` go to an upstream that never answers, and `note` to one that does.
fn site_with_a_hanging_upstream(hanging: &Upstream, other: &Upstream) -> Site {
    let site = Site::new(hanging);
    site.append("actiond.toml", &format!("[upstreams.other]\nurl = '{}'", other.url));
    site.allowed_without_code("note", &egress("POST /notes", "").replace("'api'", "'other'"));
    for number in 0..4 {
        site.allowed_without_code(
            &format!("hang{number}"),
            &format!("limits.timeout = '1h'\n{}", egress("POST /", "")),
        );
    }
    site
}

async fn fill_every_action(gate: &Gate, runs_per_action: usize) {
    for number in 0..4 * runs_per_action {
        gate.propose(&format!("hang{}", number % 4), json!({ "number": number })).await;
    }
}

#[tokio::test]
async fn an_upstream_that_hangs_leaves_runs_for_the_others() {
    let (hanging, other) = (Upstream::start(|_| Reply::ok().held()), Upstream::ok());
    let gate_site = site_with_a_hanging_upstream(&hanging, &other);
    let gate = gate_site.serve().await;
    fill_every_action(&gate, 32).await;
    hanging.has_writes(80).await;
    assert_eq!(gate.run("note", json!({})).await["state"], "succeeded");
    assert_eq!(hanging.writes().len(), 80);
    hanging.release();
    hanging.has_writes(128).await;
}

#[tokio::test]
async fn an_agent_whose_runs_hang_leaves_runs_for_another_on_an_executor_of_its_own() {
    let (hanging, other) = (Upstream::start(|_| Reply::ok().held()), Upstream::ok());
    let site = site_with_a_hanging_upstream(&hanging, &other);
    let executor_site = site.executor("own", &site.split());
    executor_site.set("limits", "runs = 8\nruns_per_action = 2\nruns_per_upstream = 8\nruns_per_agent = 5");
    let gate = site.serve_as("gate").await;
    let _executor = executor_site.serve_as("executor").await;
    fill_every_action(&gate, 2).await;
    hanging.has_writes(5).await;
    let own = gate.propose("note", json!({})).await;
    gate.reaches(&propose_as(&gate, "rival", "note", json!({})).await.expect(202), "succeeded").await;
    assert_eq!(gate.show(&own).await["state"], "approved");
    assert_eq!(hanging.writes().len(), 5);
    hanging.release();
    gate.reaches(&own, "succeeded").await;
}

#[tokio::test]
async fn waits_that_end_together_are_held_to_the_rate_of_bytes() {
    let site = Site::new(&Upstream::ok());
    site.write("handlers/note.toml", no_code("note", &egress("POST /notes", "")));
    let gate = site.set("gate", "bytes_per_second = '100KiB'").serve().await;
    let read =
        format!("GET /v1/proposals/{}?wait=1", id(&gate.propose("note", json!({ "text": "a".repeat(200_000) })).await));
    let answers = futures_util::future::join_all((0..30).map(|_| Answer::to(gate.as_agent("bot", &read)))).await;
    let (whole, refused): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.status == 200);
    assert!((1..15).contains(&whole.len()), "{}", whole.len());
    for answer in refused {
        assert_says(answer.problem(429, "rate_limited"), "bytes_per_second");
    }
}

#[tokio::test]
async fn an_agent_whose_proposals_are_costly_to_judge_loses_no_one_a_lease() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = site_with_notes(&api);
    site.rule("overlap", "note", "block", "when = 'has(params.to) && params.to.all(t, !params.to.exists(c, c < 0))'");
    let gate = site.set("gate", "lease = '3s'").serve().await;
    let own = gate.propose("note", json!({})).await;
    let other = propose_as(&gate, "rival", "note", json!({})).await.expect(202);
    api.has_writes(2).await;
    let costly = |first: u32| propose_as(&gate, "bot", "note", json!({ "to": Vec::from_iter(first..first + 2000) }));
    futures_util::future::join_all((0..6).map(costly)).await;
    api.release();
    for proposal in [own, other] {
        assert_has(&gate.ended(&proposal).await, json!({ "state": "succeeded", "attempts": [{ "error": null }] }));
    }
}
