//! One suite of cases that every language's helper must pass. The handlers are in `tests/guests/conformance`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::languages::{CC, GO_VET, MYPY, TSC, build_and_test};
use super::{handler, read_repository};
use crate::support::*;

const WITH_FACTS: &str = r#"
headers.x-owner = "{{ facts.owners[0] }}"

[[lookup]]
name = "item"
upstream = "api"
path = "/owners"

[facts]
owners.value = "lookups.item.json"
hidden.value = "size(lookups.item.json)"
"#;

/// A case whose requests get these answers or faults. `expected` holds its other keys.
fn case(method: &str, replies: &[Value], mut expected: Value) -> Value {
    let call = |reply: &Value| {
        let kind = if reply.is_string() { "fault" } else { "answer" };
        json!({ "request": format!("{method} /items/a%20b%2F%E2%9C%93"), kind: reply })
    };
    expected["name"] = format!("{method} answered {:.200}", json!(replies).to_string()).into();
    expected["params"]["id"] = "a b/✓".into();
    if method == "POST" && expected["params"].get("text").is_none() {
        expected["params"]["text"] = "hello".into();
    }
    expected["call"] = replies.iter().map(call).collect();
    expected
}

fn succeeds(mut result: Value) -> Value {
    result["settings"] = json!({ "regions": ["eu", "us"] });
    for (key, usual) in [("sum", json!(0)), ("attempt", json!(1)), ("facts", json!({}))] {
        result.as_object_mut().unwrap().entry(key).or_insert(usual);
    }
    json!({ "state": "succeeded", "result": result })
}

fn ends(state: &str, error: &str, message: &str) -> Value {
    json!({ "state": state, "error": error, "message": message })
}

fn statuses() -> Vec<Value> {
    let answer = |status: u16| json!({ "status": status, "body": " why not\n" });
    let message = |status: u16| format!("the upstream answered {status}: why not");
    let mut cases = Vec::new();
    for (error, statuses) in
        [("invalid", &[400, 404, 410, 413, 422][..]), ("rejected", &[301, 302, 307, 401, 402, 403, 405, 409, 451])]
    {
        cases.extend(
            statuses.iter().map(|status| case("GET", &[answer(*status)], ends("failed", error, &message(*status)))),
        );
    }
    let throttled = [
        json!({ "status": 403, "headers": { "Retry-After": "1" } }),
        json!({ "status": 429, "headers": { "X-RateLimit-Remaining": "0" } }),
        json!({ "status": 403, "headers": { "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "2" } }),
    ];
    for first in [408, 425, 429, 500, 503, 599]
        .map(answer)
        .into_iter()
        .chain(throttled)
        .chain(["not-sent".into(), "no-answer".into()])
    {
        cases.push(case("GET", &[first, json!({ "json": 7 })], succeeds(json!({ "sum": 7, "attempt": 2 }))));
    }
    cases.extend([
        case("POST", &[answer(422)], ends("failed", "invalid", &message(422))),
        case("POST", &[answer(308)], ends("failed", "rejected", &message(308))),
        case("POST", &[answer(303)], ends("unknown", "rejected", &message(303))),
        case("POST", &[answer(502)], ends("unknown", "transient", &message(502))),
        case("POST", &["not-sent".into(), "no-answer".into()], ends("unknown", "transient", "may have taken effect")),
    ]);
    cases
}

fn awkward_answers() -> Vec<Value> {
    let read =
        |body: &[u8], result: Value| case("GET", &[json!({ "base64": STANDARD.encode(body) })], succeeds(result));
    let refusal = |body: &[u8], message: &str| {
        case("GET", &[json!({ "status": 400, "base64": STANDARD.encode(body) })], ends("failed", "invalid", message))
    };
    let mut cases = vec![
        case("POST", &[json!({ "status": 204 })], succeeds(json!({}))),
        read(b"\xef\xbb\xbf [1, 2]\n", json!({ "sum": 3 })),
        read(br#"{"a":[[1,{"b":[2.5,-1e2]}],[],"7]",true,null],"c":{}}"#, json!({ "sum": -96.5 })),
        read(r#"{"name":"\"é\u00e9\ud83d\ude00\n<&>"}"#.as_bytes(), json!({ "name": "\"éé😀\n<&>" })),
        read(br#"{"name":"first","name":"last"}"#, json!({ "name": "last" })),
        read(b"{\"name\":\"a\xffb\"}", json!({ "name": "a\u{fffd}b" })),
        refusal(b"caf\xe9 closed", "400: caf\u{fffd} closed"),
        refusal("😀".repeat(501).as_bytes(), &format!("400: {}…", "😀".repeat(500))),
    ];
    for body in ["<html>", "{\"a\":1", "[1,]", "1 2", "NaN"] {
        let garbled = json!({ "body": body });
        cases.push(case("GET", &vec![garbled.clone(); 3], ends("failed", "transient", "200: not the expected JSON")));
        cases.push(case("POST", &[garbled], ends("unknown", "transient", "200: not the expected JSON")));
    }
    cases
}

fn large_bodies() -> Vec<Value> {
    let text = "é\"✓\n".repeat(20_000);
    let items = vec![json!({ "n": 1, "pad": "x".repeat(200) }); 10_000];
    let mut expected = succeeds(json!({ "sum": 10_000, "user": "clerk" }));
    expected["params"]["text"] = text.as_str().into();
    expected["user"] = "clerk".into();
    let mut large = case("POST", &[json!({ "body": json!(items).to_string() })], expected);
    large["call"][0]["json"] = json!({ "text": text });
    vec![large]
}

fn conforms(language: &str, source: &str, checker: &[&str]) {
    let site = Site::empty();
    handler(&site, &["new", "project", "--lang", language]).success();
    let file = source.trim_start_matches("src/");
    site.write(&format!("project/{source}"), read_repository(&format!("tests/guests/conformance/{file}")));
    site.write("project/manifest.toml", read_repository("tests/guests/conformance/manifest.toml"));
    let write_cases =
        |cases: Vec<Value>| site.write("project/cases.toml", toml::to_string(&json!({ "case": cases })).unwrap());
    write_cases([statuses(), awkward_answers(), large_bodies()].concat());
    if language == "rust" {
        // Another test builds a crate of the usual name in the same target folder meanwhile.
        site.replace("project/Cargo.toml", "[lib]", "[lib]\nname = 'conformance'");
    }
    build_and_test(&site, "project", checker);

    let mut with_facts = case("GET", &[json!({})], succeeds(json!({ "facts": { "owners": ["é", 2] } })));
    with_facts["lookups"] = json!({ "item": { "json": ["é", 2] } });
    write_cases(vec![with_facts]).append("project/manifest.toml", WITH_FACTS);
    handler(&site, &["test", "project"]).success();
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn rust() {
    conforms("rust", "src/lib.rs", &["true"]);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn javascript() {
    conforms("js", "handler.js", TSC);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn python() {
    conforms("python", "handler.py", MYPY);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn c() {
    conforms("c", "handler.c", CC);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn go() {
    conforms("go", "handler.go", GO_VET);
}
