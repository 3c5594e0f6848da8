//! A handler in each language, from `handler new` to a live gate, and each language's example.

use std::fs;

use super::*;

/// Stands in for the project's own install, which `tests/setup-guests` has done once for all.
pub(super) fn lend_tools(project: &Path) {
    for tools in ["node_modules", ".venv"] {
        let installed = repository().join(".tools/guest").join(tools);
        assert!(installed.exists(), "run tests/setup");
        std::os::unix::fs::symlink(installed, project.join(tools)).unwrap();
    }
}

/// Builds the project, holds it to its language's checker, and runs its cases.
pub(super) fn build_and_test(site: &Site, folder: &str, checker: &[&str]) {
    lend_tools(&site.path(folder));
    let built = json_of(&handler(site, &["build", folder, "--json"]).success());
    assert_says(site.read(&format!("{folder}/manifest.toml")), built["sha256"].as_str().unwrap());
    let mut check = Command::new("env");
    check.args(checker).current_dir(site.path(folder));
    Output::of(&mut check, "").success();
    let tested = handler(site, &["test", folder]);
    assert!(!tested.stderr.contains("is newer"), "{}", tested.stderr);
    assert_says(tested.success(), "case(s) passed");
}

async fn from_nothing_to_a_live_gate(language: &str, checker: &[&str]) {
    let api = Upstream::start(|_| Reply::json(201, json!({ "id": "n✓" })));
    let site = Site::new(&api);
    let gate = site.set("limits", "proposal = '4MiB'").serve().await;
    handler(&site, &["new", "my projects/note.add", "--lang", language]).success();
    // An unoptimised host on a loaded machine can be slow over 3 MB.
    site.append("my projects/note.add/manifest.toml", "[limits]\ntimeout = '80s'");
    build_and_test(&site, "my projects/note.add", checker);
    handler(&site, &["add", "my projects/note.add", "--yes"]).success();
    ready(&gate, "note.add").await;

    for size in [4096, 4097, 3_000_000] {
        let text = "x".repeat(size - r#"{"text":""}"#.len());
        let ended = approve_and_run(&gate, "note.add", json!({ "ticket": "OPS-7", "text": text })).await;
        assert_eq!((&ended["error"], &ended["result"]), (&Value::Null, &json!({ "note_id": "n✓" })));
        let seen = api.seen().pop().unwrap();
        assert_eq!((&*seen.path, seen.body.len()), ("/tickets/OPS-7/notes", size));
        assert!(seen.body == json!({ "text": text }).to_string());
        assert_eq!(
            (seen.header("authorization"), seen.header("content-type")),
            (&*format!("Bearer {SECRET}"), "application/json")
        );
    }
    assert_eq!(api.seen().len(), 3);
    if language == "rust" {
        site.append("my projects/note.add/src/lib.rs", "");
        assert_says(handler(&site, &["test", "my projects/note.add"]).stderr, "src/lib.rs is newer");
    }
}

fn example(name: &str, checker: &[&str]) {
    let (site, folder) = (Site::empty(), repository().join("examples/handlers").join(name));
    let is_source = |file: &String| {
        file.starts_with("handler.") || ["manifest.toml", "cases.toml", "upstream.toml"].contains(&&**file)
    };
    for file in names_in(&folder).into_iter().filter(is_source) {
        site.write(&format!("example/{file}"), fs::read(folder.join(&file)).unwrap());
    }
    build_and_test(&site, "example", checker);
}

pub(super) const GO_VET: &[&str] = &["GOOS=wasip1", "GOARCH=wasm", "go", "vet", ".", "actiond/..."];
pub(super) const TSC: &[&str] = &["node_modules/.bin/tsc"];
pub(super) const MYPY: &[&str] = &["mypy"];
pub(super) const CC: &[&str] =
    &["cc", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-Ivendor", "handler.c", "vendor/json.c"];

#[tokio::test]
async fn rust() {
    // Cargo would have rewritten a lock file that had fallen behind.
    let lock = repository().join("handlers-wasm/templates/rust/Cargo.lock.tmpl");
    from_nothing_to_a_live_gate("rust", &["cmp", "Cargo.lock", lock.to_str().unwrap()]).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn javascript() {
    from_nothing_to_a_live_gate("js", TSC).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn typescript() {
    from_nothing_to_a_live_gate("ts", TSC).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn python() {
    from_nothing_to_a_live_gate("python", MYPY).await;
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn c() {
    from_nothing_to_a_live_gate("c", CC).await;
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_javascript_example() {
    example("gitlab-retry-js", TSC);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_typescript_example() {
    example("linear-issue-ts", TSC);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_python_example() {
    example("kubernetes-scale-python", MYPY);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_c_example() {
    example("home-assistant-switch-c", CC);
}

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_go_example() {
    example("alertmanager-silence-go", GO_VET);
}

#[test]
fn the_c_helpers_json_reader_passes_its_tests_under_sanitizers() {
    let site = Site::empty();
    let mut cc = Command::new("cc");
    cc.args(["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "json.c", "json_test.c", "-o"]);
    Output::of(cc.arg(site.path("test")).current_dir(repository().join("handlers-wasm/sdk/c")), "").success();
    Output::of(&mut Command::new(site.path("test")), "").success();
}

#[test]
fn a_missing_tool_gets_the_command_that_installs_it() {
    let site = Site::empty();
    for (language, advice) in [
        ("rust", "sh.rustup.rs"),
        ("ts", "install node"),
        ("python", "install python"),
        ("c", "install python"),
        ("go", "go.dev"),
    ] {
        handler(&site, &["new", language, "--lang", language]).success();
        let mut build = handler_command(&site, &["build", language]);
        assert_says(Output::of(build.env("PATH", site.path("nothing")), "").failure(), advice);
    }
}

#[test]
fn a_failed_build_pins_nothing_and_new_replaces_nothing() {
    let site = Site::empty();
    handler(&site, &["new", "note", "--lang", "ts"]).success();
    lend_tools(&site.path("note"));
    let manifest = site.read("note/manifest.toml");
    site.replace("note/handler.ts", "note.id", "note.di");
    assert_says(handler(&site, &["build", "note"]).failure(), "'di' does not exist");
    assert_eq!(site.read("note/manifest.toml"), manifest);
    assert_says(handler(&site, &["test", "note"]).failure(), "actiond handler build");

    site.replace("note/manifest.toml", "params.text", "params.txet");
    assert_says(handler(&site, &["build", "note"]).failure(), "did you mean `text`?");
    assert_says(handler(&site, &["new", "note"]).failure(), "already exists");
    assert_says(site.read("note/handler.ts"), "note.di");
    assert_says(handler(&site, &["new", "two words"]).failure(), "cannot name an action");
}
