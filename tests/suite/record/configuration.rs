//! Each configuration that takes effect is on record, and each decision names one.

use super::stop;
use crate::support::*;

fn entries(site: &Site, event: &str) -> Vec<Value> {
    let export = site.run(&["audit", "export"]).success();
    let entries = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["entry"].take());
    entries.filter(|entry| entry["event"] == event).collect()
}

async fn configuration(site: &Site, number: usize) -> Value {
    eventually("the configuration", async || entries(site, "configured").get(number).cloned()).await["facts"].take()
}

#[tokio::test]
async fn each_configuration_is_on_record_with_what_changed_and_each_decision_names_its_own() {
    let site = Site::new(&Upstream::ok());
    site.write("handlers/post.toml", no_code("post", &egress("POST /a", "")));
    let gate = site.rule("posts", "post", "block", "").serve().await;
    gate.post(json!({ "action": "post" })).await.expect(403);

    site.replace("policy.toml", "'block'", "'allow'");
    gate.reload().await.expect(200);
    let allowed = gate.run("post", json!({})).await;
    let (first, second) = (configuration(&site, 0).await, configuration(&site, 1).await);
    let change = json!({ "was": { "decision": "block" }, "now": { "decision": "allow" } });
    assert_has(&second["changes"]["rule.posts"], change);
    assert_eq!(second["changes"].as_object().unwrap().len(), 1);
    let named: Vec<_> = entries(&site, "proposed").iter().map(|it| it["facts"]["configuration"].clone()).collect();
    assert_eq!(named, [first["configuration"].clone(), second["configuration"].clone()]);
    assert_says(site.run(&["audit", "trace", id(&allowed)]).success(), second["configuration"].as_str().unwrap());

    site.write("handlers/other.toml", no_code("other", &egress("POST /b", "")));
    assert!(configuration(&site, 2).await["changes"]["action.other"]["now"]["digest"].is_string());

    // Neither a reload nor a restart that changes nothing is a new configuration.
    gate.reload().await.expect(200);
    stop(gate).await;
    stop(site.serve().await).await;
    assert_eq!(entries(&site, "configured").len(), 3);

    site.run(&["approver", "add", "newcomer", "--group", "ops"]).success();
    let _gate = site.replace("policy.toml", "'allow'", "'block'").serve().await;
    let restarted = configuration(&site, 3).await;
    assert_eq!(restarted["changes"]["approvers.newcomer"]["now"]["groups"], json!(["ops"]));
    assert_eq!(restarted["changes"]["rule.posts"]["was"]["decision"], "allow");
    site.run(&["audit", "verify"]).success();
}

#[tokio::test]
async fn the_record_of_a_configuration_holds_no_token_hash_and_no_secret_address() {
    let (api, hook) = (Upstream::ok(), Upstream::ok());
    let site = Site::new(&api);
    let route = format!("[[notify]]\nname = 'hook'\nwebhook = {{ url = '{}/T0PSECRET', secret = 'hook' }}", hook.url);
    let auth = "auth = { kind = 'basic', username = 'T0PSECRET', secret = 'api_key' }";
    site.append("actiond.toml", &format!("[upstreams.keyed]\nurl = '{}'\n{auth}", api.url));
    let _gate = site.append("actiond.toml", &route).serve().await;
    let recorded = configuration(&site, 0).await.to_string();
    assert_says(&recorded, "notify.hook");
    assert!(!recorded.contains("T0PSECRET"));
    assert!(!recorded.contains(&actiond_core::digest::Digest::of("lead").to_string()));
}
