//! Seeded property tests of how values become requests.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::tests::{BASE, action, first_request, scope_of};
use crate::action::Action;

/// Few and hostile, so that any two values that could be written alike soon are.
const PIECES: [&str; 26] = [
    "a", "0", ",", "&", "=", "[", "]", "[0]", "/", "%", "%2C", "+", " ", "\"", "\\", "<", ">", "&amp;", "]]>", "\r",
    "\n", "--", ";", "'", "é", ".",
];

fn text(rng: &mut Rng) -> Value {
    (0..rng.usize(..3)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>().into()
}

fn list(rng: &mut Rng, item: fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(..3)).map(|_| item(rng)).collect()
}

fn texts(rng: &mut Rng) -> Value {
    list(rng, text)
}

fn table(rng: &mut Rng) -> Value {
    let key = |rng: &mut Rng| ["a", "b", "0", "a][b", "", "a[]"][rng.usize(..6)].to_owned();
    (0..rng.usize(..3)).map(|_| (key(rng), json!(rng.u8(..2).to_string()))).collect()
}

fn tables(rng: &mut Rng) -> Value {
    list(rng, table)
}

fn lists_of_lists(rng: &mut Rng) -> Value {
    list(rng, texts)
}

fn any(rng: &mut Rng) -> Value {
    crate::json::tests::random_value(rng, 2)
}

type Source = fn(&mut Rng) -> Value;

/// Each way of writing two parameters `x` and `y`, with a source of values of one type.
fn ways() -> Vec<(String, Source)> {
    let fields = |key: &str, lists: &str| {
        format!("path = '/'\nlists = '{lists}'\n{key} = {{ x = '{{{{ params.x }}}}', y = '{{{{ params.y }}}}' }}")
    };
    let body = |kind: &str, text: &str| format!("path = '/'\nheaders.Content-Type = '{kind}'\nbody = '''{text}'''");
    let mut ways: Vec<(String, Source)> = vec![
        ("path = '/{{ params.x }}/{{ params.y }}'".into(), text),
        ("path = '/{{ params.x }}/{{ segments(params.y) }}'".into(), text),
        ("path = '/{{ params.x }},{{ params.y }}.json'".into(), text),
        ("path = '/'\nheaders = { X = '{{ params.x }}', Y = '{{ params.y }}' }".into(), text),
        (
            "path = '/'\nquery = { x = \"{{ joined(params.x, ',') }}\", y = \"{{ joined(params.y, ' ') }}\" }".into(),
            texts,
        ),
        ("path = '/'\njson = ['{{ params.x }}', '{{ params.y }}']".into(), any),
        ("path = '/'\njson.query = '{ a(x: \"{{ params.x }}\", y: \"{{ params.y }}\") }'".into(), text),
        (
            "path = '/'\njson.query = '''# A\nfragment f on A { a(x: \"{{ params.x }}\", y: \"{{ params.y }}\") }'''"
                .into(),
            text,
        ),
        ("path = '/'\nmultipart = { x = '{{ params.x }}', y = '{{ params.y }}' }".into(), texts),
        ("path = '/'\nmultipart.f = { filename = '{{ params.x }}', content = '{{ params.y }}' }".into(), text),
        (body("text/xml", "<a x='{{ params.x }}'>{{ params.y }}</a>"), text),
        (body("text/xml", "<a><![CDATA[{{ params.x }}]]></a><b>{{ params.y }}</b>"), text),
        (body("application/json", r#"["{{ params.x }}","{{ params.y }}"]"#), text),
        (body("application/x-www-form-urlencoded", "x={{ params.x }}&y={{ params.y }}"), text),
        (body("text/csv", "{{ params.x }},{{ params.y }}\n"), text),
        (body("application/yaml", "x: {{ params.x }}\ny: \"{{ params.y }}\""), text),
    ];
    for (key, lists) in [("query", "repeated"), ("form", "brackets"), ("form", "numbered")] {
        ways.extend([text, texts, table, tables, lists_of_lists].map(|values| (fields(key, lists), values)));
    }
    ways
}

/// The URL, the headers and the body.
type OnTheWire = (String, Vec<(String, String)>, bytes::Bytes);

/// The request as it leaves, unless these parameters are refused.
fn sent(action: &Arc<Action>, params: &Value) -> Option<OnTheWire> {
    let request = first_request(action, params).ok()?;
    let admitted = scope_of(action, params).admit(&request).ok()?;
    assert_eq!((admitted.url(BASE), &admitted.body), (request.url, &request.body));
    Some((admitted.url(BASE), admitted.headers, admitted.body))
}

#[test]
fn two_different_values_never_give_the_same_request() {
    let mut rng = Rng::with_seed(14);
    for (rule, values) in ways() {
        let action = action(&format!("[[egress]]\nmethod = 'POST'\n{rule}")).unwrap();
        let mut by_request = HashMap::new();
        for _ in 0..1500 {
            // With one side often fixed, the values of the other meet each other.
            let (x, y) = (values(&mut rng), values(&mut Rng::with_seed(rng.u64(..40))));
            let params = if rng.bool() { json!({ "x": x, "y": y }) } else { json!({ "x": y, "y": x }) };
            if let Some(request) = sent(&action, &params) {
                let earlier = by_request.entry(request).or_insert_with(|| params.clone());
                assert_eq!(*earlier, params, "{rule}");
            }
        }
        assert!(by_request.len() > 40, "{rule} gave only {} requests", by_request.len());
    }
}

#[test]
fn a_handlers_request_is_admitted_for_its_own_parameters_and_no_others() {
    let mut rng = Rng::with_seed(4);
    for (rule, values) in ways() {
        let action = action(&format!("[[egress]]\nmethod = 'POST'\n{rule}")).unwrap();
        for _ in 0..200 {
            let params = json!({ "x": values(&mut rng), "y": values(&mut rng) });
            let Ok(request) = first_request(&action, &params) else { continue };
            assert_eq!(url::Url::parse(&request.url).unwrap().as_str(), request.url);
            for key in ["x", "y"] {
                let mut changed = params.clone();
                changed[key] = values(&mut rng);
                let is_admitted = scope_of(&action, &changed).admit(&request).is_ok();
                assert!(!is_admitted || changed == params, "{rule}: {params} and {changed}");
            }
        }
    }
}
