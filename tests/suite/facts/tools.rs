//! Facts on the command line.

use super::*;

#[tokio::test]
async fn show_leads_with_the_change_and_approve_binds_what_it_showed() {
    let platform = Platform::start();
    platform.set("owner", "\u{1b}[2Jann\nReplicas: 1 → 1");
    let site = platform.site();
    let gate = site.serve().await;
    let proposal = gate.show(&gate.propose(SCALE, shop(2)).await).await;
    let cli = |args: &[&str]| gate.cli(&site, "lead", &[&[args[0], id(&proposal)], &args[1..]].concat());
    let shown = cli(&["show"]).success();
    assert!(shown.starts_with("Scale shop to 2\n\nWhat will change\n  Replicas: 5 → 2\n"), "{shown}");
    assert!(!shown.contains('\u{1b}') && !shown.contains("\nReplicas: 1"), "{shown}");

    platform.set("replicas", 8);
    assert_says(cli(&["approve"]).stdout, "since it was last shown\n  Replicas: 5 → 8");
    assert_says(
        cli(&["approve", "--facts-hash", proposal["facts_hash"].as_str().unwrap()]).failure(),
        "facts have changed",
    );
    assert_says(
        cli(&["approve", "--intent-hash", proposal["intent_hash"].as_str().unwrap()]).failure(),
        "facts have changed",
    );
    platform.set("replicas", 9);
    assert_says(cli(&["refresh"]).success(), "Replicas: 8 → 9");
    assert!(platform.api.writes().is_empty());
    cli(&["approve"]).success();

    let trace: Value = serde_json::from_str(&site.run(&["audit", "trace", id(&proposal), "--json"]).success()).unwrap();
    let facts_hash = &gate.show(&proposal).await["facts_hash"];
    let expected =
        json!({ "facts": { "replicas": 9 }, "facts_hash": facts_hash, "authorised_by": [{ "by": "approver:lead" }] });
    assert_has(&trace["proposals"], json!([expected]));
}

#[tokio::test]
async fn policy_is_checked_tested_explained_and_replayed_with_facts() {
    let platform = Platform::start();
    let site = platform.site();
    for (when, expected) in [("facts.replica > 1", "did you mean `replicas`"), ("facts.etag == 'v1'", "hold = false")] {
        site.write("policy.toml", "").rule("r", SCALE, "allow", &format!("when = \"{when}\""));
        assert_says(site.run(&["check"]).failure(), expected);
    }
    site.write("policy.toml", "").rule("growth", SCALE, "allow", "when = 'params.replicas > facts.replicas'");
    let case = |facts: &str, expect: &str| {
        format!(
            "[[case]]\nname = 'c'\naction = '{SCALE}'\nparams = {{ app = 'a', replicas = 4 }}\nfacts = {{ {facts} }}\nexpect = '{expect}'\n"
        )
    };
    let cases = [
        case("replicas = 3", "allow"),
        case("replicas = 4", "escalate"),
        case("", "block"),
        case("quota = 3", "invalid"),
    ];
    site.write("policy.cases.toml", cases.concat()).run(&["policy", "test"]).success();
    assert_says(
        site.write("policy.cases.toml", case("replica = 3", "allow")).run(&["policy", "test"]).failure(),
        "no fact `replica`",
    );
    let explain = ["policy", "explain", SCALE, "app=a", "replicas=4"];
    assert_says(site.run(&[&explain[..], &["--facts", r#"{"replicas":9}"#]].concat()).success(), "Decision: escalate");
    assert_says(site.run(&explain).success(), "turns on facts");

    let gate = site.serve().await;
    let proposal = gate.propose(SCALE, shop(2)).await;
    platform.set("replicas", 8);
    gate.review("lead", &proposal, "refresh", json!({})).await.expect(200);
    assert_says(gate.cli(&site, "lead", &["policy", "explain", id(&proposal)]).success(), "facts.replicas` is false");
    site.rule("small", SCALE, "allow", "when = 'facts.replicas == 5'");
    assert_says(gate.cli(&site, "lead", &["policy", "replay"]).success(), "escalate → allow: 1");
}

#[test]
fn a_handlers_cases_answer_its_lookups_and_adding_it_says_what_an_undo_reveals() {
    let platform = Platform::start();
    let site = Site::new(&platform.api);
    let case = "[[case]]\nname = 'scales'\nparams = { app = 'shop', replicas = 2 }\nstate = 'succeeded'\n\
        lookups.app.json = { replicas = 5, owner = 'ann', quota = 9, etag = 'v1' }\n\
        facts = { replicas = 5, owner = 'ann', quota = 9, etag = 'v1' }\nundo = { app = 'shop', replicas = 5 }\n\
        [[case.call]]\nrequest = 'PUT /apps/shop'\nanswer.status = 204";
    site.write("scale/manifest.toml", MANIFEST).write("scale/cases.toml", case);
    site.run(&["handler", "test", "scale"]).success();
    site.replace("scale/cases.toml", "lookups.app", "lookups.other");
    assert_says(site.run(&["handler", "test", "scale"]).failure(), "no lookup `other`");
    let added = site.run(&["handler", "add", "scale", "--yes"]).success();
    assert_says(&added, "before anyone is asked");
    assert_says(&added, "show the agent the fact replicas");
    site.replace("handlers/app.scale.toml", "[undo]\naction = \"app.scale\"", "[undo]\naction = \"app.scales\"");
    assert_says(site.run(&["check"]).stdout, "every undo is blocked");
    assert_eq!(platform.api.count(), 0);
}
