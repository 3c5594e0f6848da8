//! Imported actions, run against a real Gitea and a real Kubernetes API server.

use super::*;
use crate::cli::{follow_the_readme, readme_block};
use crate::support::gitea::Gitea;
use crate::support::kubernetes::Kubernetes;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_readme_leads_from_a_description_to_an_approved_action_in_five_commands() {
    let gitea = Gitea::start().await;
    gitea.call("POST /orgs", json!({ "username": "acme" })).await.expect(201);
    gitea.call("POST /orgs/acme/repos", json!({ "name": "shop" })).await.expect(201);
    gitea.call("POST /repos/acme/shop/issues", json!({ "title": "Mugs leak" })).await.expect(201);
    let block = readme_block("actiond import");
    assert!(block.lines().count() <= 5);
    let output = follow_the_readme(&format!("GITEA={} GITEA_TOKEN={}\n{block}", gitea.url, gitea.token));
    assert_says(&output, r#""open" → "closed""#);
    assert_eq!(gitea.call("GET /repos/acme/shop/issues/1", Value::Null).await.json["state"], "closed");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn twenty_of_giteas_operations_run_and_its_updates_show_before_and_after() {
    let gitea = Gitea::start().await;
    let site = Site::new(&Upstream::ok());
    let selection = "--only repo_* --only issue_* --only create_current_user_repo --only user_get_current";
    let report =
        import(&site, &format!("openapi {}/swagger.v1.json --as gitea {selection} --set owner=owner --yes", gitea.url));
    assert_says(&report["next"][0], "actiond secret set gitea_token");
    let gate = site.write("secrets/gitea_token", &gitea.token).serve().await;
    let run = async |action: &str, mut params: Value| {
        params["repo"] = "shop".into();
        succeed(&gate, &format!("gitea.{action}"), params).await
    };
    let read = async |action: &str, params: Value| run(action, params).await["result"]["body"].take();

    assert_eq!(succeed(&gate, "gitea.user_get_current", json!({})).await["result"]["body"]["login"], "owner");
    succeed(
        &gate,
        "gitea.create_current_user_repo",
        json!({ "name": "shop", "auto_init": true, "default_branch": "main" }),
    )
    .await;
    let edited = run("repo_edit", json!({ "description": "Sells mugs" })).await;
    assert_has(&edited["facts"], json!({ "description": { "value": "", "to": "Sells mugs" } }));
    assert_eq!(edited["summary"], "Edit a repository's properties: repos/owner/shop");
    assert_has(&read("repo_get", json!({})).await, json!({ "description": "Sells mugs", "default_branch": "main" }));

    let label = read("issue_create_label", json!({ "name": "bug", "color": "#ff0000" })).await;
    let renamed = run("issue_edit_label", json!({ "id": label["id"], "name": "defect" })).await;
    assert_has(&renamed["facts"]["name"], json!({ "value": "bug", "to": "defect" }));
    run("issue_create_issue", json!({ "title": "Mugs leak", "body": "All of them" })).await;
    run("issue_add_label", json!({ "index": 1, "labels": [label["id"]] })).await;
    let closed = run("issue_edit_issue", json!({ "index": 1, "state": "closed" })).await;
    assert_has(&closed["facts"]["state"], json!({ "value": "open", "to": "closed" }));
    assert_eq!(closed["facts"].get("title"), None);
    let found = read("issue_list_issues", json!({ "state": "closed", "labels": "defect" })).await;
    assert_has(&found, json!([{ "title": "Mugs leak", "body": "All of them" }]));
    let comment = read("issue_create_comment", json!({ "index": 1, "body": "Fixed" })).await;
    let reworded = run("issue_edit_comment", json!({ "id": comment["id"], "body": "Mended" })).await;
    assert_has(&reworded["facts"]["body"], json!({ "value": "Fixed", "to": "Mended" }));
    let upload = json!({ "index": 1, "attachment": "AAEC/w==", "attachment_filename": "leak.zip" });
    assert_has(&read("issue_create_issue_attachment", upload).await, json!({ "name": "leak.zip", "size": 4 }));

    run("repo_create_file", json!({ "filepath": "docs/a b.txt", "content": "aGk=" })).await;
    assert_eq!(read("repo_get_contents", json!({ "filepath": "docs/a b.txt" })).await["content"], "aGk=");
    run("repo_create_branch", json!({ "new_branch_name": "fix/mugs" })).await;
    assert_eq!(read("repo_list_branches", json!({})).await.as_array().unwrap().len(), 2);
    let deleted = run("repo_delete_branch", json!({ "branch": "fix/mugs" })).await;
    assert_has(&deleted["facts"], json!({ "name": { "value": "fix/mugs" }, "exists": { "value": true, "to": false } }));
    run("repo_create_tag", json!({ "tag_name": "v1" })).await;
    run("repo_update_topics", json!({ "topics": ["mugs"] })).await;

    // The operator has fixed the owner.
    let elsewhere = json!({ "action": "gitea.repo_delete", "params": { "owner": "other", "repo": "shop" } });
    assert_says(gate.post(elsewhere).await.problem(422, "invalid_params"), "params.owner");
    run("repo_delete", json!({})).await;
    gitea.call("GET /repos/owner/shop", Value::Null).await.expect(404);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn ten_of_kubernetes_operations_run_and_its_updates_show_before_and_after() {
    let cluster = Kubernetes::start().await;
    let site = Site::new(&Upstream::ok());
    site.write("k8s.json", cluster.call("GET /openapi/v2", Value::Null).await.expect(200).to_string());
    let upstream = format!(
        "[upstreams.k8s]\nurl = '{}'\nca_file = 'ca.crt'\nauth = {{ kind = 'bearer', secret = 'k8s' }}",
        cluster.url
    );
    site.append("actiond.toml", &upstream)
        .write("ca.crt", cluster.certificate())
        .write("secrets/k8s", Kubernetes::TOKEN);
    let selection = "--only *_namespaced_config_map --only *_namespaced_deployment* --only *_namespaced_secret";
    let report = import(&site, &format!("openapi k8s.json --as k8s {selection} --set namespace=default --yes"));
    assert_says(&report["held_back"], "k8s.read_core_v1_namespaced_secret");
    let gate = site.serve().await;
    let run = async |action: &str, params: Value| succeed(&gate, &format!("k8s.{action}"), params).await;

    run(
        "create_core_v1_namespaced_config_map",
        json!({ "metadata": { "name": "shop" }, "data": { "a": "1", "b": "2" } }),
    )
    .await;
    let patched = run(
        "patch_core_v1_namespaced_config_map",
        json!({ "name": "shop", "body": { "data": { "a": null, "c": "3" } } }),
    )
    .await;
    assert_eq!(patched["facts"]["data"]["value"], json!({ "a": "1", "b": "2" }));
    assert_eq!(patched["facts"]["data"]["to"], json!({ "b": "2", "c": "3" }));
    let read = run("read_core_v1_namespaced_config_map", json!({ "name": "shop" })).await;
    assert_eq!(read["result"]["body"]["data"], patched["facts"]["data"]["to"]);
    let whole = json!({ "name": "shop", "metadata": { "name": "shop" }, "data": { "z": "9" } });
    assert_eq!(run("replace_core_v1_namespaced_config_map", whole).await["facts"]["data"]["to"], json!({ "z": "9" }));
    run("delete_core_v1_namespaced_config_map", json!({ "name": "shop" })).await;

    let pod = json!({ "metadata": { "labels": { "app": "web" } }, "spec": { "containers": [{ "name": "web", "image": "web:1" }] } });
    let spec = json!({ "replicas": 5, "selector": { "matchLabels": { "app": "web" } }, "template": pod });
    run("create_apps_v1_namespaced_deployment", json!({ "metadata": { "name": "web" }, "spec": spec })).await;
    let replicas = |count: u32| json!({ "name": "web", "body": { "spec": { "replicas": count } } });
    let scaled = run("patch_apps_v1_namespaced_deployment_scale", replicas(2)).await;
    assert_has(&scaled["facts"]["spec_replicas"], json!({ "label": "Spec replicas", "value": 5, "to": 2 }));
    let patched = run("patch_apps_v1_namespaced_deployment", replicas(3)).await;
    assert_has(&patched["facts"]["spec_replicas"], json!({ "value": 2, "to": 3 }));
    let listed = run("list_apps_v1_namespaced_deployment", json!({ "limit": 5 })).await;
    assert_has(&listed["result"]["body"]["items"], json!([{ "spec": { "replicas": 3 } }]));
    let deleted = run("delete_apps_v1_namespaced_deployment", json!({ "name": "web" })).await;
    assert_eq!(deleted["facts"]["metadata_name"]["value"], "web");

    run(
        "create_core_v1_namespaced_secret",
        json!({ "metadata": { "name": "db" }, "stringData": { "password": "hunter2-old" } }),
    )
    .await;
    let rotated = run(
        "patch_core_v1_namespaced_secret",
        json!({ "name": "db", "body": { "data": { "password": "aHVudGVyMi1uZXc=" } } }),
    )
    .await;
    assert_has(&rotated["facts"]["data"], json!({ "value": "[sensitive]", "to": "[sensitive]" }));
    assert!(!rotated.to_string().contains("aHVudGVyMi"), "{rotated:#}");
}
