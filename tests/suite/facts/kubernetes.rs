//! The action in `examples/kubernetes`, against a real API server.

use super::*;
use crate::support::kubernetes::Kubernetes;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const ACTION: &str = "kubernetes.deployment.scale";

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn scaling_shows_before_and_after_yields_to_a_late_change_and_can_be_undone() {
    let cluster = Kubernetes::start().await;
    let pod = json!({ "metadata": { "labels": { "app": "shop" } }, "spec": { "containers": [{ "name": "web", "image": "web:1" }] } });
    let spec = json!({ "replicas": 5, "selector": { "matchLabels": { "app": "shop" } }, "template": pod });
    cluster
        .call(&format!("POST {DEPLOYMENTS}"), json!({ "metadata": { "name": "shop" }, "spec": spec }))
        .await
        .expect(201);
    let replicas =
        async || cluster.call(&format!("GET {DEPLOYMENTS}/shop"), Value::Null).await.json["spec"]["replicas"].take();

    // A request to this upstream stands between the second reading and the write, for as long as it is held.
    let interval = Upstream::start(|seen| if seen.number == 1 { Reply::ok().held() } else { Reply::ok() });
    let site = Site::new(&interval);
    site.add_example("kubernetes", "https://127.0.0.1:6443", &cluster.url);
    site.write("secrets/kubernetes_token", Kubernetes::TOKEN).write("kubernetes-ca.crt", cluster.certificate());
    site.replace(&format!("handlers/{ACTION}.toml"), "[[egress]]", &format!("{}[[egress]]", egress("GET /wait", "")));
    let gate = site.serve().await;
    let scale = async |replicas: u32| {
        gate.show(&gate.propose(ACTION, json!({ "namespace": "default", "name": "shop", "replicas": replicas })).await)
            .await
    };

    let shrink = scale(2).await;
    assert_has(&shrink, json!({ "state": "pending", "facts": { "replicas": { "value": 5, "to": 2 } } }));
    approve_seen(&gate, "lead", &shrink).await.expect(200);
    gate.reaches(&shrink, "succeeded").await;
    assert_eq!(replicas().await, 2);

    let overtaken = scale(0).await;
    approve_seen(&gate, "lead", &overtaken).await.expect(200);
    eventually("the interval", async || (interval.count() == 2).then_some(())).await;
    cluster.call(&format!("PATCH {DEPLOYMENTS}/shop"), json!({ "spec": { "replicas": 3 } })).await.expect(200);
    interval.release();
    assert_has(&gate.ended(&overtaken).await, json!({ "state": "failed", "writes": { "refused": 1, "accepted": 0 } }));
    assert_eq!(replicas().await, 3);

    let undo = gate.review("lead", &shrink, "undo", json!({})).await.expect(200);
    assert_has(&undo["facts"]["replicas"], json!({ "left_as": 2, "value": 3, "to": 5 }));
    gate.reaches(&undo, "succeeded").await;
    assert_eq!(replicas().await, 5);
}
