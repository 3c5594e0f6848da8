//! The OCI image and the Helm chart.

use std::process::Command;

use actiond_core::digest::Digest;

use crate::support::kubernetes::Kubernetes;
use crate::support::*;

fn shell(site: &Site, script: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(site.path(""));
    Output::of(command.env("REPOSITORY", repository()).env("BINARY", env!("CARGO_BIN_EXE_actiond")), "")
}

#[test]
#[ignore = "needs root, to enter the image's file system"]
fn as_root_the_images_file_system_runs_the_demo_as_its_own_user() {
    let site = Site::with_refunds(&Upstream::stripe());
    shell(&site, "strip -o built $BINARY; $REPOSITORY/packaging/image --handlers handlers ./built image.tar; mkdir oci root; tar -C oci -xf image.tar").success();
    let blob = |descriptor: &Value| {
        let hash = descriptor["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
        let bytes = std::fs::read(site.path(&format!("oci/blobs/sha256/{hash}"))).unwrap();
        assert_eq!(Digest::of(&bytes).to_string(), hash);
        assert_eq!(descriptor["size"], bytes.len());
        bytes
    };
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let manifest = parse(&blob(&parse(site.read("oci/index.json").as_bytes())["manifests"][0]));
    for layer in manifest["layers"].as_array().unwrap() {
        shell(site.write("layer.tar.gz", blob(layer)), "tar -C root -xpf layer.tar.gz").success();
    }
    assert_has(
        &parse(&blob(&manifest["config"])),
        json!({ "config": { "User": "65532:65532", "Entrypoint": ["/usr/bin/actiond"] } }),
    );
    assert_eq!(site.read("root/etc/actiond/handlers/refund.toml"), site.read("handlers/refund.toml"));

    let run = |line: &str| {
        shell(
            &site,
            &format!(
                "env -i CACHE_DIRECTORY=/tmp/cache /usr/sbin/chroot --userspec 65532:65532 root /usr/bin/actiond {line}"
            ),
        )
    };
    assert_says(run("demo").success(), "sent 40000");
    assert_says(run("init /etc/actiond").failure(), "Permission denied");
}

fn helm(site: &Site, line: &str) -> Output {
    let files = "--set-file settings=actiond.toml --set-file policy=policy.toml --set image=actiond:1";
    shell(
        site,
        &format!(
            "HOME=. KUBECONFIG=kubeconfig $REPOSITORY/.tools/helm/bin/helm {line} $REPOSITORY/packaging/helm/actiond {files}"
        ),
    )
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn kubernetes_accepts_the_chart_and_both_roles_serve_the_settings_that_it_renders() {
    let (cluster, api, site) = (Kubernetes::start().await, Upstream::stripe(), Site::empty());
    site.run(&["init", "--split", "--stripe-url", &api.url]).success();
    let token = site.write("secrets/stripe_key", "sk_test_x").run(&["agent", "add", "bot"]).success();
    let access = json!({
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        "clusters": [{ "name": "test", "cluster": { "server": cluster.url, "certificate-authority": "cluster.pem" } }],
        "users": [{ "name": "test", "user": { "token": Kubernetes::TOKEN } }],
    });
    site.write("kubeconfig", access.to_string()).write("cluster.pem", cluster.certificate());
    let namespace =
        json!({ "metadata": { "name": "gate", "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    cluster.call("POST /api/v1/namespaces", namespace).await.expect(201);
    cluster
        .call("POST /api/v1/namespaces/gate/serviceaccounts", json!({ "metadata": { "name": "default" } }))
        .await
        .expect(201);

    assert_says(helm(&site, "template one").failure(), "tokens would travel in clear");
    assert_says(helm(&site, "template one --set tls.allowClearText=true").failure(), "allowClearText");
    helm(&site, "install one -n gate --set tls.secretName=tls").success();
    let otherwise = "--set tls.allowCleartext=true,postgresql.url=postgres://db/gate,handlersVolume.persistentVolumeClaim.claimName=code";
    helm(&site, &format!("install two -n gate {otherwise},networkPolicy.agents=null")).success();

    let list = async |group: &str, kind: &str| {
        cluster.call(&format!("GET /apis/{group}/v1/namespaces/gate/{kind}"), Value::Null).await.expect(200)["items"]
            .as_array()
            .unwrap()
            .clone()
    };
    let workloads = [list("apps", "deployments").await, list("apps", "statefulsets").await].concat();
    assert_eq!(workloads.len(), 5);
    for workload in &workloads {
        let mut pod = json!({ "metadata": { "name": "pod" }, "spec": workload["spec"]["template"]["spec"] });
        pod["spec"]["volumes"].as_array_mut().unwrap().push(json!({ "name": "data", "emptyDir": {} }));
        cluster.call("POST /api/v1/namespaces/gate/pods?dryRun=All", pod).await.expect(201);
    }
    let policies = list("networking.k8s.io", "networkpolicies").await;
    let rules: Vec<_> = policies.iter().filter_map(|policy| policy["spec"]["ingress"].as_array()).flatten().collect();
    assert_eq!((policies.len(), rules.len()), (5, 4));
    assert!(rules.iter().all(|rule| rule["from"].is_array()));

    // Only the addresses, the paths and the store are changed.
    let rendered = cluster.call("GET /api/v1/namespaces/gate/configmaps/one-settings", Value::Null).await.expect(200);
    let address = split::own_address();
    let settings =
        rendered["data"]["actiond.toml"].as_str().unwrap().replace("0.0.0.0", &address).replace("one-gate", &address);
    site.write("actiond.toml", settings.replace("/run/actiond/", ""));
    site.replace(
        "actiond.toml",
        "postgres://actiond@one-postgresql/actiond?sslmode=disable",
        site.path("store.db").to_str().unwrap(),
    );
    let identity = rcgen::generate_simple_self_signed([address.clone()]).unwrap();
    site.write("tls/tls.crt", identity.cert.pem())
        .write("tls/ca.crt", identity.cert.pem())
        .write("tls/tls.key", identity.signing_key.serialize_pem());
    site.run(&["check", "--role", "executor"]).success();
    let _running = (site.serve_as("gate").await, site.serve_as("executor").await);
    let mut propose = site.command(&["propose", "billing.refund.issue", "charge=ch_1", "amount=1"]);
    propose
        .env("ACTIOND_TOKEN", token.trim())
        .env("ACTIOND_URL", format!("https://{address}:8787"))
        .env("ACTIOND_CA_FILE", "tls/ca.crt");
    assert_says(Output::of(&mut propose, "").success(), "Done");
    assert_eq!(api.writes().len(), 1);
}
