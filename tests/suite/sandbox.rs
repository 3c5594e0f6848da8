//! A dishonest handler gets nothing beyond its scope, by either HTTP door.

use crate::support::probe::{DOORS, PAY, READ, pay, send, steps, with};
use crate::support::*;

fn act(what: &str, text: &str, size: usize) -> Value {
    json!({ "do": what, "text": text, "size": size })
}

#[tokio::test]
async fn files_environment_and_sockets_are_out_of_reach() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site.probe("probe", "may_skip = true").serve().await;
    let secret = site.path("secrets/api_key");
    let tries =
        [act("files", secret.to_str().unwrap(), 0), act("environment", "", 0), act("sockets", &api.url[7..], 0)];
    let gains = json!([
        { "read": null, "listed": false, "wrote": false },
        { "variables": [], "arguments": [], "input": "" },
        [false, false, false, false],
    ]);
    assert_eq!(gate.run("probe", steps(tries)).await["result"], gains);
    assert_eq!(api.connections(), 0);
}

#[tokio::test]
async fn only_the_approved_request_leaves() {
    let (api, elsewhere) = (Upstream::ok(), Upstream::ok());
    let site = Site::new(&api);
    let gate = site.probe("probe", PAY).serve().await;
    for (done, door) in DOORS.into_iter().enumerate() {
        for (step, cause) in [
            (send(door, &format!("POST {}/pay", elsewhere.url), "amount=75"), "another address"),
            (send(door, "POST /pay", "amount=750"), "probe.toml:7 binds `amount` to 75, but the handler sent 750"),
            (send(door, "POST /pay", ""), "left it out"),
            (send(door, "POST /pay", "amount=75&to=me"), "does not list `to`"),
            (send(door, "POST /pay?amount=750", "amount=75"), "does not list `amount`"),
            (send(door, "POST /payout", "amount=75"), "permits the path /pay"),
            (send(door, "DELETE /pay", "amount=75"), "permits POST"),
            (with(pay(door), "headers", json!({ "stripe-account": "acct_1" })), "does not list `stripe-account`"),
        ] {
            // The permitted request after it must never be reached: a violation ends the run.
            let ended = gate.run("probe", steps([step, pay(door)])).await;
            assert_has(&ended, json!({ "state": "failed", "error": { "code": "scope_violation" }, "calls": [] }));
            assert_says(&ended["error"]["detail"], cause);
            let told = Answer::to(gate.as_agent("bot", &format!("GET /v1/proposals/{}", id(&ended)))).await;
            assert_eq!(told.json["error"].get("detail"), None);
        }
        assert_eq!(api.seen().len(), done);
        assert_eq!(gate.run("probe", steps([pay(door)])).await["state"], "succeeded");
        assert_eq!(api.seen()[done].body, "amount=75");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_second_write_is_stopped_and_the_first_is_not_called_a_failure() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate = site.probe("probe", PAY).serve().await;
    for (done, door) in DOORS.into_iter().enumerate() {
        let ended = gate.run("probe", steps([pay(door), pay(door)])).await;
        assert_has(
            &ended,
            json!({ "state": "unknown", "error": { "code": "scope_violation" }, "writes": { "accepted": 1 } }),
        );
        assert_eq!(api.seen().len(), done + 1);
        let resolved = gate.review("lead", &ended, "resolve", json!({ "state": "failed" })).await.expect(200);
        assert_says(&resolved["message"], "part of it was done");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Upstream::ok();
    let location = elsewhere.url.clone();
    let api = Upstream::start(move |_| Reply::json(307, json!({})).with("location", &location));
    let site = Site::new(&api);
    let gate = site.probe("probe", PAY).serve().await;
    for door in DOORS {
        let ended = gate.run("probe", steps([pay(door)])).await;
        assert_has(&ended, json!({ "state": "failed", "result": [{ "status": 307 }], "writes": { "refused": 1 } }));
    }
    assert_eq!((api.seen().len(), elsewhere.connections()), (2, 0));
}

#[tokio::test]
async fn loops_sleeps_and_dripping_answers_time_out_while_other_actions_carry_on() {
    let api = Upstream::start(|seen| if seen.path == "/drip" { Reply::Drip } else { Reply::ok() });
    let site = Site::new(&api);
    site.probe("slow", &format!("limits.timeout = '2s'\n{READ}")).probe("endless", "limits.timeout = '1h'");
    let gate = site.probe("good", PAY).serve().await;
    let mut runaways = Vec::new();
    for number in 0..6 {
        runaways.push(gate.propose("endless", steps([act("spin", "", number)])).await);
    }
    let mut slow = Vec::new();
    for step in
        [act("spin", "", 0), act("sleep", "", 3_600_000), send("send", "GET /drip", ""), send("wasi", "GET /drip", "")]
    {
        slow.push(gate.propose("slow", steps([step])).await);
    }
    assert_eq!(gate.run("good", steps([pay("send")])).await["state"], "succeeded");
    for proposal in &slow {
        assert_has(&gate.ended(proposal).await, json!({ "state": "failed", "error": { "code": "timeout" } }));
    }
    for proposal in &runaways {
        assert_eq!(gate.show(proposal).await["state"], "running");
    }
}

#[tokio::test]
async fn runs_are_bounded_for_each_action_and_queue_rather_than_fail() {
    let api = Upstream::start(|seen| if seen.method == "POST" { Reply::ok().held() } else { Reply::ok() });
    let site = Site::new(&api);
    site.set("limits", "runs = 3\nruns_per_action = 2").install_probe("read", "read", READ);
    let gate = site.probe("pay", PAY).serve().await;
    let mut proposals = Vec::new();
    for number in 0..5 {
        proposals.push(gate.propose("pay", steps([with(pay("send"), "number", number)])).await);
    }
    api.has_writes(2).await;
    assert_eq!(gate.run("read", steps([send("send", "GET /a", "")])).await["state"], "succeeded");
    assert_eq!((api.writes().len(), &gate.show(&proposals[4]).await["state"]), (2, &json!("approved")));
    api.release();
    for proposal in &proposals {
        assert_eq!(gate.ended(proposal).await["state"], "succeeded");
    }
}

#[tokio::test]
async fn guest_and_host_memory_are_bounded() {
    let api = Upstream::start(|_| Reply::Whole(200, Vec::new(), vec![b'a'; 1 << 20]));
    let site = Site::new(&api);
    site.set("limits", "request = '1MiB'\nanswer = '1MiB'");
    let gate = site.install_probe("probe", "read", &format!("limits.memory = '16MiB'\n{READ}")).serve().await;
    let unread = |count| vec![with(send("wasi", "GET /a", ""), "unread", true); count];
    for (modest, greedy, code) in [
        (vec![act("allocate", "", 8 << 20)], vec![act("allocate", "", 17 << 20)], "memory_limit"),
        (vec![act("leak_handles", "", 100)], vec![act("leak_handles", "", 100_000)], "memory_limit"),
        (unread(3), unread(6), "memory_limit"),
        (vec![act("long_header", "", 1000)], vec![act("long_header", "", 1 << 20)], "trap"),
        (vec![act("random", "", 1000)], vec![act("random", "", 1 << 30)], "trap"),
        (vec![act("return", "1", 1000)], vec![act("return", "1", 1 << 20)], "bad_result"),
        (vec![act("return", "1", 0)], vec![act("return", "1", 4 << 20)], "memory_limit"),
    ] {
        assert_eq!(gate.run("probe", steps(modest)).await["state"], "succeeded");
        assert_has(&gate.run("probe", steps(greedy)).await, json!({ "state": "failed", "error": { "code": code } }));
    }
    let kept =
        gate.run("probe", steps([act("leak_long_requests", "", 50), act("leak_long_requests", "", 1 << 20)])).await;
    assert_eq!(kept["result"], json!([vec![true; 4], vec![false; 4]]));
}

#[tokio::test]
async fn logs_are_cut_without_harming_the_run_and_stay_out_of_the_gates_log() {
    let site = Site::new(&Upstream::ok());
    let gate = site.install_probe("probe", "read", "").serve().await;
    let ended = gate.run("probe", steps([act("print", &"noise ".repeat(200), 2000)])).await;
    let logs = ended["logs"].as_str().unwrap();
    assert_eq!((&ended["state"], logs.len() / 1024), (&json!("succeeded"), 64));
    assert!(logs.ends_with("[cut at the `logs` limit]") && !gate.log().contains("noise"));
    let crashed = gate.run("probe", steps([act("crash", "", 0)])).await;
    assert_has(&crashed, json!({ "state": "failed", "error": { "code": "trap" } }));
    assert_says(&crashed["logs"], "asked to crash");
}

#[tokio::test]
async fn bodies_are_delivered_whole_up_to_the_limit() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    let gate =
        site.probe("probe", "[[egress]]\nupstream = 'api'\nmethod = 'PUT'\npath = '/a'\nbody = '*'").serve().await;
    for (door, body_first) in [("send", false), ("wasi", false), ("wasi", true)] {
        let put = |size: usize| steps([with(with(send(door, "PUT /a", ""), "size", size), "body_first", body_first)]);
        for size in [4096, 4097, 3_000_000] {
            assert_eq!(gate.run("probe", put(size)).await["state"], "succeeded");
            assert_eq!(api.seen().last().unwrap().body.len(), size);
        }
        assert_says(&gate.run("probe", put((8 << 20) + 1)).await["error"]["message"], "`request` limit");
    }
    assert_eq!(api.seen().len(), 9);
}

#[tokio::test]
async fn each_run_is_a_fresh_instance_with_the_canonical_parameters_and_its_own_key() {
    let site = Site::new(&Upstream::ok());
    let gate = site.install_probe("probe", "read", "settings.region = 'eu'").serve().await;
    let params = json!({ "steps": [{ "do": "describe" }], "amount": 75.0 });
    let (first, second) = (gate.run("probe", params.clone()).await, gate.run("probe", params).await);
    let told = json!({
        "earlier_runs": 0,
        "params": r#"{"amount":75,"steps":[{"do":"describe"}]}"#,
        "context": r#"{"settings":{"region":"eu"}}"#,
    });
    assert_has(&second["result"][0], told);
    assert_ne!(first["result"][0]["idempotency_key"], second["result"][0]["idempotency_key"]);
}

/// The probe, with one more core module, whose instance has a memory of its own.
fn probe_with_two_memories(site: &Site) -> Vec<u8> {
    let (component, mut at, mut modules) = (std::fs::read(site.path("handlers/probe.wasm")).unwrap(), 8, 0);
    while let Some(kind) = component.get(at) {
        let size = &component[at + 1..];
        let size = &size[..=size.iter().position(|byte| *byte < 0x80).unwrap()];
        modules += u8::from(*kind == 1);
        at += 1 + size.len() + size.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
    }
    [&component[..], b"\x01\x0d\0asm\x01\0\0\0\x05\x03\x01\0\x01", &[2, 4, 1, 0, modules, 0]].concat()
}

#[tokio::test]
async fn a_component_too_large_for_the_pool_runs_and_so_do_all_where_there_is_no_room_for_one() {
    let site = Site::new(&Upstream::ok());
    let wide = probe_with_two_memories(site.install_probe("probe", "read", ""));
    site.write("handlers/wide.toml", probe::manifest("wide", "read", "wide.wasm", &wide, ""));
    site.write("handlers/wide.wasm", wide);
    for address_space_kib in ["unlimited", "67108864"] {
        let mut serve = std::process::Command::new("sh");
        serve.args(["-c", &format!("ulimit -v {address_space_kib} && exec \"$0\" serve --json")]);
        serve.arg(env!("CARGO_BIN_EXE_actiond")).current_dir(site.path("")).env_clear();
        let gate = Gate::start(serve).await;
        for action in ["probe", "wide", "wide"] {
            assert_has(
                &gate.run(action, steps([json!({ "do": "describe" })])).await["result"],
                json!([{ "earlier_runs": 0 }]),
            );
        }
    }
}

#[tokio::test]
async fn a_component_too_large_for_the_pool_is_compiled_once() {
    let site = Site::new(&Upstream::ok());
    let wide = probe_with_two_memories(site.install_probe("probe", "read", ""));
    site.write("handlers/probe.toml", probe::manifest("probe", "read", "probe.wasm", &wide, ""));
    site.write("handlers/probe.wasm", wide);
    std::fs::remove_file(site.path("state/cache")).unwrap();
    for compiles in [1, 0] {
        let gate = Gate::start(site.command(&["serve", "--json", "--log", "debug"])).await;
        gate.event("action ready").await;
        assert_eq!(gate.events("compiling a component").len(), compiles);
    }
}

#[tokio::test]
async fn an_unknown_import_is_refused_by_name_and_harms_no_other_action() {
    let site = Site::new(&Upstream::ok());
    let stranger = probe::build("stranger");
    site.write("handlers/s.toml", probe::manifest("stranger", "read", "s.wasm", &stranger, ""))
        .write("handlers/s.wasm", stranger);
    let gate = site.install_probe("probe", "read", "").serve().await;
    let ended = gate.run("stranger", json!({})).await;
    assert_has(&ended, json!({ "state": "failed", "error": { "code": "handler_unavailable" } }));
    assert_says(&ended["error"]["detail"], "acme:shell/exec");
    assert_eq!(gate.run("probe", json!({})).await["state"], "succeeded");
    assert_says(site.run(&["check"]).failure(), "acme:shell/exec");
}

#[tokio::test]
async fn a_damaged_compile_cache_entry_is_a_miss() {
    let site = Site::new(&Upstream::ok());
    std::fs::remove_file(site.path("state/cache")).unwrap();
    site.install_probe("probe", "read", "").run(&["check"]).success();
    let mut entries = std::fs::read_dir(site.path("state/cache")).unwrap().map(|entry| entry.unwrap().path());
    let entry = entries.find(|path| path.extension().unwrap() == "cwasm").unwrap();
    let mut code = std::fs::read(&entry).unwrap();
    code[4096..16_384].fill(0xcc);
    std::fs::write(&entry, &code).unwrap();
    assert_eq!(site.serve().await.run("probe", json!({})).await["state"], "succeeded");
    assert!(std::fs::read(&entry).unwrap() != code);
}
