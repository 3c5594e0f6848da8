//! Gate and executor apart: the link between them, their keys, TLS and confinement.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;

use crate::refunds::{REFUND, refund};
use crate::support::probe::{PAY, pay, steps};
use crate::support::*;

#[tokio::test]
async fn each_executor_claims_only_what_it_can_and_may_serve() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let url = site.probe("a", PAY).probe("b", PAY).probe("c", PAY).split();
    let (first, second, keyless) =
        (site.executor("first", &url), site.executor("second", &url), site.executor("keyless", &url));
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    std::fs::remove_file(keyless.path("secrets/api_key")).unwrap();
    first.replace("handlers/b.toml", "'75'", "'*'");
    let gate = site
        .set("executors.first", "actions = ['a', 'b']")
        .set("executors.second", "actions = ['b', 'c']")
        .serve_as("gate")
        .await;
    let _working = (first.serve_as("executor").await, second.serve_as("executor").await);
    assert_eq!(gate.run("a", steps([pay("send")])).await["attempts"][0]["executor"], "first");
    assert_eq!(gate.run("c", steps([pay("send")])).await["attempts"][0]["executor"], "second");
    let _idle = keyless.serve_as("executor").await;
    for (action, executor) in [("a", "first"), ("b", "second"), ("c", "second")].repeat(3) {
        assert_has(
            &gate.run(action, steps([pay("send")])).await,
            json!({ "state": "succeeded", "attempts": [{ "executor": executor }] }),
        );
    }
    assert_eq!(api.writes().len(), 11);
    site.run(&["check", "--role", "gate"]).success();
    first.run(&["check", "--role", "executor"]).success();
}

