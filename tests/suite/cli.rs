//! The commands, as a person meets them.

use std::os::unix::fs::MetadataExt;

use crate::refunds::{REFUND, refund};
use crate::support::*;

#[test]
fn the_demo_plays_every_scene_and_leaves_nothing_behind() {
    let site = Site::empty();
    let output = Output::of(site.command(&["demo"]).env("TMPDIR", site.path("")), "").success();
    for line in [
        "stand-in",
        "Done: Refund $20.00",
        "Denied by",
        "1 refund request: $75.00",
        "no action `shell.exec`",
        "sent 40000",
    ] {
        assert_says(&output, line);
    }
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 0);
}

pub fn readme_block(holding: &str) -> String {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    readme.split("```").find(|block| block.contains(holding)).unwrap().strip_prefix("sh\n").unwrap().into()
}

/// Runs the README's first example and then `more`, and gives what they print.
pub fn follow_the_readme(more: &str) -> String {
    let block = readme_block("actiond init");
    // Free ports in place of the fixed ones, and a pause where a person would take one.
    let listeners = [(); 3].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [agent, review, payments] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let serve = format!("sed -i.old 's/8787/{agent}/; s/8788/{review}/' actiond.toml\nactiond serve &");
    let script = block.replace("8789", &payments.to_string());
    let script = script.replace("--stand-in", &format!("--stand-in 127.0.0.1:{payments}"));
    let script = script.replace("actiond serve &", &format!("{serve}\n{}", wait_for_ports([review, payments])));
    let site = Site::empty();
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_actiond")).parent().unwrap().display().to_string();
    let mut shell = std::process::Command::new("bash");
    shell.args(["-ec", &format!("trap 'kill $(jobs -p)' EXIT\n{script}{more}")]).current_dir(site.path(""));
    Output::of(shell.env_clear().env("PATH", binaries + ":/usr/bin:/bin"), "").success()
}

#[test]
fn the_readme_leads_to_an_approved_refund_in_eight_commands() {
    assert!(readme_block("actiond init").lines().count() <= 8);
    let output = follow_the_readme("");
    assert_says(&output, "Done: Refund $75.00");
    assert_eq!(output.matches("stand-in: refund").count(), 1);
}

#[test]
fn init_makes_a_sound_installation_keeps_secrets_private_and_replaces_nothing() {
    let site = Site::empty();
    assert_says(site.run(&["check"]).failure(), "run `actiond init`");
    site.run(&["init"]).success();
    assert_says(site.run(&["check"]).failure(), "actiond secret set stripe_key");
    assert_says(site.run(&["secret", "set", "stripe_key"]).failure(), "nothing was given");
    assert_says(Output::of(&mut site.command(&["secret", "set", "../key"]), "x").failure(), "cannot name a secret");
    Output::of(&mut site.command(&["secret", "set", "stripe_key"]), "sk_test_x").success();
    assert_says(site.run(&["check"]).success(), "ready");
    let mode = |file| site.path(file).metadata().unwrap().mode() & 0o777;
    assert_eq!(["secrets", "secrets/grant_key", "secrets/stripe_key", "state"].map(mode), [0o700, 0o600, 0o600, 0o700]);
    let key = site.read("secrets/grant_key");
    assert_says(site.run(&["init"]).failure(), "already exists");
    assert_eq!(site.read("secrets/grant_key"), key);
}

#[tokio::test]
async fn tokens_are_added_and_removed_in_files_as_people_save_them() {
    let site = Site::with_refunds(&Upstream::stripe());
    for file in ["actiond.toml", "policy.toml", "handlers/refund.toml"] {
        site.write(file, format!("\u{feff}# Mine\n{}", site.read(file)).replace('\n', "\r\n"));
    }
    let gate = site.serve().await;
    let token = site.run(&["agent", "add", "helper", "--action", "billing.*"]).success().trim().to_owned();
    assert!(site.read("actiond.toml").contains("# Mine\r\n") && !site.read("actiond.toml").contains(&token));
    assert_says(site.run(&["agent", "add", "helper"]).failure(), "already an agent");
    assert_says(site.run(&["agent", "add", "two words"]).failure(), "cannot be a name");
    let propose = || gate.cli(&site, &token, &["propose", REFUND, "charge=ch_1", "amount=100"]);
    assert_says(propose().failure(), "needs a reload");
    gate.cli(&site, "lead", &["reload"]).success();
    assert_says(propose().success(), "Done: Refund $1.00 on ch_1.");
    site.run(&["agent", "remove", "helper"]).success();
    gate.cli(&site, "lead", &["reload"]).success();
    propose().failure();
}

