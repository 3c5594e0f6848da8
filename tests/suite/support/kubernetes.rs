//! A real Kubernetes API server and its etcd, on loopback and with no nodes. They are killed when it is dropped.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Answer, Value, eventually, repository};

pub struct Kubernetes {
    pub url: String,
    http: reqwest::Client,
    processes: Vec<Child>,
    folder: tempfile::TempDir,
}

fn spawn(program: &str, folder: &Path, arguments: &str) -> Child {
    let mut command = Command::new(repository().join(".tools/kubernetes/bin").join(program));
    command.args(arguments.split_whitespace()).current_dir(folder).env_clear();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

impl Kubernetes {
    /// It has every right.
    pub const TOKEN: &str = "administrator-of-the-test-cluster";

    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| std::fs::write(folder.path().join(file), text).unwrap();
        let (store, peers, port) = (super::free_port(), super::free_port(), super::free_port());
        let served = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let accounts = rcgen::KeyPair::generate().unwrap();
        write("server.crt", &served.cert.pem());
        write("server.key", &served.signing_key.serialize_pem());
        write("accounts.key", &accounts.serialize_pem());
        write("accounts.pub", &accounts.public_key_pem());
        write("tokens.csv", &format!("{},admin,1,system:masters\n", Self::TOKEN));
        let etcd = format!(
            "--data-dir etcd --listen-client-urls http://127.0.0.1:{store} --advertise-client-urls http://127.0.0.1:{store}
             --listen-peer-urls http://127.0.0.1:{peers} --initial-advertise-peer-urls http://127.0.0.1:{peers}
             --initial-cluster default=http://127.0.0.1:{peers}"
        );
        let server = format!(
            "--etcd-servers http://127.0.0.1:{store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
             --secure-port {port} --endpoint-reconciler-type none --token-auth-file tokens.csv
             --tls-cert-file server.crt --tls-private-key-file server.key --service-cluster-ip-range 10.0.0.0/24
             --service-account-issuer https://127.0.0.1 --service-account-key-file accounts.pub
             --service-account-signing-key-file accounts.key"
        );
        let processes = vec![spawn("etcd", folder.path(), &etcd), spawn("kube-apiserver", folder.path(), &server)];
        let http = actiond_net::client_builder(true, Some(&folder.path().join("server.crt"))).unwrap().build().unwrap();
        let mut cluster = Self { url: format!("https://127.0.0.1:{port}"), http, processes, folder };
        eventually("Kubernetes to have its default namespace", async || {
            assert!(
                cluster.processes.iter_mut().all(|it| it.try_wait().unwrap().is_none()),
                "Kubernetes did not start"
            );
            let request = cluster.http.get(format!("{}/api/v1/namespaces/default", cluster.url));
            request.bearer_auth(Self::TOKEN).send().await.ok().filter(|answer| answer.status().is_success())
        })
        .await;
        cluster
    }

    pub fn certificate(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("server.crt")).unwrap()
    }

    /// Calls it directly. `line` is a method and a path, a null `body` is none, and a patch is a merge patch.
    pub async fn call(&self, line: &str, body: Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if method == "PATCH" {
            request = request.header("content-type", "application/merge-patch+json");
        }
        let request = request.bearer_auth(Self::TOKEN);
        Answer::to(if body.is_null() { request } else { request.json(&body) }).await
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        for process in &mut self.processes {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
