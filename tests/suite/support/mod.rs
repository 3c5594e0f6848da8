//! What the tests share: an installation ([`Site`]), a running gate ([`Gate`]), a recording upstream
//! ([`Upstream`]), and a handler that does as it is told ([`probe`]).

mod cookies;
mod gate;
pub mod gitea;
pub mod kubernetes;
pub mod probe;
pub mod registry;
mod site;
pub mod split;
pub mod store;
pub mod tools;
mod upstream;
pub mod vault;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::cookies::Cookies;
pub use self::gate::{Answer, Gate, id};
pub use self::site::{Output, SECRET, Site, egress, no_code};
pub use self::upstream::{Reply, Seen, Upstream};

/// Only a hung test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// It may be taken again before it is used, so prefer port 0 where a server allows that.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A line of bash that waits for servers to listen, as a person would before the next command.
pub fn wait_for_ports(ports: [u16; 2]) -> String {
    let try_port = "(: </dev/tcp/127.0.0.1/$port) 2>/dev/null && break; sleep 0.1";
    format!("for port in {} {}; do for _ in $(seq 600); do {try_port}; done; done", ports[0], ports[1])
}

/// Polls until `look` finds something.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Asserts that `actual` has everything in `expected`. Objects may have more keys.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(_), Value::Object(keys)) => keys.iter().all(|(key, it)| has(&actual[key], it)),
            (Value::Array(items), Value::Array(wanted)) => {
                items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, it)| has(item, it))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\nin {actual:#}");
}

#[track_caller]
pub fn assert_says(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected `{expected}` in:\n{text}");
}
