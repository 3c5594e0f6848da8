//! Traces, as a collector gets them and OpenTelemetry's own package decodes them.

use rustix::process::Signal;

use crate::facts::{Platform, SCALE, shop};
use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const AGENTS_SPAN: &str = "b7ad6b7169203331";

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{AGENTS_SPAN}-{flags}")
}

fn collector() -> Upstream {
    Upstream::start(|_| Reply::Whole(200, vec![], vec![]))
}

async fn serve(site: &Site, args: &[&str], collector: &Upstream) -> Gate {
    let mut command = site.command(&["serve", "--json"]);
    command
        .args(args)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=gate");
    Gate::start(command).await
}

/// A process sends what it still holds as it stops.
async fn stop(mut process: Gate) {
    process.signal(Signal::TERM);
    assert!(process.exit().await);
}

fn spans(collector: &Upstream) -> Vec<Value> {
    let bytes: Vec<u8> = collector.seen().iter().flat_map(|seen| seen.body.to_vec()).collect();
    serde_json::from_str(&Output::of(&mut tools::python("tests/python/decode_spans.py"), &hex::encode(bytes)).success())
        .unwrap()
}

/// Each span as its role, its parent's name and its own.
fn outline(spans: &[Value]) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe = |span: &Value| {
        assert_eq!(span["trace"], TRACE);
        let parent = spans.iter().find(|it| it["id"] == span["parent"]).map_or(&span["parent"], |it| &it["name"]);
        format!(
            "{}: {} > {}",
            text(&span["resource"]["actiond.role"]),
            text(parent).replace(AGENTS_SPAN, "agent"),
            text(&span["name"])
        )
    };
    let mut lines: Vec<_> = spans.iter().map(describe).collect();
    lines.sort();
    lines
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn one_trace_runs_from_the_agent_to_the_upstream_across_split_roles() {
    let (platform, collector) = (Platform::start(), collector());
    let site = platform.site();
    let own = site.set("upstreams.api", "propagate_trace = true").executor("own", &site.split());
    let gate = serve(&site, &["--role", "gate"], &collector).await;
    let executor = serve(&own, &["--role", "executor"], &collector).await;
    let request = gate.as_agent("bot", "POST /v1/proposals").header("traceparent", traceparent("01"));
    let proposal = Answer::to(request.json(&json!({ "action": SCALE, "params": shop(2), "reason": "agents-words" })))
        .await
        .expect(202);
    stop(gate).await;
    let gate = serve(&site, &["--role", "gate"], &collector).await;
    gate.approve("lead", &proposal).await.expect(200);
    gate.reaches(&proposal, "succeeded").await;
    stop(executor).await;
    stop(gate).await;

    let spans = spans(&collector);
    let expected = [
        "executor: POST /v1/proposals > run app.scale",
        "executor: lookup > GET",
        "executor: run app.scale > GET",
        "executor: run app.scale > PUT",
        "gate: POST /v1/proposals > lookup",
        "gate: POST /v1/proposals > policy",
        "gate: POST /v1/proposals > policy",
        "gate: POST /v1/proposals > wait for people",
        "gate: agent > POST /v1/proposals",
    ];
    assert_eq!(outline(&spans), expected);
    let write = spans.iter().find(|span| span["name"] == "PUT").unwrap();
    assert_has(
        write,
        json!({ "attributes": { "http.response.status_code": 200 }, "resource": { "service.name": "actiond" } }),
    );
    assert_eq!(platform.api.last().header("traceparent"), format!("00-{TRACE}-{}-01", write["id"].as_str().unwrap()));
    for seen in collector.seen() {
        assert_eq!((seen.path.as_str(), seen.header("x-team")), ("/v1/traces", "gate"));
        for hidden in ["shop", "team-hidden", "agents-words", SECRET] {
            assert!(!String::from_utf8_lossy(&seen.body).contains(hidden), "{hidden}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_tool_call_joins_the_trace_in_its_meta_and_an_unsampled_trace_gets_no_span() {
    let (api, collector) = (Upstream::ok(), collector());
    let site = Site::new(&api);
    let gate = serve(site.allowed_without_code("pay", &egress("POST /pay", "")), &[], &collector).await;
    for flags in ["01", "00"] {
        let params = json!({ "name": "propose_action", "arguments": { "action": "pay", "params": {} }, "_meta": { "traceparent": traceparent(flags) } });
        let request = gate.as_agent("bot", "POST /mcp").header("accept", "application/json, text/event-stream");
        let answer =
            Answer::to(request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })))
                .await;
        assert_says(answer.expect(200), "succeeded");
    }
    stop(gate).await;

    let expected = [
        "both: agent > tools/call propose_action",
        "both: run pay > POST",
        "both: tools/call propose_action > policy",
        "both: tools/call propose_action > run pay",
    ];
    assert_eq!(outline(&spans(&collector)), expected);
    assert!(api.seen().iter().all(|seen| seen.header("traceparent").is_empty()));
}

#[tokio::test]
async fn with_traces_off_nothing_is_stored_and_a_silent_collector_holds_up_nothing() {
    let (api, silent) = (Upstream::ok(), Upstream::start(|_| Reply::ok().held()));
    let site = Site::new(&api);
    site.allowed_without_code("pay", &egress("POST /pay", ""));
    for is_on in [false, true] {
        let gate = if is_on { serve(&site, &[], &silent).await } else { site.serve().await };
        let request = gate.as_agent("bot", "POST /v1/proposals?wait=60").header("traceparent", traceparent("01"));
        let ended = Answer::to(request.json(&json!({ "action": "pay" }))).await.expect(200);
        assert_eq!(site.record(id(&ended)).to_string().contains(TRACE), is_on);
        stop(gate).await;
    }
    assert_eq!(api.count(), 2);
}
