//! Writing, installing and running handlers.

mod adding;
mod authoring;
mod bundled;
mod cases;
mod conformance;
mod docs;
mod drop_in;
mod languages;
mod minted_credentials;
mod multi_step;
mod packs;

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// `actiond handler ARGS`, with the suite's compile cache as the user's, and no network for Cargo.
fn handler_command(site: &Site, args: &[&str]) -> Command {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let user_cache = scratch.join("user-cache");
    _ = std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700)
        .create(scratch.join("compile-cache"));
    std::fs::create_dir_all(&user_cache).unwrap();
    _ = std::os::unix::fs::symlink("../compile-cache", user_cache.join("actiond"));
    let mut command = site.command(&[&["handler"], args].concat());
    command.env("XDG_CACHE_HOME", user_cache).env("CARGO_NET_OFFLINE", "true");
    command.env("CARGO_TARGET_DIR", scratch.join("handler-projects"));
    command
}

fn handler(site: &Site, args: &[&str]) -> Output {
    Output::of(&mut handler_command(site, args), "")
}

fn json_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in: {text}"))
}

fn read_repository(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A manifest with no code, which posts its `text` to `path`.
fn poster(action: &str, path: &str) -> String {
    format!(
        "action = '{action}'\ndescription = 'Posts'\neffect = 'reversible'\ncomponent = 'builtin:request'\n\
         params = {{ type = 'object', properties.text.type = 'string' }}\n\
         [[egress]]\nupstream = 'api'\nmethod = 'POST'\npath = '{path}'\njson.text = '{{{{ params.text }}}}'\n"
    )
}

/// Waits until the gate's entry for `action` passes `test`. It is null while there is none.
async fn listed(gate: &Gate, action: &str, test: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("{action} to change"), async || {
        let list = Answer::to(gate.as_reviewer("auditor", "GET /v1/actions")).await.expect(200);
        let entry = list["actions"].as_array().unwrap().iter().find(|it| it["name"] == action);
        Some(entry.cloned().unwrap_or_default()).filter(&test)
    })
    .await
}

async fn ready(gate: &Gate, action: &str) -> Value {
    listed(gate, action, |it| it["status"] == "ready" && it["reason"].is_null()).await
}

/// Proposes, approves, and returns how it ended.
async fn approve_and_run(gate: &Gate, action: &str, params: Value) -> Value {
    let proposal = gate.propose(action, params).await;
    gate.approve("lead", &proposal).await.expect(200);
    gate.ended(&proposal).await
}
