use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::action::Action;
use crate::intent::Intent;
use crate::manifest::Manifest;
use crate::outcome::WriteStatus;
use crate::source::{Fault, Source};

pub(super) const BASE: &str = "https://api.test/v2";

pub(super) fn action(rules: &str) -> Result<Arc<Action>, Fault> {
    let rules = rules.replace("[[egress]]", "[[egress]]\nupstream = 'api'");
    let text = format!(
        "action = 'a'\ndescription = ''\neffect = 'reversible'\ncomponent = 'a.wasm'\nsha256 = '{}'\n\
         params.type = 'object'\n{rules}",
        "0".repeat(64)
    );
    let upstreams = format!("api = {{ url = '{BASE}/', auth = {{ kind = 'bearer', secret = 's' }} }}");
    let manifest = Manifest::parse(&Source::new("a.toml", &text)?)?;
    Action::new(Arc::new(manifest), &toml::from_str(&upstreams).unwrap()).map(Arc::new)
}

fn intent(params: Value) -> Intent {
    Intent { agent: "bot".into(), action: "a".into(), params, ..Intent::default() }
}

fn scope(rules: &str, params: Value) -> Scope {
    scope_of(&action(rules).unwrap(), &params)
}

pub(super) fn scope_of(action: &Arc<Action>, params: &Value) -> Scope {
    Scope::new(action.clone(), &intent(params.clone()), "p1", &Default::default(), 1 << 20)
}

/// What `builtin:request` would send first, or why it cannot.
pub(super) fn first_request(action: &Arc<Action>, params: &Value) -> Result<Request, String> {
    match scope_of(action, params).next_step() {
        Step::Send(request) => Ok(request),
        other => Err(format!("{other:?}")),
    }
}

fn request(line: &str, body: &str) -> Request {
    let (method, path) = line.split_once(' ').unwrap();
    let url = if path.starts_with('/') { format!("{BASE}{path}") } else { path.into() };
    Request { method: method.into(), url, headers: Vec::new(), body: body.to_owned().into() }
}

fn answer(status: u16, body: Value) -> Answer {
    Answer { status, headers: Vec::new(), body: body.to_string().into() }
}

#[track_caller]
fn assert_refused(scope: &mut Scope, request: &Request, expected: &str) {
    let why = scope.admit(request).expect_err(&format!("{request:?}")).to_string();
    assert!(why.contains(expected), "{why}");
}

#[test]
fn form_fields_must_be_present_equal_and_listed() {
    let rules = "[[egress]]\nmethod = 'POST'\npath = '/refunds'\n\
        form = { amount = '{{ params.amount }}', reason = '{{ params.?reason }}', note = '*', meta.id = '{{ proposal_id }}' }";
    let mut scope = scope(rules, json!({ "amount": 7500 }));
    for (body, expected) in [
        ("amount=75000&meta[id]=p1", "a.toml:7 binds `amount` to 7500, but the handler sent 75000"),
        ("amount=07500&meta[id]=p1", "sent \"07500\""),
        ("meta[id]=p1", "left it out"),
        ("amount=7500&amount=7500&meta[id]=p1", "repeated"),
        ("amount=7500&meta[id]=p1&note=a&note=b", "repeated"),
        ("amount=7500&meta[id]=p1&reason=", "`reason` to be absent"),
        ("amount=7500&meta[id]=p1&to=me", "does not list `to`"),
        ("amount=7500&meta[id]=p1&note=%ff", "not UTF-8"),
    ] {
        assert_refused(&mut scope, &request("POST /refunds", body), expected);
    }
    let good = request("POST /refunds", "%61mount=7500&&meta[id]=p1&note=a+b;amount=9");
    let admitted = scope.admit(&good).unwrap();
    assert_eq!(admitted.body, "amount=7500&meta%5Bid%5D=p1&note=a%20b%3Bamount%3D9");
    assert_refused(&mut scope, &good, "permits 1 call(s)");
}

#[test]
fn the_address_is_held_to_the_upstream_and_path() {
    let mut scope = scope("[[egress]]\nmethod = 'GET'\npath = '/items/{{ params.id }}/*'", json!({ "id": "*" }));
    for line in [
        "GET https://api.test:444/v2/items/*/a",
        "GET http://api.test/v2/items/*/a",
        "GET https://api.test.evil.test/v2/items/*/a",
        "GET https://evil.test\\@api.test/v2/items/*/a",
        "GET https://api.test/v22/items/*/a",
        "GET /items/other/a",
        "GET /items/*",
        "GET /items/*/",
        "GET /items/*/..",
        "GET /items/*/%2e%2E",
        "GET /items/*/..%2Fadmin",
        "GET /items/*/a/b",
        "GET /x/../items/*/a",
        "GET /items/*/a?x=1",
        "GET /items/*/a#b",
        "DELETE /items/*/a",
    ] {
        assert!(scope.admit(&request(line, "")).is_err(), "{line}");
    }
    assert_refused(&mut scope, &request("GET /items/*/a", "x"), "permits no body");
    let admitted = scope.admit(&request("GET https://API.test:443/v2/items/*/a;b", "")).unwrap();
    assert_eq!(admitted.url(BASE), "https://api.test/v2/items/%2A/a%3Bb");
}

