//! What the project says of itself is true.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::*;

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let expand = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    entries.flat_map(expand).filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// For each package, those that it is built from, as cargo resolves them. Tests' dependencies are left out.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "tree",
        "--locked",
        "--offline",
        "--workspace",
        "--edges",
        "normal",
        "--prefix",
        "depth",
        "--no-dedupe",
        "--depth",
        "1",
    ]);
    let mut graph = BTreeMap::new();
    for tree in Output::of(cargo.current_dir(repository()), "").success().trim().split("\n\n") {
        let mut names =
            tree.lines().map(|line| line[1..].split(' ').next().unwrap().trim_start_matches("actiond-").to_owned());
        graph.insert(names.next().unwrap(), names.collect());
    }
    graph
}

fn reachable(graph: &BTreeMap<String, BTreeSet<String>>, name: &str) -> BTreeSet<String> {
    let direct = graph.get(name).cloned().unwrap_or_default();
    direct.iter().flat_map(|next| reachable(graph, next)).chain(direct.clone()).collect()
}

#[test]
fn the_crate_graph_shows_the_trust_boundary() {
    let graph = dependencies();
    let expected = [
        ("core", ""),
        ("sandbox", ""),
        ("net", "config core"),
        ("config", "core"),
        ("store", "core"),
        ("secrets", "config core net"),
        ("gate", "config core net secrets store"),
        ("server", "config core gate net secrets"),
        ("executor", "config core net sandbox secrets"),
        ("package", "config core executor net"),
        ("service", "config core executor gate net secrets server store"),
    ];
    assert_eq!(graph.len(), expected.len() + 1, "each crate but the binary has its line here");
    for (name, expected) in expected {
        let ours: Vec<_> = graph[name].iter().filter(|it| graph.contains_key(*it)).cloned().collect();
        assert_eq!(ours.join(" "), expected, "{name}");
    }
    for (name, barred) in [
        ("core", "tokio reqwest rusqlite"),
        ("config", "reqwest rustls secrecy"),
        ("server", "wasmtime"),
        ("executor", "rusqlite tokio-postgres"),
        ("sandbox", "reqwest secrecy"),
    ] {
        let reached = reachable(&graph, name);
        assert_eq!(barred.split(' ').find(|it| reached.contains(*it)), None, "{name}");
    }
}

#[test]
fn each_test_that_the_threat_model_names_exists() {
    let sources: String =
        ["host", "tests/suite"].iter().flat_map(|it| files(&repository().join(it), "rs")).map(read).collect();
    let model = read("docs/threat-model.md");
    let names: Vec<_> = Regex::new(r"`([a-z]+(?:_[a-z0-9]+){3,})`").unwrap().captures_iter(&model).collect();
    assert!(names.len() > 20);
    names.iter().for_each(|name| assert!(sources.contains(&format!("fn {}(", &name[1])), "{}", &name[1]));
}

#[test]
fn links_between_pages_lead_somewhere_and_the_readme_lists_every_page() {
    let (link, pages) = (Regex::new(r"\]\(([^):#]+)(#[^)]*)?\)").unwrap(), files(&repository().join("docs"), "md"));
    for page in pages.iter().chain([&repository().join("README.md")]) {
        for target in link.captures_iter(&read(page)) {
            assert!(page.with_file_name(&target[1]).exists(), "{} links to {}", page.display(), &target[1]);
        }
    }
    pages
        .iter()
        .for_each(|page| assert_says(read("README.md"), &format!("(docs/{})", page.file_name().unwrap().display())));
}

#[test]
fn the_settings_in_the_docs_are_valid() {
    for page in ["settings", "deployment", "agents", "secrets", "connections", "sharing-handlers"]
        .map(|name| format!("docs/{name}.md"))
    {
        let text = read(&page);
        for block in
            text.split("```").filter_map(|block| block.strip_prefix("toml\n")).filter(|it| !it.contains("mcp_servers"))
        {
            let source = actiond_core::source::Source::new(&page, block).unwrap();
            actiond_config::settings::Settings::parse(&source, Path::new("")).unwrap();
        }
    }
}

/// Those parts that need no download, on too little data to measure anything.
#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_benchmarks_run() {
    let mut bench = tools::python("bench/run.py");
    bench.args([env!("CARGO_BIN_EXE_actiond"), "approval", "waiting", "inbox", "neighbours", "search", "--quick"]);
    let tables = Output::of(&mut bench, "").success();
    ["Split roles", "of a core", "Insights", "Wrong tokens", "Search, median"]
        .into_iter()
        .for_each(|row| assert_says(&tables, row));
}

#[test]
fn the_example_installation_passes_its_cases_and_its_check() {
    let (site, example) = (Site::empty(), repository().join("examples/installation"));
    for file in files(&example, "toml") {
        site.write(file.strip_prefix(&example).unwrap().to_str().unwrap(), read(&file));
    }
    site.run(&["key", "add"]).success();
    Output::of(&mut site.command(&["secret", "set", "admin_key"]), "not-a-real-key").success();
    site.run(&["agent", "add", "support-bot", "--action", "account.*"]).success();
    site.run(&["approver", "add", "duty-lead", "--group", "support"]).success();
    assert_says(site.run(&["policy", "test"]).success(), "ok   and so does the sixth");
    site.run(&["check"]).success();
}
