//! Whatever the scope admits, read back by another parser, is the approved request.
#![no_main]

use std::sync::{Arc, LazyLock};

use actiond_core::action::Action;
use actiond_core::intent::Intent;
use actiond_core::manifest::Manifest;
use actiond_core::scope::{Request, Scope};
use actiond_core::source::Source;
use serde_json::{Value, json};

const BASE: &str = "https://api.test/v2";
const MANIFEST: &str = r#"
action = "a"
description = ""
effect = "reversible"
component = "a.wasm"
sha256 = "0000000000000000000000000000000000000000000000000000000000000000"
params.type = "object"
egress = [
    { upstream = "api", method = "POST", path = "/p/{{ params.id }}", query.q = "*", form = { n = "{{ params.n }}", f = "*" } },
    { upstream = "api", method = "PUT", path = "/p/{{ params.id }}/**", json = { n = "{{ params.n }}", f = "*" } },
]
"#;

static ACTION: LazyLock<Arc<Action>> = LazyLock::new(|| {
    let manifest = Manifest::parse(&Source::new("a.toml", MANIFEST).unwrap()).unwrap();
    let upstreams = Source::new("", &format!("api.url = '{BASE}'")).unwrap().parse().unwrap();
    Action::new(manifest.into(), &upstreams).unwrap().into()
});

/// Changes to a permitted request, so that most inputs get past the first check.
#[derive(Debug, arbitrary::Arbitrary)]
struct Input<'a> {
    put: bool,
    id: &'a str,
    url_edit: (u8, u8, &'a str),
    body_edit: (u8, u8, &'a [u8]),
    header: Option<(&'a str, &'a str)>,
}

fn edit(text: &str, (at, length, new): (u8, u8, &[u8])) -> Vec<u8> {
    let (mut bytes, start) = (text.as_bytes().to_vec(), usize::from(at).min(text.len()));
    bytes.splice(start..(start + usize::from(length)).min(text.len()), new.iter().copied());
    bytes
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let params = json!({ "id": input.id, "n": 7 });
    let intent = Intent { params, ..Intent::default() };
    let id = actiond_core::percent::encode(input.id);
    let (method, body) = if input.put { ("PUT", r#"{"n":7,"f":1}"#) } else { ("POST", "n=7&f=1") };
    let (at, length, new) = input.url_edit;
    let request = Request {
        method: method.into(),
        url: String::from_utf8_lossy(&edit(&format!("{BASE}/p/{id}"), (at, length, new.as_bytes()))).into(),
        headers: input.header.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        body: edit(body, input.body_edit).into(),
    };
    let mut scope = Scope::new(ACTION.clone(), &intent, "p", &Default::default(), 0);
    let Ok(admitted) = scope.admit(&request) else { return };
    assert!(scope.admit(&request).is_err());

    let url = url::Url::parse(&admitted.url(BASE)).unwrap();
    assert_eq!(url.as_str(), admitted.url(BASE));
    let path: Vec<_> = url.path_segments().unwrap().collect();
    assert!(url.host_str() == Some("api.test") && path[..3] == ["v2", "p", &id] && (input.put || path.len() == 3));
    assert!(url.query_pairs().count() <= usize::from(!input.put) && url.query_pairs().all(|(name, _)| name == "q"));
    let plain = |(name, value): &(String, String)| {
        ["accept", "content-type"].contains(&&**name) && !value.contains(['\r', '\n'])
    };
    assert!(admitted.headers.iter().all(plain));
    let mut fields: Vec<(String, Value)> = match input.put {
        true => serde_json::from_slice::<serde_json::Map<_, _>>(&admitted.body).unwrap().into_iter().collect(),
        false => url::form_urlencoded::parse(&admitted.body).map(|(name, value)| (name.into(), value.into())).collect(),
    };
    fields.retain(|(name, _)| name != "f");
    assert_eq!(fields, [("n".into(), if input.put { json!(7) } else { json!("7") })]);
});
