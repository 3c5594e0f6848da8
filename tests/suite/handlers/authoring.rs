//! The author's loop: one compile, watching, and cases from real proposals.

use std::process::Stdio;

use super::{approve_and_run, handler, handler_command, poster};
use crate::facts::{Platform, SCALE, shop};
use crate::support::*;

#[test]
fn testing_and_adding_compile_a_component_once_between_them_in_either_order() {
    let (test, add) =
        (&["handler", "test", "billing.payment.get"][..], &["handler", "add", "billing.payment.get", "--yes"][..]);
    for order in [[test, add], [add, test]] {
        let site = Site::empty();
        site.run(&["init", "--no-stripe"]).success();
        let compiled =
            order.map(|command| site.run(command)).map(|output| (output.code, output.stderr.contains("Compiling")));
        assert_eq!(compiled, [(0, true), (0, false)]);
        assert_eq!(super::names_in(&site.path("state/cache")).len(), 2);
    }
}

#[tokio::test]
async fn a_watched_project_is_built_and_tested_at_each_save_and_outlasts_mistakes() {
    let site = Site::empty();
    handler(&site, &["new", "note", "--lang", "rust"]).success();
    site.replace("note/Cargo.toml", "[lib]", "[lib]\nname = 'watched'");
    let log = std::fs::File::create(site.path("log")).unwrap();
    let mut command = handler_command(&site, &["test", "note", "--watch"]);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    let _watching = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let round = async |number: usize| {
        eventually("another round", async || {
            let rounds: Vec<_> = site.read("log").split("Waiting for a change").map(String::from).collect();
            (rounds.len() > number + 1).then(|| rounds[number].clone())
        })
        .await
    };

    assert_says(round(0).await, "4 case(s) passed");
    site.replace("note/cases.toml", "note_id", "comment_id");
    let only_cases = round(1).await;
    assert!(only_cases.contains("1 of 4 case(s) failed") && !only_cases.contains("+ cargo"), "{only_cases}");
    site.replace("note/src/lib.rs", r#""note_id": note.id"#, r#""comment_id": note.di"#);
    assert_says(round(2).await, "no field `di`");
    site.replace("note/src/lib.rs", "note.di", "note.id");
    assert_says(round(3).await, "4 case(s) passed");
}

fn record(gate: &Gate, site: &Site, manifest: &str, proposal: &Value) -> Output {
    gate.cli(site, "auditor", &["handler", "test", manifest, "--cases", "recorded.toml", "--record", id(proposal)])
}

#[tokio::test]
async fn a_recorded_case_passes_and_holds_nothing_sensitive() {
    let api = Upstream::start(|seen| {
        let echo = format!("{} {}", seen.header("authorization"), String::from_utf8_lossy(&seen.body));
        Reply::json(
            201,
            json!({ "id": 7, "echo": echo, "session": { "access_token": "issued-just-now" }, "link": "/?t=issued-just-now", "text": r#"{"password":"in-a-text"}"#, "tokens": ["sens", "tive", "sens", "tive"] }),
        )
    });
    let site = Site::new(&api);
    let keys = "sensitive = ['text']\nresult = 'response.json.id'\nkeep_answers = true\n";
    let gate = site.write("handlers/post.toml", keys.to_owned() + &poster("post", "/posts")).serve().await;
    let pending = gate.propose("post", json!({ "text": "another-password" })).await;
    assert_says(record(&gate, &site, "handlers/post.toml", &pending).failure(), "is pending");

    let ended = approve_and_run(&gate, "post", json!({ "text": "my-own-password" })).await;
    assert_says(record(&gate, &site, "handlers/post.toml", &ended).success(), "1 case(s) passed");
    assert_says(&ended["calls"][0]["answer"], "issued-just-now");
    assert!(!site.run(&["audit", "export"]).success().contains("issued-just-now"));
    let cases = site.read("recorded.toml");
    assert_says(&cases, r#"request = "POST /posts""#);
    for hidden in ["my-own-password", "issued-just-now", "in-a-text", SECRET] {
        assert!(!cases.contains(hidden), "{cases}");
    }
}

#[tokio::test]
async fn without_kept_answers_a_case_is_made_from_the_facts_and_says_what_it_lacks() {
    let platform = Platform::start();
    let site = platform.site();
    let gate = site.serve().await;
    let ended = approve_and_run(&gate, SCALE, shop(2)).await;
    assert_eq!(ended["calls"][0].get("answer"), None);
    let recorded = record(&gate, &site, "handlers/scale.toml", &ended);
    assert_says(&recorded.stderr, "kept only the status");
    assert_says(recorded.success(), "1 case(s) passed");
    assert_says(site.read("recorded.toml"), "replicas = 5");
}
