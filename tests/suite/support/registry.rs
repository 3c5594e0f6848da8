//! A real OCI registry on loopback that wants a login, and real cosign. The registry is killed when dropped.

use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::split::own_address;
use super::{Output, Site, eventually, json, repository};

const LOGIN: &str = "team:let-me-push";
const PASSWORD_FILE: &str = "team:$2b$04$DYLmUkzqX90VzbcxRMtBEO0IW/PcEXWpvgQuSEmCyE1O6nyIPg/2u";

pub struct Registry {
    pub host: String,
    files: Site,
    process: Child,
}

impl Registry {
    pub async fn start() -> Self {
        let files = Site::empty();
        let host = format!("{}:7500", own_address());
        let settings = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": files.path("data") } },
            "http": { "addr": host },
            "auth": { "htpasswd": { "realm": "test", "path": files.path("passwords") } },
        });
        files.write("registry.yml", settings.to_string()).write("passwords", PASSWORD_FILE);
        files
            .write("docker/config.json", json!({ "auths": { &host: { "auth": STANDARD.encode(LOGIN) } } }).to_string());
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(files.path("registry.yml")).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { host, process: command.spawn().unwrap(), files };
        eventually("the registry to listen", async || tokio::net::TcpStream::connect(&registry.host).await.ok()).await;
        registry
    }

    /// Gives a command the login, as `docker login` stores it.
    pub fn log_in<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("DOCKER_CONFIG", self.files.path("docker"))
    }

    fn cosign(&self, line: &str) {
        let mut command = Command::new(repository().join(".tools/cosign/bin/cosign"));
        command
            .args(line.split(' '))
            .current_dir(self.files.path(""))
            .env_clear()
            .env("COSIGN_PASSWORD", "")
            .env("HOME", self.files.path(""));
        Output::of(self.log_in(&mut command), "").success();
    }

    /// Makes a key pair, and returns its public half.
    pub fn new_key(&self, name: &str) -> String {
        self.cosign(&format!("generate-key-pair --output-key-prefix {name}"));
        self.files.read(&format!("{name}.pub"))
    }

    /// `pack` is a name and a digest. Nothing but the registry is reached.
    pub fn sign(&self, key: &str, pack: &str, as_bundle: bool) {
        let offline = "--use-signing-config=false --tlog-upload=false --allow-http-registry";
        self.cosign(&format!("sign -y --key {key}.key {offline} --new-bundle-format={as_bundle} {}/{pack}", self.host));
    }

    /// Changes what the registry serves under a digest, and returns what it served before.
    pub fn swap_blob(&self, hash: &str, bytes: &[u8]) -> Vec<u8> {
        let file = format!("data/docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
        let before = std::fs::read(self.files.path(&file)).unwrap();
        self.files.write(&file, bytes);
        before
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
