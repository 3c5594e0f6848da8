//! Every operation of three real descriptions, against a server that only records.

use super::*;
use crate::support::gitea::Gitea;
use crate::support::kubernetes::Kubernetes;

const NAMES: [&str; 3] = ["gitea", "k8s", "github"];

async fn write_descriptions(site: &Site) {
    let gitea = Gitea::start().await;
    let described = Answer::to(
        actiond_net::client_builder(false, None)
            .unwrap()
            .build()
            .unwrap()
            .get(format!("{}/swagger.v1.json", gitea.url)),
    );
    site.write("gitea.json", described.await.expect(200).to_string());
    site.write(
        "k8s.json",
        Kubernetes::start().await.call("GET /openapi/v2", Value::Null).await.expect(200).to_string(),
    );
    let github = repository().join("tests/node/node_modules/@octokit/openapi/generated/api.github.com.json");
    site.write("github.json", std::fs::read(github).unwrap());
}

/// Imports all of a description, with what must be named exactly, and gives what was installed.
fn import_whole(site: &Site, name: &str, api: &Upstream) -> Vec<Value> {
    let command = format!("openapi {name}.json --as {name} --url {}/{name} --yes", api.url);
    let most = import(site, &format!("{command} --all"));
    let exact: Vec<_> = most["held_back"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("--only {}", it["action"].as_str().unwrap()))
        .collect();
    let rest = import(site, &format!("{command} {}", exact.join(" ")));
    site.write(&format!("secrets/{name}_token"), SECRET);
    let mut actions = [&most, &rest].map(|report| report["actions"].as_array().unwrap().clone()).concat();
    let skipped: Vec<_> = actions.extract_if(.., |it| it["status"] == "skipped").collect();
    // GitHub takes the files of a release at another host.
    assert!(skipped.iter().all(|it| it["reason"].as_str().unwrap().contains("uploads.github.com")), "{skipped:#?}");
    actions
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn each_operation_sends_a_request_that_its_description_accepts_and_is_found_by_plain_words() {
    let api = Upstream::start(|_| Reply::json(200, json!({})));
    let site = Site::new(&api);
    write_descriptions(&site).await;
    let actions = NAMES.map(|name| import_whole(&site, name, &api));
    let counts = actions.each_ref().map(Vec::len);
    assert!(matches!(counts, [467, 700..1200, 1233]), "{counts:?}");
    let names: Vec<_> = actions.iter().flatten().map(|it| &it["action"]).collect();
    site.write("policy.toml", format!("[[rule]]\nname = 'all'\ndecision = 'allow'\naction = {}", json!(names)));
    let gate = site.set("gate", "proposals_per_second = 10000\npolls_per_second = 10000").serve().await;

    finds_what_people_ask_for(&gate).await;
    let listed = Answer::to(gate.as_reviewer("auditor", "GET /v1/actions")).await.expect(200);
    let permits = listed["actions"].as_array().unwrap().iter().flat_map(|it| it["permits"].as_array().unwrap());
    assert!(permits.into_iter().all(|permit| permit["wildcards"] == json!([])));
    let offered = Answer::to(gate.as_agent("bot", "GET /v1/actions")).await.expect(200);
    let schema_of =
        |name: &Value| &offered["actions"].as_array().unwrap().iter().find(|it| it["name"] == *name).unwrap()["schema"];
    let mut random = fastrand::Rng::with_seed(16);
    let mut faults = Vec::new();
    for (name, actions) in NAMES.into_iter().zip(&actions) {
        let mut requests = Vec::new();
        for action in actions {
            let params = samples::parameters(schema_of(&action["action"]), &mut random);
            let body = json!({ "action": action["action"], "params": params });
            let ended = Answer::to(gate.as_agent("bot", "POST /v1/proposals?wait=60").json(&body)).await.json;
            if ended["state"] == "succeeded" {
                requests.push(recorded(action, &api.last()));
            } else {
                faults.push(format!("{body}: {} {}", ended["detail"], ended["message"]));
            }
        }
        site.write(&format!("{name}-requests.json"), json!(requests).to_string());
        faults.extend(validate(&site, name, requests.len()));
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

fn recorded(action: &Value, seen: &Seen) -> Value {
    let headers: serde_json::Map<_, _> =
        seen.headers.keys().map(|it| (it.to_string(), seen.header(it.as_str()).into())).collect();
    let body = actiond_core::binary::to_base64(&seen.body);
    json!({ "operation": action["request"], "method": seen.method, "path": seen.path, "headers": headers, "body": body })
}

/// Gives what the validator finds wrong.
fn validate(site: &Site, name: &str, count: usize) -> Vec<String> {
    let description = site.path(&format!("{name}.json"));
    Output::of(tools::node("to-openapi-3.js").arg(&description), "").success();
    let mut validator = tools::python("tests/python/validate_requests.py");
    let report = Output::of(validator.arg(description).arg(site.path(&format!("{name}-requests.json"))), "").success();
    let mut lines: Vec<_> = report.lines().map(String::from).collect();
    assert_eq!(lines.pop().unwrap(), format!("checked {count}"));
    lines
}

async fn finds_what_people_ask_for(gate: &Gate) {
    let requests = include_str!("requests.tsv").lines().filter_map(|line| line.split_once('\t'));
    let mut missed = Vec::new();
    for (words, right) in requests.clone() {
        let query: String = form_urlencoded::byte_serialize(words.as_bytes()).collect();
        let found = Answer::to(gate.as_agent("bot", &format!("GET /v1/actions?limit=5&q={query}"))).await.expect(200);
        let found: Vec<_> =
            found["actions"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
        if !right.split(' ').any(|name| found.contains(&name)) {
            missed.push(format!("{words}: {found:?}"));
        }
    }
    println!("missed {} of 50: {missed:#?}", missed.len());
    assert_eq!(requests.count(), 50);
    assert!(missed.len() <= 5);
}