#[tokio::test]
async fn only_the_claimant_reports_and_a_late_report_settles_an_unknown() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    let url = site.probe("pay", &format!("limits.timeout = '1h'\n{PAY}")).set("gate", "lease = '3s'").split();
    let (own, other) = (site.executor("own", &url), site.executor("other", &url));
    let (gate, executor) = (site.serve_as("gate").await, own.serve_as("executor").await);
    let proposal = gate.propose("pay", steps([pay("send")])).await;
    api.has_writes(1).await;
    executor.signal(Signal::STOP);

    let grant = site.record(id(&proposal))["grant"]["id"].clone();
    let lease = json!({ "proposal_id": id(&proposal), "grant_id": grant });
    let run = json!({ "ending": { "Err": { "code": "rejected", "message": "" } }, "calls": [], "exhausted": false, "logs": "" });
    let post = |token: &str, route, body: Value| {
        Answer::to(gate.http.post(format!("{url}/v1/{route}")).bearer_auth(token.trim()).json(&body))
    };
    let (stranger, report) = (other.read("secrets/executor_token"), json!({ "lease": lease, "run": run }));
    post(&stranger, "report", report.clone()).await.problem(403, "forbidden");
    assert_eq!(post(&stranger, "heartbeat", json!([lease])).await.expect(200), json!([]));
    for token in ["bot", "lead"] {
        post(token, "report", report.clone()).await.problem(401, "unauthorized");
    }
    gate.approve(stranger.trim(), &proposal).await.problem(401, "unauthorized");

    assert_has(&gate.ended(&proposal).await, json!({ "state": "unknown", "error": { "code": "interrupted" } }));
    api.release();
    executor.signal(Signal::CONT);
    assert_has(
        &gate.reaches(&proposal, "succeeded").await,
        json!({ "error": null, "writes": { "accepted": 1, "in_doubt": 0 } }),
    );
    assert_eq!(api.writes().len(), 1);
    let metrics = Answer::to(gate.as_reviewer("auditor", "GET /metrics")).await.expect(200);
    let runs: Vec<_> = metrics.as_str().unwrap().lines().filter(|it| it.starts_with("actiond_runs_total")).collect();
    assert_eq!(runs, [r#"actiond_runs_total{action="pay",state="unknown",code="interrupted"} 1"#]);
}

#[tokio::test]
async fn an_executor_that_wakes_after_its_lease_sends_no_write() {
    let api = Upstream::start(|_| Reply::ok().held());
    let site = Site::new(&api);
    let url =
        site.probe("pay", &format!("limits.timeout = '1h'\n{PAY}{}", probe::READ)).set("gate", "lease = '1s'").split();
    let own = site.executor("own", &url);
    let (gate, executor) = (site.serve_as("gate").await, own.serve_as("executor").await);
    let proposal = gate.propose("pay", steps([probe::send("send", "GET /a", ""), pay("send")])).await;
    eventually("the read", async || api.seen().pop()).await;
    executor.signal(Signal::STOP);
    assert_eq!(gate.ended(&proposal).await["state"], "unknown");
    api.release();
    executor.signal(Signal::CONT);
    assert_has(&gate.reaches(&proposal, "failed").await, json!({ "error": { "code": "interrupted" } }));
    assert!(api.writes().is_empty());
}

#[tokio::test]
async fn keys_of_both_kinds_rotate_with_no_grant_or_approval_lost() {
    let api = Upstream::stripe();
    let site = Site::with_refunds(&api);
    let url = site.without_refund_facts().append("policy.toml", "quorum = 2").split();
    let own = site.executor("own", &url);
    let gate = site.serve_as("gate").await;
    for (round, kind) in (0..).zip(["hmac", "hmac", "ed25519", "ed25519"]) {
        let (granted, half_approved) =
            (gate.propose(REFUND, refund(1 + round)).await, gate.propose(REFUND, refund(7500)).await);
        gate.approve("lead", &half_approved).await.expect(200);
        site.run(&["key", "add", "--kind", kind]).success();
        site.promote_last_key();
        gate.reload().await.expect(200);
        gate.approve("deputy", &half_approved).await.expect(200);

        // Until the executor has the new key, work waits rather than fails.
        let executor = own.serve_as("executor").await;
        assert_says(&executor.event("no work can be claimed").await["error"], "cannot verify key");
        match kind {
            "hmac" => own.write("secrets/grant_key", site.read("secrets/grant_key")),
            _ => own.write("secrets/grant_public_key", site.run(&["key", "public"]).success()),
        };
        assert_eq!(
            [&gate.ended(&granted).await["state"], &gate.ended(&half_approved).await["state"]],
            ["succeeded"; 2]
        );
    }
    let half_approved = gate.propose(REFUND, refund(7500)).await;
    gate.approve("lead", &half_approved).await.expect(200);
    let signer = site.run(&["key", "list"]).success()[..16].to_owned();
    assert_says(site.run(&["key", "remove", &signer]).failure(), "promote another first");
    site.promote_last_key();
    site.run(&["key", "remove", &signer]).success();
    gate.reload().await.expect(200);
    assert_eq!(
        (&gate.approve("deputy", &half_approved).await.expect(200)["state"], api.writes().len()),
        (&json!("pending"), 8)
    );
}

#[tokio::test]
async fn every_listener_takes_tls_and_tokens_do_not_travel_in_clear_unless_told_to() {
    let site = Site::with_refunds(&Upstream::stripe());
    let url = site.split().replace("http", "https");
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into(), url[8..url.len() - 5].into()]).unwrap();
    site.write("gate.pem", identity.cert.pem()).write("secrets/tls", identity.signing_key.serialize_pem());
    for listener in ["agent", "review", "executor"] {
        site.set("gate", &format!("{listener}_tls = {{ cert_file = 'gate.pem', key = 'tls' }}"));
    }
    let own = site.executor("own", &url);
    own.write("gate.pem", identity.cert.pem()).set("executor", "ca_file = 'gate.pem'");
    let (gate, _executor) = (site.serve_as("gate").await, own.serve_as("executor").await);
    let run = |url: &str, token, args: &[&str], ca_file: &str| {
        Output::of(
            site.command(args).envs([
                ("ACTIOND_URL", &*url.replace("http", "https")),
                ("ACTIOND_TOKEN", token),
                ("ACTIOND_CA_FILE", ca_file),
            ]),
            "",
        )
    };
    assert_says(
        run(&gate.agent_url, "bot", &["propose", REFUND, "charge=ch_1", "amount=1"], "gate.pem").success(),
        "Done",
    );
    assert_says(run(&gate.review_url, "lead", &["list", "--all"], "gate.pem").success(), "succeeded");
    assert_says(run(&gate.review_url, "lead", &["list"], "").failure(), "issuer is unknown");
    assert!(gate.as_agent("bot", "GET /healthz").send().await.is_err());

    // `check` listens nowhere and dials nothing.
    site.replace("actiond.toml", "agent_listen = '127.0.0.1:0'", "agent_listen = '0.0.0.0:0'")
        .run(&["check"])
        .success();
    assert_says(site.replace("actiond.toml", "agent_tls", "#").run(&["check"]).failure(), "in clear; set `agent_tls`");
    site.set("gate", "allow_cleartext = true").run(&["check"]).success();
    let check = ["check", "--role", "executor"];
    assert_says(own.replace("actiond.toml", &url, "http://gate.test").run(&check).failure(), "in clear");
    own.set("executor", "allow_cleartext = true").run(&check).success();
    // `mcp` makes its client and, given no input, sends nothing.
    let bridge = |told| {
        Output::of(
            site.command(&["mcp"]).envs([
                ("ACTIOND_URL", "http://gate.test"),
                ("ACTIOND_TOKEN", "bot"),
                ("ACTIOND_ALLOW_CLEARTEXT", told),
            ]),
            "",
        )
    };
    assert_says(bridge("").failure(), "in clear");
    bridge("1").success();
}

