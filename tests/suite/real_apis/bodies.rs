//! The ways in which a request can write a value.

use super::*;
use crate::support::probe::{DOORS, send, steps, with};

#[tokio::test]
async fn lists_are_written_in_each_way_that_apis_take_them() {
    let api = Upstream::ok();
    let rules = [
        egress("POST /a", "form.items = '{{ params.items }}'\nquery.tag = '{{ params.tags }}'"),
        egress("POST /b", "lists = 'brackets'\nquery.tag = '{{ params.tags }}'"),
        egress("POST /c", "lists = 'numbered'\nquery.filter.tag = '{{ params.tags }}'"),
        egress("POST /d/v{{ params.items[0].n }}.json", "query.tag = \"{{ joined(params.tags, ',') }}\""),
        egress(
            "PATCH /e",
            "headers.Content-Type = 'application/json-patch+json'\n\
             json = [{ op = 'replace', path = '/tags', value = '{{ params.tags }}' }]",
        ),
    ];
    let (_site, gate) = serving(&api, &rules.concat()).await;
    let params = |tags| json!({ "items": [{ "id": "mug", "n": 5 }, { "id": "laptop", "n": 1 }], "tags": tags });
    assert_eq!(gate.run("a", params(["x", "y"])).await["state"], "succeeded");
    let lines: Vec<_> = api.lines().iter().map(|line| line.replace("%5B", "[").replace("%5D", "]")).collect();
    assert_eq!(
        lines,
        [
            "POST /a?tag=x&tag=y",
            "POST /b?tag[]=x&tag[]=y",
            "POST /c?filter[tag][0]=x&filter[tag][1]=y",
            "POST /d/v5.json?tag=x%2Cy",
            "PATCH /e"
        ]
    );
    let numbered = json!({ "items[0][id]": "mug", "items[0][n]": "5", "items[1][id]": "laptop", "items[1][n]": "1" });
    assert_eq!(json!(api.seen()[0].form()), numbered);
    assert_eq!(api.seen()[4].header("content-type"), "application/json-patch+json");
    assert_eq!(last_body(&api), r#"[{"op":"replace","path":"/tags","value":["x","y"]}]"#);

    assert_says(refused(&gate, "a", params(["x,z", "y"])).await, "holds the separator");
    assert_eq!(api.count(), 5);
}

#[tokio::test]
async fn a_value_stays_one_value_in_a_body_of_any_kind() {
    const NAME: &str = "A & \"B\"</name>,\n<credit>9";
    let api = Upstream::ok();
    let site = Site::new(&api);
    let kinds = [
        ("text/xml", "<name>{{ params.name }}</name>", "<name>A &amp; \"B\"&lt;/name&gt;,\n&lt;credit&gt;9</name>"),
        (
            "application/soap+xml",
            "<name>{{ params.name.replace('&', '&amp;').replace('<', '&lt;') }}</name>",
            "<name>A &amp; &quot;B&quot;&lt;/name>,\n&lt;credit>9</name>",
        ),
        ("application/json", r#"{"name": "{{ params.name }}"}"#, r#"{"name": "A & \"B\"</name>,\n<credit>9"}"#),
        ("text/csv", "1,{{ params.name }},2", "1,\"A & \"\"B\"\"</name>,\n<credit>9\",2"),
        (
            "application/x-www-form-urlencoded",
            "name={{ params.name }}",
            "name=A%20%26%20%22B%22%3C%2Fname%3E%2C%0A%3Ccredit%3E9",
        ),
        ("text/plain", "Dear {{ params.name }}", "Dear A & \"B\"</name>,\n<credit>9"),
    ];
    let install = |action: &str, media_type, body| {
        site.allowed_without_code(
            action,
            &egress("POST /", &format!("headers.Content-Type = '{media_type}'\nbody = '''{body}'''")),
        );
    };
    for (at, (media_type, body, _)) in kinds.iter().enumerate() {
        install(&format!("kind{at}"), media_type, body);
    }
    install("calendar", &"text/calendar", &"SUMMARY:{{ params.name }}");
    let gate = site.serve().await;
    for (at, (media_type, _, sent)) in kinds.iter().enumerate() {
        gate.run(&format!("kind{at}"), json!({ "name": NAME })).await;
        assert_eq!(last_body(&api).replace("&quot;", "\""), sent.replace("&quot;", "\""), "{media_type}");
    }

    assert_says(refused(&gate, "calendar", json!({ "name": NAME })).await, "line break");
    assert_eq!(api.count(), kinds.len());
    gate.run("calendar", json!({ "name": "Lunch" })).await;
    assert_eq!(last_body(&api), "SUMMARY:Lunch");
}

#[tokio::test]
async fn parts_are_sent_as_text_json_or_bytes_and_the_approver_reads_them_decoded() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let parts = "multipart.note = '{{ params.note }}'\nmultipart.meta.content.size = 2\n\
        multipart.file = { for_each = 'params.files', filename = '{{ part.name }}', content = '{{ base64.decode(part.data) }}' }";
    let gate = site.write("handlers/a.toml", no_code("a", &egress("POST /files", parts))).serve().await;
    let params = |name: &str| json!({ "note": "x\r\n--y", "files": [{ "name": name, "data": "aGVsbG8=" }, { "name": "b.bin", "data": "AP8=" }] });
    for name in ["a\"; name=\"note", "../a.txt", "a\r\nb"] {
        refused(&gate, "a", params(name)).await;
    }
    let proposal = gate.propose("a", params("a.txt")).await;
    let shown = gate.cli(&site, "lead", &["show", id(&proposal)]).success();
    assert_says(&shown, "multipart file[0] = \"hello\" (decoded)");
    assert_says(&shown, "multipart file[1] = \"(binary, 2 bytes");
    gate.approve("lead", &proposal).await.expect(200);
    gate.reaches(&proposal, "succeeded").await;

    let [seen] = api.seen().try_into().unwrap();
    let parts = actiond_core::scope::multipart::parse(seen.header("content-type"), seen.body.clone()).unwrap();
    let parts: Vec<_> = parts.iter().map(|it| (&*it.name, it.filename.as_deref(), &*it.content)).collect();
    let expected: [(_, _, &[u8]); 4] = [
        ("note", None, b"x\r\n--y"),
        ("meta", None, br#"{"size":2}"#),
        ("file", Some("a.txt"), b"hello"),
        ("file", Some("b.bin"), b"\0\xff"),
    ];
    assert_eq!(parts, expected);
}

#[tokio::test]
async fn a_handlers_parts_are_held_to_the_rule_and_framed_afresh() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site
        .probe("a", &egress("POST /files", "multipart.file = { filename = 'a.txt', content = 'hello' }"))
        .serve()
        .await;
    let part =
        |head: &str, content: &str| format!("--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n");
    let good = part("name=\"file\"; filename=\"a.txt\"", "hello");
    let upload = |door, parts: &str| {
        let step = send(door, "POST /files", &format!("{parts}--b--\r\nan epilogue"));
        steps([with(step, "headers", json!({ "content-type": "multipart/form-data; boundary=b" }))])
    };
    for door in DOORS {
        let before = api.count();
        for parts in [
            good.replace("hello", "other"),
            good.replace("a.txt", "b.txt"),
            good.repeat(2),
            good.clone() + &part("name=\"to\"", "me"),
        ] {
            assert_eq!(gate.run("a", upload(door, &parts)).await["error"]["code"], "scope_violation", "{parts}");
        }
        assert_eq!(api.count(), before);
        assert_eq!(gate.run("a", upload(door, &good)).await["state"], "succeeded");
        let body = last_body(&api);
        assert!(body.contains("\r\n\r\nhello\r\n--actiond-") && !body.contains("epilogue"), "{body}");
    }
}

#[tokio::test]
async fn an_idempotency_key_fits_in_36_characters_and_a_retry_keeps_it() {
    let api = Upstream::start(|seen| Reply::json(if seen.number == 0 { 503 } else { 200 }, json!({})));
    let site = Site::new(&api);
    site.set("upstreams.api", "idempotency_header = 'Key'");
    let gate = site.allowed_without_code("a", &format!("idempotent = true\n{}", egress("POST /", ""))).serve().await;
    for number in 0..2 {
        assert_eq!(gate.run("a", json!({ "number": number })).await["state"], "succeeded");
    }
    let keys: Vec<_> = api.seen().iter().map(|seen| seen.header("key").to_owned()).collect();
    assert!(keys[0].len() == 36 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}
