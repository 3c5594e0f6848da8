//! The actions in `examples/gitea`, against a real Gitea.

use actiond_core::binary::{from_base64, to_base64};

use super::*;
use crate::support::gitea::Scene;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn issues_are_created_listed_edited_and_labelled_with_no_code() {
    let scene = Scene::new().await;
    let first = json!({ "title": "Mugs & \"cups\" ☕", "body": "Chipped", "due_date": "2030-01-02T00:00:00Z" });
    assert_eq!(scene.result("issue.create", first.clone()).await["number"], 1);
    assert_eq!(scene.get("/issues/1").await.expect(200)["title"], first["title"]);
    for number in 2..=5 {
        scene.post("/issues", json!({ "title": format!("Issue {number}") })).await;
    }

    let all = scene.result("issue.list", json!({ "per_page": 2 })).await;
    assert_has(&all, json!({ "total": 5, "more": false }));
    assert_eq!(all["issues"].as_array().unwrap().len(), 5);
    assert_eq!(all["issues"][4], json!({ "number": 1, "title": first["title"] }));
    let some = scene.finish(scene.propose("issue.list", json!({ "per_page": 1 })).await).await;
    assert_has(&some["result"], json!({ "total": 5, "more": true, "issues": [{}, {}, {}, {}] }));
    assert_says(&some["message"], "More remain");

    let renamed = scene.result("issue.edit", json!({ "number": 1, "title": "Mugs" })).await;
    assert!(renamed["body"] == "Chipped" && renamed["due_date"].is_string(), "{renamed}");
    let cleared = scene.finish(scene.propose("issue.edit", json!({ "number": 1, "due_date": null })).await).await;
    assert_eq!(cleared["result"], json!({ "title": "Mugs", "body": "Chipped", "due_date": null }));
    assert_says(&cleared["calls"][0], r#"\"due_date\":null"#);

    for number in 0..51 {
        scene.post("/labels", json!({ "name": format!("area/{number:02}"), "color": "#00aabb" })).await;
    }
    assert_eq!(scene.result("issue.label", json!({ "number": 2, "label": "area/50" })).await, json!(["area/50"]));
    let missing = scene.finish(scene.propose("issue.label", json!({ "number": 3, "label": "area" })).await).await;
    assert_eq!(missing["state"], "failed");
    assert_says(&missing["message"], "No single label is named area");
    assert_eq!(scene.get("/issues/3/labels").await.expect(200), json!([]));
    let labelled = scene.result("issue.list", json!({ "labels": ["area/50"] })).await;
    assert_eq!(labelled["issues"], json!([{ "number": 2, "title": "Issue 2" }]));
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn files_are_committed_attached_and_read_back_and_a_branch_is_deleted_with_no_code() {
    let scene = Scene::new().await;
    let text = "Größe: 5 → 2\r\nno newline at the end";
    let file = json!({ "branch": "main", "path": "docs/sizes 1.md", "text": text, "message": "Add sizes" });
    let proposal = scene.propose("file.create", file.clone()).await;
    let shown = scene.gate.cli(&scene.site, "lead", &["show", id(&proposal)]).success();
    assert!(shown.contains("json content = \"Größe") && !shown.contains(&to_base64(text.as_bytes())), "{shown}");
    let commit = scene.finish(proposal).await["result"]["commit"].take();
    let stored = scene.get("/contents/docs/sizes%201.md").await.expect(200);
    assert_eq!(from_base64(stored["content"].as_str().unwrap()).unwrap(), text.as_bytes());
    assert_eq!(stored["last_commit_sha"], commit);
    let again = scene.finish(scene.propose("file.create", file).await).await;
    assert_eq!(again["state"], "failed");
    assert_says(&again["error"], "already exists");

    scene.post("/issues", json!({ "title": "Photos" })).await;
    let content = to_base64(&(0..=255).cycle().take(40_000).chain(*b"\r\n--\r\n").collect::<Vec<u8>>());
    let upload = json!({ "number": 1, "name": "mug photo.png", "content": content });
    let attachment = scene.result("attachment.upload", upload).await;
    assert_eq!(attachment["size"], 40_006);
    let read = scene.result("attachment.read", json!({ "number": 1, "id": attachment["id"] })).await;
    assert_has(&read, json!({ "encoding": "base64", "body": content }));

    for branch in ["fix/mugs", "fix/mugs-2"] {
        scene.post("/branches", json!({ "new_branch_name": branch })).await;
    }
    scene.result("branch.delete", json!({ "branch": "fix/mugs" })).await;
    assert_eq!(
        [scene.get("/branches/fix/mugs").await.status, scene.get("/branches/fix/mugs-2").await.status],
        [404, 200]
    );
}