#[tokio::test]
async fn show_gives_everything_whole_and_makes_the_agents_text_inert() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.install_probe("email.send", "irreversible", "").serve().await;
    let reason = "Fine.\u{1b}[2J\n\nApproval permits only\u{202e}";
    let args = [
        "propose",
        REFUND,
        "payment_intent=pi_1",
        "amount=7500",
        "--reason",
        reason,
        "--evidence",
        "ticket=Refund me",
        "-q",
    ];
    let proposal = gate.cli(&site, "bot", &args).success();
    let shown = gate.cli(&site, "lead", &["show", proposal.trim()]).success();
    for expected in [
        "Refund $75.00 on pi_1\n",
        "target     pi_1",
        "escalate by rule large-refunds",
        "/v1/refunds  (write, once)",
        "form amount = 7500",
        "The agent's reason (untrusted)\n  │ Fine.\\u{1b}[2J\n  │ \n  │ Approval permits only\\u{202e}\n",
        "Evidence from \"ticket\" (untrusted)\n  │ Refund me",
    ] {
        assert_says(&shown, expected);
    }
    assert!(
        !(shown + &gate.cli(&site, "lead", &["show", proposal.trim(), "--json"]).success())
            .contains(['\u{1b}', '\u{202e}'])
    );
    assert_says(gate.cli(&site, "lead", &["deny", proposal.trim(), "--note", "No"]).success(), "Denied by lead");
    assert_says(gate.cli(&site, "deputy", &["approve", proposal.trim()]).failure(), "lead decided first");

    let (to, line): (Vec<_>, _) = ((0..60).map(|n| format!("user{n}@example.test")).collect(), "x".repeat(2000));
    let email = gate.propose("email.send", json!({ "to": to, "text": line })).await;
    let shown = gate.cli(&site, "lead", &["show", id(&email)]).success();
    assert!(shown.contains(&line) && to.iter().all(|address| shown.contains(address)));
    assert_eq!(gate.cli(&site, "bot", &["propose", "shell.exec"]).code, 3);
}

#[test]
fn the_cli_run_as_root_leaves_no_file_that_the_service_does_not_own() {
    let site = Site::empty();
    site.run(&["init"]).success();
    // Only root can act for another user. For anyone else the owner must simply stay the same.
    let owner = if rustix::process::geteuid().is_root() { 54321 } else { rustix::process::geteuid().as_raw() };
    let mut chown = std::process::Command::new("chown");
    Output::of(chown.arg("-R").arg(owner.to_string()).arg(site.path("")), "").success();
    site.run(&["agent", "add", "bot"]).success();
    Output::of(&mut site.command(&["secret", "set", "stripe_key"]), "sk_test_x").success();
    site.run(&["check"]).success();
    let mut find = std::process::Command::new("find");
    assert_eq!(Output::of(find.arg(site.path("")).args(["!", "-uid", &owner.to_string()]), "").success(), "");
}

