//! A value stays one value in each kind of body, and a handler's edit of that body is refused or undone.
#![no_main]

use std::sync::{Arc, LazyLock};

use actiond_core::action::Action;
use actiond_core::intent::Intent;
use actiond_core::manifest::Manifest;
use actiond_core::scope::{Answer, Scope, Step, multipart};
use actiond_core::source::Source;
use serde_json::json;

const RULES: [&str; 6] = [
    "multipart = { a = '{{ params.a }}', f = { filename = 'f', content = '{{ params.b }}' } }",
    "form.rows = \"{{ [{'a': params.a}, {'b': params.b}] }}\"",
    r#"body = '["{{ params.a }}", "{{ params.b }}"]'"#,
    r#"body = '<r a="{{ params.a }}">{{ params.b }}</r>'"#,
    "query.list = \"{{ joined([params.a, params.b], ',') }}\"",
    "reads = true\nquery.page = '{{ pages.?cursor }}'\npages.max = 2",
];

static ACTIONS: LazyLock<[Arc<Action>; 6]> = LazyLock::new(|| RULES.map(action));

fn action(rule: &str) -> Arc<Action> {
    let text = format!(
        "action = 'a'\ndescription = ''\neffect = 'reversible'\ncomponent = 'builtin:request'\nparams.type = 'object'\n\
         [[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '/p'\n{rule}"
    );
    let manifest = Manifest::parse(&Source::new("a.toml", &text).unwrap()).unwrap();
    let upstreams = Source::new("", "api.url = 'https://api.test'").unwrap().parse().unwrap();
    Action::new(manifest.into(), &upstreams).unwrap().into()
}

#[derive(Debug, arbitrary::Arbitrary)]
struct Input<'a> {
    rule: u8,
    a: &'a str,
    b: &'a str,
    edit: (u16, u8, &'a [u8]),
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let Input { rule, a, b, edit: (at, length, new) } = input;
    let rule = usize::from(rule) % RULES.len();
    let intent = Intent { params: json!({ "a": a, "b": b }), ..Intent::default() };
    let start = || Scope::new(ACTIONS[rule].clone(), &intent, "p", &Default::default(), 1 << 20);
    let mut scope = start();
    let Step::Send(mut request) = scope.next_step() else { return };
    let admitted = scope.admit(&request).unwrap();
    let query = |url: &str| url::Url::parse(url).unwrap().query_pairs().into_owned().collect::<Vec<_>>();
    let text = String::from_utf8_lossy(&admitted.body);
    match rule {
        0 => {
            let parts = multipart::parse(&admitted.headers[0].1, admitted.body.clone()).unwrap();
            assert!(parts.iter().map(|part| &part.content).eq([a, b]));
        }
        1 => {
            let pairs = url::form_urlencoded::parse(&admitted.body);
            assert!(pairs.eq([("rows[0][a]".into(), a.into()), ("rows[1][b]".into(), b.into())]));
        }
        2 => assert_eq!(serde_json::from_str::<[String; 2]>(&text).unwrap(), [a, b]),
        3 => {
            let (tag, _) = text.split_once('>').unwrap();
            assert!(text.matches('<').count() == 2 && tag.matches('"').count() == 2 && tag.ends_with('"'));
        }
        4 => assert!(query(&request.url)[0].1.split(',').eq([a, b])),
        _ => {
            let headers = vec![("link".into(), a.into()), ("content-type".into(), b.into())];
            scope.answered(&admitted, &Answer { status: 200, headers, body: new.to_vec().into() });
            if let Step::Send(next) = scope.next_step() {
                assert!(next.url.starts_with("https://api.test/p?page=") && query(&next.url).len() == 1);
            }
        }
    }

    let mut body = request.body.to_vec();
    let at = usize::from(at).min(body.len());
    body.splice(at..(at + usize::from(length)).min(body.len()), new.iter().copied());
    request.body = body.into();
    if let Ok(edited) = start().admit(&request) {
        // The fields of a form may come in any order.
        let fields = |body| url::form_urlencoded::parse(body).collect::<std::collections::BTreeSet<_>>();
        assert!(edited.body == admitted.body || (rule == 1 && fields(&edited.body) == fields(&admitted.body)));
    }
});