#[test]
fn a_filled_segment_is_never_empty_or_dots() {
    for id in ["", ".", ".."] {
        let mut scope = scope("[[egress]]\nmethod = 'GET'\npath = '/items/{{ params.id }}'", json!({ "id": id }));
        assert_refused(&mut scope, &request(&format!("GET /items/{id}"), ""), "cannot be a path segment");
    }
    let rules = "[[egress]]\nmethod = 'GET'\npath = '/files/{{ segments(params.path) }}/**'";
    assert!(scope(rules, json!({ "path": "a/../b" })).admit(&request("GET /files/a/../b", "")).is_err());
    assert_eq!(
        scope(rules, json!({ "path": "a/b" })).admit(&request("GET /files/a/b/c/d", "")).unwrap().path,
        "/files/a/b/c/d"
    );
}

#[test]
fn json_nests_and_a_filled_star_is_literal() {
    let rules = "[[egress]]\nmethod = 'PUT'\npath = '/a'\n\
        json = { to = '{{ params.to }}', n = 1.0, inner = { free = '*', gone = '{{ params.?x }}' } }";
    let mut scope = scope(rules, json!({ "to": ["*"] }));
    for (body, expected) in [
        (r#"{"to":["x"],"n":1}"#, "binds `to`"),
        (r#"{"to":["*"],"n":"1"}"#, "binds `n`"),
        (r#"{"to":["*"],"n":1,"n":1}"#, "repeated"),
        (r#"{"to":["*"],"n":1,"inner":{"gone":null}}"#, "`inner.gone` to be absent"),
        (r#"{"to":["*"],"n":1,"inner":{"more":1}}"#, "does not list `inner.more`"),
        ("", "left it out"),
    ] {
        assert_refused(&mut scope, &request("PUT /a", body), expected);
    }
    let admitted = scope.admit(&request("PUT /a", r#" {"to":["\u002a"], "n":1e0, "inner":{"free":[1]}}"#)).unwrap();
    assert_eq!(admitted.body, r#"{"inner":{"free":[1]},"n":1,"to":["*"]}"#);
}

#[test]
fn headers_are_listed_passed_or_replaced() {
    let mut scope = scope("[[egress]]\nmethod = 'POST'\npath = '/a'\njson = {}\nheaders.X-Version = '2'", json!({}));
    let with = |headers: &[(&str, &str)]| Request {
        headers: headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        ..request("POST /a", "{}")
    };
    assert_refused(&mut scope, &with(&[]), "left it out");
    assert_refused(&mut scope, &with(&[("x-version", "2"), ("X-HTTP-Method-Override", "DELETE")]), "does not list");
    assert_refused(&mut scope, &with(&[("x-version", "2"), ("accept", "a\r\nb: c")]), "control character");
    let sent = [("X-VERSION", "2"), ("Accept", "a/b"), ("Host", "x"), ("Authorization", "x"), ("Content-Type", "x")];
    let expected = with(&[("x-version", "2"), ("accept", "a/b"), ("content-type", "application/json")]).headers;
    assert_eq!(scope.admit(&with(&sent)).unwrap().headers, expected);
}

const LOOKUP_THEN_WRITE: &str = "[[egress]]\nname = 'lookup'\nmethod = 'GET'\npath = '/records'\n\
    [[egress]]\nmethod = 'PATCH'\npath = '/records/{{ responses.lookup[0].json[0].id }}'\ngroup = 'write'\n\
    [[egress]]\nmethod = 'POST'\npath = '/records'\ngroup = 'write'\nwhen = 'size(responses.lookup) > 0'";

#[test]
fn a_write_is_bound_to_what_a_read_returned_and_a_group_shares_its_count() {
    let mut scope = scope(LOOKUP_THEN_WRITE, json!({}));
    assert_refused(&mut scope, &request("PATCH /records/7", ""), "cannot be evaluated");
    assert_refused(&mut scope, &request("POST /records", ""), "applies only when");
    for (status, id) in [(404, 8), (200, 7)] {
        let lookup = scope.admit(&request("GET /records", "")).unwrap();
        scope.answered(&lookup, &answer(status, json!([{ "id": id }])));
    }
    assert_refused(&mut scope, &request("PATCH /records/8", ""), "permits the path /records/7");
    assert!(!scope.writes_are_exhausted());
    scope.admit(&request("PATCH /records/7", "")).unwrap();
    assert_refused(&mut scope, &request("POST /records", ""), "in group `write`");
    assert!(scope.writes_are_exhausted());
}

#[test]
fn for_each_permits_one_call_per_item_with_a_key_that_ignores_order() {
    let rules = "[[egress]]\nmethod = 'DELETE'\npath = '/a/{{ item }}'\nfor_each = 'params.ids'";
    let mut scope = scope(rules, json!({ "ids": ["x", "y"] }));
    scope.has_long_keys = true;
    assert_eq!(scope.admit(&request("DELETE /a/y", "")).unwrap().key, "p1-0-1");
    assert_refused(&mut scope, &request("DELETE /a/y", ""), "one call for each item");
    assert!(scope.admit(&request("DELETE /a/z", "")).is_err());
    assert_eq!(scope.admit(&request("DELETE /a/x", "")).unwrap().key, "p1-0-0");
}

#[test]
fn refused_when_reads_the_answer_and_doubts_what_it_cannot_read() {
    let mut scope = scope("[[egress]]\nmethod = 'POST'\npath = '/a'\nrefused_when = '!response.json.ok'", json!({}));
    let call = scope.admit(&request("POST /a", "")).unwrap();
    assert_eq!(scope.answered(&call, &answer(200, json!({ "ok": true }))), WriteStatus::Accepted);
    assert_eq!(scope.answered(&call, &answer(200, json!({ "ok": false }))), WriteStatus::Refused);
    assert_eq!(scope.answered(&call, &answer(200, json!("?"))), WriteStatus::InDoubt);
    assert_eq!(scope.answered(&call, &answer(429, json!("?"))), WriteStatus::Refused);
}

#[test]
fn permits_show_what_is_known_and_flag_what_is_free() {
    let rules = format!(
        "{LOOKUP_THEN_WRITE}\nform = {{ a = '{{{{ params.a }}}}', b = '*' }}\n\
        [[egress]]\nmethod = 'PUT'\npath = '/never'\nwhen = 'params.a == 2'"
    );
    let permits = Permit::of_intent(&action(&rules).unwrap(), &intent(json!({ "a": "*" })), &Default::default(), "p1");
    assert_eq!(permits.len(), 3);
    assert_eq!(permits[1].url, format!("{BASE}/records/{{{{ responses.lookup[0].json[0].id }}}}"));
    assert_eq!(permits[2].when.as_deref(), Some("size(responses.lookup) > 0"));
    assert_eq!(permits[2].fields[0].binding, Binding::Value { value: json!("*") });
    assert_eq!(permits[2].wildcards, ["form b"]);
}

#[test]
fn unusable_rules_are_refused_with_their_line() {
    for (rule, expected) in [
        ("path = 'a'", "a.toml:10: a path starts with `/`"),
        ("path = '/a?b=1'", "under `query`"),
        ("path = '/a*'", "one whole segment"),
        ("path = '/**/a'", "one whole segment"),
        ("path = '/%2e%2e/a'", "cannot hold the segment"),
        ("path = '/%2{{ params.a }}'", "two hex digits"),
        ("path = '/{{ item }}'", "there is no `item`"),
        ("path = '/'\nmax_call = 2", "a.toml:11: unknown key `max_call`; did you mean `max_calls`?"),
        ("path = '/'\nform = {}\njson = {}", "one of `form`"),
        ("path = '/'\nheaders.Authorization = 'x'", "the host sets `Authorization`"),
    ] {
        let fault = action(&format!("[[egress]]\nmethod = 'GET'\n{rule}")).unwrap_err().to_string();
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn no_value_or_pair_of_values_climbs_out_of_a_path() {
    let action = action("[[egress]]\nmethod = 'POST'\npath = '/a/{{ params.x }}{{ params.y }}'").unwrap();
    let is_sent = |x: &str, y: &str| first_request(&action, &json!({ "x": x, "y": y })).is_ok();
    for (x, y) in [
        ("../", "b"),
        ("b/.", "./c"),
        ("%2", "e%2e/b"),
        ("%252e%252e", "%252fb"),
        (".. ", "/b"),
        (".\t", "./b"),
        ("．．", "/b"),
        ("%u002E.", "/b"),
        ("%25252525252e", "b"),
        ("..?", "b"),
        ("b\\", ".."),
    ] {
        assert!(!is_sent(x, y), "{x}{y}");
    }
    for (x, y) in [("group/", "project"), ("v1.", "v2"), (".hidden", "%"), ("...", "/b")] {
        assert!(is_sent(x, y), "{x}{y}");
    }
}

#[test]
fn a_long_list_is_refused_or_shown_once_and_never_multiplied_without_bound() {
    let action = action(
        "[[egress]]\nmethod = 'POST'\npath = '/{{ item }}'\nfor_each = 'params.ids'\nbody = '{{ params.text }}'",
    )
    .unwrap();
    let params = |count: usize, size| json!({ "ids": Vec::from_iter(0..count), "text": "x".repeat(size) });
    let accept = |params| action.manifest.accept("p1", "bot", None, params, None).map(|accepted| accepted.intent);
    assert!(accept(params(1001, 1)).unwrap_err()[0].message.contains("at most 1000"));
    assert_eq!(Permit::of_intent(&action, &accept(params(3, 50_000)).unwrap(), &Default::default(), "p1").len(), 3);
    let large = accept(params(1000, 50_000)).unwrap();
    let [once] = Permit::of_intent(&action, &large, &Default::default(), "p1").try_into().unwrap();
    assert_eq!((once.for_each.as_deref(), once.max_calls), (Some("params.ids"), Some(1000)));
}

#[test]
fn a_post_for_each_item_of_an_answer_is_not_repeatable() {
    let repeatable = |list: &str| {
        let rules = format!(
            "idempotent = true\n[[egress]]\nname = 'all'\nmethod = 'GET'\npath = '/'\n\
            [[egress]]\nmethod = 'POST'\npath = '/{{{{ item }}}}'\nfor_each = '{list}'"
        );
        let upstreams = toml::from_str(&format!("api = {{ url = '{BASE}', idempotency_header = 'Key' }}")).unwrap();
        Action::new(action(&rules).unwrap().manifest.clone(), &upstreams).unwrap().is_repeatable()
    };
    assert_eq!([repeatable("params.ids"), repeatable("responses.all[0].json")], [true, false]);
}

#[test]
fn many_pages_are_kept_and_read_within_the_cost_limit() {
    let rules = "[[egress]]\nmethod = 'DELETE'\npath = '/items/{{ item }}'\n\
        for_each = 'responses.pages.map(page, page.json).flatten().filter(it, it.id % 7000 == 0).map(it, it.id)'\n\
        [[egress]]\nname = 'pages'\nmethod = 'GET'\npath = '/items'\nmax_calls = 100\n\
        when = 'responses.pages.all(page, page.json.size() > 0)'";
    let mut scope = Scope::new(action(rules).unwrap(), &intent(json!({})), "p1", &Default::default(), 8 << 20);
    assert!(scope.admit(&request("DELETE /items/0", "")).is_err());
    for page in 0..60 {
        let call = scope.admit(&request("GET /items", "")).unwrap();
        scope.answered(&call, &answer(200, (0..4500).map(|at| json!({ "id": page * 4500 + at })).collect()));
    }
    for id in (0..270_000).step_by(7000) {
        scope.admit(&request(&format!("DELETE /items/{id}"), "")).unwrap();
    }
    assert!(scope.admit(&request("DELETE /items/1", "")).is_err());
}

#[test]
fn the_items_of_a_list_share_one_cost_limit() {
    let rules = "[[egress]]\nmethod = 'POST'\npath = '/{{ item }}/{{ params.text.contains(string(item)) }}'\n\
        for_each = 'params.ids'";
    let action = action(rules).unwrap();
    let params = |count| json!({ "ids": (0..count).collect::<Vec<_>>(), "text": "a".repeat(240_000) });
    let accept = |count| action.manifest.accept("p1", "bot", None, params(count), None);
    assert!(accept(100).is_ok());
    assert!(accept(1000).err().unwrap()[0].message.contains("cost limit"));
    assert_eq!(Permit::of_intent(&action, &intent(params(100)), &Default::default(), "p1").len(), 100);
    assert_eq!(Permit::of_intent(&action, &intent(params(1000)), &Default::default(), "p1")[0].max_calls, Some(1000));
}

#[test]
fn a_long_key_cannot_be_multiplied_by_its_values() {
    let rules = "[[egress]]\nmethod = 'POST'\npath = '/a'\nform.metadata = '{{ params.metadata }}'";
    let action = action(rules).unwrap();
    let requests = |count| first_request(&action, &json!({ "metadata": { "k".repeat(100_000): vec![1; count] } }));
    assert!(requests(10).is_ok());
    assert!(requests(1000).unwrap_err().to_string().contains("the names of its fields"));
}
