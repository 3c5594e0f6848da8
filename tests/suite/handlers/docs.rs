//! The examples in the pages about handlers.

use actiond_core::expr::{Expr, Vars};

use super::*;

/// The fenced blocks of a page whose opening line is `info`.
fn blocks(page: &str, info: &str) -> Vec<String> {
    let (text, opening) = (read_repository(&format!("docs/{page}")), format!("```{info}\n"));
    let blocks: Vec<_> =
        text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect();
    assert!(!blocks.is_empty(), "{page} has no {info} block");
    blocks
}

#[test]
fn each_manifest_passes_the_cases_that_follow_it() {
    for page in ["no-code.md", "bodies.md", "manifests.md", "cases.md", "facts.md"] {
        let (manifests, cases) = (blocks(page, "toml manifest.toml"), blocks(page, "toml cases.toml"));
        assert_eq!(manifests.len(), cases.len());
        for (manifest, cases) in manifests.iter().zip(cases) {
            handler(Site::empty().write("manifest.toml", manifest).write("cases.toml", cases), &["test"]).success();
        }
    }
}

#[test]
fn the_rules_shown_are_the_bundled_merge_actions_own() {
    let manifest = read_repository("handlers-wasm/bundled/github.pr.merge/manifest.toml");
    for line in blocks("manifests.md", "toml github.pr.merge").concat().lines() {
        assert_says(&manifest, line);
    }
}

#[test]
fn each_expression_gives_the_value_beside_it() {
    let mut vars = Vars::default();
    vars.set("params", &json_of(&blocks("expressions.md", "json params")[0]));
    let page = read_repository("docs/expressions.md");
    let table = page.split("| Expression | Gives |\n|---|---|\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for row in table.lines() {
        let (source, shown) = row.trim_matches(['|', ' ']).split_once(" | ").unwrap();
        let value = Expr::parse(source.trim_matches('`')).unwrap().eval(&vars);
        match shown {
            "an error" => assert!(value.is_err(), "{row}"),
            "nothing" => assert_eq!(value, Ok(None), "{row}"),
            _ => assert_eq!(value, Ok(Some(json_of(shown.trim_matches('`')))), "{row}"),
        }
    }
}

#[test]
fn each_upstream_loads() {
    let site = Site::new(&Upstream::ok());
    site.append("actiond.toml", &blocks("upstreams.md", "toml").concat()).run(&["check"]).success();
}

#[test]
fn the_guides_commands_install_a_handler() {
    let site = Site::empty();
    site.run(&["init"]).success();
    let binary = Path::new(env!("CARGO_BIN_EXE_actiond")).parent().unwrap();
    let path = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
    let script = blocks("handlers.md", "sh").concat();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(site.path("")).env("PATH", path).env_remove("ACTIOND_TOKEN");
    shell.envs(handler_command(&site, &[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    // Its own, since another test builds a crate of the same name meanwhile.
    shell.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/handler-guide"));
    assert_says(Output::of(&mut shell, "").success(), "ticket.note.add       ready");
}
