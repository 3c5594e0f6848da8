//! The facts of the actions in `examples/gitea`, against a real Gitea.

use super::*;
use crate::support::gitea::Scene;

async fn push(scene: &Scene, branch: &str, file: &str) -> Value {
    let body = json!({ "branch": branch, "content": "eA==", "message": format!("Add {file}") });
    scene.post(&format!("/contents/{file}"), body).await["commit"]["sha"].take()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_merged_branch_goes_unreviewed_and_a_push_after_approval_saves_another() {
    let scene = Scene::new().await;
    let gate = &scene.gate;
    for branch in ["old/merged", "work"] {
        scene.post("/branches", json!({ "new_branch_name": branch })).await;
    }
    push(&scene, "main", "later.txt").await;
    let merged = scene.propose("branch.delete", json!({ "branch": "old/merged" })).await;
    assert_has(&gate.ended(&merged).await, json!({ "state": "succeeded", "reviews": [] }));
    assert_eq!(scene.get("/branches/old/merged").await.status, 404);

    let first = push(&scene, "work", "one.txt").await;
    let seen = gate.show(&scene.propose("branch.delete", json!({ "branch": "work" })).await).await;
    assert_has(&seen, json!({ "state": "pending", "facts": { "unmerged": { "value": 1 } } }));
    assert_eq!(seen["link"], format!("{}/owner/shop/src/branch/work", scene.gitea.url));
    let second = push(&scene, "work", "two.txt").await;
    // Gitea notes a push in the background.
    eventually("the push", async || (scene.get("/branches/work").await.json["commit"]["id"] == second).then_some(()))
        .await;
    approve_seen(gate, "lead", &seen).await.expect(200);
    let moved = settled(gate, &seen).await;
    assert_has(
        &moved,
        json!({ "state": "pending", "calls": [], "facts": { "commit": { "previous": first, "value": second } } }),
    );
    assert_eq!(scene.get("/branches/work").await.status, 200);

    approve_seen(gate, "lead", &moved).await.expect(200);
    gate.reaches(&seen, "succeeded").await;
    assert_eq!(scene.get("/branches/work").await.status, 404);
    let undo = gate.review("lead", &seen, "undo", json!({})).await.expect(200);
    assert_eq!(scene.finish(undo).await["state"], "succeeded");
    assert_eq!(scene.get("/branches/work").await.expect(200)["commit"]["id"], second);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn only_its_authors_agent_closes_an_issue_unreviewed() {
    let scene = Scene::new().await;
    scene.site.set("agents.bot", "user = 'owner'").set("agents.rival", "user = 'visitor'");
    scene.gate.reload().await.expect(200);
    scene.post("/issues", json!({ "title": "Chipped mug" })).await;
    let close = json!({ "action": "gitea.issue.close", "params": { "owner": "owner", "repo": "shop", "number": 1 } });
    let by_rival = Answer::to(scene.gate.as_agent("rival", "POST /v1/proposals").json(&close)).await.expect(202);
    assert_eq!(by_rival["state"], "pending");
    assert_eq!(scene.get("/issues/1").await.json["state"], "open");

    let by_author = scene.gate.post(close).await.expect(202);
    assert_has(&scene.gate.ended(&by_author).await, json!({ "state": "succeeded", "reviews": [] }));
    assert_eq!(scene.get("/issues/1").await.json["state"], "closed");
    let undo = scene.gate.review("lead", &by_author, "undo", json!({})).await.expect(200);
    assert_eq!(scene.finish(undo).await["state"], "succeeded");
    assert_eq!(scene.get("/issues/1").await.json["state"], "open");
}