#[tokio::test]
async fn the_executor_confines_itself_and_says_what_it_got() {
    let site = Site::with_refunds(&Upstream::stripe());
    let own = site.executor("own", &site.split());
    std::fs::remove_file(own.path("handlers/refund.wasm")).unwrap();
    std::os::unix::fs::symlink(site.path("handlers/refund.wasm"), own.path("handlers/refund.wasm")).unwrap();
    let executor = own.serve_as("executor").await;
    let confined = executor.event("confined").await;
    assert_has(&confined, json!({ "no_new_privileges": true, "core_dumps": false }));
    assert_says(executor.proc_file("status"), "NoNewPrivs:\t1");
    assert!(regex::Regex::new(r"core file size\s+0\s+0").unwrap().is_match(&executor.proc_file("limits")));
    match confined["landlock"].as_str().unwrap().starts_with("none") {
        true => drop(executor.event("action ready").await),
        false => assert_says(&executor.event("handler refused").await["fault"], "Permission denied"),
    }
    own.set("executor", &format!("read_paths = [{:?}]", site.path("handlers")))
        .serve_as("executor")
        .await
        .event("action ready")
        .await;
}

#[tokio::test]
#[ignore = "needs root, to act as two users"]
async fn as_two_users_the_gate_reads_no_credential_and_the_executor_cannot_open_the_store_or_sign() {
    assert!(rustix::process::geteuid().is_root(), "only root can act as two users");
    const USERS: [u32; 2] = [54321, 54322];
    let (api, shared) = (Upstream::stripe(), Site::empty());
    let site = Site::with_refunds(&api);
    site.on_sqlite();
    let own = site.executor("own", &site.split());
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    // The checkout may be under a home folder that other users cannot enter.
    Output::of(Command::new("install").arg(env!("CARGO_BIN_EXE_actiond")).arg(shared.path("actiond")), "").success();
    for (site, user) in [&site, &own].into_iter().zip(USERS) {
        std::fs::remove_file(site.path("state/cache")).unwrap();
        let script = format!("chown -R {user}:{user} . && chmod 755 . {:?} && chmod 700 secrets", shared.path(""));
        Output::of(Command::new("sh").args(["-c", &script]).current_dir(site.path("")), "").success();
    }
    let run_as = |user: u32, site: &Site, program: &str, args: &[&str]| {
        let mut command = Command::new(if program == "actiond" { shared.path(program) } else { program.into() });
        command.args(args).current_dir(site.path("")).uid(user).gid(user).env_clear();
        command
    };
    let gate = Gate::start(run_as(USERS[0], &site, "actiond", &["serve", "--json", "--role", "gate"])).await;
    let _executor = Gate::start(run_as(USERS[1], &own, "actiond", &["serve", "--json", "--role", "executor"])).await;
    assert_eq!(gate.run(REFUND, refund(100)).await["state"], "succeeded");
    assert_eq!(api.writes()[0].header("authorization"), format!("Bearer {SECRET}"));

    for (holder, file, owner) in [
        (&own, "secrets/api_key", 1),
        (&site, "state/actiond.db", 0),
        (&site, "state/actiond.db-wal", 0),
        (&site, "secrets/grant_key", 0),
    ] {
        Output::of(&mut run_as(USERS[owner], holder, "/bin/cat", &[file]), "").success();
        assert_says(
            Output::of(&mut run_as(USERS[1 - owner], holder, "/bin/cat", &[file]), "").failure(),
            "Permission denied",
        );
    }
    assert!(actiond_core::keys::SigningKey::parse(&own.read("secrets/grant_public_key")).is_none());
}

#[tokio::test]
async fn check_finds_secrets_and_a_store_that_other_users_can_read() {
    let site = Site::new(&Upstream::ok());
    site.on_sqlite();
    drop(site.serve().await);
    let chmod = |file, mode| std::fs::set_permissions(site.path(file), PermissionsExt::from_mode(mode)).unwrap();
    [("", 0o755), ("state", 0o755), ("secrets", 0o700), ("secrets/api_key", 0o644)]
        .into_iter()
        .for_each(|(file, mode)| chmod(file, mode));
    assert!(!site.run(&["check"]).success().contains("can read"));
    [("secrets", 0o755), ("state/actiond.db", 0o644)].into_iter().for_each(|(file, mode)| chmod(file, mode));
    let report = site.run(&["check"]).success();
    assert_says(&report, "every user can read secrets/api_key");
    assert_says(&report, "every user can read state/actiond.db");
}