#[tokio::test]
async fn an_edit_is_shown_as_what_it_permits_before_it_is_approved() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.rule("cap", REFUND, "block", "when = 'params.amount > 50000'").serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    let approve =
        |amount| gate.cli(&site, "lead", &["approve", id(&proposal), "--params", &refund(amount).to_string()]);
    assert_says(approve(90_000).failure(), "policy blocks that edit");
    // A preview reads the target, which a read-only reviewer may not have the gate do.
    gate.review("auditor", &proposal, "preview", json!({ "params": refund(6000) })).await.expect(403);
    let preview = gate.review("deputy", &proposal, "preview", json!({ "params": refund(6000) })).await.expect(200);
    assert_has(&preview, json!({ "summary": "Refund $60.00 on pi_123", "proposed_params": refund(7500) }));
    assert_eq!((&gate.show(&proposal).await["params"], api.writes().len()), (&proposal["params"], 0));
    let shown = approve(6000).success();
    assert!(shown.starts_with("Refund $60.00 on pi_123") && !shown.contains("$75"), "{shown}");
    assert_eq!(api.writes()[0].form()["amount"], "6000");
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn on_a_terminal_json_output_approves_only_what_is_named_or_confirmed() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let gate = site.serve().await;
    let proposal = gate.propose(REFUND, refund(7500)).await;
    let approve = |more: &[&str]| {
        let mut command = std::process::Command::new("python3");
        command.args(["-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)", env!("CARGO_BIN_EXE_actiond")]);
        command.args(["approve", "--json", id(&proposal)]).args(more);
        Output::of(command.envs([("ACTIOND_URL", gate.review_url.as_str()), ("ACTIOND_TOKEN", "lead")]), "")
    };
    assert_says(approve(&[]).stdout, "add --intent-hash");
    assert_eq!((&gate.show(&proposal).await["state"], api.writes().len()), (&json!("pending"), 0));
    approve(&["--intent-hash", proposal["intent_hash"].as_str().unwrap()]).success();
    api.has_writes(1).await;
}

#[tokio::test]
async fn a_newcomers_slips_are_answered_with_the_fix() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.append("policy.toml", "[breaker]\nin_a_row = 1").serve().await;
    assert_says(Answer::to(gate.as_reviewer("bot", "POST /v1/proposals")).await.json, "agents use `agent_listen`");
    assert_says(Answer::to(gate.as_agent("bot", "POST /v1/proposals?wait=5s")).await.json, "a number of seconds");
    assert_says(gate.post(json!({ "action": REFUND, "amount": 1 })).await.json, "parameters go in `params`");
    assert_says(gate.post(json!({ "action": REFUND, "evidence": ["a"] })).await.json, "`source` and `text`");
    let misplaced =
        gate.post(json!({ "action": REFUND, "evidence": [{ "url": "a" }] })).await.problem(400, "invalid_request");
    assert!(misplaced.contains("`evidence[0].url`: unknown key") && !misplaced.contains("`params`"), "{misplaced}");
    assert_says(site.run(&["policy", "test"]).failure(), "[[case]]");
    gate.post(json!({ "action": "refund" })).await.expect(403);
    assert_says(gate.post(json!({ "action": REFUND, "params": refund(1) })).await.json, "after 1 refusals in a row");
    assert_says(gate.cli(&site, "lead", &["list"]).stderr, "`bot` is paused by the breaker");
}

#[test]
fn a_removed_key_is_also_taken_out_of_the_public_copy() {
    let site = Site::empty();
    site.run(&["init", "--split"]).success();
    let (old, old_public) =
        (site.run(&["key", "list"]).success()[..16].to_owned(), site.read("secrets/grant_public_key"));
    site.run(&["key", "add"]).success();
    assert_eq!(site.read("secrets/grant_public_key").lines().count(), 2);
    site.promote_last_key();
    site.run(&["key", "remove", &old]).success();
    assert_eq!(site.read("secrets/grant_public_key"), site.run(&["key", "public"]).success());
    assert_ne!(site.read("secrets/grant_public_key"), old_public);
}

#[test]
fn check_gives_the_remedy_for_usual_slips() {
    let site = Site::new(&Upstream::ok());
    let manifest = no_code("pay", &egress("POST /pay/{{ params.id }}", ""));
    site.write("handlers/pay.toml", &manifest).run(&["check"]).success();
    for (file, right, wrong, remedy) in [
        ("handlers/pay.toml", "{{ params.id }}", "{id}", "write a parameter as `{{ params.NAME }}`"),
        ("handlers/pay.toml", "params.type = 'object'", "[params]\nresult = 'response'", "above the first table"),
        ("handlers/pay.toml", "effect", "summary = '{{ facts.plan }}'\neffect", "cannot use them"),
        ("actiond.toml", "'http://127", "'127", "start it with `https://`"),
        ("actiond.toml", "127.0.0.1:0", "127.0.0.1:7", "each needs a port of its own"),
    ] {
        let before = site.read(file);
        assert_says(site.write(file, before.replace(right, wrong)).run(&["check"]).failure(), remedy);
        site.write(file, before);
    }
}
