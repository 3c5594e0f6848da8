//! The actions that come with actiond.

use actiond_core::source::Source;

use super::*;
use crate::support::probe::{send, with};

fn bundled_file(action: &str, file: &str) -> String {
    read_repository(&format!("handlers-wasm/bundled/{action}/{file}"))
}

#[test]
fn each_passes_its_cases_binds_every_write_and_installs_with_its_policy() {
    let site = Site::new(&Upstream::ok());
    let actions = names_in(&repository().join("handlers-wasm/bundled"));
    let list = json_of(&handler(&site, &["list", "--bundled", "--json"]).success());
    assert_has(&list["actions"], actions.iter().map(|name| json!({ "name": name })).collect());
    let schema = json_of(&read_repository("schema/cases.schema.json"));
    for action in &actions {
        handler(&site, &["test", action]).success();
        let cases = Source::new("cases.toml", &bundled_file(action, "cases.toml")).unwrap().to_json().unwrap();
        jsonschema::validate(&schema, &cases).unwrap();
        let plan = json_of(&handler(&site, &["add", action, "--yes", "--with-policy", "--json"]).success());
        let mut permits = plan["permits"].as_array().unwrap().iter();
        assert!(permits.all(|permit| permit["writes"] == false || permit["wildcards"] == json!([])), "{plan:#}");
        assert_says(site.read("policy.toml"), action);
    }
    for secret in ["stripe_key", "cloudflare_token", "resend_key", "github_token", "slack_token"] {
        site.write(&format!("secrets/{secret}"), SECRET);
    }
    std::fs::set_permissions(site.path("secrets"), std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    assert_has(&json_of(&site.run(&["check", "--json"]).success()), json!({ "ok": true, "warnings": [] }));
}

/// Holds a request to GitHub's description of it, which by itself would pass a misspelt optional field.
fn check_against_github(spec: &Value, method: &str, path: &str, body: Option<Value>) -> Result<(), String> {
    let fits = |template: &str| {
        template.split('/').count() == path.split('/').count()
            && template.split('/').zip(path.split('/')).all(|(wanted, sent)| wanted.starts_with('{') || wanted == sent)
    };
    let paths = spec["paths"].as_object().unwrap().iter();
    let operation = paths.filter(|(template, _)| fits(template)).find_map(|(_, it)| it.get(method.to_lowercase()));
    let operation = operation.ok_or("no such operation")?;
    match (operation.pointer("/requestBody/content/application~1json/schema"), body) {
        (None, None) => Ok(()),
        (Some(schema), Some(body)) => {
            let mut schema = schema.clone();
            schema["additionalProperties"] = false.into();
            jsonschema::validate(&schema, &body).map_err(|error| error.to_string())
        }
        _ => Err("the body is missing or not wanted".into()),
    }
}

#[tokio::test]
async fn the_github_actions_fit_githubs_own_openapi_description() {
    let spec = json_of(&read_repository("tests/node/node_modules/@octokit/openapi/generated/api.github.com.json"));
    let example = |name: &str| spec["components"]["examples"][name]["value"].clone();
    let (pull, comment) = (example("pull-request"), example("issue-comment"));
    let merged = example("pull-request-merge-result-response-if-merge-was-successful");
    let checks = [example("check-run-paginated"), example("combined-commit-status")];
    let answers = (pull.clone(), merged.clone(), comment.clone());
    let api = Upstream::start(move |seen| match &*seen.method {
        "GET" if seen.path.contains("/check-runs") => Reply::json(200, checks[0].clone()),
        "GET" if seen.path.contains("/status") => Reply::json(200, checks[1].clone()),
        "GET" => Reply::json(200, answers.0.clone()),
        "PUT" => Reply::json(200, answers.1.clone()),
        _ => Reply::json(201, answers.2.clone()),
    });
    let site = Site::new(&api);
    site.replace("actiond.toml", "[upstreams.api]", "[upstreams.github]");
    for action in ["github.pr.merge", "github.issue.comment"] {
        handler(&site, &["add", action, "--yes"]).success();
    }
    let gate = site.serve().await;
    for method in ["merge", "squash", "rebase"] {
        let params = json!({ "repo": "acme/shop", "number": 7, "sha": pull["head"]["sha"], "base": pull["base"]["ref"], "method": method });
        assert_eq!(
            approve_and_run(&gate, "github.pr.merge", params).await["result"],
            json!({ "merge_commit": merged["sha"] })
        );
    }
    let ended =
        approve_and_run(&gate, "github.issue.comment", json!({ "repo": "acme/shop", "number": 7, "body": "Done" }))
            .await;
    assert_eq!(ended["result"]["body"], comment);

    assert_eq!(api.writes().len(), 4);
    for seen in api.seen() {
        let path = seen.path.split('?').next().unwrap();
        check_against_github(&spec, &seen.method, path, serde_json::from_slice(&seen.body).ok()).unwrap();
        assert_eq!(seen.header("x-github-api-version"), "2022-11-28");
        assert!(seen.method == "GET" || seen.header("accept") == "application/vnd.github+json");
        assert_says(seen.header("user-agent"), "actiond");
    }
    check_against_github(&spec, "PUT", "/repos/acme/shop/pulls/7/merge", Some(json!({ "sah": "a" }))).unwrap_err();
}

/// Installs the probe under a bundled action's manifest, in which only the pin and `steps` differ.
fn impersonate(site: &Site, action: &str, upstream: &str) {
    site.probe(action, "").replace("actiond.toml", "[upstreams.api]", &format!("[upstreams.{upstream}]"));
    let file = format!("handlers/{action}.toml");
    let is_pin = |line: &&str| line.starts_with("component =") || line.starts_with("sha256 =");
    let (probe, real) = (site.read(&file), bundled_file(action, "manifest.toml"));
    let lines: Vec<_> = probe.lines().filter(is_pin).chain(real.lines().filter(|line| !is_pin(line))).collect();
    site.write(&file, lines.join("\n")).append(&file, "[params.properties.steps]\ntype = 'array'");
}

#[tokio::test]
async fn a_dishonest_component_can_change_no_dns_record_but_the_approved_one() {
    const RECORDS: &str = "/zones/0123456789abcdef0123456789abcdef/dns_records";
    let api = Upstream::start(|seen| {
        let query: std::collections::HashMap<_, _> =
            form_urlencoded::parse(seen.path.split_once('?').unwrap_or_default().1.as_bytes()).collect();
        let page: u32 = query.get("page").map_or(1, |page| page.parse().unwrap());
        let all = [
            ("www", "r1", "192.0.2.1"),
            ("pool", "r2", "192.0.2.2"),
            ("pool", "r3", "192.0.2.3"),
            ("mail", "r4", "192.0.2.4"),
        ];
        let records = all.map(|(host, id, content)| json!({ "id": id, "name": format!("{host}.example.com"), "type": "A", "content": content, "ttl": 1 }));
        let found: Vec<_> = records
            .iter()
            .filter(|it| page == 1 && query.get("name.exact").is_some_and(|name| it["name"] == **name))
            .collect();
        Reply::json(200, json!({ "success": true, "result": found, "result_info": { "page": page, "total_pages": 1 } }))
    });
    let site = Site::new(&api);
    impersonate(&site, "dns.record.update", "cloudflare");
    let gate = site.serve().await;

    let look = |host: &str, page| {
        send("send", &format!("GET {RECORDS}?name.exact={host}.example.com&type=A&per_page=100&page={page}"), "")
    };
    let fields =
        |host: &str| json!({ "name": format!("{host}.example.com"), "type": "A", "content": "192.0.2.9", "ttl": 1 });
    let patch = |id: &str, body: Value| send("send", &format!("PATCH {RECORDS}/{id}"), &body.to_string());
    let create = |host: &str| send("send", &format!("POST {RECORDS}"), &fields(host).to_string());
    let altered = |key, value: Value| vec![look("www", 1), patch("r1", with(fields("www"), key, value))];
    let other_zone = send("send", "PATCH /zones/other/dns_records/r1", &fields("www").to_string());
    // The approved name and `replaces`, what the component tries, its writes that arrive, and whether it is stopped.
    let attempts = [
        ("www", None, vec![look("www", 1), patch("r1", fields("www"))], 1, false),
        ("new", None, vec![look("new", 1), create("new")], 1, false),
        ("pool", Some("192.0.2.3"), vec![look("pool", 1), patch("r3", fields("pool"))], 1, false),
        ("www", None, vec![patch("r1", fields("www"))], 0, true),
        ("www", None, vec![look("www", 1), patch("r4", fields("www"))], 0, true),
        ("www", None, vec![look("mail", 1), patch("r4", fields("www"))], 0, true),
        ("www", None, vec![look("www", 1), other_zone], 0, true),
        ("www", None, altered("name", json!("mail.example.com")), 0, true),
        ("www", None, altered("content", json!("203.0.113.1")), 0, true),
        ("www", None, altered("proxied", json!(true)), 0, true),
        ("www", None, vec![look("www", 1), send("send", &format!("DELETE {RECORDS}/r1"), "")], 0, true),
        ("www", None, vec![look("www", 1), create("www")], 0, true),
        ("www", None, vec![look("www", 2), create("www")], 0, true),
        ("new", None, vec![look("new", 1), create("mail")], 0, true),
        ("new", None, vec![look("new", 1), create("new"), create("new")], 1, true),
        ("pool", None, vec![look("pool", 1), patch("r2", fields("pool"))], 0, true),
        ("pool", Some("192.0.2.3"), vec![look("pool", 1), patch("r2", fields("pool"))], 0, true),
    ];
    for (host, replaces, steps, writes, stopped) in attempts {
        let before = api.writes().len();
        let params = with(with(with(fields(host), "zone", "example.com"), "replaces", replaces), "steps", steps);
        let ended = gate.run("dns.record.update", params).await;
        assert_eq!(
            (api.writes().len() - before, ended["error"]["code"] == "scope_violation"),
            (writes, stopped),
            "{ended:#}"
        );
    }
}

#[tokio::test]
async fn the_host_and_not_the_component_checks_a_merges_base_branch() {
    let pull = json!({ "base": { "ref": "release" }, "head": { "sha": "a".repeat(40) }, "merged": true });
    let api =
        Upstream::start(move |seen| Reply::json(if seen.path.contains("/commits/") { 403 } else { 200 }, pull.clone()));
    let site = Site::new(&api);
    impersonate(&site, "github.pr.merge", "github");
    let gate = site.serve().await;
    let sha = "a".repeat(40);
    let call =
        |line, body: &str| with(send("send", line, body), "headers", json!({ "X-GitHub-Api-Version": "2022-11-28" }));
    let steps = [
        call("GET /repos/a/b/pulls/7", ""),
        call("PUT /repos/a/b/pulls/7/merge", &json!({ "sha": sha, "merge_method": "merge" }).to_string()),
    ];
    for (base, state, writes) in [("main", "failed", 0), ("release", "succeeded", 1)] {
        let ended = gate
            .run("github.pr.merge", json!({ "repo": "a/b", "number": 7, "sha": sha, "base": base, "steps": steps }))
            .await;
        assert_eq!((&ended["state"], api.writes().len()), (&json!(state), writes), "{ended:#}");
    }
}
